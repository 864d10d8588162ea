"""Everything that terms may read in one tick."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy_runner.bundle.schema import Contract
from policy_runner.core import rotations
from policy_runner.core.errors import InputError
from policy_runner.core.rotations import Quaternion
from policy_runner.core.state import Array, Needs

_BODY = struct.Struct("9d")
_UNUSED = (0.0, 0.0, 0.0)


class Signals:
    """This tick's values. The arrays are views of one buffer, so that one gather builds a whole frame.

    `joint_pos` and `joint_vel` are [J] in the bundle's joint order. `orientation` (x, y, z, w),
    `angular_velocity`, `projected_gravity`, `linear_velocity` and `linear_acceleration` are in the base's frame.
    `step` counts the ticks since the start, from 0. `previous_target` [J] holds the last tick's position targets.
    `command` is after its rate limit, and `standing` says that `command_norm` is under the bundle's threshold.
    """

    def __init__(self, contract: Contract, action_size: int) -> None:
        joints = len(contract.joints)
        sizes = {
            "angular_velocity": 3,  # these three come first: `set_body` packs them in one call
            "projected_gravity": 3,
            "linear_velocity": 3,
            "linear_acceleration": 3,
            "joint_pos": joints,
            "joint_vel": joints,
            "command": contract.command.size,
            "last_action": action_size,
            **{f"inputs.{name}": extra.size for name, extra in contract.inputs.items()},
        }
        ends = np.cumsum(list(sizes.values())).tolist()
        self.slots = {name: range(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}
        self.values: Array = np.zeros(ends[-1])
        self.angular_velocity = self._view("angular_velocity")
        self.projected_gravity = self._view("projected_gravity")
        self.linear_velocity = self._view("linear_velocity")
        self.linear_acceleration = self._view("linear_acceleration")
        self.joint_pos = self._view("joint_pos")
        self.joint_vel = self._view("joint_vel")
        self.command = self._view("command")
        self.last_action = self._view("last_action")
        self.inputs = {name: self._view(f"inputs.{name}") for name in contract.inputs}
        self.model_outputs: dict[str, NDArray[Any]] = {}
        self.outputs_by_model: dict[str, dict[str, NDArray[Any]]] = {}
        self.previous_target: Array = np.zeros(joints)
        self.command_norm = 0.0
        self.standing = False
        self.orientation: Quaternion = rotations.IDENTITY
        self.step = 0
        self.mounting = rotations.from_euler(*contract.imu_rpy) if contract.imu_rpy else None
        self._memory = self.values.data

    def _view(self, name: str) -> Array:
        return self.values[self.slots[name].start : self.slots[name].stop]

    def set_body(
        self,
        needs: Needs,
        orientation: Sequence[float] | None,
        angular_velocity: Sequence[float] | None,
        linear_velocity: Sequence[float] | None,
    ) -> None:
        """Take the IMU's reading, in its own frame, and the base's linear velocity."""
        gravity: Sequence[float] = _UNUSED
        spin: Sequence[float] = _UNUSED
        speed: Sequence[float] = _UNUSED
        if needs.orientation:
            if orientation is None:
                raise _missing("orientation_xyzw")
            unit = rotations.normalized(orientation)
            if unit is None:
                raise InputError(
                    f"orientation_xyzw {list(orientation)} is not a unit quaternion. Check the IMU."
                )
            if self.mounting:
                unit = rotations.multiply(unit, rotations.conjugate(self.mounting))
            self.orientation = unit
            gravity = rotations.projected_gravity(unit)
        if needs.angular_velocity:
            if angular_velocity is None:
                raise _missing("angular_velocity")
            spin = rotations.rotate(self.mounting, angular_velocity) if self.mounting else angular_velocity
        if needs.linear_velocity:
            if linear_velocity is None:
                raise _missing("linear_velocity")
            speed = linear_velocity
        _BODY.pack_into(self._memory, 0, *spin, *gravity, *speed)

    def set_acceleration(self, reading: Sequence[float] | None) -> None:
        """Take the accelerometer's reading, in the IMU's frame."""
        if reading is None:
            raise _missing("linear_acceleration")
        self.linear_acceleration[:] = rotations.rotate(self.mounting, reading) if self.mounting else reading

    def set_inputs(self, needs: Needs, inputs: Mapping[str, Array]) -> None:
        for name in needs.inputs:
            if name not in inputs:
                raise _missing(f"inputs['{name}']")
            self.inputs[name][:] = inputs[name]


def _missing(name: str) -> InputError:
    return InputError(
        f"this policy observes {name}, which was not given. It is never taken as zeros: supply it."
    )
