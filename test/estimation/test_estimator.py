"""The estimate against MuJoCo's truth, with a real robot's sensor errors. benchmarks/estimation.py has long runs."""

import math
import shutil
from xml.etree import ElementTree

import msgspec
import numpy as np
import pytest
from support.estimating import bundle_with_legs, demo_with_legs, robot_file, walk
from support.frames import make_supervisor
from support.recordings import RecordingWriter

from policy_runner.bundle.folder import load_bundle
from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core import rotations
from policy_runner.core.state import Event
from policy_runner.recorder.packing import pack, unpack
from policy_runner.replay.request import ReplayRequest
from policy_runner.replay.run import replay_bag
from policy_runner.sim.scenario import DEMO_ROBOT

pytest.importorskip("mujoco")

FORWARD = (0.5, 0.0, 0.0)
FLAT, HARD = (0.06, 0.12), (0.10, 0.16)


def assert_accurate(run, limits=FLAT):
    assert run.upright, run.cause
    assert math.hypot(*run.error[:2]) <= limits[0] and run.error[2] <= limits[1], run.error


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return demo_with_legs(tmp_path_factory.mktemp("demo"))


@pytest.fixture(scope="module")
def demo_walk(demo):
    return walk(demo, DEMO_ROBOT, (0.6, 0.2, 0.4), 5, yaw=130.0)


def estimates(bundle, ticks):
    estimator = RobotSpec(make_supervisor(bundle).policies, base_velocity="estimate").make_estimator()
    return [estimator.update(frame, command) for frame, command in ticks]


def error_of(run, bundle, ticks):
    """The horizontal RMS error with other frames for that run."""
    return np.sqrt(((estimates(bundle, ticks)[-len(run.true) :] - run.true)[:, :2] ** 2).sum(axis=1).mean())


def test_the_demo_robots_velocity_is_found(demo_walk):
    assert_accurate(demo_walk)
    assert demo_walk.true[:, 0].mean() > 0.4


def test_a_hanging_robot_does_not_run_away(demo):
    run = walk(demo, DEMO_ROBOT, FORWARD, 8, rope=True)
    assert np.linalg.norm(run.estimated, axis=1).max() < np.linalg.norm(run.true, axis=1).max() + 1


def test_it_finds_its_feet_after_a_start_in_mid_stride(demo, demo_walk):
    assert error_of(demo_walk, demo, demo_walk.ticks[-len(demo_walk.true) - 10 :]) < FLAT[0]


def test_a_mounted_imu_and_either_sign_of_the_quaternion_change_nothing(demo, demo_walk, tmp_path):
    rpy, mounted = [3.0, 0.2, 1.5], shutil.copytree(demo, tmp_path / "mounted")
    with (mounted / "policy.yaml").open("a") as file:
        file.write(f"imu_rpy: {rpy}\n")
    mounting = rotations.from_euler(*rpy)
    to_sensor, ticks = rotations.conjugate(mounting), []
    for number, (frame, command) in enumerate(demo_walk.ticks):
        turned = msgspec.structs.replace(
            frame,
            orientation=np.multiply((-1) ** number, rotations.multiply(frame.orientation, mounting)).tolist(),
            angular_velocity=rotations.rotate(to_sensor, frame.angular_velocity),
            linear_acceleration=rotations.rotate(to_sensor, frame.linear_acceleration),
            mean_acceleration=frame.mean_acceleration
            and rotations.rotate(to_sensor, frame.mean_acceleration),
        )
        ticks.append((turned, command))
    assert np.abs(np.subtract(estimates(mounted, ticks), estimates(demo, demo_walk.ticks))).max() < 1e-9


def test_a_repeated_sample_is_not_taken_for_a_standstill(demo, demo_walk):
    ticks = list(demo_walk.ticks)
    for number in range(3, len(ticks), 3):
        (old, _), (frame, command) = ticks[number - 1 : number + 1]
        ages = [frame.time - old.time] * len(frame.joint_age)
        ticks[number] = msgspec.structs.replace(frame, joint_pos=old.joint_pos, joint_age=ages), command
    assert error_of(demo_walk, demo, ticks) < FLAT[0]


def test_it_goes_on_bit_for_bit_from_any_saved_state(demo, demo_walk, tmp_path):
    first, second = (make_supervisor(demo, ramp_time=0.2, base_velocity="estimate") for _ in range(2))
    frames = [frame for frame, _ in demo_walk.ticks[:120]]
    for frame in frames[:100]:
        second.restore_state(unpack(pack(first.save_state())))
        ours, theirs = first.tick(frame), second.tick(frame)
        assert ours.base_velocity == theirs.base_velocity is not None
        assert ours.command.rows.tobytes() == theirs.command.rows.tobytes()
    with RecordingWriter(tmp_path / "recording", first) as recording:
        for frame in frames[100:]:
            recording.add(frame, first.tick(frame))
    result = replay_bag(ReplayRequest([demo], check=True), tmp_path / "recording")
    assert (result.compared, result.max_error) == (20, 0.0)


@pytest.mark.parametrize(
    ("acceleration", "words"),
    [(None, "no linear acceleration"), ((0.0, 0.0, 0.0), "all zeros"), ((0.0, math.nan, 9.8), "not finite")],
)
def test_without_an_accelerometer_nothing_starts(demo, demo_walk, acceleration, words):
    frame = msgspec.structs.replace(
        demo_walk.ticks[0][0], linear_acceleration=acceleration, events=[Event("start")]
    )
    tick = make_supervisor(demo, base_velocity="estimate").tick(frame)
    assert tick.mode == "passive" and words in tick.replies[0].message


def test_an_estimate_that_fails_damps_with_every_guard_off(demo, demo_walk):
    robot = make_supervisor(demo, base_velocity="estimate", guards={"values": {"enabled": False}})
    (first, _), (second, _) = demo_walk.ticks[:2]
    assert robot.tick(first).mode == "ramp"
    tick = robot.tick(msgspec.structs.replace(second, linear_acceleration=(math.inf, 0.0, 0.0)))
    assert tick.mode == "damp" and "cannot be estimated" in tick.fault


@pytest.mark.parametrize(
    ("name", "options", "limits"),
    [
        ("go1_playground", {}, FLAT),
        ("go1_playground", {"slope": 10}, HARD),
        ("go1_playground", {"friction": 0.4}, HARD),
        ("h1_isaaclab", {}, FLAT),
        ("playground_g1", {}, FLAT),  # it lands too hard for one accelerometer sample a tick
        ("playground_apollo", {}, FLAT),  # its IMU and its body frame are three joints beyond the base
    ],
)
def test_a_stock_policy_walks_on_the_estimate(name, options, limits):
    if name == "h1_isaaclab":
        pytest.importorskip("torch")
    run = walk(bundle_with_legs(name), robot_file(name), FORWARD, 5, **options)
    assert_accurate(run, limits)
    speed = 0.75 if name == "playground_g1" else 0.48  # as on the true velocity
    assert options or run.true[:, 0].mean() == pytest.approx(speed, abs=0.08)


def test_the_h1_walks_on_a_unitree_without_odometry_and_with_its_imu_beyond_the_waist(
    corpus, ros, packages, tmp_path
):
    from geometry_msgs.msg import TwistStamped

    pytest.importorskip("torch")
    tree = ElementTree.parse(robot_file("h1_isaaclab"))
    pelvis, site = tree.find("worldbody/body"), tree.find("worldbody/body/site")
    pelvis.remove(site)
    site.set("pos", "-0.04452 -0.01891 0.27756")  # as on the real robot
    tree.find(".//joint[@name='torso']/..").append(site)
    tree.write(robot := tmp_path / "h1.xml")
    bundle = bundle_with_legs("h1_isaaclab", robot)
    imu = load_bundle(bundle).contract.legs.imu
    assert (imu.joint, imu.axes) == ("torso", "base")

    with ros.open_graph(tmp_path) as graph:
        heard = graph.listen(TwistStamped, "policy_runner/debug/base_velocity")
        both = {"policy": bundle, "base_velocity": "estimate"}
        graph.start("policy_node", output="unitree", autostart=True, use_sim_time=True, ramp_time=0.2, **both)
        run = {"command": list(FORWARD), "seconds": 6.0, "lock_step": True, "paced": False, "report": True}
        simulator = graph.start("sim_node", interface="unitree", robot=robot, **both, **run)
        graph.wait(lambda: heard, timeout=90)
        assert not graph.node.count_publishers("odom") and not graph.node.count_subscribers("odom")
        output = simulator.process.communicate(timeout=120)[0]
    outcome = msgspec.json.decode(output.splitlines()[-1])["outcome"]
    assert outcome["upright"] and outcome["mean_velocity"][0] == pytest.approx(0.47, abs=0.07)
    assert max(outcome["velocity_error"][:2]) < FLAT[0]
