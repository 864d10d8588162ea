"""A Unitree robot's joints, IMU, remote and battery, from the bytes of its LowState."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from policy_runner.core import rotations
from policy_runner.core.state import Array
from policy_runner.estimation.accelerometer import AccelerometerMean
from policy_runner.interfaces.cdr import MalformedError
from policy_runner.interfaces.inputs import SensorValues
from policy_runner.interfaces.messages import Floats
from policy_runner.interfaces.sources import Source
from policy_runner.interfaces.synchronizer import Arrivals
from policy_runner.interfaces.unitree.layout import check_size
from policy_runner.interfaces.unitree.motors import Motors

_NO_TICK = bytes(4)
_IMU = struct.Struct("<10f")
_REMOTE = struct.Struct("<2xH3f4xf16x")
_BMS = struct.Struct("<3xB40x")  # only the state of charge


@dataclass(frozen=True)
class Battery:
    """A robot's power supply, as its LowState reports it."""

    charge: int | None  # percent
    voltage: float  # V
    current: float  # A


class LowState(Source):
    """Both the topic and the `SensorReader`. It keeps the newest bytes, and decodes them when a tick asks."""

    def __init__(self, motors: Motors, estimating: bool = False) -> None:
        super().__init__("lowstate", motors.family.state_type)
        self.motors = motors
        self.accelerometer = AccelerometerMean() if estimating else None
        self.sources = [self]
        self.seen_names: list[str] = []
        # Called for every message, so that no press is lost: the remote's bytes, and when they were new.
        self.on_remote: Callable[[bytes, float], None] | None = None
        self._layout = layout = motors.family.state
        words = (layout.position + layout.stride * np.array(motors.slots)) // 4
        self._gather = np.array([words, words + 1])
        every = (
            layout.position + layout.stride * np.array(motors.preset.motor_slots(motors.preset.joints))
        ) // 4
        self._gather_all = np.array([every, every + 1, every + 3])
        self._data = b""
        self._tick = _NO_TICK
        self._counting = False

    def push(self, data: bytes, now: float) -> None:
        self.received += 1
        layout = self._layout
        try:
            check_size(data, layout.size, self.type)
        except MalformedError as error:
            return self.drop(error)
        tick = data[layout.tick : layout.tick + 4]
        if tick != _NO_TICK:
            self._counting = True
        elif not any(data[layout.imu : layout.imu + 16]):
            return self.drop("tick and quaternion are zero: the robot is not up yet")
        self._data = data
        if tick != self._tick or not self._counting:  # some simulators never count
            self._tick, self.time = tick, now
            if self.accelerometer:
                self.accelerometer.add(self.imu()[2])
        if self.on_remote:
            self.on_remote(data[layout.remote : layout.remote + _REMOTE.size], self.time)

    def read(self, now: float) -> SensorValues:
        count = len(self.motors.slots)
        if not self._data:
            return 0, np.full((2, count), np.nan), [math.inf] * count, None, None, None, math.inf
        joints: Array = np.frombuffer(self._data, "<f4").take(self._gather).astype(np.float64)
        age = now - self.time
        return self.stamp(), joints, [age] * count, *self.imu(), age

    def imu(self) -> tuple[Floats, Floats, Floats]:
        """Orientation (x, y, z, w), angular velocity and acceleration of the base. Needs a message."""
        layout, slot = self._layout, self.motors.imu_slot
        values = _IMU.unpack_from(self._data, layout.imu)
        orientation, gyro, acceleration = (
            (values[1], values[2], values[3], values[0]),
            values[4:7],
            values[7:],
        )
        if slot is None:
            return orientation, gyro, acceleration
        yaw, yaw_rate = struct.unpack_from("<2f", self._data, layout.position + layout.stride * slot)
        waist = rotations.from_euler(0.0, 0.0, yaw if math.isfinite(yaw) else math.nan)  # sin(inf) raises
        x, y, z = rotations.rotate(waist, gyro)
        return (
            rotations.multiply(orientation, rotations.conjugate(waist)),
            (x, y, z - yaw_rate),
            rotations.rotate(waist, acceleration),
        )

    def stamp(self) -> int:
        """`tick`, taken as milliseconds. Nothing that moves the robot depends on that unit."""
        return int.from_bytes(self._tick, "little") * 10**6

    def arrivals(self) -> Arrivals:
        return [(self, self.received)]

    @property
    def connected(self) -> bool:
        return bool(self._data)

    @property
    def mode_machine(self) -> int | None:
        """None before the first message, and on a `go` robot."""
        offset = self._layout.mode_machine
        return self._data[offset] if self._data and offset else None

    def wrong_machine(self) -> str:
        """Why the robot that speaks is not the preset's, or ""."""
        return self.motors.wrong_machine(self.mode_machine)

    def all_joints(self) -> Array:
        """[3, J] in the preset's order: position, velocity and estimated torque. Needs a message."""
        return np.frombuffer(self._data, "<f4").take(self._gather_all).astype(np.float64)

    def battery(self) -> Battery | None:
        """None on an `hg` robot, whose LowState has none, and where the fields are left at zero."""
        layout = self._layout
        if not self._data or layout.battery is None or layout.power is None:
            return None
        management = self._data[layout.battery : layout.battery + _BMS.size]
        voltage, current = struct.unpack_from("<2f", self._data, layout.power)
        if not any(management):
            return Battery(None, voltage, current) if voltage else None
        return Battery(_BMS.unpack(management)[0], voltage, current)

    def temperatures(self) -> dict[str, int]:
        """Each motor's hottest sensor, in degrees Celsius."""
        layout = self._layout
        unpack = struct.Struct("<" + layout.temperature_code).unpack_from
        joints = self.motors.preset.joints if self._data else {}
        return {
            name: max(unpack(self._data, layout.temperature + layout.stride * joint.slot))
            for name, joint in joints.items()
        }


def decode_remote(data: bytes) -> tuple[int, Floats]:
    """The buttons as bits, in the order of `BUTTONS`, and the sticks as forward, left and turn left."""
    buttons, left_x, right_x, _, left_y = _REMOTE.unpack(data)
    return buttons, (left_y, -left_x, -right_x)
