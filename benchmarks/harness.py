"""A recorded G1 on ROS topics, which times the answers of whichever node runs beside it."""

import os
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil

from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import read_stamp
from policy_runner.ros.isolation import isolated_environment

G1 = Path(__file__).resolve().parents[2] / "shared" / "corpus" / "policies" / "g1_velocity"
_STAMPED = struct.Struct("<4siI")


@contextmanager
def g1_bundle():
    if not G1.is_dir():
        sys.exit(f"This benchmark needs the corpus policy {G1}.")
    with tempfile.TemporaryDirectory() as folder:
        export = [
            Path(sys.executable).parent / "policy-export",
            G1 / "exported" / "policy.onnx",
            "--robot",
            "g1",
        ]
        subprocess.run([*export, "-o", Path(folder, "g1")], check=True, capture_output=True, timeout=300)
        yield Path(folder, "g1")


@dataclass
class Measurement:
    latencies: list = field(default_factory=list)  # s, from a sample published to its target received
    arrivals: list = field(default_factory=list)
    cpu: float = 0.0  # share of one core, for all of the node's processes
    resident: float = 0.0  # MB, likewise
    watchdog: tuple = (0.0, 0.0)  # its own share of those two


class Harness:
    def __init__(self, environment):
        import rclpy
        from rclpy.signals import SignalHandlerOptions
        from std_msgs.msg import String

        from policy_runner.ros import topics
        from policy_runner.ros.executors import make_executor

        self.environment = environment
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        self.node = node = rclpy.create_node("harness", start_parameter_services=False)
        kinds = {"imu": messages.IMU, "joint_states": messages.JOINT_STATE, "cmd_vel": messages.TWIST}
        self._imu, self._joints, self._twist = (
            node.create_publisher(topics.message_type(kind), topic, topics.listening(1))
            for topic, kind in kinds.items()
        )
        node.create_subscription(
            topics.message_type(messages.JOINT_STATE), "joint_targets", self._hear, 10, raw=True
        )
        node.create_subscription(String, "policy_runner/mode", self._hear_mode, topics.LATCHED)
        self.executor = make_executor(node, time.monotonic)
        self.mode = ""
        self._now = Measurement()
        self._sent = self._answered = 0
        golden = np.load(G1 / "golden.npz")
        encoder = messages.JointStateEncoder(golden["joint_names"].tolist())
        columns = (golden[key] for key in ("joint_pos", "joint_vel", "imu_quat_wxyz", "imu_gyro"))
        self._rows = [
            (
                messages.encode_imu(0, np.roll(quat, -1), gyro, (0, 0, 9.81)),
                encoder.encode(0, np.array([q, dq, 0 * q])),
            )
            for q, dq, quat, gyro in zip(*columns, strict=True)
        ]

    @contextmanager
    def running(self, command, rate):
        """Start a node, and send it samples until its policy runs."""
        process = subprocess.Popen(command, env=self.environment, stderr=subprocess.DEVNULL)
        try:
            for _ in range(120):
                if process.poll() is not None:
                    sys.exit(f"{command} ended with status {process.returncode}.")
                if len(self.send_samples(process, 0.5, rate).latencies) > 20 and self.mode in ("", "run"):
                    break
            else:
                sys.exit(f"{command} never answered.")
            yield process
        finally:
            process.terminate()
            process.wait(timeout=20)
            self.executor.idle(0.0)
            self.mode = ""

    def send_samples(self, process, seconds, rate):
        self._now = result = Measurement()
        before, started = _usage(process), time.monotonic()
        due, per_tick, twist = started, round(rate / 50), messages.encode_twist((0.5, 0.0, 0.0))
        while due < started + seconds:
            # Two real clocks drift. Without that, a timer would keep one lucky or unlucky phase all run.
            due = max(due + 0.998 / rate, time.monotonic() - 1 / rate)
            self.executor.idle(due - time.monotonic())
            while (left := due - time.monotonic()) > 0:
                self.executor.idle(left)

            self._sent += 1
            if self._sent % (2 * per_tick) == 0:
                self._twist.publish(twist)
            rows = self._rows[self._sent // per_tick % len(self._rows)]
            for publisher, data in zip((self._imu, self._joints), rows, strict=True):
                publisher.publish(_STAMPED.pack(data[:4], *divmod(time.time_ns(), 10**9)) + data[12:])
        elapsed = time.monotonic() - started
        for child, (cpu, resident, is_watchdog) in _usage(process).items():
            share = (cpu - before.get(child, (0.0,))[0]) / elapsed
            result.cpu += share
            result.resident += resident
            if is_watchdog:
                result.watchdog = share, resident
        self._now = Measurement()  # what comes later, such as the damping at exit, is no answer
        return result

    def _hear(self, data):
        now, stamp = time.time_ns(), read_stamp(data)
        if stamp == self._answered:  # a repeat
            return
        self._answered = stamp
        self._now.latencies.append((now - stamp) * 1e-9)
        self._now.arrivals.append(now * 1e-9)

    def _hear_mode(self, message):
        self.mode = message.data


def _usage(process):
    """By pid, for a process and all of its descendants: CPU seconds, resident MB, and whether it is the watchdog."""
    found = {}
    with suppress(psutil.NoSuchProcess):
        for each in [root := psutil.Process(process.pid), *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess, OSError):  # a child may end at any moment
                # The scheduler's own account is in ns, where `cpu_times` counts in hundredths of a second.
                threads = list(Path(f"/proc/{each.pid}/task").glob("*/schedstat"))
                cpu = sum(int(path.read_text().split()[0]) for path in threads) * 1e-9
                is_watchdog = "child_watchdog" in " ".join(each.cmdline())
                found[each.pid] = cpu or sum(each.cpu_times()[:2]), each.memory_info().rss / 1e6, is_watchdog
    return found


def our_node(bundle, *parameters):
    """With every guard, the watchdog and the flight recorder on: the defaults."""
    command = [Path(sys.executable).parent / "policy_node", "--ros-args"]
    for parameter in (f"policy:={bundle}", "autostart:=true", "ramp_time:=0.1", *parameters):
        command += ["-p", parameter]
    return command


@contextmanager
def open_harness():
    with ExitStack() as stack:
        environment = stack.enter_context(isolated_environment())
        environment["ROS_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ.clear()
        os.environ.update(environment)
        yield Harness(environment)
