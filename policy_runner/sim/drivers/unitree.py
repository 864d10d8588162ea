"""A Unitree robot's side of LowState and LowCmd.

It reads a command field by field and checks the CRC bit by bit, sharing neither offsets nor arithmetic with
the policy node, so that a mistake there makes the simulated robot refuse.
"""

import struct
from collections.abc import Sequence

import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core import rotations
from policy_runner.core.state import Array, JointCommand
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import MalformedError, Reader
from policy_runner.interfaces.interface import Channel, InterfaceSettings
from policy_runner.interfaces.unitree.layout import LITTLE_ENDIAN, STOP_POSITION, STOP_VELOCITY
from policy_runner.interfaces.unitree.motors import find_motors
from policy_runner.sim.sensors import SensorReading

_POLYNOMIAL = 0x1_04C11DB7
_TEMPERATURE = 35


class UnitreeDriver:
    """The `SimDriver` that plays a Unitree robot's firmware."""

    def __init__(self, robot: RobotSpec, settings: InterfaceSettings) -> None:
        self._motors = motors = find_motors(robot, settings.robot)
        # No LowState has a linear velocity: on a real robot, an estimator would publish this.
        self._odometry = robot.needs.linear_velocity
        self.sends = [Channel.of("odom")] if self._odometry else []
        self.sends.append(Channel("lowstate", motors.family.state_type))
        self.hears = (Channel("lowcmd", motors.family.command_type),)
        self._machine = next(iter(motors.unitree.mode_machine), 0)
        self._modes = [motors.preset.joint(name).mode for name in robot.joint_names]
        self._waist = motors.slots.index(motors.imu_slot) if motors.imu_slot in motors.slots else None
        layout = motors.family.state
        self._state = bytearray(LITTLE_ENDIAN.ljust(layout.size, b"\0"))
        self._positions = (layout.position + layout.stride * np.array(motors.slots)) // 4
        if layout.mode_machine:
            self._state[layout.mode_machine] = self._machine
        for joint in motors.preset.joints.values():
            self._state[layout.temperature + layout.stride * joint.slot] = _TEMPERATURE

    def encode(self, reading: SensorReading, stamp: int) -> Sequence[bytes]:
        layout, words = self._motors.family.state, np.frombuffer(self._state, "<f4")
        words[self._positions], words[self._positions + 1] = reading.joint_pos, reading.joint_vel
        orientation, gyro, acceleration = reading.orientation, reading.angular_velocity, reading.acceleration
        if self._waist is not None:  # the IMU rides on the torso
            waist = rotations.from_euler(0.0, 0.0, reading.joint_pos[self._waist])
            to_torso, turning = rotations.conjugate(waist), reading.joint_vel[self._waist]
            orientation = rotations.multiply(orientation, waist)
            gyro = rotations.rotate(to_torso, (gyro[0], gyro[1], gyro[2] + turning))
            acceleration = rotations.rotate(to_torso, acceleration)
        x, y, z, w = orientation
        imu = (w, x, y, z, *gyro, *acceleration, *rotations.to_euler(orientation))
        words[layout.imu // 4 :][: len(imu)] = imu
        struct.pack_into("<I", self._state, layout.tick, stamp // 10**6 % 2**32)
        odometry = [messages.encode_odometry(stamp, reading.linear_velocity)] if self._odometry else []
        return [*odometry, bytes(self._state)]

    def decode(self, channel: int, data: bytes) -> tuple[Array | None, int | None]:
        reader, go = Reader(data), self._motors.unitree.family == "go"
        head = reader.numbers("B", 22 if go else 2)
        packed, modes, targets = bytes(head) + bytes(2), [], []  # as the firmware's C struct
        for _ in range(self._motors.family.slots):
            (mode,), fields = reader.numbers("B"), reader.numbers("I", 8 if go else 6)
            motor = struct.pack(f"<B3x{len(fields)}I", mode, *fields)
            packed += motor
            modes.append(mode)
            targets.append(struct.unpack_from("<5f", motor, 4))
        if go:
            packed += bytes(reader.numbers("B", 59)) + bytes(1)
        reserve = reader.numbers("I", 1 if go else 4)
        packed += struct.pack(f"<{len(reserve)}I", *reserve)
        if reader.numbers("I") != (bitwise_crc(packed),):
            raise MalformedError("wrong CRC")
        expected = (0xFE, 0xEF, 0xFF) if go else (0, self._machine)
        if head[: len(expected)] != expected:
            raise MalformedError(f"it begins with {head[: len(expected)]}, not {expected}")

        command = np.array(targets)[self._motors.slots].T
        command[:, np.array(modes)[self._motors.slots] != self._modes] = 0.0
        command[JointCommand.KP, command[JointCommand.POSITION] == np.float32(STOP_POSITION)] = 0.0
        command[JointCommand.KD, command[JointCommand.VELOCITY] == STOP_VELOCITY] = 0.0
        return command, 0


def bitwise_crc(packed: bytes) -> int:
    remainder = 0xFFFFFFFF
    for (word,) in struct.iter_unpack("<I", packed):
        remainder ^= word
        for _ in range(32):
            remainder <<= 1
            if remainder >> 32:
                remainder ^= _POLYNOMIAL
    return remainder
