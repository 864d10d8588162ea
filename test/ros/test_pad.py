"""Buttons and sticks against a real Supervisor."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from support.bundles import DEFAULT_POSE, write_walker
from support.unitree import supervise

from policy_runner.core.errors import InputError
from policy_runner.core.state import Event, Frame, Tick
from policy_runner.interfaces.sources import velocity_command
from policy_runner.ros.pad import Pad, PadSettings

NAMES = "ABCDEFG"


class Map(PadSettings, frozen=True):
    stop: str = "A, F+G"
    stand: str = "B"
    start: str = "C+D"
    switch: str = "E"
    reset: str = ""
    lie_down: str = ""


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    return [
        write_walker(folder / "trained", command={"limits": [[-0.5, 1.0], [-0.4, 0.4], [-2, 2]]}),
        write_walker(folder / "unstated"),
    ]


class Bench:
    """The part of a NodeContext that a Pad uses."""

    def __init__(self, bundles, **settings):
        self.supervisor, self.command, self.asked = supervise(*bundles), velocity_command(), []
        self.robot, self.policies = self.supervisor.robot, self.supervisor.policies
        self.inputs = SimpleNamespace(command=self.command)
        self.latest = Tick("passive", None, "", next(iter(self.policies)))
        self.pad = Pad("pad", Map(**settings), NAMES, self)

    def request(self, event):
        self.asked.append(f"{event.kind} {event.name}".strip())
        frame = Frame(
            time=0.0,
            joint_pos=np.array(DEFAULT_POSE),
            joint_vel=np.zeros(3),
            joint_age=[0.0] * 3,
            orientation=(0, 0, 0, 1),
            angular_velocity=(0, 0, 0),
            imu_age=0.0,
            events=[event],
            step=False,
        )
        self.latest = self.supervisor.tick(frame)
        return self.latest.replies[0]

    def press(self, *messages):
        for held in messages:
            self.pad.press(sum(1 << NAMES.index(name) for name in held))
        return self.asked


@pytest.mark.parametrize(
    ("messages", "asked"),
    [
        (["", "B", "B", "B"], ["stand"]),
        (["", "C", "CD", "C", "CD"], ["start", "start"]),
        (["CD", "CD", "CDG"], []),  # held at first sight
        (["CD", "", "CD"], ["start"]),
        (["A"], ["stop"]),  # but a stop counts even then
        (["", "F", "FG"], ["stop"]),
        (["", "ACD", "CD"], ["stop"]),  # letting go of stop starts nothing
        (["", "A", "AB", "B"], ["stop"]),
        (["", "BCDE"], []),
        (["", "E", "", "E"], ["switch unstated", "switch trained"]),
    ],
)
def test_buttons_act_on_their_edges_and_stop_wins(bundles, messages, asked):
    assert Bench(bundles).press(*messages) == asked


def test_a_held_stop_undoes_a_start_from_elsewhere(bundles):
    bench = Bench(bundles)
    bench.press("A")
    assert bench.request(Event("start")).accepted
    bench.press("A")
    assert bench.supervisor.mode == "damp"


@pytest.mark.parametrize(
    ("policy", "settings", "sticks", "command"),
    [
        (0, {}, (1, 1, 1), (1.0, 0.4, 2.0)),
        (0, {}, (-1, -1.05, -0.55), (-0.5, -0.4, -1.0)),
        (0, {}, (0.55, 0.09, 0), (0.5, 0, 0)),
        (0, {"max_command": [0.2, 0, 1]}, (-1, 1, 1), (-0.2, 0, 1)),
        (1, {}, (1, -1, 1), (0.5, -0.3, 0.5)),
    ],
)
def test_full_stick_is_the_end_of_the_trained_range(bundles, policy, settings, sticks, command):
    bench = Bench(bundles[policy:], **settings)
    bench.pad.steer(sticks, 3.0)
    assert (bench.command.value(), bench.command.time) == (pytest.approx(command), 3.0)


@pytest.mark.parametrize("idle", [(0.05, 0, 0), (math.nan, 1, 0), (0, 32767, 0)])
def test_idle_or_broken_sticks_say_zero_once_and_then_leave_cmd_vel_alone(bundles, idle):
    bench = Bench(bundles)
    bench.pad.steer((1, 0, 0), 1.0)
    bench.pad.steer(idle, 2.0)
    assert bench.command.value() == (0, 0, 0)
    bench.command.set((0.3, 0, 0), 3.0)
    bench.pad.steer(idle, 4.0)
    assert (bench.command.value(), bench.command.time) == ((0.3, 0, 0), 3.0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stop": ""}, "pad.stop: it has no button"),
        ({"start": "C+Z"}, "pad.start: there is no button 'Z'"),
        ({"start": "A+C"}, "pad.start: its buttons would also press `stop`"),
        ({"stand": "F"}, "pad.stop: its buttons would also press `stand`"),
    ],
)
def test_an_unsafe_map_is_refused(bundles, settings, message):
    with pytest.raises(InputError, match=message):
        Bench(bundles, **settings)
