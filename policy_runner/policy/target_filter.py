"""What follows an action's scale and offset where a target depends on the robot or on the previous target."""

import numpy as np

from policy_runner.bundle.folder import Bundle
from policy_runner.bundle.numbers import expand_numbers
from policy_runner.core.errors import InputError
from policy_runner.core.state import Array, Snapshot
from policy_runner.core.values import SQUARED_LIMIT, worst_index


class TargetFilter:
    """Adds the measured position or the previous target, then applies the low-pass filter and the rate limit.

    Arrays are [A], in the order of the action, but `position` [J] is each joint's previous position target.
    """

    def __init__(self, bundle: Bundle, targets: list[tuple[str, str]], clip: Array) -> None:
        """`targets` has each value's (kind, joint), and `clip` [2, A] its bounds."""
        contract = bundle.contract
        self._rate = contract.rate
        self._names = list(contract.joints)
        kinds = np.array([kind for kind, _ in targets])
        self._joints = np.array([self._names.index(joint) for _, joint in targets])
        self.accumulates = kinds == "accumulated_position"
        self._relative = np.flatnonzero(kinds == "relative_position")
        self._positions = np.flatnonzero((kinds != "velocity") & (kinds != "effort"))
        self._low, self._high = clip
        self._share, self._largest_step, from_measured = np.hstack(
            [_filters(bundle, number) for number in range(len(contract.actions))]
        )
        self._from_measured = np.intersect1d(np.flatnonzero(from_measured), self._positions)
        self._filtered = bool((self._share < 1.0).any() or np.isfinite(self._largest_step).any())
        self._accumulated = bool(self.accumulates.any())
        self.remembers = self._filtered or self._accumulated
        self.active = self.remembers or len(self._relative) > 0

        self._pose = np.array([joint.default for joint in contract.joints.values()])
        self._previous = np.zeros(len(targets))
        self.position = self._pose.copy()
        self.reset()

    def filters(self, value: int) -> dict[str, float | None]:
        """The `low_pass` and `rate_limit` of one value of the action, None where it has none."""
        share, speed = float(self._share[value]), float(self._largest_step[value]) * self._rate
        return {"low_pass": share if share < 1.0 else None, "rate_limit": speed if speed < np.inf else None}

    def remember(self) -> None:
        """Keep `position` up to date, even if no stage needs it."""
        self.remembers = self.active = True

    def begin(self, joint_pos: Array) -> None:
        """Call it on the first tick after a reset, before any term is computed."""
        self._previous[self._from_measured] = self._measured(joint_pos, self._from_measured)
        self._publish()

    def apply(self, target: Array, joint_pos: Array) -> None:
        """Change `target` in place. A position that is not finite raises, and is not kept."""
        previous = self._previous
        if len(self._relative):  # after the clip, which so bounds the step, as in Isaac Lab
            target[self._relative] += self._measured(joint_pos, self._relative)
        if self._accumulated:
            np.copyto(target, np.clip(previous + target, self._low, self._high), where=self.accumulates)
        if self._filtered:
            target[...] = self._share * target + (1.0 - self._share) * previous
            np.clip(target, previous - self._largest_step, previous + self._largest_step, out=target)
        if self.remembers:
            previous[...] = target
            self._publish()

    def reset(self) -> None:
        self._previous[...] = 0.0
        self._previous[self._positions] = self._pose[self._joints[self._positions]]
        self._publish()

    def save_state(self) -> Snapshot:
        return {"previous": self._previous.copy()}

    def restore_state(self, state: Snapshot) -> None:
        self._previous[...] = state["previous"]
        self._publish()

    def _publish(self) -> None:
        self.position[self._joints[self._positions]] = self._previous[self._positions]

    def _measured(self, joint_pos: Array, values: np.ndarray) -> Array:
        """No term need observe these joints, so nothing else has checked them."""
        measured = joint_pos[self._joints[values]]
        if not measured.dot(measured) < SQUARED_LIMIT:
            worst = worst_index(measured)
            raise InputError(
                f"the position of {self._names[self._joints[values[worst]]]} is {measured[worst]:g}, "
                "and its target depends on it. Check its source."
            )
        return measured


def _filters(bundle: Bundle, number: int) -> Array:
    """[3, joints of that action]: the low-pass share, the largest change in a tick, and 1 for a measured start."""
    action, key = bundle.contract.actions[number], f"actions.{number}"
    joints = action.joints or list(bundle.contract.joints)
    low_pass = 1.0 if action.low_pass is None else action.low_pass
    rate_limit = np.inf if action.rate_limit is None else action.rate_limit
    share = expand_numbers(bundle, f"{key}.low_pass", low_pass, len(joints), joints)
    speed = expand_numbers(bundle, f"{key}.rate_limit", rate_limit, len(joints), joints)
    if not ((share > 0.0) & (share <= 1.0)).all():
        raise bundle.error(
            f"{key}.low_pass",
            "it is the new target's share, not a frequency. Give a number above 0, up to 1.",
        )
    if not (speed > 0.0).all():
        raise bundle.error(f"{key}.rate_limit", "it must be above 0. Remove the key for no limit.")
    return np.array([share, speed / bundle.contract.rate, np.full(len(joints), action.start == "measured")])
