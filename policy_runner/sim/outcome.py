"""How a simulated run went."""

from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from policy_runner.sim.sensors import SensorReading

SETTLING_SECONDS = 2.0
Ending = Literal["upright", "fall", "fault", "no_start", "unstable"]


class SimOutcome(msgspec.Struct, frozen=True):
    """Times count from the policy's first tick. Means are in the body frame, from 2 s on; None before that."""

    upright: bool  # the policy ran, with no fall and no fault
    mean_velocity: tuple[float, float, float] | None
    mean_yaw_rate: float | None
    seconds: float
    max_tilt: float  # degrees
    fault: str
    latency_ms: float | None = None  # median, from a sample sent to its command received
    ending: Ending = "upright"
    cause: str = ""  # of any other ending than `upright`
    assumptions: list[str] = []  # about the robot's file
    floating_base: bool = True
    velocity_error: tuple[float, float, float] | None = None  # RMS of the estimate, from the first tick on

    def verdict(self) -> str:
        lasted = f"{self.seconds:.1f} s"
        return {
            "upright": f"Stayed up for {lasted}; largest tilt {self.max_tilt:.0f} deg.",
            "fall": f"Fell after {lasted}: {self.cause}",
            "fault": f"Stopped by a fault after {lasted}: {self.cause}",
            "no_start": f"The policy never ran: {self.cause}",
            "unstable": f"No verdict, as the simulation broke down after {lasted}: {self.cause}",
        }[self.ending]


class Progress(msgspec.Struct, frozen=True):
    """A run's state now, for a live display."""

    mode: str
    seconds: float
    command: list[float]
    measured: list[float]  # vx, vy, wz, smoothed over about a stride
    latency_ms: float | None

    def line(self) -> str:
        command, measured = (
            " ".join(f"{round(value, 2) + 0.0:+.2f}" for value in values)
            or "-"  # + 0.0 turns -0.00 into +0.00
            for values in (self.command, self.measured)
        )
        latency = "-" if self.latency_ms is None else f"{self.latency_ms:.2f} ms"
        return f"{self.mode:<7} command {command:<17}  measured {measured}  latency {latency}"


class Meter:
    """Measures the true velocity while the policy runs."""

    def __init__(self) -> None:
        self.recent = np.zeros(3)  # vx, vy, wz
        self._sum = np.zeros(4)
        self._seconds = 0.0
        self._squared_error = np.zeros(3)
        self._estimates = 0

    def watch(self, reading: SensorReading, run_time: float, step: float) -> None:
        """Take in `step` seconds of the policy's run."""
        motion = np.array([*reading.linear_velocity, reading.angular_velocity[2]])
        self.recent += min(1.0, step / 0.4) * (motion[[0, 1, 3]] - self.recent)
        if run_time > SETTLING_SECONDS:
            self._sum += step * motion
            self._seconds += step

    def compare(self, estimate: Sequence[float], true: Sequence[float]) -> None:
        self._squared_error += np.subtract(estimate, true) ** 2
        self._estimates += 1

    def velocity_error(self) -> tuple[float, float, float] | None:
        if not self._estimates:
            return None
        x, y, z = np.sqrt(self._squared_error / self._estimates).tolist()
        return x, y, z

    def means(self) -> tuple[tuple[float, float, float] | None, float | None]:
        """The velocity and the yaw rate, once the run has settled."""
        if not self._seconds:
            return None, None
        vx, vy, vz, wz = (self._sum / self._seconds).tolist()
        return (vx, vy, vz), wz
