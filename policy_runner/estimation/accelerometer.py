"""The accelerometer between two ticks. An impact is shorter than a period, so one sample misjudges it."""

import math

from policy_runner.bundle.legs_schema import ZERO
from policy_runner.core.rotations import Vector
from policy_runner.core.values import LIMIT
from policy_runner.estimation.vectors import Floats, add


class AccelerometerMean:
    """The mean of evenly spaced samples by the trapezoid rule, from the last tick's newest to this one's."""

    def __init__(self) -> None:
        self._newest: Floats | None = None
        self._sum, self._count = ZERO, 0

    def add(self, sample: Floats | None) -> None:
        """In m/s^2. One that is absent or absurd is left out: the guards judge the sample that a tick gets."""
        if sample is not None and math.hypot(*sample) < LIMIT:
            self._sum, self._count = add(self._sum, add(self._newest or sample, sample)), self._count + 1
            self._newest = sample

    def take(self) -> Vector | None:
        """The mean since the last call, or None without a new sample."""
        total, count, self._sum, self._count = self._sum, self._count, ZERO, 0
        return add(ZERO, total, 0.5 / count) if count else None
