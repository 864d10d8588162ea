"""Every guard, in one table. A guard returns the cause of a fault, or "" for none."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from policy_runner.control import revisions
from policy_runner.control.guards import inputs, limits, targets
from policy_runner.control.guards.frozen import FrozenCheck
from policy_runner.control.robot_spec import RobotSpec
from policy_runner.control.settings import GuardSettings
from policy_runner.control.state import SupervisorState
from policy_runner.core.state import Array, Frame
from policy_runner.core.values import LIMIT
from policy_runner.policy.loaded_policy import LoadedPolicy

Guard = Callable[[Frame], str]

# No joint gets this far past its range, in rad. A driver that ignores gains must not be sent there to hold.
_IMPOSSIBLE = math.pi


def build_guards(robot: RobotSpec, settings: GuardSettings) -> list[Guard]:
    """The guards that are on, in order: each may rely on those before it."""
    table: list[tuple[bool, Guard]] = [
        (settings.stale.enabled, inputs.stale(robot, settings)),
        (robot.needs.imu, inputs.usable_imu(robot)),
        (settings.values.enabled, inputs.values(robot, settings.values.limit)),
        (settings.tilt.enabled and robot.needs.orientation, limits.tilt(robot, settings.tilt.limit, "limit")),
        (settings.joint_speed.enabled, limits.joint_speed(robot, settings.joint_speed.limit)),
        (settings.joint_range.enabled, limits.joint_range(robot, settings.joint_range.limit)),
    ]
    return [guard for enabled, guard in table if enabled]


def build_start_checks(robot: RobotSpec, settings: GuardSettings) -> list[Guard]:
    """What must hold before any motion, on top of the guards."""
    checks = [inputs.all_seen(robot), *build_guards(robot, settings)]
    if settings.tilt.enabled and robot.needs.orientation:
        checks.append(limits.tilt(robot, settings.tilt.start_limit, "start_limit"))
    if robot.needs.linear_acceleration:
        checks.append(inputs.accelerometer_filled)
    return checks


def first_cause(guards: Sequence[Guard], frame: Frame) -> str:
    for guard in guards:
        if cause := guard(frame):
            return cause
    return ""


class Guards:
    """The guards of one Supervisor: those on a frame, on the policy's output and on the loop's timing."""

    def __init__(self, robot: RobotSpec, settings: GuardSettings, revision: int = revisions.CURRENT) -> None:
        self._robot, self._settings = robot, settings
        self._finite = revision >= revisions.FINITE_COMMANDS
        self._targets, self._frozen = None, None
        if settings.targets.enabled and revision >= revisions.TARGET_GUARD:
            self._targets = targets.TargetCheck(robot, settings.targets)
        if settings.frozen.enabled and revision >= revisions.FROZEN_GUARD:
            self._frozen = FrozenCheck(robot, settings)
        self._on_frame = build_guards(robot, settings)
        self._on_start = build_start_checks(robot, settings)
        values, joint_range = settings.values, settings.joint_range
        self._action_limit = values.limit if values.enabled else math.inf
        largest = np.where(robot.wheels | (not values.enabled), LIMIT, values.limit)
        slack = max(_IMPOSSIBLE, joint_range.limit) if joint_range.enabled else LIMIT
        self._lowest = np.maximum(robot.low - slack, -largest)
        self._highest = np.minimum(robot.high + slack, largest)

    def check_frame(self, frame: Frame) -> str:
        return first_cause(self._on_frame, frame)

    def check_start(self, frame: Frame) -> str:
        return first_cause(self._on_start, frame)

    def watch(self, frame: Frame, state: SupervisorState) -> None:
        """Once a period, for the guards that look at more than one frame."""
        if self._frozen:
            self._frozen.watch(frame, state)

    def check_history(self, frame: Frame, state: SupervisorState) -> str:
        return self._frozen.cause(frame, state) if self._frozen else ""

    def check_command(self, rows: Array, position: Array) -> str:
        """A policy's [5, J], before a blend or a clamp hides anything."""
        cause = targets.not_finite(self._robot, rows) if self._finite else ""
        return cause or (self._targets(rows, position) if self._targets else "")

    def check_action(self, policy: LoadedPolicy) -> str:
        actions, limit = policy.raw_actions, self._action_limit
        if actions.dot(actions) > limit * limit and np.abs(actions).max() > limit:
            return f"{policy.describe_worst_action()} (limit {limit:g}, guards.values.limit)"
        return ""

    def check_overrun(self, missed: int) -> str:
        guard = self._settings.overrun
        if guard.enabled and missed >= guard.limit:
            return f"overrun: {missed} control periods missed in a row (limit {guard.limit}, guards.overrun.limit)"
        return ""

    def believable(self, position: Array, otherwise: Array) -> Array:
        """`position` [J], with `otherwise` for each joint that cannot be where it is said to be."""
        return np.where((self._lowest <= position) & (position <= self._highest), position, otherwise)
