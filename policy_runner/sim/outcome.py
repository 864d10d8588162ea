"""How a simulated run went."""

import math

import msgspec
import numpy as np

from policy_runner.core import rotations
from policy_runner.sim.sensors import SensorReading

SETTLING_SECONDS = 2.0
_FALLEN_TILT = math.radians(60)
_FALLEN_HEIGHT = 0.4  # of the height at the policy's first tick


class SimOutcome(msgspec.Struct, frozen=True):
    """Times count from the policy's first tick. Means are in the body frame, from 2 s on; None before that."""

    upright: bool  # the policy ran, with no fall and no fault
    mean_velocity: tuple[float, float, float] | None
    mean_yaw_rate: float | None
    seconds: float
    max_tilt: float  # degrees
    fault: str
    latency_ms: float | None = None  # median, from a sample sent to its command received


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
    """Measures the true velocity and tilt while the policy runs, and notices a fall."""

    def __init__(self) -> None:
        self.fell = False
        self.max_tilt = 0.0
        self.recent = np.zeros(3)
        self._standing_height: float | None = None
        self._sum = np.zeros(4)
        self._seconds = 0.0

    def watch(self, reading: SensorReading, height: float, run_time: float, step: float) -> None:
        """Take in `step` seconds of the policy's run."""
        if self._standing_height is None:
            self._standing_height = height
        tilt = rotations.tilt(reading.orientation)
        self.max_tilt = max(self.max_tilt, tilt)
        self.fell |= tilt > _FALLEN_TILT or height < _FALLEN_HEIGHT * self._standing_height
        motion = np.array([*reading.linear_velocity, reading.angular_velocity[2]])
        self.recent += min(1.0, step / 0.4) * (motion[[0, 1, 3]] - self.recent)
        if run_time > SETTLING_SECONDS:
            self._sum += step * motion
            self._seconds += step

    def outcome(self, seconds: float, fault: str, latency_ms: float | None) -> SimOutcome:
        vx, vy, vz, wz = (self._sum / (self._seconds or 1.0)).tolist()
        return SimOutcome(
            upright=self._standing_height is not None and not self.fell and not fault,
            mean_velocity=(vx, vy, vz) if self._seconds else None,
            mean_yaw_rate=wz if self._seconds else None,
            seconds=round(seconds, 6),
            max_tilt=math.degrees(self.max_tilt),
            fault=fault,
            latency_ms=latency_ms,
        )
