"""One scenario in progress: the robot, its driver, its sensors and the operator's script.

Whoever runs the policy, in this process or over ROS, reads `sense` and `command`, hands back `report` and
`receive`, and calls `advance`.
"""

import logging
import math
import statistics
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.errors import InputError
from policy_runner.core.state import Array, EventKind, JointCommand
from policy_runner.sim.command_buffer import CommandBuffer
from policy_runner.sim.display import Display, open_displays
from policy_runner.sim.outcome import Meter, Progress, SimOutcome
from policy_runner.sim.robot import SimRobot
from policy_runner.sim.scenario import DEMO_ROBOT, Scenario, legs
from policy_runner.sim.sensors import SensorReading, Sensors

log = logging.getLogger(__name__)

_FIRST_PUSH, _BETWEEN_PUSHES = 3.0, 4.0
_LINGER_SECONDS = 0.5  # after a fault, or after lying down


class World:
    """All of a simulated run but the policy."""

    def __init__(self, scenario: Scenario, spec: RobotSpec, stack: ExitStack) -> None:
        """`stack` closes the viewer and the video."""
        self.scenario = scenario
        self._legs = legs(scenario)
        _check_command(scenario, spec)
        driven = {joint for targets in spec.targets.values() for _, joint in targets}
        path = Path(scenario.robot).expanduser() if scenario.robot else DEMO_ROBOT
        self.robot = robot = SimRobot(path, spec.joint_names, driven, spec.period)
        if robot.absent:
            log.warning("%s lacks %s: reported at their default pose", path, ", ".join(robot.absent))
        if robot.locked:
            log.warning("the bundle lacks %s: held at zero by springs", ", ".join(robot.locked))

        stand = next(iter(spec.stand_commands.values()))
        pose = stand[JointCommand.POSITION] if scenario.harness else spec.lying_pose()
        if pose is None or (scenario.tour and spec.lying_pose() is None):
            raise next(iter(spec.bundles.values())).error(
                "joints", "lying down needs `lie` for each joint. Add it, or use the harness."
            )
        robot.place(pose, math.radians(scenario.yaw))
        robot.hold(scenario.harness)
        damping = spec.damping_command(pose)
        timeout = max(scenario.driver_timeout, 2 * spec.period)
        self.driver = CommandBuffer(
            stand if scenario.harness else damping,
            damping,
            self.steps_in(scenario.delay),
            self.steps_in(timeout),
        )
        self._sensors = Sensors(spec.mounting, scenario.noise, scenario.seed)
        self._displays: list[Display] = open_displays(scenario, robot, stack)
        self._meter = Meter()
        self._true = robot.read()
        self.steps = 0
        self.mode, self.fault = "passive", ""
        self.run_time = 0.0
        self.latencies: deque[float] = deque(maxlen=5000)
        self._next_push = min(_FIRST_PUSH, self._legs[-1].until / 2)
        self._push_side = 1.0
        self._ending = 0.0
        self._asked_to_lie_down = False

    @property
    def time(self) -> float:
        return self.steps * self.robot.timestep

    @property
    def done(self) -> bool:
        if any(display.closed for display in self._displays):
            return True
        if self._keyboard() is not None or self._legs[-1].until == math.inf:
            return False
        return self._ending > _LINGER_SECONDS or (self._script_over and not self.scenario.tour)

    def steps_in(self, seconds: float) -> int:
        return round(seconds / self.robot.timestep)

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
            self.robot.hold(False)
        self.mode, self.fault = mode, self.fault or fault

    def receive(self, command: Array) -> None:
        self.driver.receive(command, self.steps)

    def advance(self, steps: int) -> None:
        robot, end = self.robot, self.steps + steps
        if self.scenario.push and self.mode == "run" and self.run_time >= self._next_push:
            robot.push((0.0, self._push_side * self.scenario.push, 0.0))
            self._next_push, self._push_side = self._next_push + _BETWEEN_PUSHES, -self._push_side
        while self.steps < end:
            command, count = self.driver.command(self.steps, end - self.steps)
            robot.step(command, count)
            self.steps += count
        self._true = robot.read()
        seconds = steps * robot.timestep
        if robot.unstable:
            self.fault = (
                self.fault or "the physics became unstable: are the gains too stiff for the time step?"
            )
        if self.mode == "run":
            self.run_time += seconds
            self._meter.watch(self._true, robot.position[2], self.run_time, seconds)
        else:
            self._meter.recent[:] = 0.0
        if self.fault or self._meter.fell or self.mode == "damp":
            self._ending += seconds
        for display in self._displays:
            display.show(self.time, self.mode)

    def progress(self) -> Progress:
        command = list(self.command()) if self.mode == "run" else []
        return Progress(self.mode, self.time, command, self._meter.recent.tolist(), self._latency_ms(50))

    def outcome(self) -> SimOutcome:
        return self._meter.outcome(self.run_time, self.fault, self._latency_ms(len(self.latencies)))

    @property
    def _script_over(self) -> bool:
        return self.run_time >= self._legs[-1].until - 1e-9

    def _keyboard(self) -> Sequence[float] | None:
        return next((display.command for display in self._displays if display.command), None)

    def _latency_ms(self, count: int) -> float | None:
        return 1e3 * statistics.median(list(self.latencies)[-count:]) if self.latencies else None


def _check_command(scenario: Scenario, spec: RobotSpec) -> None:
    needs, command = spec.needs, scenario.command
    if (any(command) or scenario.tour) and not needs.command:
        raise InputError("command: this policy takes none, and would ignore it. Leave it out.")
    if (command or scenario.tour) and needs.command and (len(command) or 3) != needs.command_size:
        raise InputError(f"command: this policy takes {needs.command_size} values, not {len(command) or 3}.")
