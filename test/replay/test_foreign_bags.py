import numpy as np
import pytest
from support import bags
from support.bags import PERIOD_NS, START_NS, policy_run, replay, standard_messages, write_bag
from support.bundles import JOINTS, contract, write_bundle
from support.corpus_bundles import POLICIES, corpus_bundle

from policy_runner import Policy, RobotState
from policy_runner.bags import assert_replays
from policy_runner.core.errors import InputError
from policy_runner.export.pipeline import ExportRequest, export_bundle


def without(messages, *topics):
    return [message for message in messages if message[0] not in topics]


def replayed(bundle, tmp_path, messages, **options):
    """The result, and the arrays of `--out`."""
    messages = sorted(messages, key=lambda message: message[2])
    result = replay(bundle, write_bag(tmp_path / "bag", messages), out=tmp_path / "out.npz", **options)
    with np.load(tmp_path / "out.npz") as arrays:
        return result, dict(arrays)


@pytest.mark.parametrize("name", [*POLICIES, "g1_spinkick"])
def test_a_golden_run_written_as_a_bag_reproduces_its_targets(corpus, tmp_path, name):
    golden = dict(np.load(corpus / "policies" / name / "golden.npz"))
    bundle = corpus_bundle(name) if name in POLICIES else tmp_path / name
    if name not in POLICIES:
        export_bundle(ExportRequest(corpus / "policies" / name, bundle, robot=["g1"]))
    result, out = replayed(bundle, tmp_path, standard_messages(golden))
    assert result.passed and result.compared == len(golden["t"]) and not result.warnings
    order = [out["joint_names"].tolist().index(joint) for joint in golden["joint_names"]]
    np.testing.assert_allclose(out["velocity"][:, order], golden["joint_velocity_target"], atol=1e-4, rtol=0)
    driven = ~golden["joint_velocity_target"].any(axis=0)
    np.testing.assert_allclose(
        out["position"][:, order][:, driven], golden["joint_target"][:, driven], atol=1e-4, rtol=0
    )
    np.testing.assert_allclose(out["t"], golden["t"], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "robot", "storage"), [("go2_cts", "go2", "humble"), ("g1_velocity", "g1", "mcap")]
)
def test_a_golden_run_as_lowstate_and_lowcmd_reproduces_its_targets(corpus, tmp_path, name, robot, storage):
    golden = {key: rows[:110] for key, rows in np.load(corpus / "policies" / name / "golden.npz").items()}
    golden["joint_target"][105, 4] += 0.01
    result = replay(
        corpus_bundle(name), write_bag(tmp_path / "bag", bags.unitree_messages(golden, robot), storage)
    )
    assert result.topics == {"lowstate": "/lowstate", "cmd_vel": "/cmd_vel", "lowcmd": "/lowcmd"}
    assert (result.compared, result.differing, result.warnings) == (110, 1, [])
    assert (result.difference.tick, result.difference.joint) == (105, golden["joint_names"][4])


def test_a_unitree_bag_needs_a_preset_for_its_motor_order(tmp_path):
    legs = {f"{leg}_calf_joint": {"default": -1.5, "kp": 20, "kd": 1} for leg in ("RL", "FR", "FL")}
    bundle = write_bundle(tmp_path / "legs", contract(joints=legs))
    run = {**policy_run(bundle, 10), "kp": [20, 35, 20]}
    bag = write_bag(tmp_path / "bag", bags.unitree_messages(run, "go2"), "humble")
    result = replay(bundle, bag, robot="go2")
    assert result.passed and result.warnings == [
        "the recorded gains are not the bundle's: kp of FR_calf_joint is 35, not 20"
    ]
    with pytest.raises(InputError, match="names no robot"):
        replay(bundle, bag)


@pytest.mark.parametrize("storage", ["mcap", "humble", "ros1"])
def test_replay_is_the_bare_policy_and_gives_the_same_bytes_each_time(tmp_path, walker, run, bag, storage):
    result = replay(
        walker, write_bag(tmp_path / "a.bag", standard_messages(run), storage), out=tmp_path / "a.npz"
    )
    assert result.passed and result.max_error == 0
    np.testing.assert_array_equal(np.load(tmp_path / "a.npz")["position"], run["joint_target"])
    replay(walker, bag, check=False, out=tmp_path / "b.npz")
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()


def test_it_starts_when_every_input_is_seen_and_ticks_on_the_newest_samples(tmp_path, walker):
    rng = np.random.default_rng(0)
    times = START_NS + np.cumsum(rng.integers(1, 5, 300)) * 10**6
    position, gyro = rng.uniform(-0.5, 0.5, (2, 300, 3))
    first = int(times[20]) + 1
    messages = [
        bags.joints("/joint_states", int(t), JOINTS, q, q) for t, q in zip(times, position, strict=True)
    ]
    messages += [bags.imu("/imu", int(t) + 1, gyro=w) for t, w in zip(times[20:], gyro[20:], strict=True)]
    messages += [bags.twist("/cmd_vel", START_NS, (5.0, 0, 0))]
    _, out = replayed(walker, tmp_path, messages, check=False)
    assert out["time_ns"].tolist() == list(range(first, int(times[-1]) + 2, PERIOD_NS))
    assert out["t"][0] == pytest.approx((first - START_NS) * 1e-9)
    policy = Policy.load(walker)
    for time, target in zip(out["time_ns"], out["position"], strict=True):
        q, w = position[times <= time][-1], gyro[times + 1 <= time][-1]
        state = RobotState(joint_pos=q, joint_vel=q, orientation_xyzw=(0, 0, 0, 1), angular_velocity=w)
        np.testing.assert_array_equal(target, policy.step(state, (5.0, 0, 0)).position)


def test_partial_joint_states_are_merged_by_name_and_bad_ones_dropped(tmp_path, walker, run):
    messages = without(standard_messages(run), "/joint_states")
    for k, (q, dq) in enumerate(zip(run["joint_pos"], run["joint_vel"], strict=True)):
        time = START_NS + k * PERIOD_NS
        messages += [bags.joints("/joint_states", time, JOINTS[:0:-1], q[:0:-1], dq[:0:-1])]
        messages += [bags.joints("/joint_states", time, ["gripper", "hip"], [9, q[0]], [9, dq[0]])]
    messages += [("/joint_states", "sensor_msgs/msg/JointState", START_NS + 5, b"\0\1\0\0junk")]
    result, _ = replayed(walker, tmp_path, messages)
    assert result.passed and result.warnings == ["/joint_states: 1 dropped: the message is cut short"]


def test_guards_only_report(tmp_path, walker, run):
    run = {**run, "joint_vel": run["joint_vel"].copy()}
    run["joint_vel"][10:13, 1], run["joint_vel"][50, 2] = [50, 51, 52], np.nan
    gap = range(START_NS + 20 * PERIOD_NS, START_NS + 40 * PERIOD_NS)
    messages = [m for m in standard_messages(run) if not (m[0] == "/imu" and m[2] in gap)]
    result, out = replayed(walker, tmp_path, messages, check=False)
    faults = [change.fault for change in result.changes if change.fault]
    assert (
        len(faults) == 3
        and "speed of knee" in faults[0]
        and "imu is stale" in faults[1]
        and "nan" in faults[2]
    )
    assert np.flatnonzero(np.isnan(out["position"]).any(axis=1)).tolist() == [50] and len(out["t"]) == 60


def test_a_tick_that_cannot_be_computed_fails_the_check(tmp_path, walker, run):
    run = {**run, "joint_pos": run["joint_pos"].copy()}
    run["joint_pos"][59, 0] = np.nan
    assert replayed(walker, tmp_path, standard_messages(run))[0].difference.tick == 59


@pytest.mark.parametrize("latency_ns", [0, 5_000_000, 19_000_000])
def test_unstamped_targets_are_matched_by_time(tmp_path, walker, run, latency_ns):
    messages = standard_messages(run, latency_ns)
    messages = [(*m[:3], {**m[3], "header": {}}) if m[0] == "/joint_targets" else m for m in messages]
    result, _ = replayed(walker, tmp_path, messages)
    assert result.passed and result.compared == 60


def test_check_names_the_first_tick_and_joint_and_heeds_the_tolerance(tmp_path, walker, run):
    run = {**run, "joint_target": run["joint_target"].copy()}
    run["joint_target"][[31, 45], [2, 0]] += [0.002, 0.005]
    bag = write_bag(tmp_path / "bag", standard_messages(run))
    with pytest.raises(
        AssertionError, match=r"tick 31 \(0.620 s\): the position of ankle(.|\n)*2 of 60 ticks"
    ):
        assert_replays(walker, bag)
    assert replay(walker, bag, tolerance=0.003).difference.joint == "hip"
    assert replay(walker, bag).suspect is None
    assert_replays(walker, bag, tolerance=0.006)


def test_an_array_of_commands_needs_its_joint_order(tmp_path, walker, run):
    messages = [
        ("/arm/commands", "std_msgs/msg/Float64MultiArray", m[2], {"data": m[3]["position"][::-1]})
        if m[0] == "/joint_targets"
        else m
        for m in standard_messages(run)
    ]
    bag = write_bag(tmp_path / "bag", messages)
    assert replay(walker, bag, output_joints=JOINTS[::-1]).passed
    assert not replay(walker, bag, output_joints=JOINTS).passed
    with pytest.raises(InputError, match="--output-joints"):
        replay(walker, bag)


def test_a_trajectory_is_compared_by_name_and_joints_without_a_target_are_said(tmp_path, walker, run):
    kind = "trajectory_msgs/msg/JointTrajectory"
    messages = [
        ("/t", kind, m[2], {"joint_names": JOINTS[1:], "points": [{"positions": m[3]["position"][1:]}]})
        if m[0] == "/joint_targets"
        else m
        for m in standard_messages(run)
    ]
    result, _ = replayed(walker, tmp_path, messages)
    assert result.passed and "lacks targets for hip" in result.warnings[0]


def test_a_check_with_nothing_to_compare_is_an_error_and_not_a_pass(tmp_path, walker, run):
    with pytest.raises(InputError, match=r"no recorded targets.*/joint_states"):
        replay(walker, write_bag(tmp_path / "none", without(standard_messages(run), "/joint_targets")))
    with pytest.raises(InputError, match="nothing to check"):
        replayed(walker, tmp_path, standard_messages(run, latency_ns=10**10))
    assert not (tmp_path / "out.npz").exists()


def test_missing_inputs_are_named(tmp_path, walker, run):
    with pytest.raises(InputError, match=r"no topic for imu.*holds: /cmd_vel"):
        replay(walker, write_bag(tmp_path / "a", without(standard_messages(run), "/imu")))
    renamed = standard_messages({**run, "joint_names": np.array(["hip", "knee", "foot"])})
    with pytest.raises(InputError, match="missing joints ankle; joints seen: hip, knee, foot"):
        replay(walker, write_bag(tmp_path / "b", renamed))
    with pytest.raises(InputError, match=r"cannot run on it: imu: .*norm 0"):
        replay(
            walker, write_bag(tmp_path / "c", standard_messages({**run, "imu_quat_wxyz": np.zeros((60, 4))}))
        )


def test_without_a_command_topic_the_command_is_idle(tmp_path, walker, run):
    result, out = replayed(walker, tmp_path, without(standard_messages(run), "/cmd_vel"), check=False)
    replay(
        walker,
        write_bag(tmp_path / "b", standard_messages({**run, "command": np.zeros((60, 3))})),
        out=tmp_path / "b.npz",
    )
    assert "stays idle" in result.warnings[0]
    np.testing.assert_array_equal(out["position"], np.load(tmp_path / "b.npz")["position"])


def test_one_of_two_robots_is_chosen_by_its_topics(tmp_path, walker, other_walker, run):
    both = standard_messages(run, prefix="/a") + standard_messages(policy_run(other_walker), prefix="/b")
    bag = write_bag(tmp_path / "bag", sorted(both, key=lambda message: message[2]))
    with pytest.raises(InputError, match="--topic joint_states=NAME"):
        replay(walker, bag)
    roles = ("joint_states", "imu", "cmd_vel", "joint_targets")
    assert_replays(other_walker, bag, topics={role: f"/b/{role}" for role in roles})


def test_start_and_end_choose_the_part_in_which_the_policy_ran(tmp_path, walker, run):
    before = [
        (topic, kind, time - 100 * PERIOD_NS, data) for topic, kind, time, data in standard_messages(run)
    ]
    result, out = replayed(walker, tmp_path, before + standard_messages(run), start=2.0, end=2.5)
    assert result.passed and result.compared == 26 and out["t"][[0, -1]].tolist() == [2.0, 2.5]


def test_a_bag_without_usable_input_names_its_damage_and_blames_only_a_start_that_was_given(
    tmp_path, walker, run
):
    bag = write_bag(tmp_path / "bag", [(*message[:3], b"") for message in standard_messages(run)])
    (bag / "metadata.yaml").unlink()
    with pytest.raises(InputError, match=r"never has all of its inputs.*metadata\.yaml is missing"):
        replay(walker, bag)
    with pytest.raises(InputError, match=r"no input after --start.*metadata\.yaml is missing"):
        replay(walker, bag, start=100.0)


def test_a_step_of_the_recorders_clock_is_skipped(tmp_path, walker, run):
    later = [(topic, kind, time + 10**17, data) for topic, kind, time, data in standard_messages(run)]
    result, _ = replayed(walker, tmp_path, standard_messages(run) + later)
    assert result.passed and result.compared == 120 and "policy is reset" in result.warnings[0]


def test_against_another_bundle_or_an_earlier_output(tmp_path, walker, other_walker, run):
    bag = write_bag(tmp_path / "bag", without(standard_messages(run), "/joint_targets"))
    assert replay(walker, bag, against=walker, out=tmp_path / "a.npz").compared == 60
    assert replay(walker, bag, against=other_walker).difference.tick == 0
    assert replay(walker, bag, against=tmp_path / "a.npz", tolerance=0).passed
    assert replay(other_walker, bag, against=tmp_path / "a.npz").difference.tick == 0
    np.savez(tmp_path / "short.npz", joint_names=JOINTS[::-1], position=run["joint_target"][:50, ::-1])
    difference = replay(walker, bag, against=tmp_path / "short.npz").difference
    assert str(difference).endswith("the number of ticks is 60, expected 50")
    np.savez(tmp_path / "odd.npz", joint_names=JOINTS, position=np.zeros(3))
    with pytest.raises(InputError, match=r"odd\.npz: position is not"):
        replay(walker, bag, against=tmp_path / "odd.npz")


def test_a_free_command_and_extra_inputs_are_read_from_arrays(tmp_path):
    terms = ["command", {"term": "input", "params": {"name": "heights"}}]
    bundle = write_bundle(
        tmp_path / "b", contract(terms, command={"size": 2}, inputs={"heights": {"size": 4}}), 6
    )
    messages = [
        bags.joints("/joint_states", START_NS, JOINTS, [0, 0, 0]),
        ("/command", "std_msgs/msg/Float64MultiArray", START_NS, {"data": [1, 2]}),
        ("/scan", "std_msgs/msg/Float32MultiArray", START_NS, {"data": [3, 4, 5, 6]}),
    ]
    state = RobotState(joint_pos=np.zeros(3), joint_vel=np.zeros(3))
    expected = Policy.load(bundle).step(state, (1, 2), inputs={"heights": [3, 4, 5, 6]}).position
    np.testing.assert_array_equal(
        replayed(bundle, tmp_path, messages, check=False)[1]["position"], [expected]
    )
