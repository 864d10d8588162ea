"""Small files that each show a mistake seen in somebody's published config."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from support.exporting import Run

from policy_runner.core.errors import InputError

CASES = Path(__file__).parent / "cases"
LEG = ["hip", "knee"]


def case(tmp_path, name, width, actions, **metadata):
    run = Run(tmp_path, width, actions)
    shutil.copytree(CASES / name, run.folder, dirs_exist_ok=True)
    if (path := run.folder / "metadata.yaml").exists():
        run.set_metadata(yaml.safe_load(path.read_text()) | metadata)
        path.unlink()
    return run


def edit(run, name, old, new):
    text = (run.folder / name).read_text()
    assert old in text
    run.write(name, text.replace(old, new))


def keys(todo):
    return [need.partition(":")[0] for need in todo]


def test_the_metadata_tells_that_the_gait_clock_stops_while_standing(tmp_path):
    run = case(tmp_path, "gait_clock_standing", 5, 2)
    assert not any("gait clocks" in warning for warning in run.export(joints=LEG).warnings)
    assert list(run.seen(command=(0.05, 0, 0.05))[3:]) == [0, 0]
    assert np.hypot(*run.seen(command=(0.5, 0, 0))[3:]) == pytest.approx(1)


def test_where_no_file_tells_the_clocks_apart_it_runs_on_and_the_warning_has_the_setting(tmp_path):
    run = case(tmp_path, "gait_clock_standing", 5, 2)
    run.set_metadata({})
    report = run.export(joints=LEG)
    (warning,) = report.warnings
    assert report.complete and "--run" in warning
    assert np.hypot(*run.seen(command=(0, 0, 0))[3:]) == pytest.approx(1)
    settings = [text.split()[0].rstrip(",") for text in warning.split("--set ")[1:]]
    assert run.export(joints=LEG, settings=settings).warnings == []
    assert list(run.seen(command=(0, 0, 0))[3:]) == [0, 0]


def test_a_run_with_a_stop_tells_the_clocks_apart(tmp_path):
    run = case(tmp_path, "gait_clock_standing", 5, 2)
    run.set_metadata({})
    random, t = np.random.default_rng(0), np.arange(200) * 0.02
    command = np.repeat(
        [[0.5, 0.1, 0.2], [0, 0, 0], [0.09, 0, 0], [0.11, 0, 0], [0.3, -0.2, 0.35]], 40, axis=0
    )
    clock = np.c_[np.sin(2 * np.pi * t / 0.7), np.cos(2 * np.pi * t / 0.7)]
    obs = np.c_[command, clock * (np.linalg.norm(command, axis=1, keepdims=True) >= 0.1)]
    action = obs @ run.weights
    rows = {"t": t, "command": command, "obs": obs, "action": action, "joint_target": action}
    np.savez(tmp_path / "run.npz", joint_names=LEG, joint_pos=random.normal(0, 0.01, (200, 2)), **rows)
    report = run.export(joints=LEG, runs=[tmp_path / "run.npz"])
    assert report.todo == [] and not any("gait clocks" in warning for warning in report.warnings)
    assert list(run.seen(command=(0, 0, 0))[3:]) == [0, 0]


def test_a_hand_kept_file_may_have_fewer_digits_but_no_other_number(tmp_path):
    run = case(tmp_path, "deploy_short_rounding", 5, 2)
    assert run.export(joints=LEG).complete
    assert [joint["kd"] for joint in run.contract["joints"].values()] == [1.437, 0.862]
    edit(run, "deploy.yaml", "[1.4,", "[1.9,")
    with pytest.raises(InputError, match=r"joints\.hip\.kd: .* 1\.437, but .* 1\.9"):
        run.export(joints=LEG)


def test_a_disagreement_between_lists_names_the_joint_and_one_digit_is_not_a_fifth(tmp_path):
    run = case(tmp_path, "deploy_short_rounding", 5, 2, action_scale="1.000,0.250")
    edit(run, "deploy.yaml", "scale: [1.0, 1.0], offset", "scale: [1.0, 0.3], offset")
    with pytest.raises(InputError, match=r"actions\.0\.scale: for knee, .* says 0\.25, but .* says 0\.3\."):
        run.export(joints=LEG)


def test_mjlab_metadata_clips_and_then_scales(tmp_path):
    run = case(tmp_path, "mjlab_metadata_scales", 5, 2)
    run.export()
    assert run.seen(gyro=(2, 2, 2), joint_vel=30) == pytest.approx([0.4, 0.4, 0.4, 1.2, 1.2])


def test_mjlab_env_yaml_has_the_rate_and_a_scale(tmp_path):
    run = case(tmp_path, "mjlab_env_yaml_unread", 5, 2)
    (warning,) = run.export().warnings
    assert "without its agent.yaml" in warning and run.contract["rate"] == 100
    assert run.seen(joint_vel=30) == pytest.approx([1, 2, 3, 3, 3])
    assert run.export(settings=["actions.*.raw_clip=[-2, 2]"]).warnings == []


def test_an_env_yaml_from_another_folder_brings_its_agent_yaml(tmp_path):
    run = case(tmp_path, "mjlab_env_yaml_unread", 5, 2)
    run.write("params/agent.yaml", {"algorithm": {"class_name": "PPO"}, "clip_actions": 0.35})
    params = (run.folder / "params").rename(tmp_path / "elsewhere")
    assert run.export(configs=[params / "env.yaml"]).warnings == []
    assert run.contract["actions"][0]["raw_clip"] == [-0.35, 0.35]


def test_a_familiar_name_in_the_metadata_does_not_vouch_for_the_tasks_own_function(tmp_path):
    run = case(tmp_path, "mjlab_env_yaml_unread", 5, 2)
    edit(run, "params/env.yaml", "mjlab.envs.mdp.observations.base_ang_vel", "mine.filtered_gyro")
    assert keys(run.export().todo) == ["models.0.inputs.obs.terms.0.term"]


def test_metadata_and_env_yaml_must_have_the_same_terms(tmp_path):
    run = case(tmp_path, "mjlab_env_yaml_unread", 5, 2, observation_names="joint_vel,base_ang_vel")
    with pytest.raises(InputError, match=r"terms\.0\.term: .* says base_ang_vel, but .* says joint_vel"):
        run.export()


def test_a_passive_joint_is_asked_for_unless_env_yaml_names_the_actuators(tmp_path):
    run = case(tmp_path, "mjlab_passive_joint", 6, 2)
    assert all("which 2 of the 3 joints are actuated" in need for need in run.export().todo)
    assert run.contract["actions"][0]["joints"] == "TODO"
    shutil.copytree(CASES / "mjlab_env_yaml_unread/params", run.folder / "params")
    actuators = [
        {"target_names_expr": ["knee"], "stiffness": 45.0, "damping": 2.0, "effort_limit": 20.0},
        {"target_names_expr": ["hip"], "stiffness": 30.0, "damping": 1.5, "effort_limit": 1e9},
    ]
    robot = f"{{hip: 0.1, kn: 0.3, knee: 9.0}}}}\n      articulation: {{actuators: {actuators}}}"
    edit(run, "params/env.yaml", "{'.*': 0.0}}", robot)
    assert run.export().complete and run.contract["actions"][0]["joints"] == LEG
    assert run.contract["joints"] == {
        "hip": {"default": 0.1, "kp": 30, "kd": 1.5},
        "linkage": {"default": 0, "kp": 0, "kd": 0, "damping_kd": 1.5},
        "knee": {"default": 0.3, "kp": 45, "kd": 2, "effort_limit": 20},
    }
    run.set_metadata({})
    with pytest.raises(InputError, match="'knee' matches none of the joints"):  # they are not all passive
        run.export(joints="a,b,c")


def test_gains_that_are_only_placeholders_are_left_to_supply(tmp_path):
    run = case(tmp_path, "placeholder_gains", 2, 2)
    assert keys(run.export().todo) == ["joints.knee.kp", "joints.knee.kd"]


def test_the_gains_that_mjlab_writes_for_a_motor_are_left_to_supply(tmp_path):
    gains = {"joint_stiffness": "30.000,1.000", "joint_damping": "1.500,-0.000"}
    run = case(tmp_path, "mjlab_metadata_scales", 5, 2, **gains)
    assert keys(run.export().todo) == ["joints.knee.kp", "joints.knee.kd"]


@pytest.mark.parametrize(
    ("ordering", "physics", "is_physx"),
    [
        ("mjwarp", "null", False),
        ("robot_schema", "{class_type: 'a:PhysxManager'}", False),
        ("null", "{class_type: 'a:NewtonMJWarpManager'}", False),
        ("physx", "{class_type: 'a:NewtonMJWarpManager'}", True),
        ("null", "{class_type: 'a:OvPhysxManager'}", True),
        ("null", "null", True),
    ],
)
def test_isaaclab_order_is_advised_and_accepted_only_where_it_is_physxs(
    tmp_path, ordering, physics, is_physx
):
    run = case(tmp_path, "isaaclab3_joint_ordering", 29, 29)
    edit(run, "env.yaml", "mjwarp", ordering)
    edit(run, "env.yaml", "dt: 0.005", f"dt: 0.005, physics: {physics}")
    assert ("--joints isaaclab" in run.export("g1").todo[0]) == is_physx
    if is_physx:
        assert run.export("g1", "isaaclab").complete
    else:
        with pytest.raises(InputError, match=r"breadth first.*depth first"):
            run.export("g1", "isaaclab")


def test_a_listed_joint_ordering_is_the_order(tmp_path):
    run = case(tmp_path, "isaaclab3_joint_ordering", 2, 2)
    edit(run, "env.yaml", "mjwarp", "[knee, hip]")
    assert run.export().complete and list(run.contract["joints"]) == ["knee", "hip"]


def test_a_promised_normaliser_that_the_graph_lacks_is_warned_of(tmp_path):
    run = case(tmp_path, "onnx_lacks_normaliser", 2, 2)
    (warning,) = run.export(joints=LEG).warnings
    assert "empirical_normalization" in warning and "no normaliser" in warning
    edit(run, "agent.yaml", "normalization: true", "normalization: false")
    assert run.export(joints=LEG).warnings == []


def test_a_default_pose_far_past_a_stop_keeps_the_bundle_from_running(tmp_path):
    (need,) = case(tmp_path, "default_pose_out_of_range", 45, 12).export("go2").todo
    assert "RL_calf_joint by 1.79" in need or "RR_calf_joint by 1.79" in need


def test_early_rl_sar_transposes_its_lists(tmp_path):
    run = case(tmp_path, "rl_sar_old_transposed", 4, 4)
    report = run.export(joints="L_hip,R_hip,L_knee,R_knee")
    assert report.complete and report.warnings == []
    joints = run.contract["joints"].values()
    assert [(joint["default"], joint["kp"]) for joint in joints] == [
        (0.2, 21),
        (-0.2, 23),
        (-1.1, 22),
        (-1.3, 24),
    ]
    with pytest.raises(InputError, match="makes joint 1 R_hip, but the joint order has L_knee"):
        run.export(joints="L_hip,L_knee,R_hip,R_knee")


def test_early_rl_sar_scales_hips_and_wheels_apart_and_walks_its_history_backwards(tmp_path):
    run = case(tmp_path, "rl_sar_old_transposed", 8, 4)
    edit(run, "config.yaml", "reduction: 1.0", "reduction: 0.5\n  action_scale_wheel: 5.0")
    edit(run, "config.yaml", "reduction_indices: []", "reduction_indices: [0, 1]")
    edit(run, "config.yaml", "wheel_indices: []", "wheel_indices: [3]")
    edit(run, "config.yaml", "history: []", "history: [1, 0]")
    assert run.export().complete
    assert [action["scale"] for action in run.contract["actions"]] == [
        {"L_hip_joint": 0.2, "R_hip_joint": 0.2, "L_knee_joint": 0.4},
        5,
    ]
    assert run.observation["history"] == {
        "length": 2,
        "order": "newest_first",
        "layout": "frame",
        "fill": "zeros",
    }


def test_the_rl_sar_base_of_mid_2025_is_read(tmp_path):
    run = case(tmp_path, "rl_sar_old_base", 2, 2)
    run.source = run.source.rename(run.folder / "pup/walk/policy.onnx")
    assert run.export(joints="L_hip,L_knee").complete and run.contract["rate"] == 40
    (need,) = run.export().todo
    assert "--joints" in need and "--config" not in need


def test_a_stock_height_scan_is_an_input_of_its_grids_size(tmp_path):
    run = case(tmp_path, "stock_height_scan", 17, 2)
    assert run.export(joints=LEG).complete and run.contract["inputs"] == {"ground": {"size": 15}}
    assert run.seen(inputs={"ground": np.linspace(-7, 7, 15)})[2:] == pytest.approx([-1] * 7 + [0] + [1] * 7)
