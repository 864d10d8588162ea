"""unitree_rl_gym and go2_rl_gym: the flat files for MuJoCo and for hardware. Their programs fix the terms."""

from typing import Any

from policy_runner.export.configs.config import Config, Context, Section
from policy_runner.export.configs.draft import Assumed, Data, Draft, Unknown
from policy_runner.export.configs.robot import RobotDescription
from policy_runner.export.configs.terms import history, joint_table

_MOTOR_KEYS = ("leg_joint2motor_idx", "joint2motor_idx")
_COLUMNS = ("default_angles", "kps", "kds")
_HELD = "arm_waist_joint2motor_idx"
_HELD_COLUMNS = ("arm_waist_target", "arm_waist_kps", "arm_waist_kds")
_NO_EFFECT = {
    "they set up the MuJoCo program": "xml_path simulation_duration cmd_init",
    "they set up Unitree's transport": "msg_type lowcmd_topic lowstate_topic weak_motor",
    "the model is the export's source": "policy_path",
    "no term has the linear velocity": "lin_vel_scale",
    "it scales the stick, and the node takes m/s": "command_scale",
}
_CLOCK = {
    "period": Assumed(0.8, "gait clock of 0.8 s", "fixed in unitree_rl_gym's program"),
    "start": Assumed(1, "gait clock starts 1 step in", "fixed in unitree_rl_gym's program"),
}


def recognise(data: Data) -> bool:
    return len(data.keys() & {"kps", "kds", "default_angles", "num_obs"}) >= 3


def joint_order(config: Config, robot: RobotDescription) -> list[str] | None:
    root = config.root
    if "model_joint_names" in root:
        return root.distinct("model_joint_names", str)
    key = next((key for key in _MOTOR_KEYS if key in root), None)
    return robot.motors(root.indices(key), root.where(key)) if key else None


def fallback_order(config: Config, robot: RobotDescription) -> list[str] | None:
    """The MuJoCo program hands the policy its MJCF's joints as they come."""
    model = robot.model
    if "simulation_dt" in config.root and model and model.is_mjcf:
        return list(model.joints) if len(model.joints) == config.root.count("num_actions") else None
    return None


def standard_terms(joints: list[str], scales: dict[str, Any]) -> list[Data]:
    """One frame of 9 + 3 J values."""
    return [
        {"term": "angular_velocity", "scale": scales["ang_vel"]},
        {"term": "projected_gravity", "scale": 1.0},
        {"term": "velocity_command", "scale": scales["command"]},
        {"term": "joint_pos_rel", "joints": joints, "scale": scales["dof_pos"]},
        {"term": "joint_vel", "joints": joints, "scale": scales["dof_vel"]},
        {"term": "last_action", "scale": 1.0},
    ]


def stack_for_onnx(terms: list[Data], frame: int, context: Context) -> None:
    """go2_rl_gym's ONNX export takes the history that its TorchScript keeps inside."""
    network = context.network
    length, rest = divmod(network.inputs[network.main_input], frame)
    if network.is_foreign and length > 1 and not rest:
        fact = f"history of {length}, term-stacked, zero-filled"
        for term in terms:
            term["history"] = Assumed(history(length, fill="zeros"), fact, "go2_rl_gym's ONNX export")


def read(config: Config, context: Context) -> Draft:
    root = config.root
    root.ignore_listed(_NO_EFFECT)
    count = len(root.get("default_angles", list))
    if root.count("num_actions", count) != count:
        raise root.error("num_actions", f"is not the {count} values of default_angles. Correct one.")
    joints = context.joints(count, root, "default_angles")
    data: Data = {
        "rate": root.rate("control_dt")
        if "control_dt" in root
        else root.rate("simulation_dt", "control_decimation"),
        "joints": _joint_table(joints, *(_column(root, key, count) for key in _COLUMNS)),
        "models": context.models(_terms(root, joints, context)),
        "actions": [{"target": "position", "joints": joints, "scale": _column(root, "action_scale", count)}],
    }
    if reach := root.numbers("max_cmd", 3, None):
        limits = [[-abs(value), abs(value)] for value in reach]
        data["command"] = {"limits": Assumed(limits, "command limits", f"max_cmd in {root.origin}")}
    draft = Draft(root.origin, data)
    if root.get(_HELD, list, None):
        _add_held_joints(root, context, draft)
    else:
        root.ignore(*_HELD_COLUMNS, because="no joint is held")
    if root.get("imu_type", str, None) == "torso" and "leg_joint2motor_idx" in root:
        draft.warnings.append(
            f"{root.origin} has the IMU in the torso. The policy needs the pelvis: "
            "the driver must turn orientation and gyro through the waist joint."
        )
    return draft


def _column(root: Section, key: str, count: int) -> list[float]:
    """One number a joint, in the policy's order. go2_rl_gym's MuJoCo file lists them in the simulator's."""
    values = root.numbers(key, count)
    simulated, policy = (root.distinct(f"{whose}_joint_names", str, None) for whose in ("mujoco", "model"))
    if simulated is None or policy is None:  # its program reorders only if it has both
        return values
    if odd := set(simulated) ^ set(policy):
        raise root.error("mujoco_joint_names", f"it and model_joint_names differ in {min(odd)}. Correct one.")
    return [values[simulated.index(name)] for name in policy]


def _joint_table(joints: list[str], *columns: list[float]) -> dict[str, Data]:
    default, kp, kd = columns
    return joint_table(joints, default=default, kp=kp, kd=kd)


def _terms(root: Section, joints: list[str], context: Context) -> list[Data] | Unknown:
    frame, width = 9 + 3 * len(joints), root.count("num_obs")
    if width not in (frame, frame + 2):
        root.ignore(
            *(key for key in root.data if "scale" in str(key)), because="the terms are left to supply"
        )
        return Unknown(
            f"num_obs is {width} in {root.origin}, not the stock {frame} or {frame + 2}. List the terms."
        )
    keys = {
        name: f"obs_scales_{name}" if f"obs_scales_{name}" in root else f"{name}_scale"
        for name in ("ang_vel", "dof_pos", "dof_vel")
    }
    scales = {"ang_vel": root.numbers(keys.pop("ang_vel"), 3)}
    scales |= {name: _column(root, key, len(joints)) for name, key in keys.items()}
    no_scale = Unknown(
        f"the command's scale. {root.origin} has no cmd_scale (command_scale is for the stick). "
        "Pass the MuJoCo or the training file with --config too."
    )
    terms = standard_terms(joints, scales | {"command": root.numbers("cmd_scale", 3, no_scale)})
    if width == frame:
        stack_for_onnx(terms, frame, context)
        return terms
    return [*terms, {"term": "gait_clock", "params": dict(_CLOCK)}]


def _add_held_joints(root: Section, context: Context, draft: Draft) -> None:
    robot, slots = context.robot, root.indices(_HELD)
    if shared := set(slots) & set(root.indices(_MOTOR_KEYS[0], default=[])):
        raise root.error(_HELD, f"motor {min(shared)} is driven by the policy too. Correct the list.")
    names = robot.motors(slots, root.where(_HELD))
    if names is None:
        root.ignore(*_HELD_COLUMNS, because="the held joints are left to supply")
        draft.todo.append(
            f"held joints: {root.origin} holds {len(slots)} more, by motor index. {robot.preset_hint}"
        )
        return
    held = _joint_table(names, *(root.numbers(key, len(names)) for key in _HELD_COLUMNS))
    draft.data["joints"] |= {robot.find(name): held[name] for name in names if robot.find(name)}
    if robot.model and (absent := [name for name in names if not robot.find(name)]):
        draft.notes.append(
            f"Left out {len(absent)} joints that {root.origin} holds still, because {robot.model.path} lacks "
            f"them: {', '.join(absent)}. For the real robot, give its preset or its whole model as --robot."
        )
