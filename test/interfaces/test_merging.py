import math

import numpy as np
import pytest
from support.bundles import JOINTS, contract, write_bundle
from support.frames import make_supervisor
from support.joint_state import decode_joint_state

from policy_runner.core.errors import InputError
from policy_runner.core.state import JointCommand
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import Writer
from policy_runner.interfaces.inputs import Inputs
from policy_runner.interfaces.interface import InterfaceSettings
from policy_runner.interfaces.synchronizer import SampleSynchronizer
from policy_runner.interfaces.table import build_interface


def joint_state(names, position, velocity, effort=(), stamp=0):
    writer = Writer().header(stamp).numbers("I", len(names))
    for name in names:
        writer.string(name)
    return writer.array("d", position).array("d", velocity).array("d", effort).done()


@pytest.fixture
def inputs(tmp_path):
    return Inputs(make_supervisor(write_bundle(tmp_path)).robot)


def test_each_joint_has_its_own_age_and_earlier_frames_stay_as_they_were(inputs):
    joints = inputs.sources[0]
    joints.push(joint_state(["knee", "hip"], [2, 1], [5, 4]), 1.0)
    first = inputs.frame(1.5)
    joints.push(joint_state(["ankle", "tail"], [3, 9], [6, 9], [math.nan] * 2), 2.0)
    second = inputs.frame(3.0)
    np.testing.assert_array_equal(first.joint_pos, [1, 2, math.nan])
    assert list(first.joint_age) == [0.5, 0.5, math.inf]
    assert (second.joint_pos.tolist(), second.joint_vel.tolist()) == ([1, 2, 3], [4, 5, 6])
    assert list(second.joint_age) == [2, 2, 1]
    assert list(inputs.sensors.seen_names) == ["knee", "hip", "ankle", "tail"]


def test_the_newest_of_overlapping_publishers_wins(inputs):
    for names, value in [(["hip"], 1), (JOINTS, 2), (["hip"], 3)]:
        inputs.sources[0].push(joint_state(names, [value] * len(names), [0] * len(names)), 0.0)
    assert inputs.frame(0.0).joint_pos.tolist() == [3, 2, 2]


@pytest.mark.parametrize(("stamp", "age"), [(0, 0.0), (7, 2.0)])
def test_a_frozen_stamp_ages_even_in_changing_order_but_a_zero_stamp_does_not(inputs, stamp, age):
    for now in range(3):
        inputs.sources[0].push(joint_state(np.roll(JOINTS, now), [0] * 3, [0] * 3, stamp=stamp), now)
        inputs.sources[1].push(messages.encode_imu(stamp, (0, 0, 0, 1), (0, 0, 0), None), now)
        frame = inputs.frame(now)
    assert (max(frame.joint_age), frame.imu_age) == (age, age)


@pytest.mark.parametrize(
    "bad",
    [
        joint_state(JOINTS, [0] * 3, []),
        joint_state(JOINTS, [], [0] * 3),
        joint_state(JOINTS, [0] * 2, [0] * 3),
        joint_state(JOINTS, [0] * 3, [0] * 4),
        joint_state(JOINTS, [0] * 3, [0] * 3, [0]),
        joint_state(["hip", "hip", "knee"], [0] * 3, [0] * 3),
    ],
    ids=["no velocity", "no position", "short", "long", "effort", "twice"],
)
def test_an_unusable_joint_state_is_dropped_and_counted_never_read_as_zeros(inputs, bad):
    joints = inputs.sources[0]
    joints.push(joint_state(JOINTS, [1] * 3, [2] * 3), 0.0)
    joints.push(bad, 1.0)
    joints.push(bad, 1.0)
    frame = inputs.frame(1.0)
    assert (frame.joint_pos.tolist(), frame.joint_vel.tolist(), min(frame.joint_age)) == (
        [1] * 3,
        [2] * 3,
        1.0,
    )
    assert joints.dropped == 2


def test_positions_alone_serve_only_if_nothing_reads_velocity(tmp_path):
    bundle = write_bundle(tmp_path, contract(["joint_pos"]), 3)
    for guarded, dropped in [(True, 1), (False, 0)]:
        inputs = Inputs(make_supervisor(bundle, guards={"joint_speed": {"enabled": guarded}}).robot)
        assert [source.topic for source in inputs.sources] == ["joint_states"]
        inputs.sources[0].push(joint_state(JOINTS, [1] * 3, []), 0.0)
        assert inputs.sources[0].dropped == dropped
        assert np.isnan(inputs.frame(0.0).joint_vel).all()


def test_a_non_finite_command_does_not_hide_the_one_before(inputs):
    inputs.command.push(messages.encode_twist((0.5, 0, 0)), 1.0)
    inputs.command.push(messages.encode_twist((math.nan, 0, 0)), 2.0)
    frame = inputs.frame(3.0)
    assert (frame.command, frame.command_age) == ((0.5, 0, 0), 2.0)


def test_output_joints_reorder_targets_and_gains_alike_and_must_be_complete(tmp_path):
    robot = make_supervisor(write_bundle(tmp_path)).robot
    command = JointCommand(np.arange(15.0).reshape(5, 3))
    interface = build_interface(robot, InterfaceSettings(output_joints=JOINTS[::-1]))
    interface.encode(command, 0, False)  # the first target goes ahead of any stiffness
    (_, targets), (_, gains) = interface.encode(command, 0, False)
    assert decode_joint_state(targets).position.tolist() == [2, 1, 0]
    names, values = messages.decode_gains(gains)
    assert (names, values[0].tolist()) == (JOINTS[::-1], [11, 10, 9])
    with pytest.raises(InputError, match="ankle would get no command"):
        build_interface(robot, InterfaceSettings(output_joints=JOINTS[:2]))


def test_a_pushed_stick_wins_over_cmd_vel_until_it_is_let_go(inputs):
    autonomy = messages.encode_twist((1.0, 0, 0))
    inputs.command.set((-0.3, 0, 0), 1.0)
    inputs.command.push(autonomy, 1.02)
    assert inputs.frame(1.03).command == (-0.3, 0, 0)
    inputs.command.set((0, 0, 0), 1.05)
    inputs.command.push(autonomy, 1.06)
    assert inputs.frame(1.07).command == (1.0, 0, 0)


def test_only_a_source_that_sends_once_a_round_is_waited_for(inputs):
    joints, imu = inputs.sources[:2]
    legs, foot = joint_state(JOINTS[:2], [0, 0], [0, 0]), joint_state(JOINTS[2:], [0], [0])
    synchronizer = SampleSynchronizer(inputs.arrivals)

    def round_of(*pushes):
        synchronizer.begin_round()
        for source, data in pushes:
            source.push(data, 0.0)
        return synchronizer.awaited()

    for number in range(6):
        assert round_of((joints, legs), (joints, foot), *[(imu, b"")] * (number % 2)) is None
    assert round_of((joints, legs)) is joints
    synchronizer.give_up()
    assert synchronizer.awaited() is None
