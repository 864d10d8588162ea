"""One scenario in progress: the robot, its driver, its sensors and the operator's script.

Whoever runs the policy, in this process or over ROS, reads `sense` and `command`, hands back `report` and
`receive`, and calls `advance`.
"""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.state import Array, EventKind, JointCommand
from policy_runner.estimation.accelerometer import AccelerometerMean
from policy_runner.sim.command_buffer import CommandBuffer
from policy_runner.sim.display import Display, open_displays
from policy_runner.sim.falls import FallDetector
from policy_runner.sim.outcome import Ending, Meter, Progress, SimOutcome
from policy_runner.sim.pushes import Pushes
from policy_runner.sim.robot import SimRobot
from policy_runner.sim.scenario import Scenario, legs
from policy_runner.sim.sensors import SensorReading, Sensors

_IMU_PERIOD = 0.002  # s, as on a Unitree
_LINGER_SECONDS = 0.5  # after a fault, or after lying down
_UNSTABLE = "the physics became unstable: are the gains too stiff for the time step?"
_LIMP = "no joint has any stiffness (kp is 0), so the policy's targets move nothing."
_CLAMPED = (
    "Targets beyond the ctrlrange of the file's position servos were clamped to it. "
    "If the robot's drivers take any target: --no-servo-range."
)


class World:
    """All of a simulated run but the policy."""

    def __init__(self, scenario: Scenario, spec: RobotSpec, stack: ExitStack) -> None:
        """`stack` closes the viewer and the video."""
        self.scenario = scenario
        self._legs = legs(scenario)
        _check_command(scenario, spec)
        self._command_size = spec.needs.command_size
        self.inputs = constant_inputs(scenario, spec)
        self.robot = robot = SimRobot(spec, scenario)
        if scenario.push and not robot.floating:
            raise InputError("push: this robot's base is fixed, so a push would not move it. Leave it out.")

        stand = next(iter(spec.stand_commands.values()))
        pose = stand[JointCommand.POSITION] if scenario.harness else spec.lying_pose()
        if pose is None or (scenario.tour and spec.lying_pose() is None):
            raise next(iter(spec.bundles.values())).error(
                "joints", "lying down needs `lie` for each joint. Add it, or use the harness."
            )
        height = robot.place(pose, math.radians(scenario.yaw))
        self._falls = FallDetector(robot, robot.base.centre_of_mass[2] - height)
        self._pushes = Pushes(robot, scenario, self._legs[-1].until)
        robot.base.hold(scenario.harness)
        damping = spec.damping_command(pose)
        timeout = max(scenario.driver_timeout, 2 * spec.period)
        self.driver = CommandBuffer(
            stand if scenario.harness else damping,
            damping,
            0 if scenario.onset else self.steps_in(scenario.delay),
            self.steps_in(timeout),
        )
        self._sensors = Sensors(robot.imu.mounting, spec.mounting, scenario.noise, scenario.seed)
        self._displays: list[Display] = open_displays(scenario, robot, stack)
        self._meter = Meter()
        self._true = robot.read()
        self._accelerometer: AccelerometerMean | None = None
        self.steps = 0
        self.mode, self.fault = "passive", ""
        self.run_time = 0.0
        self.latencies: deque[float] = deque(maxlen=5000)
        self._failure: tuple[Ending, str, float] | None = None  # the first, with its cause and run time
        self._limp = _is_limp(spec)
        self._lingered = 0.0
        self._asked_to_lie_down = self._refused = False

    @property
    def time(self) -> float:
        return self.steps * self.robot.timestep

    @property
    def done(self) -> bool:
        if self._refused or any(display.closed for display in self._displays):
            return True
        if self._keyboard() is not None or self._legs[-1].until == math.inf:
            return False
        return self._lingered > _LINGER_SECONDS or (self._script_over and not self.scenario.tour)

    def steps_in(self, seconds: float) -> int:
        return round(seconds / self.robot.timestep)

    def average_accelerometer(self) -> None:
        """From now on, a reading has the mean over the last `advance`, of samples at an IMU's own rate."""
        self._accelerometer = AccelerometerMean()

    def sense(self) -> SensorReading:
        return self._sensors.measure(self._true)

    def command(self) -> Sequence[float]:
        """What the operator sends now; empty for nothing."""
        return (
            self._keyboard()
            or next((leg for leg in self._legs if self.run_time < leg.until), self._legs[-1]).command
        )

    def take_request(self) -> EventKind | None:
        """A service that the operator calls now, if any."""
        if (
            self.scenario.tour
            and self._script_over
            and not self._asked_to_lie_down
            and self._keyboard() is None
        ):
            self._asked_to_lie_down = True
            return "lie_down"
        return None

    def report(self, mode: str, fault: str) -> None:
        """The controller's state. The harness lets go at the first `run`."""
        if mode == "run":
            self.robot.base.hold(False)
        self.mode, self.fault = mode, self.fault or fault
        if fault:
            self._fail("fault" if self.run_time else "no_start", fault)

    @property
    def true_velocity(self) -> Sequence[float]:
        return self._true.linear_velocity

    def report_estimate(self, estimate: Sequence[float], true: Sequence[float]) -> None:
        """The controller's estimate, and `true_velocity` at the sample that it was made from."""
        if self.mode == "run" and not self._failure:
            self._meter.compare(estimate, true)

    def refuse_start(self, reason: str) -> None:
        """This ends the run."""
        self.fault, self._refused = f"no start: {reason}", True
        self._fail("no_start", f"the start was refused: {reason}")

    def receive(self, command: Array) -> None:
        self.driver.receive(command, self.steps)

    def advance(self, steps: int) -> None:
        robot, end = self.robot, self.steps + steps
        if self.mode == "run":
            self._pushes.start_if_due(self.run_time)
            if self.run_time >= self.scenario.onset:
                self.driver.set_delay(self.steps_in(self.scenario.delay))
        accelerometer, every = self._accelerometer, max(1, self.steps_in(_IMU_PERIOD))
        while self.steps < end:
            most = min(end - self.steps, every - self.steps % every) if accelerometer else end - self.steps
            command, count = self.driver.command(self.steps, most)
            count = self._pushes.apply(count)
            robot.step(command, count)
            self.steps += count
            if accelerometer and not self.steps % every:
                accelerometer.add(robot.imu.read()[3])  # one physics step old
        self._true = robot.read()
        if accelerometer:
            self._true.mean_acceleration = accelerometer.take()
        seconds = steps * robot.timestep
        if robot.unstable:
            self.fault = self.fault or _UNSTABLE
            self._fail("unstable", _UNSTABLE)
        if self.mode == "run":
            self.run_time += seconds
            self._meter.watch(self._true, self.run_time, seconds)
            if fall := self._falls.check(seconds):
                self._fail("fall", fall)
        else:
            self._meter.recent[:] = 0.0
        if self._failure or self.mode == "damp":
            self._lingered += seconds
        for display in self._displays:
            display.show(self.time, self.mode)

    def progress(self) -> Progress:
        command = list(self.command()) if self.mode == "run" else []
        return Progress(self.mode, self.time, command, self._meter.recent.tolist(), self._latency_ms(50))

    def outcome(self) -> SimOutcome:
        if self._failure:
            ending, cause, seconds = self._failure
        elif not self.run_time:
            ending, cause, seconds = "no_start", "the simulation ended first.", 0.0
        elif self._limp:
            ending, cause, seconds = "fault", _LIMP, self.run_time
        else:
            ending, cause, seconds = "upright", "", self.run_time
        return SimOutcome(
            ending == "upright",
            *self._meter.means(),
            seconds=round(seconds, 6),
            max_tilt=self._falls.max_tilt,
            fault=self.fault,
            latency_ms=self._latency_ms(len(self.latencies)),
            ending=ending,
            cause=cause,
            assumptions=self.robot.assumptions + [_CLAMPED] * self.robot.clamped_targets,
            floating_base=self.robot.floating,
            velocity_error=self._meter.velocity_error(),
        )

    def _fail(self, ending: Ending, cause: str) -> None:
        self._failure = self._failure or (ending, cause, self.run_time)

    @property
    def _script_over(self) -> bool:
        return self.run_time >= self._legs[-1].until - 1e-9

    def _keyboard(self) -> Sequence[float] | None:
        keys = next((display.command for display in self._displays if display.command), None)
        if keys is None or not self._command_size:
            return keys
        given = self.scenario.command or [0.0] * self._command_size
        return [*keys, *given[len(keys) :]][: self._command_size]  # the keys set the first three values

    def _latency_ms(self, count: int) -> float | None:
        return 1e3 * statistics.median(list(self.latencies)[-count:]) if self.latencies else None


def _check_command(scenario: Scenario, spec: RobotSpec) -> None:
    needs, command = spec.needs, scenario.command
    if (any(command) or scenario.tour) and not needs.command:
        raise InputError("command: this policy takes none, and would ignore it. Leave it out.")
    if (command or scenario.tour) and needs.command and (len(command) or 3) != needs.command_size:
        raise InputError(f"command: this policy takes {needs.command_size} values, not {len(command) or 3}.")


def constant_inputs(scenario: Scenario, spec: RobotSpec) -> dict[str, Array]:
    sizes, inputs = spec.needs.inputs, {}
    for given in scenario.inputs:
        name, _, text = given.partition("=")
        if name not in sizes:
            raise InputError(f"input: the policy has no input '{name}'. {suggest(name, sizes)}")
        if name in inputs:
            raise InputError(f"input: '{name}' is given twice. Remove one.")
        try:
            inputs[name] = np.array(text.replace(",", " ").split(), dtype=float)
        except ValueError:
            raise InputError(f"input: '{given}' is not of the form {name}=1,2,3.") from None
        if len(inputs[name]) != sizes[name] or not np.isfinite(inputs[name]).all():
            raise InputError(f"input: '{name}' takes {sizes[name]} finite values, not '{text}'.")
    return inputs


def _is_limp(spec: RobotSpec) -> bool:
    """Such a policy fails even where nothing can fall: on a fixed base, or in a short run."""
    name, targets = next(iter(spec.targets.items()))
    joints = spec.bundles[name].contract.joints
    return all(kind == "position" and not joints[joint].kp for kind, joint in targets)
