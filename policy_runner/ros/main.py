"""The executables `policy_node`, `sim_node` and `policy_watchdog`: signals, logging and exit codes.

Nothing slow is imported at the top: until `_main` holds the signals, Ctrl-C would print a traceback.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NoReturn

from policy_runner.core.errors import InputError, InstallError, PolicyRunnerError, one_line, printable
from policy_runner.core.signals import hold_signals, let_signals_in

if TYPE_CHECKING:
    from policy_runner.ros.stop_flag import StopFlag


def policy_node() -> NoReturn:
    _main(_run_policy_node)


def sim_node() -> NoReturn:
    _main(_run_sim_node)


def policy_watchdog() -> NoReturn:
    _main(_run_standalone_watchdog)


def child_watchdog(name: str, namespace: str, descriptor: int, priority: int) -> NoReturn:
    """The watchdog that a policy node starts. No signal ends it: a service manager signals every process at once."""

    def run(stop: StopFlag) -> int:
        import socket

        import rclpy.node

        from policy_runner.ros import realtime
        from policy_runner.ros.logs import never_waiting
        from policy_runner.ros.settings import RealtimeSettings
        from policy_runner.ros.watchdog.child import watch_parent
        from policy_runner.ros.watchdog.transport import udp_only

        with udp_only():
            ros = rclpy.node.Node(name, namespace=namespace, start_parameter_services=False)
        with never_waiting(_log_to(ros.get_logger().name)):
            # Above the node, or a control thread that spins would keep it from running.
            realtime.prioritise(RealtimeSettings(priority=min(priority + 1, 99) if priority else 0))
            watch_parent(ros, socket.socket(fileno=descriptor))
        return 0

    _main(run)


def _run_policy_node(stop: StopFlag) -> int:
    from policy_runner.ros.logs import never_waiting
    from policy_runner.ros.loop import TickLoop
    from policy_runner.ros.node import PARAMETERS, PolicyNode

    ros = _create_node("policy_runner", PARAMETERS)
    handler = _log_to(ros.get_logger().name)
    node, cause = PolicyNode(ros), ""
    with never_waiting(handler):
        try:
            TickLoop(node, stop).run()
        except BaseException as error:
            cause = f"uncaught {type(error).__name__}: {one_line(error)}"
            raise
        finally:
            node.close(cause)
    return 0


def _run_standalone_watchdog(stop: StopFlag) -> int:
    from policy_runner.ros.logs import never_waiting
    from policy_runner.ros.parameters import declare
    from policy_runner.ros.watchdog.standalone import StandaloneSettings, watch_topic
    from policy_runner.ros.watchdog.transport import udp_only

    ros = _create_node("policy_watchdog", [StandaloneSettings], udp_only)
    settings = declare(ros, StandaloneSettings)
    with never_waiting(_log_to(ros.get_logger().name)):
        watch_topic(ros, settings, stop)
    return 0


def _run_sim_node(stop: StopFlag) -> int:
    from policy_runner.ros.sim_node import PARAMETERS, SimNode

    return SimNode(_create_node("sim_node", PARAMETERS), stop).run()


def _create_node(name: str, records: Any, transport: Callable[[], Any] = nullcontext) -> Any:
    from policy_runner.ros.parameters import check_names, create_node

    with transport():
        node = create_node(name)
    _log_to(node.get_logger().name)
    check_names(node, records)
    return node


def _log_to(logger_name: str) -> Any:
    import logging

    from policy_runner.ros.logs import RosLogHandler

    log, handler = logging.getLogger("policy_runner"), RosLogHandler(logger_name)
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    return handler


def _main(run: Callable[[StopFlag], int]) -> NoReturn:
    hold_signals()
    import logging

    from policy_runner.ros.stop_flag import StopFlag

    stop = StopFlag()
    let_signals_in()
    try:
        rclpy = _start_rclpy()
        try:
            code = run(stop)
        finally:
            logging.getLogger("policy_runner").handlers = []
            rclpy.try_shutdown()
    except PolicyRunnerError as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        code = error.exit_code
    except Exception as error:
        if os.environ.get("POLICY_RUNNER_DEBUG"):
            raise
        print(
            printable(
                f"error: internal fault ({type(error).__name__}: {one_line(error)}). Please report it."
            ),
            file=sys.stderr,
        )
        code = PolicyRunnerError.exit_code
    stop.ignore_signals()
    sys.exit(code)


def _start_rclpy() -> Any:
    from policy_runner.ros.fastdds import disable_type_propagation

    try:
        import rclpy
        from rclpy.signals import SignalHandlerOptions
    except ImportError as error:
        raise InstallError(
            f"rclpy cannot be imported ({one_line(error)}). Source ROS 2, or on x86-64 Linux "
            "install its wheels from the policy_runner checkout: pip install '.[ros]'"
        ) from None
    disable_type_propagation()
    if os.isatty(2):  # ROS cannot tell, through the pipe that `never_waiting` puts in between
        os.environ.setdefault("RCUTILS_COLORIZED_OUTPUT", "1")
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except Exception as error:
        raise InputError(
            f"ROS did not start: {one_line(error)}. Check the arguments after --ros-args."
        ) from None
    return rclpy
