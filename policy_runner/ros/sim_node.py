"""The MuJoCo robot on ROS topics, in real time or in lock step with the policy node."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from geometry_msgs.msg import TwistStamped
from rcl_interfaces.msg import Log
from rclpy.qos import QoSProfile
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Float64MultiArray, String
from std_srvs.srv import Trigger

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.files import check_writable
from policy_runner.core.typed import Record
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import MalformedError, Writer
from policy_runner.interfaces.interface import Channel
from policy_runner.policy.loading import load_policies
from policy_runner.ros import topics
from policy_runner.ros.executors import make_executor
from policy_runner.ros.parameters import declare
from policy_runner.ros.settings import SimNodeSettings
from policy_runner.ros.stop_flag import StopFlag
from policy_runner.sim.drivers.controllers import ControllerDriver
from policy_runner.sim.drivers.table import DriverSettings, build_driver
from policy_runner.sim.graphics import choose_offscreen_backend, import_mujoco
from policy_runner.sim.pacing import Pacer
from policy_runner.sim.scenario import DEMO_POLICY, Scenario

log = logging.getLogger(__name__)

PARAMETERS: list[type[Record]] = [SimNodeSettings, DriverSettings, Scenario]
# In lock step: how long to wait for a command before the controller counts as gone.
_PATIENCE_SECONDS = 5.0
_RESEND_SECONDS = 0.1
_REPORT_SECONDS = 0.1
_SETTLE_SECONDS = 0.3


class SimNode:
    """`sim_node`: publishes a World's sensors, and hands it the commands that come back."""

    def __init__(self, ros: Any, stop: StopFlag) -> None:
        self._ros = ros
        self._stop = stop
        self._settings = settings = declare(ros, SimNodeSettings)
        scenario = declare(ros, Scenario)
        if scenario.video:
            check_writable(Path(scenario.video).expanduser(), settings.overwrite)
            choose_offscreen_backend()
        import_mujoco()
        from policy_runner.sim.world import World

        robot = RobotSpec(
            load_policies([settings.policy or DEMO_POLICY, *settings.policies]),
            base_velocity=settings.base_velocity,
        )
        self._driver = build_driver(settings.interface, robot, declare(ros, DriverSettings))
        self._stack = ExitStack()
        self._world = World(scenario, robot, self._stack)
        if isinstance(self._driver, ControllerDriver):
            self._driver.attach(self._world)
        self._period_steps = self._world.steps_in(robot.period)
        self._command_kind = robot.needs.command

        # Reliable, so that a lock step loses no sample to a busy machine.
        self._sensors = [
            None if robot.legs and channel.topic == "odom" else self._publisher(channel)
            for channel in self._driver.sends
        ]
        self._inputs = [
            (ros.create_publisher(Float64MultiArray, name, 10), messages.encode_array(values))
            for name, values in self._world.inputs.items()
        ]
        self._clock = ros.create_publisher(Clock, "/clock", 1) if settings.lock_step else None
        self._operator = None
        for index, channel in enumerate(self._driver.hears):
            qos = topics.LATCHED if channel.latched else QoSProfile(depth=10)
            ros.create_subscription(
                topics.message_type(channel.type), channel.topic, partial(self._hear, index), qos, raw=True
            )
        ros.create_subscription(String, f"{settings.controller}/fault", self._hear_fault, topics.LATCHED)
        ros.create_subscription(String, f"{settings.controller}/mode", self._hear_mode, topics.LATCHED)
        if robot.legs:
            estimates = f"{settings.controller}/debug/base_velocity"
            ros.create_subscription(TwistStamped, estimates, self._hear_estimate, 10)
        if settings.report:
            ros.create_subscription(Log, "/rosout", self._hear_log, 100)
        self._services = {
            name: ros.create_client(Trigger, f"{settings.controller}/{name}")
            for name in ("start", "lie_down")
        }
        self._executor = make_executor(ros, time.monotonic)
        self._stack.callback(self._executor.close)
        self._sent: dict[int, float] = {}  # when each recent stamp was published
        self._velocities: dict[int, Sequence[float]] = {}  # the true one at each of those stamps
        self._stamp = 0
        self._answered = False
        self._locked = False  # the controller is commanding, so each sample waits for its answer
        self._unsettled = False  # answers to samples from before the lock may still be on their way
        self._reported = 0.0
        self._idle_since = time.monotonic()
        self._start_call: Any = None

    def run(self) -> int:
        """Until the scenario ends or a signal comes. Returns the exit code: 1 for a fall."""
        world, settings, pacer = self._world, self._settings, Pacer()
        steps = self._period_steps if settings.lock_step else max(1, world.steps_in(1 / settings.sensor_rate))
        if not self._stop.raised:
            log.info("ready: %s", "lock step" if settings.lock_step else "real time")
        for assumption in world.robot.assumptions:
            log.warning("assumed: %s", assumption)
        was_timed_out = False
        with self._stack:
            while not world.done and not self._stop.raised:
                self._operate(steps)
                self._start_if_idle()
                self._sense()
                if settings.lock_step and self._locked:
                    self._await_answer()
                next_time = world.time + steps * world.robot.timestep
                if settings.paced or not settings.lock_step or not self._locked:
                    while (ahead := pacer.ahead(next_time)) > 0:
                        self._executor.idle(ahead)
                self._executor.idle(0.0)
                world.advance(steps)
                if world.driver.timed_out and not was_timed_out and world.mode != "passive":
                    log.warning("no command for %g s: the driver is damping", world.scenario.driver_timeout)
                was_timed_out = world.driver.timed_out
                self._report_progress()
            finished, outcome = world.done, world.outcome()
        if settings.report:
            _print_line(outcome=outcome)
        if finished:
            log.info("%s", outcome.verdict())
        return int(finished and not outcome.upright)

    def _publisher(self, channel: Channel) -> Any:
        return self._ros.create_publisher(topics.message_type(channel.type), channel.topic, 10)

    def _operate(self, steps: int) -> None:
        world = self._world
        if (command := world.command()) and self._command_kind and world.steps % self._period_steps < steps:
            velocity = self._command_kind == "velocity"
            # Only now: an idle publisher's type would shut out a teleop of the other type.
            if self._operator is None:
                self._operator = self._publisher(Channel.of("cmd_vel" if velocity else "command"))
            self._operator.publish(
                messages.encode_twist(command) if velocity else messages.encode_array(command)
            )
        if request := world.take_request():
            self._services[request].call_async(Trigger.Request())

    def _start_if_idle(self) -> None:
        """An autostart waits in silence for the checks to pass, whereas a call is told which one fails."""
        world, client, now = self._world, self._services["start"], time.monotonic()
        if not world.scenario.start_after or world.run_time:
            return
        # Until the two nodes have found each other, a refusal would say nothing about the robot.
        heard = any(publisher and publisher.get_subscription_count() for publisher in self._sensors)
        if world.mode not in ("passive", "stand") or not (heard and client.service_is_ready()):
            self._idle_since, self._start_call = now, None
        elif self._start_call is None:
            if now - self._idle_since > world.scenario.start_after:
                self._start_call = client.call_async(Trigger.Request())
        elif self._start_call.done() and not (reply := self._start_call.result()).success:
            world.refuse_start(reply.message)

    def _sense(self) -> None:
        # Sim time starts at one second, because to ROS a time of zero means no clock.
        self._stamp = round((self._world.time + 1.0) * 1e9) if self._clock else time.time_ns()
        self._answered = False
        encoded = self._driver.encode(self._world.sense(), self._stamp)
        self._sent[self._stamp] = time.perf_counter()
        self._velocities[self._stamp] = self._world.true_velocity
        if len(self._sent) > 200:
            oldest = next(iter(self._sent))
            del self._sent[oldest], self._velocities[oldest]
        for publisher, data in self._inputs:
            publisher.publish(data)
        for publisher, data in zip(self._sensors, encoded, strict=True):
            if publisher:
                publisher.publish(data)
        self._publish_clock()

    def _publish_clock(self) -> None:
        if self._clock:
            self._clock.publish(Writer().stamp(self._stamp).done())

    def _await_answer(self) -> None:
        started = resent = time.monotonic()
        while not self._answered and self._locked and not self._stop.raised:
            self._executor.idle(_RESEND_SECONDS)
            now = time.monotonic()
            if now - started > _PATIENCE_SECONDS:
                self._locked = False
            elif now - resent >= _RESEND_SECONDS:  # /clock is best effort at the other end
                resent = now
                self._publish_clock()
        # Without stamps, one of those would pass for this sample's, and every answer after it be a tick late.
        settled = time.monotonic() + _SETTLE_SECONDS
        while self._unsettled and (left := settled - time.monotonic()) > 0:
            self._publish_clock()
            self._executor.idle(min(left, _RESEND_SECONDS))
        self._unsettled = False

    def _hear(self, channel: int, data: bytes) -> None:
        try:
            command, stamp = self._driver.decode(channel, data)
        except MalformedError as error:
            return log.warning("%s: ignoring a message: %s", self._driver.hears[channel].topic, error)
        if command is not None:
            self._world.receive(command)
        if stamp is not None:
            self._unsettled |= not stamp and not self._locked
            stamp = stamp or self._stamp
            self._locked = self._world.mode != "passive"
            self._answered |= stamp == self._stamp
            if stamp in self._sent and self._world.mode == "run":
                self._world.latencies.append(time.perf_counter() - self._sent[stamp])

    def _hear_estimate(self, message: TwistStamped) -> None:
        stamp, linear = message.header.stamp, message.twist.linear
        # A robot without stamps gives none to echo, and its latest sample stands in.
        true = self._velocities.get(stamp.sec * 10**9 + stamp.nanosec, self._world.true_velocity)
        self._world.report_estimate((linear.x, linear.y, linear.z), true)

    def _hear_mode(self, message: String) -> None:
        self._world.report(message.data, "")
        self._locked &= message.data != "passive"

    def _hear_fault(self, message: String) -> None:
        self._world.report(self._world.mode, message.data)

    def _hear_log(self, message: Log) -> None:
        # Before and after the run, the nodes only warn that they wait for each other.
        if message.level == logging.WARNING and self._world.mode in ("ramp", "run"):
            _print_line(warning=message.msg)

    def _report_progress(self) -> None:
        report, now = self._settings.report, time.monotonic()
        if report and now - self._reported >= _REPORT_SECONDS:
            self._reported = now
            _print_line(progress=self._world.progress())
        elif not report and self._world.scenario.tour and now - self._reported >= 1.0:
            self._reported = now
            log.info("%s", self._world.progress().line())


def _print_line(**fields: Any) -> None:
    print(msgspec.json.encode(fields).decode(), flush=True)
