import numpy as np
import pytest
import yaml
from support.exporting import Run, write_urdf

from policy_runner.core.errors import InputError

AGENT = {"algorithm": {"class_name": "PPO"}}
ORDER = ["left_hip", "right_hip", "left_knee", "right_knee", "neck"]
LEGS = ORDER[:4]
MDP = "isaaclab.envs.mdp"


def term(function, params=None, **settings):
    return {
        "func": f"{MDP}.observations:{function}",
        "params": params or {},
        "noise": {"n_max": 1},
        **settings,
    }


def action(kind="JointPositionAction", **settings):
    stock = {"joint_names": [".*_knee", ".*_hip"], "scale": 0.5, "offset": 9.0, "use_default_offset": True}
    return {"class_type": f"{MDP}.actions.joint_actions:{kind}", **stock, **settings}


def env(terms=None, actions=None, **overrides):
    actuators = {
        "legs": {
            "joint_names_expr": [".*_hip", ".*_knee"],
            "stiffness": {".*hip": 80, ".*knee": 90},
            "damping": 2,
        },
        "head": {"joint_names_expr": ["neck"], "stiffness": 5, "damping": 1},
    }
    ranges = {"lin_vel_x": (0, 1), "lin_vel_y": (0, 0), "ang_vel_z": (-1, 1), "heading": (-3, 3)}
    terms = terms or {"joint_pos": term("joint_pos_rel")}
    return {
        "sim": {"dt": 0.005},
        "decimation": 4,
        "scene": {"robot": {"init_state": {"joint_pos": {".*_knee": 0.7}}, "actuators": actuators}},
        "observations": {
            "policy": {"concatenate_terms": True, **terms},
            "critic": {"x": term("base_lin_vel")},
        },
        "actions": actions or {"legs": action()},
        "commands": {
            "base_velocity": {"class_type": f"{MDP}.commands:UniformVelocityCommand", "ranges": ranges}
        },
    } | overrides


def test_patterns_give_pose_and_gains_and_the_order_is_the_articulations(tmp_path):
    terms = {
        "gyro": term("base_ang_vel", clip=(-2, 2), scale=0.1),
        "off": None,
        "command": term("generated_commands", {"command_name": "base_velocity"}),
        "joint_pos": term("joint_pos_rel", {"asset_cfg": {"joint_names": None, "joint_ids": slice(None)}}),
    }
    run = Run(tmp_path, 11, 4, env=env(terms))
    run.export(joints=ORDER)
    assert run.contract["joints"]["left_knee"] == {"default": 0.7, "kp": 90, "kd": 2}
    assert (run.contract["rate"], run.contract["command"]["limits"]) == (50, [[0, 1], [0, 0], [-1, 1]])
    targets = run.first_step(dict.fromkeys(ORDER, 1.0), dict.fromkeys(ORDER, 0.0))["position"]
    frame = [0.1, 0.2, 0.2, 0.5, -0.2, 0.1, 1, 1, 0.3, 0.3, 1]
    assert [targets[name] for name in LEGS] == pytest.approx(
        [0, 0, 0.7, 0.7] + 0.5 * (frame @ run.weights), abs=1e-6
    )
    assert targets["neck"] == 0


def test_a_list_of_names_is_an_order_only_with_preserve_order(tmp_path):
    urdf = write_urdf(tmp_path / "robot.urdf", dict.fromkeys(ORDER, (-1, 1)))
    run = Run(tmp_path, 4, 4)
    for preserve in (False, True):
        choice = {"joint_names": LEGS[::-1], "preserve_order": preserve}
        run.write(
            "params/env.yaml", env({"q": term("joint_pos", {"asset_cfg": choice})}, {"a": action(**choice)})
        )
        todo = run.export(urdf).todo
        assert [need.partition(":")[0] for need in todo] == ([] if preserve else ["joint order"])
    assert run.contract["actions"][0]["joints"] == run.observation["terms"][0]["joints"] == LEGS[::-1]


def test_a_groups_history_replaces_that_of_its_terms(tmp_path):
    terms = {"a": term("base_ang_vel", history_length=2), "b": term("last_action", history_length=0)}
    run = Run(tmp_path, 10, 4, env=env(terms))
    run.export(joints=ORDER)
    assert [entry.get("history") for entry in run.observation["terms"]] == [{"length": 2}, None]
    run.write("env.yaml", env(terms | {"history_length": 3}))
    with pytest.raises(InputError, match="terms give 21 values"):
        run.export(joints=ORDER)


def test_action_terms_take_consecutive_values_with_their_own_meaning(tmp_path):
    actions = {
        "hips": action(
            joint_names=[".*_hip"], scale={"left.*": 0.1}, use_default_offset=False, clip={"left.*": (0, 1)}
        ),
        "knee": action("RelativeJointPositionAction", joint_names=["left_knee"]),
        "neck": action("JointVelocityAction", joint_names=["neck"]),
    }
    run = Run(tmp_path, 5, 4, env=env(actions=actions))
    run.export(joints=ORDER)
    hips = {"scale": {"left_hip": 0.1, "right_hip": 1}, "offset": 9, "clip": {"left_hip": [0, 1]}}
    assert run.contract["actions"] == [
        {"target": "position", "joints": ORDER[:2], **hips},
        {"target": "relative_position", "scale": 0.5, "joints": ["left_knee"]},
        {"target": "velocity", "scale": 0.5, "joints": ["neck"]},
    ]


def test_the_agent_config_picks_the_groups_and_clips_raw_actions(tmp_path):
    agent = {
        "algorithm": {"class_name": "PPO"},
        "clip_actions": 0.01,
        "obs_groups": {"actor": ["critic", "policy"]},
    }
    run = Run(tmp_path, 8, 4, env=env(), agent=agent)
    assert "linear_velocity" in run.export(joints=ORDER).sensors
    assert [entry["term"] for entry in run.observation["terms"]] == ["linear_velocity", "joint_pos_rel"]
    targets = run.first_step(dict.fromkeys(ORDER, 3.0), dict.fromkeys(ORDER, 0.0), None)["position"]
    assert abs(targets["left_hip"]) == pytest.approx(0.005)


@pytest.mark.parametrize(("switch", "clip"), [(True, [-1, 1]), (False, None)])
def test_clip_actions_written_as_true_is_a_limit_of_one(tmp_path, switch, clip):
    run = Run(
        tmp_path,
        6,
        4,
        env=env({"a": term("base_ang_vel"), "b": term("base_ang_vel")}),
        agent=AGENT | {"clip_actions": switch},
    )
    assert run.export(joints=ORDER).complete and run.contract["actions"][0].get("raw_clip") == clip


def test_a_tasks_own_environment_class_is_warned_of(tmp_path):
    config = env({"a": term("base_ang_vel")}) | {"class_type": "my_task.env:FilteredEnv"}
    report = Run(tmp_path, 3, 4, env=config, agent=AGENT).export(joints=ORDER)
    assert report.complete and "my_task.env:FilteredEnv" in report.warnings[0]


def test_rl_games_clips_the_observation_after_each_terms_own_clip_and_scale(tmp_path):
    agent = {"params": {"algo": {}, "env": {"clip_observations": 4.0}}}
    terms = {"a": term("base_ang_vel", scale=3.0), "b": term("base_ang_vel", scale=2.0, clip=(1.5, 9))}
    run = Run(tmp_path, 6, 4, env=env(terms), agent=agent)
    run.export(joints=ORDER)
    targets = run.first_step(dict.fromkeys(ORDER, 0.0), dict.fromkeys(ORDER, 0.0), None)["position"]
    assert targets["left_hip"] == pytest.approx(0.5 * np.dot([3, 4, 4, 3, 4, 4], run.weights[:, 0]), abs=1e-6)


@pytest.mark.parametrize(
    ("entry", "hint"),
    [
        (term("height_scan"), "`input` term"),
        (term("base_ang_vel") | {"func": "my_task.mdp:base_ang_vel"}, "the task's own"),
        (term("base_ang_vel", modifiers=[{"func": "filter"}]), "modifiers"),
        (term("joint_pos", {"asset_cfg": {"name": "door"}}), "another asset"),
    ],
)
def test_a_term_that_we_cannot_vouch_for_is_left_to_supply(tmp_path, entry, hint):
    run = Run(tmp_path, 3, 4, env=env({"x": entry}))
    (need,) = run.export(joints=ORDER).todo
    assert need.startswith("models.0.inputs.obs.terms.0.term") and hint in need


def test_a_height_scan_is_supplied_as_an_input_and_keeps_its_clip(tmp_path):
    run = Run(tmp_path, 2, 4, env=env({"scan": term("height_scan", clip=(-1, 1))}))
    key = "models.0.inputs.obs.terms.0"
    report = run.export(
        joints=ORDER, settings=[f"{key}.term=input", f"{key}.params.name=scan", "inputs.scan.size=2"]
    )
    assert report.complete and "inputs.scan" in report.sensors
    targets = run.first_step(dict.fromkeys(ORDER, 0.0), dict.fromkeys(ORDER, 0.0), None, scan=[5, -0.5])[
        "position"
    ]
    assert targets["left_hip"] == pytest.approx(0.5 * np.dot([1, -0.5], run.weights[:, 0]), abs=1e-6)


def scene(config, **entities):
    config["scene"] |= entities
    return config


def on(name, **more):
    return {"asset_cfg": {"name": name, **more}}


def rays(function, **settings):
    return {"pattern_cfg": {"func": f"isaaclab.sensors.patterns:{function}", **settings}}


@pytest.mark.parametrize(
    ("entry", "sensor", "size"),
    [
        (term("base_pos_z"), None, 1),
        (term("root_quat_w", on("cube")), None, 4),
        (term("joint_effort", on("robot", joint_names=".*_knee")), None, 2),
        (term("body_pose_w", on("robot", body_names=["hand", "foot"])), None, 14),
        (term("imu_ang_vel", on("sensor")), {"prim_path": "/Robot/torso_link"}, 3),
        (
            term("imu_orientation", on("sensor")),
            {"prim_path": "/Robot/base", "offset": {"rot": [0, 0, 0, 1]}},
            4,
        ),
        *(
            (term("height_scan", {"sensor_cfg": {"name": "sensor"}}), pattern, size)
            for pattern, size in [
                (rays("grid_pattern", resolution=0.1, size=[1.6, 1.0]), 187),
                (rays("lidar_pattern", channels=2, horizontal_fov_range=[-180, 180], horizontal_res=90), 8),
                (
                    rays(
                        "bpearl_pattern", horizontal_fov=360, horizontal_res=100, vertical_ray_angles=[1, 2]
                    ),
                    8,
                ),
            ]
        ),
    ],
)
def test_a_stock_term_that_the_robot_does_not_measure_is_an_input_of_its_width(tmp_path, entry, sensor, size):
    run = Run(tmp_path, size, 4, agent=AGENT, env=scene(env({"x": entry}), sensor=sensor))
    report = run.export(joints=ORDER)
    assert (report.todo, report.warnings, run.contract["inputs"]) == ([], [], {"x": {"size": size}})


@pytest.mark.parametrize(("sim", "level"), [({}, [1, 0, 0, 0]), ({"physics": None}, [0, 0, 0, 1])])
def test_the_base_imu_gives_its_terms_with_w_where_that_release_has_it(tmp_path, sim, level):
    terms = {"q": term("root_quat_w"), "r": term("imu_orientation"), "gyro": term("imu_ang_vel")}
    config = scene(
        env(terms, sim={"dt": 0.005} | sim), imu={"prim_path": "/Robot/base", "offset": {"rot": level}}
    )
    run = Run(tmp_path, 11, 4, env=config)
    run.export(joints=ORDER)
    assert list(run.seen()) == [*level, *level, 1, 2, 3]


def test_a_pose_is_the_command_and_a_second_command_an_input(tmp_path):
    terms = {name: term("generated_commands", {"command_name": name}) for name in ("goal", "base_velocity")}
    config = env(terms)
    config["commands"]["goal"] = {
        "class_type": f"{MDP}.commands:UniformPoseCommand",
        "ranges": {"pos_x": [0, 1]},
    }
    run = Run(tmp_path, 10, 4, agent=AGENT, env=config)
    assert run.export(joints=ORDER).warnings == []
    assert list(run.seen(range(7), inputs={"base_velocity": [7, 8, 9]})) == list(range(10))


def test_the_last_action_of_one_action_term_is_its_part(tmp_path):
    actions = {"hips": action(joint_names=[".*_hip"]), "knees": action(joint_names=[".*_knee"])}
    run = Run(tmp_path, 2, 4, env=env({"a": term("last_action", {"action_name": "knees"})}, actions))
    run.export(joints=ORDER)
    assert run.observation["terms"] == [{"term": "last_action", "select": [2, 3]}]


def test_what_is_scaled_to_the_soft_ranges_takes_the_robots(tmp_path):
    kind = f"{MDP}.actions.joint_actions_to_limits:EMAJointPositionToLimitsAction"
    drive = {"class_type": kind, "joint_names": [".*"], "scale": 10.0, "alpha": 0.25}
    config = env({"q": term("joint_pos_limit_normalized", clip=(-9, 0.75), scale=2.0)}, {"a": drive})
    config["scene"]["robot"]["soft_joint_pos_limit_factor"] = 0.5
    run = Run(tmp_path, 5, 5, env=config)
    assert all("--robot" in need for need in run.export(joints=ORDER).todo)
    assert run.export(write_urdf(tmp_path / "robot.urdf", dict.fromkeys(ORDER, (-1, 3))), ORDER).complete
    positions = [0.0, 0.5, 1.0, 1.5, 2.0]  # the soft range is 0 to 2
    frame = [-2, -1, 0, 1, 1.5]
    assert list(run.seen(joint_pos=positions)) == frame
    goal = 1 + np.clip(10 * (frame @ run.weights), -1, 1)
    targets = run.first_step(dict(zip(ORDER, positions, strict=True)), dict.fromkeys(ORDER, 0.0), None)[
        "position"
    ]
    assert list(targets.values()) == pytest.approx(0.25 * goal + 0.75 * np.array(positions), abs=1e-5)


def test_a_delay_is_asked_about_only_if_training_never_showed_a_fresh_value(tmp_path):
    run = Run(tmp_path, 3, 4, env=env({"x": term("base_ang_vel", delay_min_lag=0, delay_max_lag=2)}))
    assert run.export(joints=ORDER).complete
    run.write("env.yaml", env({"x": term("base_ang_vel", delay_min_lag=2, delay_max_lag=2)}))
    (need,) = run.export(joints=ORDER).todo
    assert "{ages: [2]}" in need
    assert run.export(joints=ORDER, settings=["models.0.inputs.obs.terms.0.history={ages: [2]}"]).complete


def test_a_file_saved_with_sorted_keys_has_lost_its_terms_order(tmp_path):
    run = Run(tmp_path, 6, 4, env=yaml.dump(env({"z": term("base_ang_vel"), "a": term("projected_gravity")})))
    (need,) = run.export(joints=ORDER).todo
    assert "sorted keys" in need


def test_the_lower_torque_limit_of_an_actuator_is_the_joints(tmp_path):
    config = env()
    config["scene"]["robot"]["actuators"]["legs"] |= {"effort_limit": {".*knee": 40}, "effort_limit_sim": 60}
    run = Run(tmp_path, 5, 4, env=config)
    run.export(joints=ORDER)
    assert [joint.get("effort_limit") for joint in run.contract["joints"].values()] == [60, 60, 40, 40, None]


def test_a_learned_actuator_leaves_the_gains_to_supply(tmp_path):
    config = env()
    config["scene"]["robot"]["actuators"]["head"]["class_type"] = "isaaclab.actuators:ActuatorNetLSTM"
    todo = Run(tmp_path, 5, 4, env=config).export(joints=ORDER).todo
    assert [need.partition(":")[0] for need in todo] == ["joints.neck.kp", "joints.neck.kd"]


def test_a_direct_workflow_task_gives_only_its_rate_and_robot(tmp_path):
    config = {"sim": {"dt": 0.01}, "decimation": 4, "observation_space": 5, "robot": env()["scene"]["robot"]}
    run = Run(tmp_path, 5, 4, env=config)
    assert "direct-workflow" in run.export(joints=ORDER).todo[0]
    assert (run.contract["rate"], run.contract["joints"]["neck"]["kp"]) == (25, 5)


def test_names_that_the_patterns_miss_are_refused_and_never_get_a_pose_of_zero(tmp_path):
    with pytest.raises(InputError, match="matches none of the joints"):
        Run(tmp_path, 5, 4, env=env()).export(joints=[f"{name}_joint" for name in ORDER])


def test_isaaclab_order_needs_a_preset_that_has_one(tmp_path):
    with pytest.raises(InputError, match="go2 has no confirmed Isaac Lab order"):
        Run(tmp_path, 5, 4, env=env()).export("go2", "isaaclab")


def test_deploy_yaml_gives_the_order_that_env_yaml_lacks_and_must_agree_with_it(tmp_path):
    preset = tmp_path / "preset.yaml"
    preset.write_text(
        yaml.dump({"name": "toy", "joints": {name: {"slot": 4 - i} for i, name in enumerate(ORDER)}})
    )
    deploy = {
        **{"joint_ids_map": [4, 3, 2, 1, 0], "step_dt": 0.02, "default_joint_pos": [0, 0, 0.7, 0.7, 0]},
        **{"stiffness": [5, 90, 90, 80, 80], "damping": [1, 2, 2, 2, 2]},
        "actions": {
            "JointPositionAction": {"joint_ids": [0, 1, 2, 3], "scale": [0.5] * 4, "offset": [0, 0, 0.7, 0.7]}
        },
        "observations": {"joint_pos_rel": {"params": {}, "scale": [0.333] * 5}},
    }
    run = Run(tmp_path, 5, 4, deploy=deploy, env=env({"q": term("joint_pos_rel", scale=1 / 3)}))
    assert run.export(preset).complete and list(run.contract["joints"]) == ORDER
    assert run.observation["terms"] == [{"term": "joint_pos_rel", "scale": 1 / 3}]
    run.write("env.yaml", env({"q": term("joint_pos", scale=1 / 3)}))
    with pytest.raises(InputError, match=r"env\.yaml says joint_pos, but .*deploy\.yaml says joint_pos_rel"):
        run.export(preset)


def descriptors(gain=10.0):
    def described(name, width, **more):
        overloads = {"scale": 0.10000000149011612, "clip": None, "history_length": 0}
        return {
            "name": name,
            "full_path": f"{MDP}.observations.{name}",
            "shape": [width],
            "overloads": overloads,
            **more,
        }

    robot = {"joint_names": ORDER, "default_joint_pos": [0.5] * 5}
    robot |= {"default_joint_stiffness": [gain] * 5, "default_joint_damping": [gain] * 5}
    positions = described("joint_pos_rel", 2, joint_names=["neck", "left_hip"], joint_pos_offsets=[0.5, 0.75])
    driven = {"joint_names": LEGS[2:], "scale": [[0.25, 0.5]], "offset": [0.5, 0.5], "clip": [[-6, 6]] * 2}
    return {
        "observations": {"policy": [described("generated_commands", 4), positions]},
        "actions": [{"full_path": f"{MDP}.actions.joint_actions.JointPositionAction", **driven}],
        "articulations": {"robot": robot},
        "scene": {"dt": 0.02, "physics_dt": 0.005, "decimation": 4},
    }


def test_descriptors_observe_drive_and_hold_different_joints(tmp_path):
    run = Run(tmp_path, 6, 2, io=descriptors())
    run.export()
    assert (run.contract["rate"], run.contract["command"], run.observation["terms"][0]["scale"]) == (
        50,
        {"size": 4},
        0.1,
    )
    targets = run.first_step(dict.fromkeys(ORDER, 1.0), dict.fromkeys(ORDER, 0.0), [1, 2, 3, 4])["position"]
    moves = [0.25, 0.5] * (0.1 * np.array([1, 2, 3, 4, 0.5, 0.25]) @ run.weights)
    assert list(targets.values()) == pytest.approx([0.5, 0.5, *(0.5 + moves), 0.5], abs=1e-6)


def test_descriptors_with_no_gains_leave_them_to_supply(tmp_path):
    todo = Run(tmp_path, 6, 2, io=descriptors(gain=0.0)).export().todo
    assert [need.partition(":")[0] for need in todo] == ["joints.*.kp", "joints.*.kd"]


def test_a_term_without_a_descriptor_shows_as_a_wrong_width(tmp_path):
    with pytest.raises(InputError, match=r"give 6 values.*takes 9.*no descriptor"):
        Run(tmp_path, 9, 2, io=descriptors()).export()
