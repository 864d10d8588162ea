"""The demo robot's sensors in simulation, and the messages that a driver with a mistake would make of them."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from policy_runner.control.settings import Settings
from policy_runner.control.supervisor import Supervisor
from policy_runner.core.state import Event
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import Writer
from policy_runner.policy.loading import load_policies
from policy_runner.sim.scenario import DEMO_POLICY, Scenario


@cache
def demo_supervisor():
    return Supervisor(load_policies([DEMO_POLICY]), Settings())


@cache
def simulate(command=(0.5, 0.0, 0.5), rate=250, seconds=3.0, bundle=DEMO_POLICY, **scenario):
    """(time, reading) at `rate`, from 1 s after the start. With no command, the robot only stands in its harness."""
    pytest.importorskip("mujoco")
    from policy_runner.sim.local import local_loop

    supervisor = Supervisor(load_policies([bundle]), Settings(ramp_time=0.0))
    readings = []
    with local_loop(supervisor, Scenario(command=list(command or ()), **{"yaw": 70.0} | scenario)) as loop:
        world, advance = loop.world, loop.world.advance

        def advance_and_sense(steps):
            part = max(1, world.steps_in(1 / rate))
            for _ in range(steps // part):
                advance(part)
                readings.append((world.time - 1.0, world.sense()))
            if steps % part:
                advance(steps % part)

        world.advance = advance_and_sense
        loop.tick([Event("start" if command else "stand")])
        while world.time < seconds + 1.0:
            loop.tick()
        assert not world.fault
    return [entry for entry in readings if entry[0] >= 0]


def change(**how):
    """A mistake: each named field of a reading goes through its function, which may take the reading too."""

    def changed(reading):
        def call(function, value):
            return function(value, reading) if function.__code__.co_argcount == 2 else function(value)

        return replace(reading, **{key: call(f, np.array(getattr(reading, key))) for key, f in how.items()})

    return changed


def joint_message(stamp, names, position, velocity):
    writer = Writer().header(stamp).numbers("I", len(names))
    for name in names:
        writer.string(name)
    return writer.array("d", position).array("d", velocity).array("d", []).done()


def as_topics(readings, mistake=lambda reading: reading, names=None, stamp=lambda time: 5 + time):
    """(time, topic, type, bytes), as `write_topics` takes them."""
    names, entries = names or demo_supervisor().robot.joint_names, []
    for time, true in readings:
        reading, at = mistake(true), math.floor(stamp(time) * 1e9)
        imu = messages.encode_imu(at, reading.orientation, reading.angular_velocity, reading.acceleration)
        joints = joint_message(at, names, reading.joint_pos[: len(names)], reading.joint_vel[: len(names)])
        entries += [(time, "/imu", messages.IMU, imu), (time, "/joint_states", messages.JOINT_STATE, joints)]
    return entries
