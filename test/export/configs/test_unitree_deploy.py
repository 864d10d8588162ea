import numpy as np
import pytest
from support.exporting import GO2_MOTORS, Run, go2_deploy

from policy_runner.core.errors import InputError

POSITIONS = {name: 0.1 * i for i, name in enumerate(GO2_MOTORS)}
VELOCITIES = {name: -0.3 * i for i, name in enumerate(GO2_MOTORS)}


def test_gains_are_in_motor_order_and_everything_else_in_policy_order(tmp_path):
    config = go2_deploy()
    run = Run(tmp_path, 45, 12, deploy=config)
    run.export("go2")
    order = [GO2_MOTORS[slot] for slot in config["joint_ids_map"]]
    assert list(run.contract["joints"]) == order
    assert [run.contract["joints"][name]["kp"] for name in GO2_MOTORS] == config["stiffness"]
    assert run.contract["command"]["limits"] == [[-1, 2], [0, 0], [-3, 3]]

    pose = np.array(config["default_joint_pos"])
    positions, velocities = ([values[name] for name in order] for values in (POSITIONS, VELOCITIES))
    frame = np.concatenate([[1, 2, 3, 0, 0, -1, 0.5, -0.2, 0.1], positions - pose, velocities, np.zeros(12)])
    targets = run.first_step(POSITIONS, VELOCITIES)["position"]
    assert [targets[name] for name in order] == pytest.approx(pose + 0.25 * frame @ run.weights, abs=1e-5)


def test_the_preset_adds_ranges_stand_gains_damping_and_the_lying_pose(tmp_path):
    run = Run(tmp_path, 45, 12, deploy=go2_deploy())
    run.export("go2")
    added = {"range": [-2.7227, -0.83776], "stand_kp": 60, "stand_kd": 5, "damping_kd": 3, "lie": -2.65}
    assert run.contract["robot"] == "go2"
    assert run.contract["joints"]["FR_calf_joint"] == {"default": -1.41, "kp": 22, "kd": 0.5, **added}


def test_gym_history_is_frame_stacked_with_the_first_terms_length(tmp_path):
    config = go2_deploy()
    config["observations"]["base_ang_vel"]["history_length"] = 3
    config["observations"]["use_gym_history"] = True
    run = Run(tmp_path, 135, 12, deploy=config)
    run.export("go2")
    assert run.observation["history"] == {"length": 3, "layout": "frame"}


def test_scale_first_holds_for_the_terms_after_it(tmp_path):
    term = {"params": {}, "clip": [-1, 1], "scale": [0.5] * 3}
    observations = {"base_ang_vel": term, "scale_first": True, "projected_gravity": term}
    run = Run(tmp_path, 6, 12, deploy=go2_deploy(observations=observations))
    run.export("go2")
    assert [term.get("scale_first", False) for term in run.observation["terms"]] == [False, True]


def test_the_newer_form_has_groups_joint_subsets_and_wheels(tmp_path):
    terms = {
        "joint_pos_rel": {"params": {"asset_cfg": {"joint_ids": [2, 0]}}},
        "gait_phase": {"params": {"period": 0.6}},
    }
    actions = {
        "JointPositionAction": {"joint_ids": [0], "scale": None, "offset": None, "clip": [[-1, 2]]},
        "JointVelocityAction": {"joint_ids": [1], "scale": [5], "offset": None},
    }
    config = go2_deploy(observations={"obs": terms}, actions=actions, default_joint_pos=[0.5] * 12)
    run = Run(tmp_path, 4, 2, deploy=config)
    run.export("go2")
    assert run.observation["terms"] == [
        {"term": "joint_pos_rel", "joints": ["RL_hip_joint", "FL_hip_joint"]},
        {"term": "gait_clock", "params": {"period": 0.6, "start": 2}},
    ]
    assert run.contract["actions"] == [
        {"target": "position", "scale": 1, "joints": ["FL_hip_joint"], "offset": 0, "clip": [-1, 2]},
        {"target": "velocity", "scale": 5, "joints": ["FR_hip_joint"]},
    ]


def test_gains_may_skip_the_motors_that_a_robot_lacks_only_where_that_is_unambiguous(tmp_path):
    slots = [*range(11), 15]
    run = Run(tmp_path, 45, 12, deploy=go2_deploy(joint_ids_map=slots))
    run.export("g1_23dof")
    assert run.contract["joints"]["left_shoulder_pitch_joint"]["kp"] == 31
    run.write("deploy.yaml", go2_deploy(joint_ids_map=slots[::-1]))
    with pytest.raises(InputError, match="stiffness: has 12 values"):
        run.export("g1_23dof")


def test_without_a_robot_the_numbers_are_kept_and_the_names_are_asked_for(tmp_path):
    run = Run(tmp_path, 45, 12, deploy=go2_deploy())
    (need,) = run.export().todo
    assert "--robot" in need
    assert run.contract["joints"]["unnamed_0"]["kp"] == 23


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"joint_ids_map": [0] * 12}, "0 is listed twice"),
        ({"joint_ids_map": list(range(20, 32))}, "has no motor 20"),
        ({"default_joint_pos": [0] * 11}, "has 11 values where 12"),
        ({"step_dt": 0}, "step_dt"),
        ({"damping": [float("nan")] * 12}, "damping.0"),
        ({"damping": [-1] * 12}, "kd"),
        ({"stiffness": None}, "stiffness: the key is missing"),
    ],
)
def test_a_wrong_value_is_refused_with_its_file_and_key(tmp_path, change, message):
    with pytest.raises(InputError, match=rf"deploy\.yaml.*{message}"):
        Run(tmp_path, 45, 12, deploy=go2_deploy(**change)).export("go2")


@pytest.mark.parametrize(
    ("section", "name"), [("observations", "base_ang_vel"), ("actions", "JointPositionAction")]
)
def test_a_misspelt_scale_is_not_taken_for_none(tmp_path, section, name):
    deploy = go2_deploy()
    deploy[section][name]["scales"] = deploy[section][name].pop("scale")
    with pytest.raises(InputError, match=rf"{name}\.scales: unknown key. Did you mean 'scale'"):
        Run(tmp_path, 45, 12, deploy=deploy).export("go2")
