"""The simulated ros2_control controllers, and what the node's outputs do through them."""

from contextlib import ExitStack

import numpy as np
import pytest
from support.corpus_bundles import POLICIES, corpus_bundle
from support.frames import make_supervisor

from policy_runner.core.state import Event, JointCommand
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import MalformedError
from policy_runner.interfaces.interface import InterfaceSettings
from policy_runner.interfaces.table import build_interface
from policy_runner.sim.drivers.table import DriverSettings, build_driver
from policy_runner.sim.scenario import DEMO_POLICY, Scenario

pytest.importorskip("mujoco")
local = pytest.importorskip("policy_runner.sim.local")

NOW = 5 * 10**9
NAMES = list(make_supervisor(DEMO_POLICY).robot.joint_names)
ONES = [1.0] * len(NAMES)


@pytest.fixture
def attach():
    """(driver, world) of the demo robot, by the interface's name."""

    def attach(name, *settings):
        robot = make_supervisor(DEMO_POLICY).robot
        world = local.World(Scenario(), robot, stack)
        driver = build_driver(name, robot, DriverSettings(*settings))
        driver.attach(world)
        driver.encode(world.sense(), NOW)
        return driver, world

    with ExitStack() as stack:
        yield attach


def trajectory(*points, names=NAMES, stamp=0):
    """Each point is its time in seconds, and its fields."""
    from rclpy.duration import Duration
    from rclpy.serialization import serialize_message
    from rclpy.time import Time
    from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

    message = JointTrajectory(joint_names=names)
    message.header.stamp = Time(nanoseconds=stamp).to_msg()
    for seconds, fields in points:
        message.points.append(
            JointTrajectoryPoint(time_from_start=Duration(seconds=seconds).to_msg(), **fields)
        )
    return serialize_message(message)


def target_after(world, seconds):
    world.advance(world.steps_in(seconds))
    return world.driver.current[JointCommand.POSITION]


@pytest.mark.parametrize(
    ("derivatives", "share"),  # of the way after a quarter of the time: s, 3s² - 2s³, 10s³ - 15s⁴ + 6s⁵
    [([], 0.25), (["velocities"], 0.15625), (["velocities", "accelerations"], 0.103515625)],
)
def test_a_trajectory_starts_from_the_measured_position_and_is_held_for_ever(ros, attach, derivatives, share):
    driver, world = attach("joint_trajectory")
    start = world.sense().joint_pos
    driver.decode(0, trajectory((0, {"positions": list(start - 1)})))  # a target is not where it restarts
    goal = {"positions": list((start + 0.1)[::-1]), **{name: [0.0] * len(NAMES) for name in derivatives}}
    driver.decode(0, trajectory((0.4, goal), names=NAMES[::-1]))
    np.testing.assert_allclose(target_after(world, 0.1), start + 0.1 * share, atol=1e-9)
    np.testing.assert_allclose(target_after(world, 1.0), start + 0.1)
    assert set(world.driver.current[JointCommand.KP]) == {40}


@pytest.mark.parametrize(
    ("points", "options", "cause"),
    [
        ([], {}, "no points"),
        ([(0, {"positions": ONES[1:]})], {"names": NAMES[1:]}, "not the controller's"),
        ([(0, {"positions": [*ONES, 1.0]})], {"names": [*NAMES, "tail"]}, "not the controller's"),
        ([(0, {"positions": ONES[1:]})], {}, "one value for each joint"),
        ([(0, {"positions": ONES, "effort": ONES})], {}, "efforts"),
        ([(0, {"positions": ONES, "velocities": ONES})], {}, "not zero"),
        ([(1, {"positions": ONES})] * 2, {}, "strictly increasing"),
        ([(0, {"positions": ONES})], {"stamp": NOW - 1000}, "in the past"),
    ],
)
def test_what_the_trajectory_controller_rejects(ros, attach, points, options, cause):
    driver, world = attach("joint_trajectory")
    with pytest.raises(MalformedError, match=cause):
        driver.decode(0, trajectory(*points, **options))
    assert 1.0 not in target_after(world, 0.02)


def test_forward_controllers_act_one_by_one_for_ever_and_a_wrong_length_ends_one(attach):
    driver, world = attach("forward_command", NAMES, ["kp", "kd"])
    pose = world.driver.current[JointCommand.POSITION].copy()
    driver.decode(1, messages.encode_array(np.full(12, 7.0)))
    np.testing.assert_array_equal(target_after(world, 0.5), pose)
    assert set(world.driver.current[JointCommand.KP]) == {7}
    with pytest.raises(MalformedError, match="not finite"):
        driver.decode(0, messages.encode_array(pose * np.nan))
    driver.decode(0, messages.encode_array(pose + 0.1))
    with pytest.raises(MalformedError, match="deactivates"):
        driver.decode(0, messages.encode_array(pose[1:]))
    driver.decode(0, messages.encode_array(pose))
    np.testing.assert_array_equal(target_after(world, 0.02), pose + 0.1)


def walk(bundle, robot_file, a_period_ahead):
    supervisor = make_supervisor(bundle)
    robot = supervisor.robot
    output = build_interface(robot, InterfaceSettings("joint_trajectory", position_only=True))
    driver = build_driver("joint_trajectory", robot)
    with local.local_loop(supervisor, Scenario(robot=robot_file, command=[0.5, 0, 0], seconds=6)) as loop:

        def through_the_controller(rows):
            ((_, data),) = output.encode(JointCommand(rows), 0, False)
            if a_period_ahead:
                data = trajectory((robot.period, {"positions": list(rows[0])}), names=robot.joint_names)
            driver.encode(loop.world.sense(), NOW)
            driver.decode(0, data)

        driver.attach(loop.world)
        loop.world.receive = through_the_controller
        loop.tick([Event("start")])
        while not loop.world.done:
            loop.tick()
        return loop.world.outcome()


def test_the_demo_keeps_its_speed_where_a_point_a_period_ahead_loses_it(ros):
    assert walk(DEMO_POLICY, "", False).mean_velocity[0] == pytest.approx(0.5, abs=0.05)
    assert walk(DEMO_POLICY, "", True).mean_velocity[0] < 0.4


def test_the_g1_walks_where_a_point_a_period_ahead_fells_it(ros, corpus):
    g1 = corpus_bundle("g1_velocity"), str(POLICIES["g1_velocity"].robot_file)
    ours = walk(*g1, False)
    assert ours.upright and ours.mean_velocity[0] == pytest.approx(0.48, abs=0.05)
    assert not walk(*g1, True).upright
