"""Driving a Supervisor by hand."""

import numpy as np

from policy_runner.control.settings import Settings
from policy_runner.control.supervisor import Supervisor
from policy_runner.core.state import Event, Frame
from policy_runner.core.typed import convert
from policy_runner.policy.loading import load_policies
from support.bundles import DEFAULT_POSE

PERIOD = 0.02


def make_supervisor(*bundles, **settings):
    return Supervisor(load_policies(bundles), convert(settings, Settings, "test"))


def make_frame(time, events=(), **changes):
    """A healthy robot at rest in the default pose, but for `changes`. An event may be just its kind."""
    fields = {
        "joint_pos": DEFAULT_POSE,
        "joint_vel": [0.0] * 3,
        "joint_age": [0.0] * 3,
        "orientation": (0.0, 0.0, 0.0, 1.0),
        "angular_velocity": (0.0, 0.0, 0.0),
        "imu_age": 0.0,
        "linear_velocity": (0.0, 0.0, 0.0),
        "odom_age": 0.0,
        **changes,
    }
    for name in ("joint_pos", "joint_vel"):
        fields[name] = np.array(fields[name], dtype=float)
    return Frame(time=time, events=[Event(e) if isinstance(e, str) else e for e in events], **fields)


class Operator:
    """`always` holds changes for every frame."""

    def __init__(self, *bundles, **settings):
        self.supervisor = make_supervisor(*bundles, **{"ramp_time": 0.0, "blend_time": 0.0, **settings})
        self.time = 0.0
        self.always = {}

    def tick(self, *events, **changes):
        self.time += PERIOD
        return self.supervisor.tick(make_frame(self.time, events, **{**self.always, **changes}))

    def until(self, mode, *events, **changes):
        """The ticks up to the first one in `mode`."""
        ticks = [self.tick(*events, **changes)]
        while ticks[-1].mode != mode:
            assert len(ticks) < 1000, ticks[-1]
            ticks.append(self.tick(**changes))
        return ticks

    def run(self):
        self.until("run", "start")
        return self
