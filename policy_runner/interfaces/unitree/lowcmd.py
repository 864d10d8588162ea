"""A JointCommand as the bytes of a Unitree LowCmd, and back."""

import struct
from collections import deque
from collections.abc import Sequence

import numpy as np

from policy_runner.core.errors import InputError
from policy_runner.core.state import Array, JointCommand
from policy_runner.interfaces.joint_targets import Channel
from policy_runner.interfaces.unitree.layout import LITTLE_ENDIAN, STOP_POSITION, STOP_VELOCITY, check_size
from policy_runner.interfaces.unitree.lowstate import LowState
from policy_runner.interfaces.unitree.motors import Motors

_MODE_MACHINE = 5  # its offset in an `hg` LowCmd
_REMEMBERED = 256


class LowCmd:
    """The `Output`. Motors that the bundle leaves out are damped; slots without a motor stay idle."""

    def __init__(self, state: LowState) -> None:
        motors = state.motors
        self.channels = (Channel("lowcmd", motors.family.command_type),)
        self._state = state
        self._layout = layout = motors.family.command
        self._buffer = bytearray((LITTLE_ENDIAN + layout.head).ljust(layout.size, b"\0"))
        self._words = np.frombuffer(self._buffer, "<f4")
        self._driven = _words(motors, motors.slots)
        self._sent: deque[bytes] = deque(maxlen=_REMEMBERED)
        modes = {joint.slot: joint.mode for joint in motors.preset.joints.values()}
        for slot in range(motors.family.slots):
            if slot in modes:
                self._buffer[layout.mode(slot)] = modes[slot]
            elif motors.unitree.family == "go":
                self._buffer[layout.mode(slot)] = 1
                self._words[_words(motors, [slot])[:2, 0]] = STOP_POSITION, STOP_VELOCITY
        if motors.unlisted:
            if motors.preset.damping_kd is None:
                raise InputError(
                    f"robot: {motors.preset.name} has no `damping_kd` for {', '.join(motors.unlisted)}. Add it."
                )
            unlisted = _words(motors, motors.preset.motor_slots(motors.unlisted))
            self._words[unlisted[JointCommand.KD]] = motors.preset.damping_kd

    def encode(self, command: JointCommand, stamp: int, damping: bool) -> Sequence[tuple[int, bytes]]:
        if not self._state.connected:
            return ()
        buffer = self._buffer
        if (machine := self._state.mode_machine) is not None:
            buffer[_MODE_MACHINE] = machine
        self._words[self._driven] = command.rows
        struct.pack_into("<I", buffer, len(buffer) - 4, self._layout.checksum(buffer))
        data = bytes(buffer)
        self._sent.append(data[-4:])
        return ((0, data),)

    def is_ours(self, data: bytes) -> bool:
        """Whether a message heard on `lowcmd` is one that we sent lately."""
        return data[-4:] in self._sent


class LowCmdDecoder:
    """Gives a LowCmd's [5, J] command, in the order of the joints that `motors` was made for."""

    def __init__(self, motors: Motors) -> None:
        self._family = motors.family
        self._driven = _words(motors, motors.slots)

    def __call__(self, data: bytes) -> Array:
        check_size(data, self._family.command.size, self._family.command_type)
        return np.frombuffer(data, "<f4").take(self._driven).astype(np.float64)


def _words(motors: Motors, slots: Sequence[int]) -> np.ndarray:
    """[5, len(slots)]: where q, dq, tau, kp and kd lie, counted in 32-bit words."""
    layout = motors.family.command
    return (layout.position + layout.stride * np.array(slots)) // 4 + np.arange(5)[:, None]
