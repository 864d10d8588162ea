"""The guard on positions that stand still, to the last bit, while their velocities say that they move."""

import math

import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.control.settings import GuardSettings
from policy_runner.control.state import SupervisorState
from policy_runner.core.state import Frame
from policy_runner.core.values import SQUARED_LIMIT

_MEMORY = 1.0  # s. Older travel is forgotten, or a small offset of the velocity would add up for ever
_SIGNIFICANT = 8.0  # times the travel that the velocity's noise alone would give


class FrozenCheck:
    """Adds up each joint's reported velocity for as long as its position repeats.

    What it remembers lies in the Supervisor's state. `unmoved` is [3, J], and zero for a joint that just moved:
    the travel in rad, the variance that noise gives it, and the seconds that it took.
    """

    def __init__(self, robot: RobotSpec, settings: GuardSettings) -> None:
        self._names = robot.joint_names
        self._watched = ~robot.wheels  # many drivers report no angle for a wheel
        self._limit = settings.frozen.limit
        # A driver may republish a slow sensor under new stamps, for as long as a sample may be old.
        self._patience = max(settings.frozen.time, settings.stale.joints)

    def watch(self, frame: Frame, state: SupervisorState) -> None:
        """Call it once a period, in every mode."""
        sampled, velocity = frame.time - min(frame.joint_age), frame.joint_vel
        seconds = sampled - state.sampled
        if abs(seconds) < 1e-6:  # the same sample again
            return
        before, state.sample, state.sampled = state.sample, (frame.joint_pos, velocity), sampled
        unmoved, state.unmoved = state.unmoved, None
        if before is None or not 0 < seconds < math.inf:
            return
        seconds = min(seconds, _MEMORY)  # one sample says nothing about a long silence before it
        same = frame.joint_pos == before[0]
        if np.count_nonzero(same) and velocity.dot(velocity) + before[1].dot(before[1]) < SQUARED_LIMIT:
            # Steps between samples measure the noise: a real velocity changes little from one to the next.
            sums = np.array([velocity, (velocity - before[1]) ** 2 * (seconds / 2), self._watched]) * seconds
            if unmoved is not None:
                kept = math.exp(-seconds / _MEMORY)
                sums += unmoved * np.array([[kept], [kept * kept], [1.0]])
            state.unmoved = sums * same

    def cause(self, frame: Frame, state: SupervisorState) -> str:
        if state.unmoved is None or state.unmoved[0].dot(state.unmoved[0]) <= self._limit**2:
            return ""
        travel, variance, seconds = state.unmoved
        frozen = np.flatnonzero(
            (np.abs(travel) > np.maximum(self._limit, _SIGNIFICANT * np.sqrt(variance)))
            & (seconds - frame.joint_age > self._patience)
        )
        if not len(frozen):
            return ""
        joint = frozen[np.abs(travel[frozen]).argmax()]
        return (
            f"{frame.joint_topic}: the position of {self._names[joint]} is frozen: unchanged for "
            f"{seconds[joint]:.2f} s, while its velocity adds up to {travel[joint]:.2f} rad "
            f"(limit {self._limit:g} rad, guards.frozen.limit)"
        )
