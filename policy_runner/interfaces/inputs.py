"""Message bytes in, Frames out. The node and bag replay merge their inputs with this same code."""

import math
from collections.abc import Iterable, Sequence
from typing import Protocol

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.state import Array, Event, Frame
from policy_runner.estimation.accelerometer import AccelerometerMean
from policy_runner.interfaces import messages, sources
from policy_runner.interfaces.joint_states import JointStates
from policy_runner.interfaces.messages import Floats
from policy_runner.interfaces.sources import CommandSource, Newest, Source
from policy_runner.interfaces.synchronizer import Arrivals

# Stamp in ns, positions and velocities [2, J], joint ages, the IMU's orientation, gyro, accelerometer and age.
SensorValues = tuple[int, Array, Sequence[float], Floats | None, Floats | None, Floats | None, float]


class SensorReader(Protocol):
    """The robot's joints and IMU, on whatever topics it has. A message on the first source wakes a tick."""

    @property
    def sources(self) -> Sequence[Source]: ...

    @property
    def seen_names(self) -> Iterable[str]: ...

    @property
    def accelerometer(self) -> AccelerometerMean | None:
        """None unless the base velocity is estimated."""

    def read(self, now: float) -> SensorValues: ...

    def arrivals(self) -> Arrivals: ...


class StandardSensors:
    """The `SensorReader` for `joint_states` and `imu`."""

    def __init__(self, robot: RobotSpec) -> None:
        self._joints = JointStates(robot.joint_names, robot.needs.joint_velocity)
        self.accelerometer = AccelerometerMean() if robot.legs else None
        self._imu = (
            sources.AveragedImu(self.accelerometer)
            if self.accelerometer
            else Newest("imu", {messages.IMU: messages.ImuDecoder()}, stamped=True)
        )
        self.sources: list[Source] = [self._joints, self._imu] if robot.needs.imu else [self._joints]
        self.seen_names = self._joints.seen_names

    def read(self, now: float) -> SensorValues:
        orientation, gyro, acceleration = self._imu.value() or (None, None, None)
        return (*self._joints.read(now), orientation, gyro, acceleration, now - self._imu.time)

    def arrivals(self) -> Arrivals:
        return [(self._imu, self._imu.received), *self._joints.arrivals()]


class Inputs:
    """Push bytes into `sources`, with the time they were received, and ask for a `frame` at each tick."""

    def __init__(self, robot: RobotSpec, sensors: SensorReader | None = None) -> None:
        needs = robot.needs
        self.sensors = sensors or StandardSensors(robot)
        topic = self.sensors.sources[0].topic
        self._sensor_topic = "" if topic == "joint_states" else topic
        self.command: CommandSource | None = None
        if needs.command:
            velocity = needs.command == "velocity"
            self.command = (
                sources.velocity_command() if velocity else sources.free_command(needs.command_size)
            )
        idle = next(iter(robot.bundles.values())).contract.command.idle
        self.may_idle = needs.command == "velocity" or bool(idle)  # the policy can run without a command
        self._odom = sources.OdometrySource()
        self._extras = [sources.vector(name, size) for name, size in needs.inputs.items()]
        self.sources: list[Source] = [*self.sensors.sources, *self._extras]
        self.sources += [self._odom] if needs.linear_velocity else []
        self.sources += [self.command] if self.command else []

    def frame(self, now: float, events: Sequence[Event] = (), step: bool = True) -> Frame:
        stamp, joints, joint_age, orientation, gyro, acceleration, imu_age = self.sensors.read(now)
        inputs, input_ages = {}, {}
        for extra in self._extras:
            if (value := extra.value()) is not None:
                inputs[extra.topic], input_ages[extra.topic] = value, now - extra.time
        command, accelerometer = self.command, self.sensors.accelerometer
        return Frame(
            time=now,
            stamp=stamp,
            joint_pos=joints[0],
            joint_vel=joints[1],
            joint_age=joint_age,
            orientation=orientation,
            angular_velocity=gyro,
            linear_acceleration=acceleration,
            mean_acceleration=accelerometer.take() if accelerometer and step else None,
            imu_age=imu_age,
            linear_velocity=self._odom.value(),
            odom_age=now - self._odom.time,
            command=command.value() if command else None,
            command_age=now - command.time if command else math.inf,
            inputs=inputs,
            input_ages=input_ages,
            events=events,
            step=step,
            sensor_topic=self._sensor_topic,
        )

    def arrivals(self) -> Arrivals:
        """Those of the joints and the IMU, and of the other sensors."""
        return [
            *((source, source.received) for source in (self._odom, *self._extras)),
            *self.sensors.arrivals(),
        ]

    def restart_time(self, now: float) -> None:
        for source in self.sources:
            source.restart_time(now)
        if self.command:
            self.command.time = -math.inf  # it belongs to the run before the jump
