"""Each mistake is planted in the simulated demo robot's messages, written to a bag, and must be named."""

import math
import tracemalloc

import numpy as np
import pytest
from support import bundles
from support.corpus_bundles import POLICIES, corpus_bundle
from support.doctoring import as_topics, change, demo_supervisor, joint_message, simulate
from support.environment import run_command, run_json
from support.episodes import write_topics
from support.estimating import demo_with_legs

from policy_runner.bags.reader import Bag
from policy_runner.core import rotations
from policy_runner.doctor import agreement, checks, machine_checks, samples
from policy_runner.doctor import readings as decoding
from policy_runner.doctor.capture import capture_bag
from policy_runner.doctor.node_setup import NodeSetup
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import Writer
from policy_runner.policy.loading import load_policy
from policy_runner.replay.request import ReplayRequest
from policy_runner.replay.run import replay_bag
from policy_runner.sim.scenario import DEMO_POLICY

FLIP = np.array([1, -1, -1])
UPSIDE_DOWN = change(
    orientation=lambda q: rotations.multiply(q, (1, 0, 0, 0)),
    angular_velocity=lambda w: w * FLIP,
    acceleration=lambda a: a * FLIP,
)
W_FIRST = change(orientation=lambda q: np.roll(q, 1))
DEGREES = change(joint_pos=lambda q: np.degrees(q))
NAMES = demo_supervisor().robot.joint_names


@pytest.fixture
def examine(tmp_path_factory, monkeypatch):
    """The findings on the robot's data. Those on this machine have their own tests."""
    data_checks = {name: f for name, f in checks.CHECKS.items() if f.__module__ != machine_checks.__name__}
    monkeypatch.setattr(checks, "CHECKS", data_checks)

    def run(entries, bundle=None, **options):
        setup = NodeSetup(load_policy(bundle) if bundle else demo_supervisor().policy, **options)
        with Bag(write_topics(tmp_path_factory.mktemp("bag"), entries)) as bag:
            return checks.examine(setup, capture_bag(bag, setup, 3.0))

    return run


def having(status, findings):
    return {name for name, finding in findings.items() if finding.status == status}


def assert_fails(findings, check, words, also=()):
    assert {check} <= having("fail", findings) <= {check, *also}, findings
    assert findings[check].fix and words in f"{findings[check].detail} {findings[check].fix}"


def test_a_walking_robot_passes_all_that_a_bag_can_show(examine):
    findings = examine(as_topics(simulate()))
    assert having("undecided", findings) == {"rivals", "listeners", "qos"}
    assert not having("fail", findings) | having("warn", findings)


@pytest.mark.parametrize("command", [None, (0.0, 0.0, 0.0), (1.0, 0.5, 1.0)])
@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_a_healthy_robot_never_fails_even_with_slow_noisy_sensors(examine, command, noise):
    assert not having("fail", examine(as_topics(simulate(command, rate=50, noise=noise))))


def test_a_pushed_humanoid_never_fails_either(examine):
    bundle, robot = corpus_bundle("g1_velocity"), str(POLICIES["g1_velocity"].robot_file)
    readings = simulate((1.0, 0.0, 0.0), rate=50, bundle=bundle, robot=robot, push=0.5)
    assert not having("fail", examine(as_topics(readings, names=load_policy(bundle).joint_names), bundle))


def test_a_robot_at_rest_cannot_clear_its_gyro_or_its_velocities(examine):
    findings = examine(as_topics(simulate(None, rate=50), change(angular_velocity=lambda w: -w)))
    assert {"gyro", "velocity_scale"} <= having("undecided", findings)


@pytest.mark.parametrize(
    ("mistake", "check", "words", "also"),
    [
        (DEGREES, "joint_positions", "degrees", ()),
        (change(joint_pos=lambda q: q + 2), "joint_positions", "zero, sign", ()),
        (change(joint_pos=lambda q: np.append(np.nan, q[1:])), "joint_positions", NAMES[0], ()),
        (change(joint_vel=lambda v: []), "joint_velocities", "every joint", ()),
        (change(joint_vel=lambda v: np.append(v[:-1], np.nan)), "joint_velocities", NAMES[-1], ()),
        (change(joint_vel=lambda v: 0 * v), "velocity_scale", "always zero", ()),
        (change(joint_vel=lambda v: np.degrees(v)), "velocity_scale", "degrees a second", ()),
        (change(joint_vel=lambda v: np.append(v[:-1], -v[-1])), "velocity_scale", NAMES[-1], ()),
        (change(joint_vel=lambda v: v[:5]), "messages", "5 velocities", ()),
        (change(orientation=lambda q: None), "imu_fields", "no orientation", ()),
        (change(orientation=lambda q: 0 * q), "imu_fields", "norm 0", ()),
        (change(angular_velocity=lambda w: w * np.inf), "imu_fields", "no angular velocity", ()),
        (W_FIRST, "orientation", "w-first", ["gyro"]),
        (W_FIRST, "gyro", "w-first", ["orientation"]),
        (UPSIDE_DOWN, "upright", "imu_rpy", ()),
        (change(acceleration=lambda a: a * FLIP), "orientation", "upside down", ["upright"]),
        (change(orientation=lambda q: rotations.IDENTITY), "gyro", "unset", ()),
        (change(orientation=lambda q: rotations.conjugate(q)), "gyro", "inverted", ()),
        (change(angular_velocity=lambda w: np.degrees(w)), "gyro", "degrees a second", ()),
        (change(angular_velocity=lambda w: 0 * w), "gyro", "always zero", ()),
        (change(angular_velocity=lambda w: w * FLIP), "gyro", "(x, -y, -z)", ()),
        (change(angular_velocity=lambda w: w[[1, 0, 2]]), "gyro", "(y, x, z)", ()),
        (
            change(angular_velocity=lambda w, r: rotations.rotate(r.orientation, w)),
            "gyro",
            "world's frame",
            (),
        ),
    ],
)
def test_a_wrong_value_is_named(examine, mistake, check, words, also):
    assert_fails(examine(as_topics(simulate(), mistake)), check, words, also)


@pytest.mark.parametrize(
    ("mistake", "check", "words"),
    [
        (W_FIRST, "orientation", "w-first"),
        (UPSIDE_DOWN, "upright", "upside down"),
        (DEGREES, "joint_positions", "degrees"),
    ],
)
def test_the_worst_mistakes_show_at_rest(examine, mistake, check, words):
    assert_fails(examine(as_topics(simulate(None, rate=50, yaw=0.0), mistake)), check, words)


def test_an_upside_down_imu_passes_once_the_bundle_states_it(examine, tmp_path):
    (tmp_path / "policy.onnx").symlink_to(DEMO_POLICY / "policy.onnx")
    contract = (DEMO_POLICY / "policy.yaml").read_text()
    (tmp_path / "policy.yaml").write_text(f"{contract}\nimu_rpy: [{math.pi}, 0, 0]\n")
    assert not having("fail", examine(as_topics(simulate(), UPSIDE_DOWN), tmp_path))


@pytest.mark.parametrize(
    ("accelerometer", "status"),
    [(lambda a: None, "undecided"), (lambda a: a - [0, 0, 9.81], "undecided"), (lambda a: a / 9.81, "pass")],
)
def test_only_an_accelerometer_that_feels_gravity_decides(examine, accelerometer, status):
    assert examine(as_topics(simulate(), change(acceleration=accelerometer)))["orientation"].status == status


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (NAMES[:-1], f"{NAMES[-1]} missing"),
        ([name.removesuffix("_joint").lower() for name in NAMES], "FL_thigh_joint as fl_thigh"),
        ([f"robot1/{name}" for name in NAMES], "FR_hip_joint as robot1/FR_hip_joint"),
        ([f"motor{n}" for n in range(12)], "the robot has motor0"),
    ],
)
def test_other_joint_names_are_named(examine, names, words):
    assert_fails(examine(as_topics(simulate(), names=names)), "joint_names", words)


def test_a_stray_joint_state_publisher_is_named(examine):
    zeros = [(n / 10, joint_message(n + 1, NAMES, [0.0] * 12, [])) for n in range(30)]
    stray = [(time, "/joint_states", messages.JOINT_STATE, data) for time, data in zeros]
    assert_fails(examine(as_topics(simulate()) + stray), "joint_velocities", "joint_state_publisher")


def test_joints_in_parts_are_merged_and_the_slowest_part_counts(examine):
    def parts(every):
        entries = [entry for entry in as_topics(simulate()) if entry[1] == "/imu"]
        for n, (time, reading) in enumerate(simulate()):
            for part in [slice(0, 6), slice(6, 12)][: 1 + (n % every == 0)]:
                data = joint_message(
                    round(1e9 * (5 + time)), NAMES[part], reading.joint_pos[part], reading.joint_vel[part]
                )
                entries.append((time, "/joint_states", messages.JOINT_STATE, data))
        return examine(entries)

    assert not having("fail", parts(2))
    assert_fails(parts(10), "rates", "25 Hz", ["velocity_scale"])


def renamed(old, new):
    return [(time, topic.replace(old, new, 1), *rest) for time, topic, *rest in as_topics(simulate())]


@pytest.mark.parametrize(
    ("old", "new", "imu"), [("/imu", "/imu/data", "/imu/data"), ("/", "/go2/", "/go2/imu")]
)
def test_a_bags_topics_are_found_as_replay_finds_them(examine, tmp_path, old, new, imu):
    findings = examine(renamed(old, new))
    assert not having("fail", findings) and findings["gyro"].status == "pass"
    assert f"-r imu:={imu}" in findings["topics"].detail
    bag = write_topics(tmp_path, renamed(old, new))
    assert replay_bag(ReplayRequest([DEMO_POLICY]), bag).topics["imu"] == imu


def test_neither_another_namespace_nor_another_topic_than_the_chosen_one_is_taken(examine):
    assert "topics" in having("fail", examine(renamed("/", "/cat/"), namespace="dog"))
    assert "topics" in having("fail", examine(renamed("/imu", "/imu/data"), remaps={"imu": "/imu/raw"}))


def test_a_near_miss_comes_with_the_remapping_that_then_passes(examine):
    entries = renamed("/imu", "/imu_sensor_broadcaster/imu")
    entries += [(time, "/camera/imu", *rest) for time, topic, *rest in entries if topic != "/joint_states"]
    findings = examine(entries)
    assert_fails(findings, "topics", "-r imu:=/camera/imu")
    assert "/imu_sensor_broadcaster/imu" in findings["topics"].detail
    assert {"orientation", "upright", "gyro"} <= having("undecided", findings)
    assert not having("fail", examine(entries, remaps={"imu": "/imu_sensor_broadcaster/imu"}))
    assert not having("fail", examine(renamed("/", "/go2/"), namespace="go2"))


def test_a_missing_topic_and_a_wrong_type_are_told_apart(examine):
    joints = [entry for entry in as_topics(simulate()) if entry[1] != "/imu"]
    assert_fails(examine(joints), "topics", "nobody publishes /imu")
    twist = (0.0, "/imu", messages.TWIST, messages.encode_twist([0, 0, 0]))
    assert_fails(examine([*joints, twist]), "topics", "/imu is a geometry_msgs/msg/Twist")


def test_a_slow_sensor_a_gap_a_dead_sensor_and_a_frozen_stamp_are_named(examine):
    readings = simulate()
    assert_fails(examine(as_topics(readings[::10])), "rates", "at 25 Hz")
    assert_fails(examine(as_topics(readings[:300] + readings[349:])), "gaps", "200 ms")
    dying = [entry for entry in as_topics(readings) if entry[1] != "/imu" or entry[0] < 2.7]
    assert_fails(examine(dying), "gaps", "/imu had no new sample")
    assert_fails(examine(as_topics(readings, stamp=lambda time: 5)), "gaps", "frozen driver", ["rates"])
    assert not having("fail", examine(as_topics(readings, stamp=lambda time: 0)))


@pytest.mark.parametrize("mistake", [change(), DEGREES, W_FIRST, change(joint_vel=lambda v: np.degrees(v))])
def test_the_findings_do_not_depend_on_where_a_block_ends(examine, monkeypatch, mistake):
    entries = as_topics(simulate()[:290] + simulate()[349:], mistake)
    whole = examine(entries)
    for module in (samples, decoding):
        monkeypatch.setattr(module, "BLOCK_ROWS", 58)  # one ends at the gap
    assert examine(entries) == whole


def test_memory_does_not_grow_with_the_seconds_read(tmp_path, monkeypatch):
    for module, name in ((samples, "BLOCK_ROWS"), (decoding, "BLOCK_ROWS"), (agreement, "_MEDIAN_ROWS")):
        monkeypatch.setattr(module, name, 250)
    monkeypatch.setattr(samples, "_MOST_BYTES_IN_MEMORY", 1)
    path = write_topics(tmp_path, as_topics([(3 * n + t, r) for n in range(16) for t, r in simulate()]))

    def peak(seconds):
        setup = NodeSetup(demo_supervisor().policy)
        with Bag(path) as bag:
            tracemalloc.start()
            try:
                read = decoding.Readings(setup, capture_bag(bag, setup, seconds))
                assert checks.CHECKS["velocity_scale"](read).status == "pass"
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    assert peak(48) < 1.2 * peak(16)


def test_an_arm_is_not_asked_for_an_imu(examine, tmp_path):
    arm = bundles.write_bundle(tmp_path, bundles.contract(["joint_pos"]), 3)
    entries = [entry for entry in as_topics(simulate(), names=bundles.JOINTS) if entry[1] != "/imu"]
    findings = examine(entries, arm)
    assert not having("fail", findings) and {"orientation", "upright", "gyro"} <= having("unused", findings)


def test_one_message_or_rubbish_decides_nothing(examine):
    assert {"rates", "gaps", "gyro", "velocity_scale"} <= having(
        "undecided", examine(as_topics(simulate()[:1]))
    )
    rubbish = [(*entry[:3], entry[3][:40]) for entry in as_topics(simulate()[:50])]
    findings = examine(rubbish)
    assert having("fail", findings) == {"messages"} and having("pass", findings) == {"topics"}


def test_the_command_exits_with_1_and_prints_the_fix(tmp_path):
    good = write_topics(tmp_path / "good", as_topics(simulate()))
    report = run_json("policy-runner", "doctor", DEMO_POLICY, "--bag", good)
    assert report["ok"] and report["checked_against_run"] is False
    bad = write_topics(tmp_path / "bad", as_topics(simulate(), DEGREES))
    done = run_command("policy-runner", "doctor", DEMO_POLICY, "--bag", bad)
    assert done.returncode == 1 and "Fix: Publish positions in radians." in done.stdout
    assert "not checked against a recorded run" in done.stdout


def test_the_command_says_how_much_of_a_bag_it_checked(tmp_path):
    bag = write_topics(tmp_path / "bag", as_topics(simulate()))
    done = run_command("policy-runner", "doctor", DEMO_POLICY, "--bag", bag, "--seconds", 1.5)
    assert "Checked 1.5 s of the bag's" in done.stdout
    command = "policy-runner", "doctor", DEMO_POLICY, "--bag", bag, "--seconds"
    assert "Checked" not in run_command(*command, 600).stdout
    assert run_json(*command, 1.5)["seconds"] == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (change(acceleration=lambda a: a / 9.81), "looks like g"),
        (change(acceleration=lambda a: a - [0, 0, 9.81]), "m/s^2"),
        (change(acceleration=lambda a: 0 * a), "no linear acceleration"),
        (change(acceleration=lambda a: None), "no linear acceleration"),
    ],
)
def test_an_accelerometer_that_an_estimate_cannot_use(examine, tmp_path, mistake, words):
    options = {"bundle": demo_with_legs(tmp_path), "base_velocity": "estimate"}
    assert examine(as_topics(simulate()), **options)["accelerometer"].status == "pass"
    assert_fails(
        examine(as_topics(simulate(), mistake), **options), "accelerometer", words, ["orientation", "upright"]
    )


@pytest.mark.parametrize(
    ("frame", "child", "status"),
    [("odom", "base_link", "pass"), ("", "", "pass"), ("odom", "odom", "warn"), ("map", "dog/odom", "warn")],
)
def test_odometry_in_the_world_frame_is_a_warning(examine, tmp_path, frame, child, status):
    bundle = bundles.write_bundle(tmp_path, bundles.contract(["linear_velocity"]), 3)
    entries = as_topics(simulate(), names=bundles.JOINTS)
    assert "--base-velocity estimate" in examine(entries, bundle)["topics"].fix
    odometry = Writer().header(0, frame).string(child).numbers("d", [0.0] * 85).done()
    finding = examine([*entries, (1.0, "/odom", messages.ODOMETRY, odometry)], bundle)["odom_frame"]
    assert finding.status == status and (f"'{child}', frame_id '{frame}'" in finding.detail) == (
        status == "warn"
    )
