"""rl_sar, the rl_gym family and ONNX metadata."""

import numpy as np
import onnx
import pytest
from support.exporting import GO2_MODEL_ORDER, GO2_MOTORS, Run, go2_deploy, write_urdf

from policy_runner.core.errors import InputError
from policy_runner.core.presets import load_preset

SAR_BASE = {
    "cart": {
        **{"dt": 0.005, "decimation": 2, "joint_names": ["wheel", "knee", "hip"], "joint_mapping": [0, 1, 2]},
        **{"default_dof_pos": [9, 9, 9], "fixed_kp": [70, 0, 72], "fixed_kd": [5, 1, 5]},
    }
}


def sar(**overrides):
    policy = {
        **{"observations": ["dof_pos"], "observations_history": [], "dof_pos_scale": 2.0, "clip_obs": 1.5},
        **{"joint_mapping": [2, 0, 1], "wheel_indices": [1], "default_dof_pos": [0.1, 0, 0.3]},
        **{"rl_kp": [20, 0, 22], "rl_kd": [1, 1, 1], "action_scale": [0.25, 5, 0.5]},
        **{"clip_actions_lower": [-9, -0.01, -9], "clip_actions_upper": [9, 0.01, 9]},
    }
    return {"cart/team/walk": policy | overrides}


def test_rl_sar_clips_after_scaling_zeroes_wheel_angles_and_drives_wheels_by_velocity(tmp_path):
    run = Run(tmp_path, 3, 3, base=SAR_BASE, config=sar())
    run.export()
    assert run.contract["rate"] == 100
    assert run.contract["joints"]["knee"] == {
        "default": 0.3,
        "kp": 22,
        "kd": 1,
        "stand_kp": 72,
        "stand_kd": 5,
    }
    out = run.first_step(
        {"hip": 1.1, "wheel": 400.0, "knee": 0.5}, dict.fromkeys(("hip", "wheel", "knee"), 0), None
    )
    action = [1.5, 0, 0.4] @ run.weights
    assert out["position"] == pytest.approx(
        {"hip": 0.1 + 0.25 * action[0], "wheel": 0, "knee": 0.3 + 0.5 * action[2]}
    )
    assert out["velocity"] == pytest.approx({"hip": 0, "wheel": 0.05 * np.sign(action[1]), "knee": 0})


def test_an_rl_sar_wheel_is_never_given_a_stiffness(tmp_path):
    run = Run(tmp_path, 3, 3, base=SAR_BASE, config=sar(rl_kp=[20, 21, 22]))
    assert any("rl_kp is not used for wheel" in note for note in run.export().notes)
    assert [joint["kp"] for joint in run.contract["joints"].values()] == [20, 0, 22]


@pytest.mark.parametrize(
    ("ages", "priority", "history"),
    [
        ([0, 1, 2], "time", {"length": 3, "order": "newest_first", "layout": "frame", "fill": "zeros"}),
        ([2, 1, 0], "term", {"length": 3, "fill": "zeros"}),
        ([0, 1, 5], "time", {"ages": [0, 1, 5], "layout": "frame", "fill": "zeros"}),
    ],
)
def test_rl_sar_history_lists_ages_and_starts_as_zeros(tmp_path, ages, priority, history):
    config = sar(observations_history=ages, observations_history_priority=priority)
    run = Run(tmp_path, 9, 3, base=SAR_BASE, config=config)
    run.export()
    assert run.observation["history"] == history


def test_rl_sar_finds_its_base_as_far_up_as_its_key_is_deep(tmp_path):
    run = Run(tmp_path, 3, 3)
    config = run.write("cart/team/walk/config.yaml", sar())
    assert (
        all("base.yaml" in need for need in run.export(configs=[config]).todo)
        and run.contract["rate"] == "TODO"
    )
    run.write("cart/base.yaml", SAR_BASE)
    assert run.export(configs=[config]).complete
    run.write("cart/base.yaml", {"dog": SAR_BASE["cart"]})
    with pytest.raises(InputError, match="is for the robot 'dog'"):
        run.export(configs=[config])


@pytest.mark.parametrize("names", [["hip", "wheel", "knee"], ["wheel", "knee", "hip"]])
def test_rl_sar_names_in_the_policys_own_file_are_mapped_only_if_they_are_in_motor_order(tmp_path, names):
    config = sar(joint_names=names, joint_controller_names=[f"{name}_controller" for name in names])
    run = Run(tmp_path, 3, 3, config=config)
    assert "may be in the policy's order" in run.export(rate=100.0).todo[0]
    run.write("base.yaml", SAR_BASE)
    assert run.export().complete and list(run.contract["joints"]) == ["hip", "wheel", "knee"]


def test_rl_sar_terms_that_upstream_would_skip_are_left_to_supply(tmp_path):
    run = Run(tmp_path, 4, 3, base=SAR_BASE, config=sar(observations=["height_scan", "dof_pos"]))
    assert "'height_scan'" in run.export().todo[0]


POSE = [0.1, 0.8, -1.5, -0.1, 0.8, -1.5, 0.1, 1.0, -1.5, -0.1, 1.0, -1.5]
GYM = {"kps": [20] * 12, "kds": [0.5] * 12, "default_angles": POSE, "action_scale": 0.25, "num_actions": 12}
SCALES = {"ang_vel": 0.25, "dof_pos": 1.0, "dof_vel": 0.05}
MUJOCO = GYM | {f"{name}_scale": scale for name, scale in SCALES.items()}
MUJOCO |= {"num_obs": 45, "simulation_dt": 0.002, "control_decimation": 10, "cmd_scale": [2, 2, 0.25]}
HARDWARE = GYM | {f"obs_scales_{name}": scale for name, scale in SCALES.items()}
HARDWARE |= {"num_obs": 45, "control_dt": 0.02, "command_scale": [3, 2, 0.5]}
HARDWARE |= {"joint2motor_idx": [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]}


def training():
    def ranges(reach):
        return dict.fromkeys(("lin_vel_x", "lin_vel_y", "ang_vel_yaw"), (-reach, reach))

    models = [{"iter": 50000, **ranges(2)}, {"iter": 20000, **ranges(1)}]
    env = {
        "asset": {"name": "go2"},
        "commands": {"ranges": ranges(0.5), "command_range_curriculum": models},
        "control": {
            "action_scale": 0.25,
            "decimation": 4,
            "stiffness": {"joint": 20},
            "damping": {"joint": 0.5},
        },
        "env": {"num_observations": 45},
        "init_state": {"default_joint_angles": dict(sorted(zip(GO2_MODEL_ORDER, POSE, strict=True)))},
        "normalization": {
            "clip_actions": 100,
            "clip_observations": 100,
            "obs_scales": SCALES | {"lin_vel": 2},
        },
        "sim": {"dt": 0.005},
    }
    return {"env_cfg": env, "train_cfg": {"policy": {}}}


def test_the_stick_scale_of_the_hardware_file_is_not_the_command_scale(tmp_path):
    run = Run(tmp_path, 45, 12, hardware=HARDWARE)
    (need,) = run.export("go2").todo
    assert "cmd_scale" in need and run.observation["terms"][2]["scale"] == "TODO"
    run.write("mujoco.yaml", MUJOCO)
    assert run.export("go2").complete and run.observation["terms"][2]["scale"] == [2, 2, 0.25]
    assert list(run.contract["joints"]) == GO2_MODEL_ORDER


def test_the_alphabetical_joints_of_the_training_file_are_no_order(tmp_path):
    run = Run(tmp_path, 45, 12, config=training())
    (need,) = run.export("go2").todo
    assert "alphabetically" in need
    assert run.export(joints=GO2_MODEL_ORDER).complete
    assert [joint["default"] for joint in run.contract["joints"].values()] == POSE


def test_a_joint_order_that_puts_the_pose_out_of_range_is_left_to_correct(tmp_path):
    run = Run(tmp_path, 45, 12, mujoco=MUJOCO)
    assert run.export("go2", GO2_MODEL_ORDER).notes == []
    assert "Is the joint order right" in run.export("go2", sorted(GO2_MOTORS)).todo[0]


def test_command_limits_are_the_end_of_the_curriculum_and_not_the_sticks_reach(tmp_path):
    run = Run(tmp_path, 45, 12, hardware=HARDWARE | {"max_cmd": [1, 1, 3]}, config=training())
    run.export()
    assert run.contract["command"]["limits"] == [[-2, 2]] * 3
    assert run.contract["actions"] == [{"target": "position", "scale": 0.25, "raw_clip": [-100, 100]}]


def test_go2_rl_gyms_onnx_takes_a_zero_filled_history_term_by_term(tmp_path):
    run = Run(tmp_path, 225, 12, mujoco=MUJOCO | {"model_joint_names": GO2_MODEL_ORDER})
    assert "history of 5, term-stacked, zero-filled" in run.export().facts
    assert run.observation["history"] == {"length": 5, "fill": "zeros"}


def test_the_gait_clock_is_filled_in_and_reported_and_arms_are_held(tmp_path):
    held = {"joint2motor_idx": [12, 15], "kps": [300, 100], "kds": [3, 2], "target": [0, 0.2]}
    config = MUJOCO | {"num_obs": 47, "default_angles": [0] * 12, "leg_joint2motor_idx": list(range(12))}
    run = Run(tmp_path, 47, 12, g1=config | {f"arm_waist_{key}": value for key, value in held.items()})
    assert "gait clock of 0.8 s" in run.export("g1").facts
    assert run.observation["terms"][-1] == {"term": "gait_clock", "params": {"period": 0.8, "start": 1}}
    zeros = dict.fromkeys(run.contract["joints"], 0.0)
    assert run.first_step(zeros, zeros)["position"]["left_shoulder_pitch_joint"] == 0.2

    legs = {name: joint.range for name, joint in list(load_preset("g1").joints.items())[:12]}
    note = run.export(write_urdf(tmp_path / "legs.urdf", legs)).notes[0]
    assert "Left out 2 joints" in note and list(run.contract["joints"]) == list(legs)


def test_the_mujoco_file_takes_its_order_from_an_mjcf_and_from_nothing_else(tmp_path):
    run = Run(tmp_path, 45, 12, mujoco=MUJOCO)
    assert not run.export("go2").complete
    bodies = "".join(f'<body><joint name="{name}"/></body>' for name in GO2_MODEL_ORDER)
    mjcf = run.write("dog.xml", f"<mujoco><worldbody>{bodies}</worldbody></mujoco>")
    assert run.export(mjcf).complete and list(run.contract["joints"]) == GO2_MODEL_ORDER


def test_the_lists_of_the_mujoco_file_are_in_the_simulators_order(tmp_path):
    by_level = [GO2_MODEL_ORDER[3 * leg + level] for level in range(3) for leg in range(4)]
    kps = list(range(20, 32))
    config = MUJOCO | {"mujoco_joint_names": GO2_MODEL_ORDER, "model_joint_names": by_level, "kps": kps}
    run = Run(tmp_path, 45, 12, mujoco=config)
    assert run.export().complete and list(run.contract["joints"]) == by_level
    joints = [run.contract["joints"][name] for name in GO2_MODEL_ORDER]
    assert [joint["default"] for joint in joints] == POSE and [joint["kp"] for joint in joints] == kps
    run.write("mujoco.yaml", config | {"mujoco_joint_names": ["FL_hap_joint", *GO2_MODEL_ORDER[1:]]})
    with pytest.raises(InputError, match=r"mujoco_joint_names.*FL_hap_joint"):
        run.export()


def test_a_changed_program_shows_in_num_obs(tmp_path):
    (need,) = Run(tmp_path, 48, 12, mujoco=MUJOCO | {"num_obs": 48}).export(joints=GO2_MOTORS).todo
    assert "num_obs is 48" in need


def with_metadata(run, **overrides):
    model = onnx.load(run.source)
    metadata = {
        "joint_names": ",".join(GO2_MOTORS),
        "joint_stiffness": ",".join(["20.046"] * 12),
        "joint_damping": ",".join(["0.500"] * 12),
        "default_joint_pos": ",".join(f"{0.01 * i - 1.5 * (i >= 8):.3f}" for i in range(12)),
        "action_scale": "0.25",
        "command_names": "twist",
        "observation_names": "base_ang_vel,projected_gravity,command,joint_pos,joint_vel,actions",
    }
    onnx.helper.set_model_props(model, metadata | overrides)
    onnx.save(model, run.source)
    return run


def test_metadata_is_a_whole_contract_at_50_hz_unless_a_rate_is_given(tmp_path):
    run = with_metadata(
        Run(tmp_path, 48, 12), observation_history_lengths="2.000,1.000,1.000,1.000,1.000,1.000"
    )
    assert "rate of 50 Hz" in run.export().facts and run.contract["rate"] == 50
    assert run.observation["terms"][0]["history"] == {"length": 2}
    assert [term["term"] for term in run.observation["terms"][2:4]] == ["velocity_command", "joint_pos_rel"]
    assert run.export(rate=100.0).facts["rate"] == "--rate" and run.contract["rate"] == 100


def test_the_command_of_a_tracking_policy_is_no_velocity(tmp_path):
    report = with_metadata(Run(tmp_path, 45, 12), command_names="unheard_of").export()
    assert report.todo[0].startswith("models.0.inputs.obs.terms.2.term")


def test_rounded_numbers_agree_and_the_more_exact_one_is_kept(tmp_path):
    run = with_metadata(
        Run(tmp_path, 45, 12, deploy=go2_deploy(joint_ids_map=list(range(12)), stiffness=[20.0] * 12))
    )
    run.export("go2")
    assert run.contract["joints"]["FR_hip_joint"]["kp"] == 20.046
    with pytest.raises(
        InputError, match=r"disagree on joints\.FR_hip_joint\.kp: .*metadata.* 21.0, but .*deploy"
    ):
        with_metadata(run, joint_stiffness=",".join(["21.000"] * 12)).export("go2")


def test_a_misspelt_rl_sar_key_does_not_fall_back_on_the_robots(tmp_path):
    config = sar()
    (body,) = config.values()
    body["joint_maping"] = body.pop("joint_mapping")
    with pytest.raises(InputError, match="Did you mean 'joint_mapping'"):
        Run(tmp_path, 3, 3, base=SAR_BASE, config=config).export()


def test_metadata_that_does_not_fill_the_input_leaves_the_history_to_supply(tmp_path):
    run = Run(tmp_path, 15, 2)
    model = onnx.load(run.source)
    numbers = dict.fromkeys(("joint_stiffness", "joint_damping", "default_joint_pos", "action_scale"), "1,2")
    names = {"joint_names": "hip,knee", "observation_names": "base_ang_vel,joint_pos"}
    onnx.helper.set_model_props(model, numbers | names)
    onnx.save(model, run.source)
    (need,) = run.export().todo
    assert "the terms give 5 values" in need and run.contract["todo"] == [need]
    with pytest.raises(InputError, match="the terms give 10 values"):
        run.export(settings=["models.0.inputs.obs.history.length=2"])
    assert run.export(settings=["models.0.inputs.obs.history.length=3"]).complete
