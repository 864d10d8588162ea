"""`policy_node` and `sim_node` as two child processes, on a ROS graph of their own. Imports no rclpy."""

import ctypes
import importlib.util
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

from policy_runner.core.errors import InputError, InstallError, PolicyRunnerError
from policy_runner.ros.isolation import isolated_environment
from policy_runner.sim.outcome import Progress, SimOutcome

_START_SECONDS = 60.0  # loading included
_REFUSAL_SECONDS = 5.0  # that an autostart may wait for its checks
_SILENCE_SECONDS = 60.0
_EXIT_SECONDS = 10.0
_PR_SET_PDEATHSIG = 1


class _Line(msgspec.Struct):
    progress: Progress | None = None
    warning: str = ""
    outcome: SimOutcome | None = None


@dataclass(frozen=True)
class Child:
    """One node's process, and the file with its log."""

    name: str
    process: "subprocess.Popen[bytes]"
    log: Path

    def failure(self) -> PolicyRunnerError:
        lines = self.log.read_text(errors="replace").splitlines() or ["it printed nothing"]
        cause = next(
            (line.removeprefix("error: ") for line in lines if line.startswith("error: ")), lines[-1]
        )
        kind = InputError if self.process.poll() == InputError.exit_code else PolicyRunnerError
        return kind(f"{self.name}: {cause}")


def ros_available() -> bool:
    return importlib.util.find_spec("rclpy") is not None


@contextmanager
def start_node(
    name: str,
    parameters: Mapping[str, Any],
    environment: Mapping[str, str],
    folder: Path,
    *ros_arguments: str,
) -> Iterator[Child]:
    """Run `policy_node` or `sim_node` for the length of the block. Its files go into `folder`."""
    stem = Path(tempfile.mkdtemp(dir=folder)) / name
    # A file, not `-p`: there a path such as `1e3` or `a: b` would be read as YAML.
    given = {key: value for key, value in parameters.items() if value != []}
    stem.with_suffix(".yaml").write_text(
        yaml.dump({"/**": {"ros__parameters": given}}, Dumper=_QuotingDumper)
    )
    command = [sys.executable, "-c", f"from policy_runner.ros.main import {name}; {name}()"]
    command += ["--ros-args", "--params-file", str(stem.with_suffix(".yaml")), *ros_arguments]
    with stem.with_suffix(".log").open("w") as log:
        process = subprocess.Popen(
            command,
            env={**environment, "ROS_LOG_DIR": str(stem.parent)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
            start_new_session=True,  # Ctrl-C is ours to pass on, in the right order
            preexec_fn=_die_with_parent,
        )
    with process:
        try:
            yield Child(name, process, stem.with_suffix(".log"))
        finally:
            process.terminate()
            try:
                process.communicate(timeout=_EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()


class _QuotingDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_QuotingDumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"')
)
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def _die_with_parent() -> None:
    if _LIBC:
        _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def run_pair(
    policy_parameters: Mapping[str, Any],
    sim_parameters: Mapping[str, Any],
    watch: Callable[[Progress], None] | None = None,
) -> tuple[SimOutcome, list[str]]:
    """Run a scenario to its end. Returns its outcome, and the warnings that the nodes logged while the robot moved."""
    if not ros_available():
        raise InstallError(
            "rclpy is not installed. Source ROS 2, or on x86-64 Linux install its wheels "
            "from the policy_runner checkout: pip install '.[ros]'"
        )
    with ExitStack() as stack:
        environment = stack.enter_context(isolated_environment())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        policy_parameters = {
            "autostart": True,
            "use_sim_time": bool(sim_parameters.get("lock_step")),
            **policy_parameters,
        }
        sim_parameters = {**sim_parameters, "report": True, "start_after": _REFUSAL_SECONDS}
        sim = stack.enter_context(start_node("sim_node", sim_parameters, environment, folder))
        policy = stack.enter_context(start_node("policy_node", policy_parameters, environment, folder))
        started, warnings = time.monotonic(), list[str]()
        for line in _lines(sim, policy):
            if line.outcome:
                return line.outcome, warnings
            if line.warning:
                warnings.append(line.warning)
            waiting = line.progress and line.progress.mode in ("passive", "stand")
            if waiting and time.monotonic() - started > _START_SECONDS:
                raise policy.failure()
            if line.progress and watch:
                watch(line.progress)
        sim.process.wait(_EXIT_SECONDS)
        raise sim.failure()


def _lines(sim: Child, policy: Child) -> Iterator[_Line]:
    assert sim.process.stdout is not None
    pipe, pending, heard = sim.process.stdout.fileno(), b"", time.monotonic()
    while True:
        if policy.process.poll() is not None:
            raise policy.failure()
        if select.select([pipe], [], [], 0.2)[0]:
            if not (data := os.read(pipe, 65536)):
                return
            *lines, pending = (pending + data).split(b"\n")
            heard = time.monotonic()
            yield from (msgspec.json.decode(line, type=_Line) for line in lines if line.startswith(b"{"))
        elif time.monotonic() - heard > _SILENCE_SECONDS:
            raise PolicyRunnerError(f"sim_node: no sign of life for {_SILENCE_SECONDS:g} s")
