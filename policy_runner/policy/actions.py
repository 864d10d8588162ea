"""One row of model output to joint targets."""

import numpy as np

from policy_runner.bundle.folder import Bundle
from policy_runner.bundle.numbers import UNBOUNDED, expand_bounds, expand_numbers
from policy_runner.core.state import Array, JointCommand
from policy_runner.policy.target_filter import TargetFilter

_ROWS = {
    "position": JointCommand.POSITION,
    "relative_position": JointCommand.POSITION,
    "accumulated_position": JointCommand.POSITION,
    "velocity": JointCommand.VELOCITY,
    "effort": JointCommand.EFFORT,
}


class ActionMap:
    """Turns actions into a JointCommand. `targets` has each value's (kind, joint); `scale` and `offset` are [A]."""

    def __init__(self, bundle: Bundle) -> None:
        contract = bundle.contract
        names = list(contract.joints)
        # What undriven joints get: their default pose, on their gains.
        self._held = np.array([[j.default, 0.0, 0.0, j.kp, j.kd] for j in contract.joints.values()]).T.copy()
        self.targets: list[tuple[str, str]] = []
        slots: list[int] = []
        columns = []
        for number, action in enumerate(contract.actions):
            key = f"actions.{number}"
            indices = bundle.joint_indices(action.joints, f"{key}.joints")
            joints = [names[index] for index in indices]
            for index, joint in zip(indices, joints, strict=True):
                slot = _ROWS[action.target] * len(names) + index
                if slot in slots:
                    raise bundle.error(key, f"an earlier action sets that target of '{joint}'. Remove one.")
                slots.append(slot)
                self.targets.append((action.target, joint))
            offset = self._held[0, indices].tolist() if action.target == "position" else 0.0
            given = offset if action.offset is None else action.offset
            columns.append(
                np.column_stack(
                    [
                        expand_numbers(bundle, f"{key}.scale", action.scale, len(joints), joints),
                        expand_numbers(bundle, f"{key}.offset", given, len(joints), joints),
                        expand_bounds(bundle, f"{key}.raw_clip", action.raw_clip, joints),
                        expand_bounds(bundle, f"{key}.clip", action.clip, joints),
                    ]
                )
            )
        self.scale, self.offset, *bounds = np.vstack(columns).T.copy()
        self._raw_clip = bounds[:2] if np.isfinite(bounds[:2]).any() else None
        self.filter = TargetFilter(bundle, self.targets, np.array(bounds[2:]))
        clip = np.where(self.filter.accumulates, np.array(UNBOUNDED)[:, None], bounds[2:])
        self._clip = list(clip) if np.isfinite(clip).any() else None
        self._slots = np.array(slots, np.intp)
        self._scratch = np.zeros(len(slots))
        self.size = len(slots)

    def clipped(self, action: Array) -> Array:
        """A model's output [A] as `last_action` shows it."""
        return np.clip(action, self._raw_clip[0], self._raw_clip[1]) if self._raw_clip else action

    def apply(self, action: Array, joint_pos: Array, last_action: Array) -> JointCommand:
        """Map `action` [A], and leave in `last_action` what the policy sees of it on the next tick.

        `joint_pos` [J] is what a relative position is added to.
        """
        last_action[...] = action
        if self._raw_clip:
            np.maximum(last_action, self._raw_clip[0], out=last_action)
            np.minimum(last_action, self._raw_clip[1], out=last_action)
        target = np.multiply(last_action, self.scale, self._scratch)
        np.add(target, self.offset, target)
        if self._clip:
            np.maximum(target, self._clip[0], out=target)
            np.minimum(target, self._clip[1], out=target)
        if self.filter.active:
            self.filter.apply(target, joint_pos)
        rows = self._held.copy()
        rows.put(self._slots, target)
        return JointCommand(rows)
