"""The executables `policy_node` and `sim_node`: signals, logging and exit codes."""

import logging
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from policy_runner.core.errors import InputError, InstallError, PolicyRunnerError, one_line
from policy_runner.ros.fastdds import disable_type_propagation
from policy_runner.ros.stop_flag import StopFlag

log = logging.getLogger("policy_runner")


def policy_node() -> NoReturn:
    _main(_run_policy_node)


def sim_node() -> NoReturn:
    _main(_run_sim_node)


def _run_policy_node(stop: StopFlag) -> int:
    from policy_runner.ros.loop import TickLoop
    from policy_runner.ros.node import PARAMETERS, PolicyNode

    node = PolicyNode(_create_node("policy_runner", PARAMETERS))
    cause = ""
    try:
        TickLoop(node, stop).run()
    except BaseException as error:
        cause = f"uncaught {type(error).__name__}: {one_line(error)}"
        raise
    finally:
        node.close(cause)
    return 0


def _run_sim_node(stop: StopFlag) -> int:
    from policy_runner.ros.sim_node import PARAMETERS, SimNode

    return SimNode(_create_node("sim_node", PARAMETERS), stop).run()


def _create_node(name: str, records: Any) -> Any:
    from policy_runner.ros.parameters import create_node

    handler = _RosLogHandler(name)
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    node = create_node(name, records)
    handler.logger = node.get_logger()
    return node


class _RosLogHandler(logging.Handler):
    """Lets the ROS-free layers use `logging`, and still reach the console and /rosout."""

    def __init__(self, name: str) -> None:
        super().__init__()
        import rclpy.logging

        self.logger = rclpy.logging.get_logger(name)

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties a severity to each call site, so these cannot be one line.
        if record.levelno >= logging.ERROR:
            self.logger.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self.logger.warning(record.getMessage())
        else:
            self.logger.info(record.getMessage())


def _main(run: Callable[[StopFlag], int]) -> NoReturn:
    stop = StopFlag()
    try:
        rclpy = _start_rclpy()
        try:
            code = run(stop)
        finally:
            log.handlers = []
            rclpy.try_shutdown()
    except PolicyRunnerError as error:
        print(f"error: {error}", file=sys.stderr)
        code = error.exit_code
    except Exception as error:
        if os.environ.get("POLICY_RUNNER_DEBUG"):
            raise
        print(
            f"error: internal fault ({type(error).__name__}: {one_line(error)}). Please report it.",
            file=sys.stderr,
        )
        code = PolicyRunnerError.exit_code
    stop.ignore_signals()
    sys.exit(code)


def _start_rclpy() -> Any:
    try:
        import rclpy
        from rclpy.signals import SignalHandlerOptions
    except ImportError as error:
        raise InstallError(
            f"rclpy cannot be imported ({one_line(error)}). Source ROS 2, or on x86-64 Linux "
            "install its wheels from the policy_runner checkout: pip install '.[ros]'"
        ) from None
    disable_type_propagation()
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except Exception as error:
        raise InputError(
            f"ROS did not start: {one_line(error)}. Check the arguments after --ros-args."
        ) from None
    return rclpy
