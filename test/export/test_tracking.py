"""Tracking policies from their own files: a real one, and each config format."""

import json

import numpy as np
import onnx
import pytest
import yaml
from numpy.testing import assert_allclose
from onnx.helper import make_node
from support.bundles import save_model
from support.environment import run_json
from support.exporting import Run
from support.sonic_clips import HARDWARE_ORDER, POLICY_ORDER, Watched, chain, g1_state, turn

from policy_runner import Policy
from policy_runner.control.settings import Settings
from policy_runner.control.supervisor import Supervisor
from policy_runner.core.errors import InputError
from policy_runner.core.state import Event
from policy_runner.export.configs.assemble import ContractOptions
from policy_runner.export.pipeline import ExportRequest, export_bundle
from policy_runner.policy.loading import load_policy


@pytest.fixture(scope="module")
def spinkick(corpus, tmp_path_factory):
    bundle = tmp_path_factory.mktemp("spinkick") / "bundle"
    assert export_bundle(ExportRequest(corpus / "policies/g1_spinkick", bundle, robot=["g1"])).complete
    return bundle


@pytest.fixture(scope="module")
def golden(corpus):
    return dict(np.load(corpus / "policies/g1_spinkick/golden.npz"))


def assert_matches(bundle, golden, targets=True):
    watched = Watched(bundle)
    assert watched.policy.joint_names == golden["joint_names"].tolist()
    for row, target in enumerate(golden["joint_target"]):
        joints = {name: golden[name][row] for name in ("joint_pos", "joint_vel")}
        obs = watched.step(
            g1_state(golden["imu_quat_wxyz"][row], angular_velocity=golden["imu_gyro"][row], **joints)
        )
        width = 154 if targets else 67
        assert_allclose(obs[:width], golden["obs"][row, :width], rtol=0, atol=1e-4, err_msg=f"row {row}")
        if targets:
            expected = [target, golden["kp"], golden["kd"]]
            assert_allclose(watched.out.rows[[0, 3, 4]], expected, rtol=0, atol=1e-4, err_msg=f"row {row}")
    assert watched.reference.frames == 232


def test_the_spin_kick_matches_its_golden_run_past_the_clips_end(spinkick, golden):
    assert_matches(spinkick, golden)


@pytest.mark.parametrize("yaw", [0, 90])
def test_the_spin_kick_completes_in_simulation_with_default_guards(corpus, spinkick, golden, yaw):
    pytest.importorskip("mujoco")
    from policy_runner.core.rotations import to_euler
    from policy_runner.sim.local import local_loop
    from policy_runner.sim.scenario import Scenario

    supervisor = Supervisor({"kick": load_policy(spinkick)}, Settings())
    scenario = Scenario(robot=str(corpus / "robots/g1_29dof_mjlab.xml"), seconds=6.0, yaw=yaw)
    with local_loop(supervisor, scenario) as loop:
        loop.tick([Event("start")])
        ticks = [loop.tick() for _ in iter(lambda: loop.world.done, True)]
        assert loop.world.outcome().upright
    frames = [frame for frame, tick in ticks if tick.mode == "run"][:232]
    assert np.abs([frame.joint_pos for frame in frames] - golden["obs"][:232, :29]).mean() < 0.15
    headings = np.unwrap([to_euler(frame.orientation)[2] for frame in frames])
    recorded = np.unwrap([to_euler(np.roll(wxyz, -1))[2] for wxyz in golden["imu_quat_wxyz"][:232]])
    assert headings[0] == pytest.approx(np.radians(yaw), abs=0.05)
    assert headings[-1] - headings[0] == pytest.approx(recorded[-1] - recorded[0], abs=0.5)


def test_the_command_reports_the_kick_upright(corpus, spinkick):
    pytest.importorskip("mujoco")
    robot = corpus / "robots/g1_29dof.xml"
    assert run_json("policy-runner", "sim", spinkick, "--robot", robot, "--seconds", 6, "--yaw", 90)[
        "upright"
    ]


def test_unitrees_config_asks_for_its_clip_and_then_observes_as_mjlab_does(corpus, golden, tmp_path):
    run, config = Run(tmp_path, 154, 29), [corpus / "configs/deploy_g1_mimic.yaml"]
    (need,) = run.export("g1", configs=config).todo
    assert need.startswith("reference.clips:") and "--clip" in need
    clip = ContractOptions(clips=[corpus / "policies/g1_spinkick/spinkick_safe.onnx"])
    assert export_bundle(ExportRequest(run.source, run.bundle, config, ["g1"], clip, force=True)).complete
    assert_matches(run.bundle, golden, targets=False)


def test_rl_sar_brings_its_csv_in_motor_order_and_its_waist(tmp_path):
    base = {"dt": 0.005, "decimation": 4, "joint_names": HARDWARE_ORDER}
    names = [
        "whole_body_tracking/motion_command",
        "whole_body_tracking/motion_anchor_ori_b",
        "RoboMimic_Deploy/phase",
    ]
    config = {"observations": names, "motion_file": "bow.csv", "waist_joint_indices": [12, 13, 14]}
    config |= {
        "joint_mapping": [HARDWARE_ORDER.index(name) for name in POLICY_ORDER],
        "default_dof_pos": [0] * 29,
    }
    config |= {"rl_kp": 20, "rl_kd": 1, "action_scale": 0.25, "observations_history": []}
    run = Run(tmp_path, 65, 29, base={"g1": base}, config={"g1/bow": config})
    assert run.export().todo[0].startswith("reference.clips:")
    rows = np.zeros((4, 36))
    rows[:, 6], rows[:, 7 + 14] = 1, np.arange(4) / 10
    np.savetxt(run.folder / "bow.csv", rows, delimiter=",")
    assert run.export().complete
    (run.folder / "bow.csv").unlink()
    expected = np.zeros(65)
    expected[[8, 29 + 8]] = 0.2, 5
    expected[58:] = np.cos(0.2), 0, 0, 1, -np.sin(0.2), 0, 0.5
    assert_allclose(Watched(run.bundle).step(times=3), expected, atol=1e-6)


def tracking_model(path, axis="y", **metadata):
    """Two joints, a clip of five frames whose chest turns with `spine`, and a history of two commands."""
    angles = np.outer(np.arange(5), [0.1, 0.2]).astype(np.float32)
    base = turn("z", 40)
    rotations = np.float32([[base, chain(base, turn(axis, np.degrees(spine)))] for _, spine in angles])
    clip = {
        "joint_pos": angles,
        "joint_vel": angles + 1,
        "body_quat_w": rotations,
        "body_pos_w": rotations[..., :3],
    }
    nodes = [
        make_node("MatMul", ["obs", "weights"], ["actions"]),
        make_node("Min", ["time_step", "last"], ["clamped"]),
        make_node("Cast", ["clamped"], ["whole"], to=7),
        make_node("Squeeze", ["whole", "axis"], ["frame"]),
        *(make_node("Gather", [f"all_{name}", "frame"], [name]) for name in clip),
    ]
    constants = {"weights": np.zeros((14, 2), np.float32), "last": np.float32(4), "axis": [1]}
    constants |= {f"all_{name}": array for name, array in clip.items()}
    outputs = {"actions": [1, 2]} | {name: [1, *array.shape[1:]] for name, array in clip.items()}
    save_model(path, nodes, {"obs": [1, 14], "time_step": [1, 1]}, outputs, constants)
    model = onnx.load(path)
    stock = {"joint_names": "knee,spine", "body_names": "hips,chest", "anchor_body_name": "chest"}
    stock |= dict.fromkeys(("joint_stiffness", "joint_damping", "default_joint_pos", "action_scale"), "1,1")
    stock |= {"command_names": "motion", "observation_names": "command,motion_anchor_ori_b"}
    onnx.helper.set_model_props(model, stock | {"observation_history_lengths": "2.000,1.000"} | metadata)
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("axis", "xyz")
def test_another_robots_anchor_is_worked_out_from_the_clip_in_its_model(tmp_path, axis):
    assert export_bundle(
        ExportRequest(tracking_model(tmp_path / "m.onnx", axis), tmp_path / "bundle")
    ).complete
    assert yaml.safe_load((tmp_path / "bundle/policy.yaml").read_text())["reference"]["anchor"] == {
        "spine": axis
    }
    obs = Watched(tmp_path / "bundle").step(g1_state(joint_pos=[0, 0.4], joint_vel=[0, 0]), times=3)
    assert_allclose(obs[:8], [0.1, 0.2, 1.1, 1.2, 0.2, 0.4, 1.2, 1.4], atol=1e-6)


@pytest.mark.parametrize(
    ("metadata", "key"),
    [
        ({"joint_names": "spine,knee"}, "reference.anchor"),
        ({"observation_names": "command,motion_anchor_pos_b"}, "motion_anchor_pos_b"),
    ],
)
def test_what_cannot_be_known_is_left_to_supply(tmp_path, metadata, key):
    report = export_bundle(
        ExportRequest(tracking_model(tmp_path / "m.onnx", **metadata), tmp_path / "bundle")
    )
    assert key in json.dumps(report.todo)
    with pytest.raises(InputError, match="incomplete"):
        Policy.load(tmp_path / "bundle")


def test_a_csv_given_as_a_clip_needs_its_rate_and_a_missing_clip_is_refused(tmp_path):
    source, clip = tracking_model(tmp_path / "m.onnx"), tmp_path / "bow.csv"

    def export(*settings):
        options = ContractOptions(settings=settings, clips=[clip])
        return export_bundle(ExportRequest(source, tmp_path / "bundle", contract=options, force=True))

    with pytest.raises(InputError, match=r"bow\.csv: no such clip"):
        export()
    clip.write_text("0,0,1,0,0,0,1,0.1,0.2\n" * 3)
    assert "--set reference.clips.bow.rate=HZ" in export().todo[0]
    assert export("reference.clips.bow.rate=25", "reference.clips.bow.joints=[knee, spine]").complete
    assert (tmp_path / "bundle/clips/bow.csv").is_file()
