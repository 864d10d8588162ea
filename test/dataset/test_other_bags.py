"""Bags that `ros2 bag record` made. A position is the time of its sample, and a target that time plus 100."""

import numpy as np
import pytest
from support.doctoring import demo_supervisor, joint_message, simulate
from support.episodes import read_episodes, write_topics

from policy_runner.core.errors import InputError
from policy_runner.core.state import JointCommand
from policy_runner.dataset.building import DatasetRequest, build_dataset
from policy_runner.dataset.from_topics import BagOptions
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import Writer
from policy_runner.interfaces.interface import InterfaceSettings
from policy_runner.interfaces.table import build_interface

pytest.importorskip("h5py")


def joints(topic, at, values, stamp=0.0):
    rows = np.array([list(values.values())] * 3)
    data = messages.JointStateEncoder(list(values)).encode(round(stamp * 1e9), rows)
    return at, topic, messages.JOINT_STATE, data


def text(topic, at, value):
    return at, topic, "std_msgs/msg/String", Writer().string(value).done()


def states(seconds=2.0):
    times = np.arange(0, seconds, 0.002)
    return [joints("/arm/joint_states", t, {"extra": 9, "b": -t, "a": t}, 5 + t) for t in times]


def targets(times, delay=0.0, stamped=False):
    return [joints("/arm/joint_targets", t + delay, {"a": 100 + t, "b": 0}, (5 + t) * stamped) for t in times]


def convert(folder, entries, **options):
    bag = write_topics(folder / "bag", entries)
    report = build_dataset(DatasetRequest([bag], folder / "set", BagOptions(**{"rate": 50} | options)))
    return read_episodes(folder / "set"), report


def test_jittering_targets_are_each_one_step_with_the_sample_that_they_answer(tmp_path):
    times = np.arange(50) * 0.02
    delays = np.random.default_rng(0).uniform(-0.001, 0.008, 50)
    late = [entry for t, delay in zip(times, delays, strict=True) for entry in targets([t], delay, True)]
    (episode,), _ = convert(tmp_path, states() + late)
    assert list(episode["joint_names"]) == ["a", "b"]
    np.testing.assert_allclose(episode["actions"][:, 0], 100 + times, atol=1e-5)
    np.testing.assert_allclose(episode["proprio"], np.transpose([times, -times]), atol=1e-6)


@pytest.mark.parametrize("interval", [0.004, 0.1])
def test_targets_at_another_rate_are_sampled_and_held(tmp_path, interval):
    (episode,), _ = convert(tmp_path, states() + targets(np.arange(0, 1.001, interval)))
    grid = np.arange(51) * 0.02
    np.testing.assert_allclose(episode["proprio"][:, 0], grid, atol=1e-6)
    np.testing.assert_allclose(
        episode["actions"][:, 0], 100 + interval * (grid / interval + 1e-6).astype(int)
    )


def test_modes_split_episodes_and_the_damping_target_is_not_an_action(tmp_path):
    modes = {0.0: "stand", 0.199: "run", 0.6002: "damp", 0.999: "run", 1.4002: "damp"}
    faults = {0.0: "an old one", 0.1: "", 0.6001: "tilt", 0.9: ""}
    notes = [
        text(f"/policy_runner/{n}", *e) for n, m in (("mode", modes), ("fault", faults)) for e in m.items()
    ]
    episodes, _ = convert(tmp_path, states() + targets(np.arange(100) * 0.02) + notes)
    assert [(len(e["time"]), e["success"], e["fault"]) for e in episodes] == [
        (20, False, "tilt"),
        (20, True, ""),
    ]
    np.testing.assert_allclose(episodes[0]["actions"][[0, -1], 0], [100.2, 100.58])


def test_without_modes_pauses_split_and_steps_with_stale_states_are_left_out(tmp_path):
    episodes, report = convert(
        tmp_path, states(1.5) + targets([*np.arange(10) * 0.02, *1 + np.arange(50) * 0.02])
    )
    assert [len(episode["time"]) for episode in episodes] == [10, 30]
    assert "left out 20 steps" in report.warnings[-1]


@pytest.mark.parametrize("output", ["joint_trajectory", "unitree"])
def test_the_nodes_other_outputs_are_read_by_joint_name(tmp_path, output):
    readings, supervisor = simulate()[:50:5], demo_supervisor()
    from policy_runner.sim.drivers.table import DriverSettings, build_driver

    driver = build_driver(output, supervisor.robot, DriverSettings(preset="go2"))
    interface = build_interface(supervisor.robot, InterfaceSettings(output, position_only=True, robot="go2"))
    entries, channel = [], interface.channels[0]
    for time, reading in readings:
        state, kind = driver.encode(reading, round(1e9 * (5 + time)))[-1], driver.sends[-1]
        interface.sensors.sources[0].push(state, time)
        ((_, target),) = interface.encode(JointCommand(np.tile(reading.joint_pos + 1, (5, 1))), 0, False)
        entries += [
            (time, f"/{kind.topic}", kind.type, state),
            (time, f"/{channel.topic}", channel.type, target),
        ]
    (episode,), _ = convert(tmp_path, entries, robot="go2")
    order = [supervisor.robot.joint_names.index(name) for name in episode["joint_names"]]
    positions = np.array([reading.joint_pos[order] for _, reading in readings])
    np.testing.assert_allclose(
        [episode["proprio"], episode["actions"]], [positions, positions + 1], atol=1e-6
    )


def array_targets():
    data = messages.encode_array([1.0, 2.0])
    return [(0.02 * n, "/forward/commands", messages.FLOAT64_ARRAY, data) for n in range(5)]


def test_the_targets_can_be_chosen_by_the_role_that_replay_has_for_them(tmp_path):
    entries = states(0.1) + array_targets() + targets([0])
    (episode,), _ = convert(tmp_path, entries, joints=["b", "a"], topics={"commands": "/forward/commands"})
    np.testing.assert_allclose(episode["actions"][1], [1, 2])


def test_targets_from_two_publishers_are_merged_by_name(tmp_path):
    parts = [
        (0.02 * n, "/joint_targets", messages.JOINT_STATE, joint_message(0, [name], [value], []))
        for n in range(5)
        for name, value in (("a", 1.0), ("b", 2.0))
    ]
    (episode,), _ = convert(tmp_path, states(0.1) + parts)
    np.testing.assert_allclose(episode["actions"][1], [1, 2])


def test_a_forward_controllers_array_is_read_in_the_stated_order(tmp_path):
    (episode,), _ = convert(tmp_path, states(0.1) + array_targets(), joints=["b", "a"])
    np.testing.assert_allclose([episode["actions"][1], episode["proprio"][1]], [[1, 2], [-0.02, 0.02]])


@pytest.mark.parametrize(
    ("entries", "options", "message"),
    [
        (targets([0, 0.02, 0.04]), {"rate": None}, "Pass --rate HZ. Its targets come at about 50 Hz"),
        ([], {}, "no topic for joint_targets"),
        (array_targets(), {}, "--joints"),
        (array_targets(), {"joints": ["a"]}, "2 values for 1 joints"),
        (array_targets() + targets([0]), {}, "could each be joint_targets"),
        ([joints("/joint_targets", 0, {"extras": 0})], {}, "lacks extras. Did you mean 'extra'"),
    ],
)
def test_what_a_bag_leaves_open_is_asked_for(tmp_path, entries, options, message):
    with pytest.raises(InputError, match=message):
        convert(tmp_path, states(0.1) + entries, **options)
