"""A JointCommand as the bytes of a Unitree LowCmd, and back."""

import struct
from collections import deque
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.errors import InputError
from policy_runner.core.presets import load_preset
from policy_runner.core.state import Array, JointCommand
from policy_runner.interfaces.interface import Channel, CommandDecoder, InterfaceSettings, RobotInterface
from policy_runner.interfaces.unitree.layout import LITTLE_ENDIAN, STOP_POSITION, STOP_VELOCITY, check_size
from policy_runner.interfaces.unitree.lowstate import LowState
from policy_runner.interfaces.unitree.motors import Motors, choose_preset, find_motors

_MODE_MACHINE = 5  # its offset in an `hg` LowCmd
_REMEMBERED = 256


class LowCmdDecoder(CommandDecoder):
    """Reads a LowCmd of the robot that `settings.robot` names."""

    def __init__(self, joint_names: Sequence[str], settings: InterfaceSettings) -> None:
        super().__init__(joint_names, settings)
        motors = Motors(load_preset(settings.robot), joint_names)
        self._family = motors.family
        self._driven = _words(motors, motors.slots)

    def decode(self, data: bytes, channel: int = 0) -> Array:
        check_size(data, self._family.command.size, self._family.command_type)
        return np.frombuffer(data, "<f4").take(self._driven).astype(np.float64)


class UnitreeInterface(RobotInterface):
    """`lowstate` and `lowcmd`. Motors that the bundle leaves out are damped; slots without one stay idle."""

    Decoder = LowCmdDecoder
    command_role = "lowcmd"
    sensors: LowState

    def __init__(self, robot: RobotSpec, settings: InterfaceSettings) -> None:
        if settings.output_joints:
            raise InputError(
                "output_joints: on a Unitree robot the preset gives the motor order. Leave it out."
            )
        motors = find_motors(robot, settings.robot)
        super().__init__(robot, replace(settings, robot=choose_preset(robot, settings.robot)))
        self.sensors = LowState(motors, estimating=bool(robot.legs))
        self.channels = (Channel(self.command_role, motors.family.command_type),)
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
            self._damp_unlisted(motors, settings)

    def _damp_unlisted(self, motors: Motors, settings: InterfaceSettings) -> None:
        preset, unlisted = motors.preset, ", ".join(motors.unlisted)
        if settings.unlisted_motors == "refuse":
            raise InputError(
                f"joints: the robot {preset.name} also has {unlisted}. Add them to the bundle with a pose "
                "and gains to hold them, or set unlisted_motors:=damp to let them hang."
            )
        if preset.damping_kd is None:
            raise InputError(f"robot: {preset.name} has no `damping_kd` for {unlisted}. Add it.")
        self._words[_words(motors, preset.motor_slots(motors.unlisted))[JointCommand.KD]] = preset.damping_kd
        self.notes = [f"only damped, never held: {unlisted}"]

    def encode(self, command: JointCommand, stamp: int, damping: bool) -> Sequence[tuple[int, bytes]]:
        if not self.sensors.connected:
            return ()
        buffer = self._buffer
        if (machine := self.sensors.mode_machine) is not None:
            buffer[_MODE_MACHINE] = machine
        self._words[self._driven] = command.rows
        struct.pack_into("<I", buffer, len(buffer) - 4, self._layout.checksum(buffer))
        data = bytes(buffer)
        self._sent.append(data[-4:])
        return ((0, data),)

    def is_ours(self, data: bytes) -> bool:
        """Whether a message heard on `lowcmd` is one that we sent lately."""
        return data[-4:] in self._sent


def _words(motors: Motors, slots: Sequence[int]) -> np.ndarray:
    """[5, len(slots)]: where q, dq, tau, kp and kd lie, counted in 32-bit words."""
    layout = motors.family.command
    return (layout.position + layout.stride * np.array(slots)) // 4 + np.arange(5)[:, None]
