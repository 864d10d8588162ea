"""ros2_control's controllers as Kilted's source has them, on their default parameters."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.state import Array, JointCommand
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import MalformedError, Reader
from policy_runner.interfaces.interface import InterfaceSettings
from policy_runner.interfaces.ros2_control import command_rows, fixed_gains
from policy_runner.sim.drivers.standard import StandardDriver
from policy_runner.sim.sensors import SensorReading

if TYPE_CHECKING:
    from policy_runner.sim.world import World


class ControllerDriver(StandardDriver):
    """Controllers that write to the hardware themselves, once `attach`ed to it. They never time out."""

    def __init__(self, robot: RobotSpec, settings: InterfaceSettings) -> None:
        super().__init__(robot, settings)
        self._rows = command_rows(settings)
        self._fixed_gains = None
        if JointCommand.KP not in self._rows:  # the hardware is set up as the policy node asks
            gains = fixed_gains(robot)
            self._fixed_gains = np.transpose([gains[name] for name in self._names])

    def attach(self, world: "World") -> None:
        self._world = world
        world.driver.never_time_out()
        self._command[:] = world.driver.current
        if self._fixed_gains is not None:
            self._command[JointCommand.KP :] = self._fixed_gains


class ForwardCommandDriver(ControllerDriver):
    """A forward command controller for each array. Each acts alone, as soon as its message comes."""

    def __init__(self, robot: RobotSpec, settings: InterfaceSettings) -> None:
        super().__init__(robot, settings)
        self._heard: set[int] = set()
        self._inactive: set[int] = set()

    def decode(self, channel: int, data: bytes) -> tuple[Array | None, int | None]:
        values, _ = messages.decode_array(data)
        if not np.isfinite(values).all():
            raise MalformedError("a value is not finite")
        if len(values) not in (0, len(self._names)) and channel not in self._inactive:
            self._inactive.add(channel)
            raise MalformedError(
                f"{len(values)} values for {len(self._names)} joints, so the manager deactivates the controller"
            )
        if len(values) and channel not in self._inactive:
            row = self._rows[channel]
            self._command[row] = self._decoder.decode(data, channel)[row]
            self._world.receive(self._command.copy())
        self._heard.add(channel)
        if len(self._heard) < len(self.hears):
            return None, None
        self._heard.clear()
        return None, 0


class _Waypoint(NamedTuple):
    time: float  # seconds after the message came
    state: Array  # [1 to 3, J]: positions, then velocities and accelerations if it has them


class JointTrajectoryDriver(ControllerDriver):
    """The joint trajectory controller on position interfaces, updated on every physics step.

    Each message starts a new interpolation from the measured state, not from the last target.
    """

    def encode(self, reading: SensorReading, stamp: int) -> Sequence[bytes]:
        self._measured = np.array([reading.joint_pos, reading.joint_vel, np.zeros(len(self._names))])
        self._now = stamp
        return super().encode(reading, stamp)

    def decode(self, channel: int, data: bytes) -> tuple[Array | None, int | None]:
        commands = self._follow([_Waypoint(0.0, self._measured), *self._read_waypoints(data)])
        self._world.driver.receive(next(commands), self._world.steps, commands)
        return None, 0

    def _read_waypoints(self, data: bytes) -> list[_Waypoint]:
        reader = Reader(data)
        stamp = reader.header()
        names = [reader.string() for _ in range(reader.length())]
        if sorted(names) != sorted(self._names):
            raise MalformedError("its joints are not the controller's")
        order = [names.index(name) for name in self._names]
        start = (stamp - self._now) * 1e-9 if stamp else 0.0
        points: list[_Waypoint] = []
        for _ in range(reader.length()):
            *arrays, effort = (reader.array("d") for _ in range(4))
            seconds, nanoseconds = reader.numbers("i")[0], reader.numbers("I")[0]
            time = start + seconds + nanoseconds * 1e-9
            if not len(arrays[0]) or any(len(array) not in (0, len(names)) for array in arrays):
                raise MalformedError("a point does not have one value for each joint")
            if len(effort):
                raise MalformedError("it has efforts, and the controller has no effort interface")
            if points and time <= points[-1].time:
                raise MalformedError("its times are not strictly increasing")
            points.append(_Waypoint(time, np.array(list(itertools.takewhile(len, arrays)))[:, order]))
        if not points:
            raise MalformedError("it has no points")
        if (np.abs(points[-1].state[1:2]) > np.finfo(np.float32).eps).any():
            raise MalformedError("the velocity of its last point is not zero")
        if stamp and points[-1].time < 0:
            raise MalformedError("it ends in the past")
        return points

    def _follow(self, points: Sequence[_Waypoint]) -> Iterator[Array]:
        """The command of each update, which is for the moment when that update ends."""
        command, timestep, updates = self._command.copy(), self._world.robot.timestep, 1
        for before, after in itertools.pairwise(points):
            while (time := updates * timestep) < after.time:
                command[JointCommand.POSITION] = _interpolate(before, after, time)
                yield command.copy()
                updates += 1
        command[JointCommand.POSITION] = points[-1].state[0]
        yield command


def _interpolate(before: _Waypoint, after: _Waypoint, time: float) -> Array:
    """Positions [J] on the line, cubic or quintic that meets all that both points state."""
    orders, span = range(min(len(before.state), len(after.state))), after.time - before.time
    powers = range(2 * len(orders))
    conditions = [
        [math.perm(power, order) * end ** max(power - order, 0) for power in powers]
        for end in (0, 1)
        for order in orders
    ]
    values = [point.state[order] * span**order for point in (before, after) for order in orders]
    return ((time - before.time) / span) ** np.array(powers) @ np.linalg.solve(conditions, values)
