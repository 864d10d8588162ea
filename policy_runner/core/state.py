"""What goes into a tick and what comes out of it. Units are SI: rad, m, s, N m."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
# Saved state: nested dicts and lists of numbers, text, None and arrays.
Snapshot = dict[str, Any]
Mode = Literal["passive", "ramp", "stand", "run", "damp"]
MOVING = ("ramp", "stand", "run")  # the modes in which the joints are stiff

EventKind = Literal[
    # The operator's requests. `value` 1 forces one that would wait for a clip's end.
    "stand",
    "start",
    "stop",
    "reset",
    "lie_down",
    "switch",  # to the policy `name`
    # What the node reports.
    "autostart",  # start as soon as the checks allow it, unless anything else has been asked for
    "estop",  # `value` 1 engages it, 0 releases it
    "block",  # `text` is why nothing may start, by source `name`; empty text lifts it
    "fault",  # damp now, with `text` as the cause
    "damp",  # in `passive`, answer a stop with one damping command
    "overrun",  # `value` periods were missed before this tick
    "chunk",  # the background job number `value` of the policy `name` has finished
    "label",  # a note for the recording; it changes nothing
    # For the reference motion of the policy `name`, or of the current one.
    "play",
    "cue",
    "pause",
    "select",
    "mode",
    "reference",
    "token",
]


@dataclass(kw_only=True, slots=True)
class RobotState:
    """One reading of the robot's sensors, with joints in the order of `Policy.joint_names`.

    The orientation turns body vectors into the world, and both velocities are in the body frame.
    If the bundle states an IMU mounting, give the IMU's values as it reports them.
    """

    joint_pos: ArrayLike
    joint_vel: ArrayLike
    orientation_xyzw: ArrayLike | None = None
    angular_velocity: ArrayLike | None = None
    linear_velocity: ArrayLike | None = None
    linear_acceleration: ArrayLike | None = None  # the accelerometer: +9.81 m/s^2 on z, level and at rest


class JointCommand:
    """torque = kp (position - q) + kd (velocity - dq) + effort, as five arrays of shape [J]."""

    __slots__ = ("rows",)
    POSITION, VELOCITY, EFFORT, KP, KD = range(5)

    def __init__(self, rows: Array) -> None:
        """`rows` is [5, J], in the order of the constants above."""
        self.rows = rows

    @property
    def position(self) -> Array:
        return self.rows[0]

    @property
    def velocity(self) -> Array:
        return self.rows[1]

    @property
    def effort(self) -> Array:
        return self.rows[2]

    @property
    def kp(self) -> Array:
        return self.rows[3]

    @property
    def kd(self) -> Array:
        return self.rows[4]

    def __repr__(self) -> str:
        names = ("position", "velocity", "effort", "kp", "kd")
        return f"JointCommand({', '.join(f'{n}={row}' for n, row in zip(names, self.rows, strict=True))})"


# The fields of `Needs` that each stand for one sensor value.
SENSORS = ("joint_velocity", "orientation", "angular_velocity", "linear_velocity", "linear_acceleration")


@dataclass(frozen=True)
class Needs:
    """The signals that a policy reads besides joint positions."""

    joint_velocity: bool = False
    orientation: bool = False
    angular_velocity: bool = False
    linear_velocity: bool = False
    command: Literal["velocity", "free"] | None = None
    command_size: int = 0
    inputs: Mapping[str, int] = field(default_factory=dict)  # name: size
    linear_acceleration: bool = False

    @property
    def imu(self) -> bool:
        return self.orientation or self.angular_velocity or self.linear_acceleration


class Event(msgspec.Struct, frozen=True):
    """Something that happened since the last frame. Its kind says what the other fields hold."""

    kind: EventKind
    name: str = ""
    text: str = ""
    value: float = 0.0
    data: Array | None = None


class Frame(msgspec.Struct, frozen=True, kw_only=True):
    """All that a tick may depend on. Its arrays are never written again, so keeping a frame records it.

    An age is the time since the signal was received, and infinite if it never was.
    """

    time: float
    joint_pos: Array  # [J], in the Supervisor's joint order
    joint_vel: Array
    joint_age: Sequence[float]
    stamp: int = 0  # of the newest joint sample, ns
    orientation: Sequence[float] | None = None  # x, y, z, w as received; None if the IMU declares it absent
    angular_velocity: Sequence[float] | None = None
    linear_acceleration: Sequence[float] | None = None  # in the IMU's frame, with gravity's reaction
    mean_acceleration: Sequence[float] | None = None  # its mean since the last tick; only when estimating
    imu_age: float = float("inf")
    linear_velocity: Sequence[float] | None = None
    odom_age: float = float("inf")
    command: Sequence[float] | None = None
    command_age: float = float("inf")
    inputs: Mapping[str, Array] = {}
    input_ages: Mapping[str, float] = {}
    events: Sequence[Event] = ()
    step: bool = True  # False between ticks: events are answered at once, and nothing advances
    sensor_topic: str = ""  # where one topic holds both the joints and the IMU, such as `lowstate`

    @property
    def joint_topic(self) -> str:
        return self.sensor_topic or "joint_states"

    @property
    def imu_topic(self) -> str:
        return self.sensor_topic or "imu"


class Reply(msgspec.Struct, frozen=True):
    """The Supervisor's answer to an event."""

    accepted: bool
    message: str


class Tick(msgspec.Struct, frozen=True):
    """All that the Supervisor decided on one frame."""

    mode: Mode
    command: JointCommand | None  # None in `passive`, and between ticks unless damping
    fault: str
    policy: str
    replies: Sequence[Reply] = ()  # one for each of the frame's events
    warnings: Sequence[str] = ()
    base_velocity: Sequence[float] | None = None  # the estimate in the body frame, on a step of a moving mode
