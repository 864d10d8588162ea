"""One recorded session of the real node: a fixed-base arm, a model that takes three periods, and labels."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
from support import bundles
from support.environment import need_rclpy, run_json
from support.episodes import read_episodes
from support.slow_model import write_slow_arm

from policy_runner.bags.locate import find_bags
from policy_runner.dataset.building import DatasetRequest, build_dataset
from policy_runner.recorder.recording import Recording

ROWS, TICKS, PERIOD = 64, 40, 0.02


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    need_rclpy()
    from rcl_interfaces.srv import SetParameters
    from rclpy.parameter import Parameter
    from support import rig as ros

    folder = tmp_path_factory.mktemp("session")
    bundle, replies = write_slow_arm(folder / "arm", ROWS, chunk={"horizon": 8}), {}
    with ros.open_rig(folder, bundle, record=folder / "bags", task="reach") as rig:
        rig.healthy = {"joint_states": ros.joint_state}

        def set_task(value):
            request = SetParameters.Request(parameters=[Parameter("task", value=value).to_parameter_msg()])
            return (
                rig.call_service("policy_runner/set_parameters", SetParameters, request).results[0].successful
            )

        replies["too early"] = rig.call("mark_success").success
        rig.run()
        sent = []
        for tick in range(TICKS):
            due = time.monotonic() + PERIOD
            sent.append(rig.step(joint_states=ros.joint_state([tick / 100] * 3)).position[0])
            time.sleep(max(0.0, due - time.monotonic()))
        replies["running"] = rig.call("mark_demonstration").success
        rig.call("stop")
        replies["number"], replies["text"] = set_task(3), set_task("wave")
        rig.run()
        for _ in range(3):
            rig.step()
        rig.call("stop")
        replies["ended"] = rig.call("mark_failure").success
        rig.run()
        rig.step()
        rig.step(joint_states=ros.joint_state([9.0] * 3))
        rig.call("reset")
        replies["faulted"] = rig.call("mark_success").success
        heard = {name for name, _ in rig.node.get_subscriber_names_and_types_by_node("policy_runner", "/")}
    (bag,) = find_bags(folder / "bags")
    return SimpleNamespace(bundle=bundle, bag=bag, sent=sent, replies=replies, heard=heard, log=rig.log)


def test_a_slow_model_runs_in_the_background_and_every_tick_has_the_row_that_is_due(session):
    assert "off the control thread" in session.log
    with Recording(session.bag) as recording:
        steps = [step for step in recording if step.mode == "run" and step.frame.step][:TICKS]
    arrivals = [
        n for n, step in enumerate(steps) if any(event.kind == "chunk" for event in step.frame.events)
    ]
    assert len(arrivals) >= 2 and arrivals[0] >= 2
    expected, asked, playing = [], 0, None
    for tick in range(TICKS):
        if tick in arrivals:
            playing, asked = asked, max(tick, asked + 8)
        expected.append(
            bundles.DEFAULT_POSE[0] if playing is None else playing / 100 + (tick - playing) / 1000
        )
    np.testing.assert_allclose(session.sent, expected, atol=1e-6)


def test_its_recording_replays_bit_for_bit(session, tmp_path):
    out = tmp_path / "replayed.npz"
    arguments = ["replay", session.bundle, session.bag, "--check", "--tolerance", 0, "--out", out]
    assert run_json("policy-runner", *arguments)["passed"]
    assert np.array(session.sent).tobytes() in np.load(out)["position"][:, 0].tobytes()


def test_an_arm_needs_no_imu_and_no_command(session):
    assert "/joint_states" in session.heard and not session.heard & {"/imu", "/cmd_vel", "/odom"}


def test_labels_given_to_the_node_reach_the_episodes(session, tmp_path):
    pytest.importorskip("h5py")
    assert session.replies == {
        "too early": False,
        "running": True,
        "number": False,
        "text": True,
        "ended": True,
        "faulted": False,
    }
    build_dataset(DatasetRequest([session.bag], tmp_path / "set"))
    episodes = read_episodes(tmp_path / "set")
    labels = [(each["success"], each["demonstration"], each["task_description"]) for each in episodes]
    assert labels == [(True, True, "reach"), (False, False, "wave"), (False, False, "wave")]
    assert ["outside its range" in each["fault"] for each in episodes] == [False, False, True]
    assert episodes[0]["actions"][:, 0].tolist() == np.float32(session.sent).tolist()
