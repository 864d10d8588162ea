"""Isaac Lab's observation functions and commands, as our terms.

What the robot's own sensors do not give becomes an `input` wherever the file fixes its width.
"""

import math
import re

from policy_runner.core.typed import Finite, Positive
from policy_runner.export.configs.config import Section
from policy_runner.export.configs.draft import Data, Unknown
from policy_runner.export.configs.managers import LEFT_OPEN, TrainingTask, own_function, short_name
from policy_runner.export.configs.terms import ENTITY_SELECTIONS, ISAAC_TERMS, unknown_term, velocity_limits

_STOCK_MODULES = ("isaaclab.", "omni.isaac.lab.", "omni.isaac.orbit.")
_STOCK_TASKS = ("isaaclab_tasks.", "omni.isaac.lab_tasks.")
_TRACKING_MODULES = ("whole_body_tracking.", "unitree_rl_lab.")
_BASE_LINKS = ("base", "base_link", "trunk", "pelvis", "body")

# Function: its width, and what it holds.
MEASURED_ELSEWHERE = {
    "base_pos_z": (1, "the base's height in the world, m"),
    "root_pos_w": (3, "the base's position in the world, m"),
    "root_quat_w": (4, "the base's orientation in the world, {quaternion}"),
    "root_lin_vel_w": (3, "the base's linear velocity in the world frame"),
    "root_ang_vel_w": (3, "the base's angular velocity in the world frame"),
    "remaining_time_s": (1, "the seconds left of the episode"),
}
# The widths of what Isaac Lab's own manipulation tasks observe of their objects.
_OF_THE_SCENE = {
    **dict.fromkeys(("object_position_in_robot_root_frame", "object_pos_b", "gear_shaft_pos_w"), 3),
    **dict.fromkeys(("object_quat_b", "goal_quat_diff", "gear_shaft_quat_w"), 4),
}
_PER_BODY = {
    "body_pose_w": (7, "each body's position in the world and its orientation, {quaternion}"),
    "body_projected_gravity_b": (3, "the direction of gravity in each body's frame"),
    "body_incoming_wrench": (6, "the force and then the torque that each body's joint carries"),
}
_IMU_TERMS = {
    "imu_ang_vel": "angular_velocity",
    "imu_orientation": "orientation",
    "pva_orientation": "orientation",
    "imu_lin_acc": "linear_acceleration",
    "imu_projected_gravity": "projected_gravity",
    "pva_projected_gravity": "projected_gravity",
}
# Commands that are (vx, vy, wz). The last is robot_lab's.
_VELOCITY_COMMANDS = ("UniformVelocityCommand", "NormalVelocityCommand", "UniformThresholdVelocityCommand")
_POSE = (7, "the goal's position in the base frame and its orientation, {quaternion}")
_WORLD_POSE = (7, "the goal's position in the world and its orientation, {quaternion}")
_POSE_2D = (4, "the goal's position in the base frame and its heading")
_POSE_COMMANDS = {
    "UniformPoseCommand": _POSE,
    "UniformPose2dCommand": _POSE_2D,
    "TerrainBasedPose2dCommand": _POSE_2D,
    "ObjectUniformPoseCommand": _POSE,
    "InHandReOrientationCommand": _WORLD_POSE,
    "ReorientCommand": _WORLD_POSE,
}
_COMMAND_KEYS = {
    "they say how training draws the command": "resampling_time_range asset_name body_name heading_command "
    "heading_control_stiffness rel_standing_envs rel_heading_envs make_quat_unique simple_heading",
    "they are for plots and markers": "debug_vis cmd_kind element_names marker_pos_offset goal_vel_visualizer_cfg "
    "current_vel_visualizer_cfg goal_pose_visualizer_cfg current_pose_visualizer_cfg vel_xy_success_threshold "
    "vel_yaw_success_threshold position_success_threshold orientation_success_threshold",
}


def stock_name(path: str) -> str | None:
    """A function or class of Isaac Lab itself. A task's own may have the same name and do something else."""
    return short_name(path) if path.startswith(_STOCK_MODULES) else None


def not_stock(function: str, label: str) -> Unknown:
    name = short_name(function)
    return own_function(label, function, ISAAC_TERMS[name]) if name in ISAAC_TERMS else unknown_term(name)


def has_modifiers(entry: Section) -> Unknown | None:
    need = f"{entry.where('')[:-1]} has modifiers. Name a plug-in term that applies them."
    modifiers = entry.data.get("modifiers")
    entry.ignore("modifiers", because=LEFT_OPEN)
    return Unknown(need, firm=True) if modifiers else None


def read_term(task: TrainingTask, key: str, entry: Section) -> Data:
    """A term goes by its function: the key `joint_pos` usually holds `joint_pos_rel`."""
    function, params = entry.get("func", str), entry.child("params", optional=True)
    name = stock_name(function)
    term = _stock_term(task, key, name, params) if name else _task_term(task, key, function, params)
    term = term or {"term": not_stock(function, key)}
    return term | {"term": has_modifiers(entry) or term["term"]}


def _stock_term(task: TrainingTask, key: str, name: str, params: Section) -> Data | None:
    match name:
        case "generated_commands":
            return _command(task, params.get("command_name", str))
        case "last_action":
            return task.last_action(params)
        case "joint_vel_rel":
            return task.relative_velocities(params, key)
        case "joint_pos_limit_normalized" | "joint_pos_norm":
            return _normalised_positions(task, key, params)
        case "root_quat_w" if (
            params.child("asset_cfg", optional=True).get("name", str, "robot") == task.robot_name
        ):
            unique = {"params": {"positive_w": True}} if params.get("make_quat_unique", bool, False) else {}
            return task.robot_term("orientation", params, key) | _quaternion_order(task) | unique
        case "current_time_s":
            return {"term": "time"}
        case "height_scan" if "sensor_cfg" in params:
            return _height_scan(task, key, params)
        case "joint_effort" if joints := task.robot_term("joint_pos", params, key).get("joints"):
            return task.input_term(key, len(joints), f"the torques of {', '.join(joints)}")
    if name in ISAAC_TERMS:
        return task.robot_term(ISAAC_TERMS[name], params, key)
    if name in _IMU_TERMS:
        return _imu_term(task, key, name, params)
    if name not in MEASURED_ELSEWHERE | _PER_BODY:
        return None
    size, meaning = (MEASURED_ELSEWHERE | _PER_BODY)[name]
    holder = params.child("sensor_cfg" if "sensor_cfg" in params else "asset_cfg", optional=True)
    meaning = f"{meaning}, of `{holder.get('name', str, 'robot')}`"
    if params.get("make_quat_unique", bool, False):
        meaning += ", with w positive"
    if name in _PER_BODY:
        bodies = holder.get("body_names", str | list[str], ".*")
        bodies = [bodies] if isinstance(bodies, str) else bodies
        if not all(re.fullmatch(r"\w+", body) for body in bodies):
            need = f"'{key}' has {size} values for each body that {bodies} matches. Feed it with the `input` term."
            return {"term": Unknown(need)}
        order = "that" if holder.get("preserve_order", bool, False) else "the simulator's"
        size, meaning = size * len(bodies), f"{meaning}, for {', '.join(bodies)} in {order} order"
    _ignore_selections(holder)
    return task.input_term(key, size, meaning.format(quaternion=_quaternion(task)))


def _task_term(task: TrainingTask, key: str, function: str, params: Section) -> Data | None:
    """The functions of the projects that build on Isaac Lab and whose source we have read."""
    match function.partition(".")[0], short_name(function):
        case "unitree_rl_lab", "gait_phase":
            return {
                "term": "gait_clock",
                "params": {"period": params.get("period", Positive)},
                "standing": None,
            }
        case "robot_lab", "phase":
            return {"term": "gait_clock", "params": {"period": params.get("cycle_time", Positive)}}
        case "robot_lab", "joint_pos_rel_without_wheel" if task.patterns.joints:
            term, wheels = task.robot_term("joint_pos_rel", params, key), params.child("wheel_asset_cfg")
            _ignore_selections(wheels)
            # It counts the wheels in the simulator's order, even where the term's joints have another.
            zeroed = [
                task.patterns.joints.index(name) for name in task.patterns.select(wheels, "joint_names")
            ]
            task.patterns.used_order = True
            return term | {"scale": [float(i not in zeroed) for i in range(len(term.get("joints", ())))]}
        case _, name if function.startswith(_STOCK_TASKS) and name in _OF_THE_SCENE:
            params.ignore(*params.data, because="they are for whoever measures it")
            return task.input_term(key, _OF_THE_SCENE[name], f"what {function} returns")
        case _, "motion_anchor_ori_b" if function.startswith(_TRACKING_MODULES):
            task.motion_command(_command_section(task, params.get("command_name", str)))
            return {"term": "reference_orientation"}
    return None


def _ignore_selections(entity: Section) -> None:
    entity.ignore_listed(
        ENTITY_SELECTIONS | {"the term has a fixed width": "name joint_names joint_ids preserve_order"}
    )


def _has_w_last(task: TrainingTask) -> bool:
    """Isaac Lab 3.0, which brought these two keys, moved w to the end of its quaternions."""
    return "joint_ordering" in task.robot.data or "physics" in task.root.child("sim").data


def _quaternion(task: TrainingTask) -> str:
    return "as (x, y, z, w)" if _has_w_last(task) else "as (w, x, y, z)"


def _quaternion_order(task: TrainingTask) -> Data:
    return {} if _has_w_last(task) else {"select": [3, 0, 1, 2]}


def _sensor(task: TrainingTask, entity: Section, default: str) -> Section:
    sensor = task.root.child("scene").child(entity.get("name", str, default))
    _ignore_selections(entity)
    task.root.child("scene").ignore(entity.get("name", str, default), because="the robot has its own sensor")
    return sensor


def _imu_term(task: TrainingTask, key: str, name: str, params: Section) -> Data:
    """The node's IMU stands for a sensor that sits on the base and is not turned."""
    sensor = _sensor(task, params.child("asset_cfg", optional=True), name.partition("_")[0])
    link = sensor.get("prim_path", str).rpartition("/")[2]
    upright = [0, 0, 0, 1] if _has_w_last(task) else [1, 0, 0, 0]
    is_plain = sensor.child("offset", optional=True).numbers("rot", 4, upright) == upright
    if name == "imu_lin_acc":  # an accelerometer at rest reads +g
        is_plain &= math.dist(sensor.numbers("gravity_bias", 3, [0, 0, 9.81]), [0, 0, 9.81]) < 0.02
    is_quaternion = _IMU_TERMS[name] == "orientation"
    if link in _BASE_LINKS and is_plain:
        return {"term": _IMU_TERMS[name], **(_quaternion_order(task) if is_quaternion else {})}
    form = _quaternion(task) if is_quaternion else "in the sensor's own frame"
    return task.input_term(key, 4 if is_quaternion else 3, f"{name} of the sensor on {link}, {form}")


def _height_scan(task: TrainingTask, key: str, params: Section) -> Data:
    pattern = _sensor(task, params.child("sensor_cfg"), "").child("pattern_cfg")
    if (rays := _ray_count(pattern)) is None:
        return {
            "term": Unknown(f"{pattern.where('func')} is no stock pattern. Feed it with the `input` term.")
        }
    offset = params.get("offset", Finite, 0.5)
    return task.input_term(key, rays, f"the sensor's height above each ray's hit, minus {offset:g} m")


def _ray_count(pattern: Section) -> int | None:
    match stock_name(pattern.get("func", str)):
        case "grid_pattern":
            step = pattern.get("resolution", Positive)
            return math.prod(math.ceil(min((side + 1e-9) / step, 1e9)) for side in pattern.numbers("size", 2))
        case "bpearl_pattern":
            columns = pattern.get("horizontal_fov", Positive) / pattern.get("horizontal_res", Positive)
            return math.ceil(min(columns, 1e9)) * len(pattern.get("vertical_ray_angles", list[float]))
        case "lidar_pattern":
            low, high = pattern.numbers("horizontal_fov_range", 2)
            columns = math.ceil(min((high - low) / pattern.get("horizontal_res", Positive), 1e9)) + 1
            return pattern.count("channels") * (columns - (abs(high - low - 360) < 1e-6))
    return None


def soft_ranges(task: TrainingTask, joints: list[str]) -> list[tuple[float, float]] | Unknown:
    """The middle and the half width of each joint's range, narrowed as in training. The file has no ranges."""
    robot, factor = task.context.robot, task.robot.get("soft_joint_pos_limit_factor", Positive, 1.0)
    ranges = [bounds for name in joints if (bounds := robot.range_of(name))]
    if len(ranges) < len(joints) or not joints:
        fix = "The robot has none for some joints." if robot.joint_names else "Export again with --robot."
        return Unknown(f"it is scaled by the joints' ranges, which {task.root.origin} lacks. {fix}")
    warning = (
        f"{task.root.origin} scales by the joint ranges of its USD file, and the bundle by those of the robot. "
        "Check that they are the same."
    )
    task.draft.warnings += [warning] * (warning not in task.draft.warnings)
    return [((low + high) / 2, factor * (high - low) / 2) for low, high in ranges]


def _normalised_positions(task: TrainingTask, key: str, params: Section) -> Data:
    term = task.robot_term("joint_pos", params, key)
    if isinstance(ranges := soft_ranges(task, term.get("joints", [])), Unknown):
        return term | {"term": ranges}
    return term | {"offset": [middle for middle, _ in ranges], "scale": [1 / half for _, half in ranges]}


def _command_section(task: TrainingTask, name: str) -> Section:
    command = task.root.child("commands").child(name)
    command.ignore_listed(_COMMAND_KEYS)
    return command


def _command(task: TrainingTask, name: str) -> Data:
    """The first command that the actor sees is the operator's. Any other comes from a topic of its own."""
    command, data = _command_section(task, name), task.draft.data
    path = command.get("class_type", str, "")
    if short_name(path) == "MotionCommand" and "anchor_body_name" in command:
        return task.motion_command(command)
    is_velocity = short_name(path) in _VELOCITY_COMMANDS
    is_pose = short_name(path) in _POSE_COMMANDS and path.startswith(_STOCK_MODULES + _STOCK_TASKS)
    if not is_velocity and not is_pose:
        command.ignore_rest(LEFT_OPEN)
        need = (
            f"the command '{short_name(path)}' is not known. Use the term `command`, and give `command.size`."
        )
        return {"term": Unknown(need)}
    size, meaning = (3, "(vx, vy, wz)") if is_velocity else _POSE_COMMANDS[short_name(path)]
    meaning = meaning.format(quaternion=_quaternion(task))
    # Where a curriculum widens `ranges`, `limit_ranges` is how far.
    ranges = "limit_ranges" if "limit_ranges" in command else "ranges"
    is_first = task.operator_command in (None, name)
    if not (is_velocity and is_first) or ranges != "ranges":
        command.ignore("ranges", because="they say how training draws the command")
    if not is_first:
        command.ignore("limit_ranges", because="only the operator's command is clamped")
        return task.input_term(name, size, meaning)
    task.operator_command = name
    if is_velocity:
        limits = command.child(ranges, optional=True)
        limits.ignore("mean_vel", "std_vel", "zero_prob", because="a normal distribution has no bounds")
        data["command"] = velocity_limits(limits)
        return {"term": "velocity_command"}
    data["command"] = {"size": size}
    task.draft.notes.append(f"The command is {meaning}.")
    return {"term": "command"}
