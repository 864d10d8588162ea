"""The closed loop in one process: the Supervisor ticks on frames straight from the simulated sensors."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from policy_runner.control.supervisor import Supervisor, Tick
from policy_runner.core.state import Event, Frame
from policy_runner.sim.outcome import Progress, SimOutcome
from policy_runner.sim.pacing import Pacer
from policy_runner.sim.scenario import Scenario
from policy_runner.sim.world import World, constant_inputs

log = logging.getLogger(__name__)


class LocalLoop:
    """A Supervisor and a World in lock step."""

    def __init__(self, supervisor: Supervisor, world: World) -> None:
        self.supervisor = supervisor
        self.world = world
        if supervisor.robot.legs:
            world.average_accelerometer()

    def tick(self, events: Sequence[Event] = ()) -> tuple[Frame, Tick]:
        """One control period."""
        world = self.world
        reading, command, request = world.sense(), world.command(), world.take_request()
        odometry = not self.supervisor.robot.legs
        started = time.perf_counter()
        frame = Frame(
            time=world.time,
            stamp=round(world.time * 1e9),
            joint_pos=reading.joint_pos,
            joint_vel=reading.joint_vel,
            joint_age=[0.0] * len(reading.joint_pos),
            orientation=reading.orientation,
            angular_velocity=reading.angular_velocity,
            linear_acceleration=reading.acceleration,
            mean_acceleration=reading.mean_acceleration,
            imu_age=0.0,
            linear_velocity=reading.linear_velocity if odometry else None,
            odom_age=0.0 if odometry else math.inf,
            command=command if command and self.supervisor.robot.needs.command else None,
            command_age=0.0,
            inputs=world.inputs,
            input_ages=dict.fromkeys(world.inputs, 0.0),
            events=[*events, Event(request)] if request else events,
        )
        tick = self.supervisor.tick(frame)
        if tick.mode == "run":
            world.latencies.append(time.perf_counter() - started)
        world.report(tick.mode, tick.fault)
        if tick.base_velocity is not None:
            world.report_estimate(tick.base_velocity, world.true_velocity)
        if tick.command is not None:
            world.receive(tick.command.rows)
        world.advance(world.steps_in(self.supervisor.robot.period))
        return frame, tick


@contextmanager
def local_loop(supervisor: Supervisor, scenario: Scenario) -> Iterator[LocalLoop]:
    with ExitStack() as stack:
        yield LocalLoop(supervisor, World(scenario, supervisor.robot, stack))


def check_simulable(supervisor: Supervisor, scenario: Scenario) -> None:
    """A run with no other publisher needs every input to come from the simulator."""
    given = constant_inputs(scenario, supervisor.robot)
    for name, size in supervisor.robot.needs.inputs.items():
        if name not in given:
            raise supervisor.policy.bundle.error(
                "inputs",
                f"the simulator has no source for {name}. Give its {size} values as --input {name}=V,V,..., "
                "or run sim.launch.py and publish it there.",
            )


def run_local(
    supervisor: Supervisor,
    scenario: Scenario,
    paced: bool = False,
    watch: Callable[[Progress], None] | None = None,
) -> SimOutcome:
    """Start the policy and run the scenario to its end: as fast as possible, or `paced` to the wall clock."""
    check_simulable(supervisor, scenario)
    with local_loop(supervisor, scenario) as loop:
        pacer, events = Pacer(), [Event("start")]
        while not loop.world.done:
            frame, tick = loop.tick(events)
            events = []
            if tick.mode in ("passive", "stand"):  # the start was refused, at once or after the ramp
                loop.world.refuse_start(supervisor.why_not_ready(frame))
                break
            for warning in tick.warnings:
                log.warning("%s", warning)
            if paced:
                time.sleep(pacer.ahead(loop.world.time))
            if watch:
                watch(loop.world.progress())
        return loop.world.outcome()
