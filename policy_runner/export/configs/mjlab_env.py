"""mjlab's `params/env.yaml`. It names no class and lists no joint: the joint order is in the ONNX metadata."""

import math
from typing import Any

from policy_runner.core.typed import Finite, Positive
from policy_runner.export.configs.config import Config, Context, Section, rate_of
from policy_runner.export.configs.draft import Assumed, Data, Draft, Unknown
from policy_runner.export.configs.isaac_patterns import JointPatterns
from policy_runner.export.configs.managers import (
    LEFT_OPEN,
    TrainingTask,
    driven_asset,
    open_action,
    own_function,
    short_name,
)
from policy_runner.export.configs.terms import (
    ISAAC_ACTIONS,
    ISAAC_TERMS,
    effort_limit,
    joint_table,
    stop_clock_when_standing,
    unknown_action,
    unknown_term,
    velocity_limits,
)

KIND = "mjlab env.yaml"
_STOCK_MODULE = "mjlab.envs.mdp."
_TASK_MODULES = ("mjlab.tasks.", "src.tasks.")  # the second is unitree_rl_mjlab's
# The sensors of mjlab's own robot models, all on an IMU site that is aligned with the base.
_SENSORS = {
    ("builtin_sensor", "robot/imu_ang_vel"): "angular_velocity",
    ("builtin_sensor", "robot/imu_lin_vel"): "linear_velocity",
    ("builtin_sensor", "robot/imu_lin_acc"): "linear_acceleration",
    ("projected_gravity_from_sensor", "robot/imu_upvector"): "projected_gravity",
}
_OF_THE_SCENE = ("ee_to_object_distance", "object_to_goal_distance")  # its lifting task's two vectors
_ROBOT_KEYS = {
    "they build the simulated robot": "spec_fn lights cameras textures materials meshes geoms collisions sensors "
    "debug_vis",
    "an action takes its joints in the model's order": "sort_actuators",
}
_MOTOR_KEYS = {
    "they model what the real motor does by itself": "armature frictionloss viscous_damping saturation_effort "
    "velocity_limit delay_min_lag delay_max_lag delay_hold_prob delay_update_period delay_per_env_phase",
    "the action says what is commanded": "command_field",
}
_COMMAND_KEYS = {
    "they say how training draws the command": "resampling_time_range entity_name asset_name class_type "
    "heading_command heading_control_stiffness rel_standing_envs rel_heading_envs rel_world_envs rel_forward_envs "
    "init_velocity_prob",
    "they are for the viewer": "debug_vis viz",
}


def recognise(data: Data) -> bool:
    return (
        isinstance(data.get("sim"), dict)
        and isinstance(data["sim"].get("mujoco"), dict)
        and "decimation" in data
    )


def name_patterns(config: Config) -> list[str]:
    """The patterns that show how this file spells the joints."""
    actions = config.root.child("actions").children().values()
    return [pattern for action in actions for pattern in action.get("actuator_names", list[str], [])]


def read(config: Config, context: Context) -> Draft:
    root = config.root
    robot = root.section("scene.entities").child(driven_asset(root))
    step = root.section("sim.mujoco").get("timestep", Positive)
    data: Data = {"rate": rate_of(step * root.get("decimation", Positive))}
    draft = Draft(root.origin, data)
    task = TrainingTask(root, robot, context, JointPatterns(context, []), draft, driven_asset(root))
    root.ignore("metrics", "auto_reset", "scale_rewards_by_dt", because="only training reads them")
    root.ignore("sim", because="its other keys tune the physics")
    robot.ignore_listed(_ROBOT_KEYS)
    actuated = task.patterns.joints
    if actuated:
        data["joints"], actuated = _joints(task)
    else:
        robot.ignore("articulation", "init_state", because=LEFT_OPEN)
    actions = root.child("actions").strict().children()
    data["actions"] = [_action(task, name, entry, actuated) for name, entry in actions.items()]
    data["models"] = task.models(_term)
    for holder in (root.child("scene"), root.section("scene.entities")):
        holder.ignore_rest("they are the robot's surroundings")
    if context.order is None:
        draft.todo.append(
            f"joint order: {root.origin} has only name patterns. The order is in the metadata of the ONNX file that "
            "mjlab writes beside its checkpoints. Put that file back, or export again with --joints A,B,... in the "
            "order of the MJCF that was trained on."
        )
    return draft


def _is_joint_drive(entry: Section) -> bool:
    return entry.get("transmission_type", Any, "joint") in ("joint", ["joint"])  # an enum, dumped as a call


def _joints(task: TrainingTask) -> tuple[dict[str, Data], list[str]]:
    """Every joint's entry, and the joints that have an actuator."""
    patterns, joints = task.patterns, task.patterns.joints
    pose = [Unknown(f"{task.root.origin} leaves it to the MJCF's keyframe.")] * len(joints)
    if "joint_pos" in task.start:
        pose = patterns.first_values(task.start, "joint_pos", joints)
    table = joint_table(joints, default=pose)
    if "articulation" not in task.robot:
        return table, joints
    articulation = task.robot.child("articulation")
    articulation.ignore("soft_joint_pos_limit_factor", because="only rewards read it")
    for entry in articulation.items("actuators"):
        if "base_cfg" in entry:  # in earlier releases a delay wraps the actuator
            wrapper, entry = entry, entry.child("base_cfg")
            wrapper.ignore_rest("they delay the simulated motor")
        entry.ignore_listed(_MOTOR_KEYS)
        key = "joint_names_expr" if "joint_names_expr" in entry else "target_names_expr"
        members = patterns.members(entry, key, required=_is_joint_drive(entry))
        gains = _gains(entry) | effort_limit(entry.get("effort_limit", float, None))
        for name in members if _is_joint_drive(entry) else ():
            table[name] |= gains
    actuated = [name for name in joints if "kp" in table[name]]
    if passive := [name for name in joints if name not in actuated]:
        # The node wants a damping gain for every joint, and no motor will act on this one.
        idle = min(
            (kd for name in actuated if isinstance(kd := table[name]["kd"], float) and kd > 0), default=1.0
        )
        for name in passive:
            table[name] |= {"kp": 0.0, "kd": 0.0, "damping_kd": idle}
        task.draft.notes.append(f"No actuator drives {', '.join(passive)}, so kp and kd are 0 there.")
    return table, actuated


def _gains(actuator: Section) -> Data:
    """Only its keys tell an actuator's class."""
    if actuator.data.keys() & {"network_file", "motor_params", "gear"} or "damping" not in actuator:
        actuator.ignore_rest(LEFT_OPEN)
        return dict.fromkeys(("kp", "kd"), Unknown(f"{actuator.where('')[:-1]} states no PD gains."))
    return {"kp": actuator.get("stiffness", Finite, 0.0), "kd": actuator.get("damping", Finite)}


def _action(task: TrainingTask, name: str, entry: Section, actuated: list[str]) -> Data:
    entry.ignore("debug_vis", because="it draws markers")
    entity = entry.get("entity_name" if "entity_name" in entry else "asset_name", str, "robot")
    if entity != task.robot_name or "actuator_names" not in entry or not _is_joint_drive(entry):
        return open_action(
            entry, Unknown(f"{entry.where('')[:-1]} drives no joints of the robot. Describe it.")
        )
    if not actuated:
        return open_action(entry, "position" if name == "joint_pos" else unknown_action(name))
    chosen = task.patterns.members(entry, "actuator_names", required=True)
    joints = [joint for joint in actuated if joint in chosen]
    target = _target(name, entry, [task.draft.data["joints"][joint].get("kp") for joint in joints])
    # Joint actions ignore the flag now. The releases that said `asset_name` followed it.
    if entry.get("preserve_order", bool, False) and "asset_name" in entry:
        joints = [joint for joint in task.patterns.select(entry, "actuator_names") if joint in actuated]
    return task.joint_action(entry, target, joints)


def _target(name: str, entry: Section, stiffness: list[Any]) -> str | Unknown:
    if path := entry.get("class_type", str, None):  # only the first releases name it
        stock = ISAAC_ACTIONS.get(short_name(path)) if path.startswith(_STOCK_MODULE) else None
        return stock or unknown_action(path)
    if "use_default_offset" not in entry:
        return Unknown(f"{entry.where('')[:-1]} does not name its class: `relative_position` or `effort`.")
    if stiffness and all(kp == 0 for kp in stiffness):
        return "velocity"
    if name == "joint_pos" or all(isinstance(kp, float) and kp > 0 for kp in stiffness):
        return "position"
    return Unknown(f"{entry.where('')[:-1]} does not name its class: `position` or `velocity`.")


def _term(task: TrainingTask, key: str, entry: Section) -> Data:
    function, params = entry.get("func", str), entry.child("params", optional=True)
    name = short_name(function)
    if function.startswith(_TASK_MODULES) and name == "motion_anchor_ori_b":
        _command(task, params)
        return {"term": "reference_orientation"}
    if function.startswith(_TASK_MODULES) and name == "phase" and "command_name" in params:
        _command(task, params)
        term = {"term": "gait_clock", "params": {"period": params.get("period", Positive)}}
        stop_clock_when_standing(term, task.draft.data, f"unitree_rl_mjlab's {name} in {entry.origin}")
        return term
    if function.startswith("mjlab.tasks.") and name in _OF_THE_SCENE:
        entry.ignore("params", because="they are for whoever measures it")
        return task.input_term(key, 3, f"what mjlab's {name} returns")
    if not function.startswith(_STOCK_MODULE):
        return {
            "term": own_function(key, function, ISAAC_TERMS[name])
            if name in ISAAC_TERMS
            else unknown_term(name)
        }
    params.ignore("biased", because="it simulates an encoder's error")
    match name:
        case "generated_commands":
            return _command(task, params)
        case "last_action":
            return task.last_action(params)
        case "joint_vel_rel":
            return task.relative_velocities(params, key)
        case "height_scan":
            return _height_scan(task, key, params)
        case "builtin_sensor" | "projected_gravity_from_sensor":
            sensor = params.get("sensor_name", str)
            need = (
                f"'{key}' reads the MJCF's sensor {sensor}. Name the term that it measures, or use `input`."
            )
            return {"term": _SENSORS.get((name, sensor)) or Unknown(need)}
    return (
        task.robot_term(ISAAC_TERMS[name], params, key)
        if name in ISAAC_TERMS
        else {"term": unknown_term(name)}
    )


def _command(task: TrainingTask, params: Section) -> Data:
    name = params.get("command_name", str)
    command = task.root.child("commands").child(name)
    command.ignore_listed(_COMMAND_KEYS)
    if "anchor_body_name" in command:
        return task.motion_command(command)
    limits = velocity_limits(command.child("ranges", optional=True)).get("limits")
    if limits is None or task.operator_command not in (None, name):
        task.root.child("commands").ignore(name, because=LEFT_OPEN)
        return {
            "term": Unknown(f"the command '{name}' is not the velocity. Use the term `command` or `input`.")
        }
    task.operator_command = name
    # A curriculum may have widened them, and a deploy.yaml may narrow them.
    reason = f"the ranges that training starts with, in {command.origin}"
    task.draft.data.setdefault("command", {})["limits"] = Assumed(limits, "command limits", reason)
    return {"term": "velocity_command"}


def _height_scan(task: TrainingTask, key: str, params: Section) -> Data:
    name, scene = params.get("sensor_name", str), task.root.child("scene")
    params.ignore("miss_value", because="it stands for a simulated ray that hits nothing")
    scene.ignore("sensors", because="the robot has its own")
    sensor = next((entry for entry in scene.items("sensors") if entry.data.get("name") == name), None)
    if sensor is None or not sensor.child("pattern").data.keys() & {"resolution", "rings"}:
        return {"term": Unknown(f"the rays of '{name}' are no grid or rings. Feed it with the `input` term.")}
    pattern = sensor.child("pattern")
    if "rings" in pattern:
        rays = pattern.get("include_center", bool, True) + sum(
            r.count("num_samples") for r in pattern.items("rings")
        )
    else:
        step = pattern.get("resolution", Positive)
        rays = math.prod(math.ceil(min(side / step + 0.5, 1e9)) for side in pattern.numbers("size", 2))
    frames = len(sensor.data["frame"]) if isinstance(sensor.data.get("frame"), list) else 1
    offset = params.get("offset", Finite, 0.0)
    return task.input_term(
        key, frames * rays, f"the sensor's height above each ray's hit, minus {offset:g} m"
    )
