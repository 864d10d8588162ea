"""Isaac Lab's `params/env.yaml`, 1.x to 3.0. It has name patterns, and usually no joint order."""

import re

from policy_runner.core.typed import Finite, Positive
from policy_runner.export.configs.config import Config, Context, Section, rate_of
from policy_runner.export.configs.draft import Data, Draft, Unknown
from policy_runner.export.configs.isaac_actions import read_action
from policy_runner.export.configs.isaac_patterns import JointPatterns
from policy_runner.export.configs.isaac_terms import read_term, stock_name
from policy_runner.export.configs.managers import LEFT_OPEN, TrainingTask, driven_asset, short_name
from policy_runner.export.configs.robot import RobotDescription
from policy_runner.export.configs.terms import NO_ORDER, effort_limit, joint_table

KIND = "Isaac Lab env.yaml"
_LEARNED_ACTUATORS = "ActuatorNet"
_PHYSX_BACKENDS = ("PhysxManager", "OvPhysxManager")
_TASK_KEYS = {
    "they set up the simulator and its windows": "ui_window_class_type rerender_on_reset xr log_dir "
    "num_rerenders_on_reset wait_for_textures teleop_devices isaac_teleop export_io_descriptors video_recorders",
    "only training reads them": "randomization compute_final_obs",
}
_ROBOT_KEYS = {
    "they build the simulated robot": "class_type cloning_contexts prim_path spawn collision_group debug_vis "
    "disable_shape_checks articulation_root_prim_path body_ordering actuator_value_resolution_debug_print",
    "unitree_rl_lab writes its deploy.yaml from them": "joint_sdk_names",
    "only what is scaled by the ranges reads it": "soft_joint_pos_limit_factor",
}
_MOTOR_KEYS = {
    "they model what the real motor does by itself": "armature friction dynamic_friction viscous_friction "
    "velocity_limit velocity_limit_sim actuator_velocity_limit joint_velocity_limit saturation_effort min_delay "
    "max_delay joint_parameter_lookup",
}
_EFFORT_KEYS = ("effort_limit", "effort_limit_sim", "actuator_effort_limit", "joint_effort_limit")


def recognise(data: Data) -> bool:
    return isinstance(data.get("sim"), dict) and "dt" in data["sim"] and "decimation" in data


def name_patterns(config: Config) -> list[str]:
    """The patterns that show how this file spells the joints."""
    return [
        pattern
        for group in _actuators(_robot(config.root))
        for pattern in group.get("joint_names_expr", list[str])
    ]


def joint_order(config: Config, robot: RobotDescription) -> list[str] | None:
    """From 3.0 on, the file may list the joints."""
    section = _robot(config.root)
    is_list = isinstance(section.get("joint_ordering", str | list[str], None), list)
    return section.distinct("joint_ordering", str) if is_list else None


def other_than_physx(config: Config) -> str | None:
    """What gives the joints another order than PhysX's, if anything does."""
    robot, physics = _robot(config.root), config.root.section("sim.physics", optional=True)
    ordering = robot.get("joint_ordering", str | list[str], None)
    if ordering is not None:
        is_physx = isinstance(ordering, str) and ordering.lower() == "physx"
        return None if is_physx else f"{robot.where('joint_ordering')} is {ordering}"
    backend = short_name(physics.get("class_type", str, "not stated"))
    return (
        f"{physics.where('class_type')} is {backend}"
        if physics.data and backend not in _PHYSX_BACKENDS
        else None
    )


def _robot(root: Section) -> Section:
    """Direct-workflow tasks keep the robot outside the scene."""
    places = (root.child("scene", optional=True), driven_asset(root)), (root, "robot"), (root, "robot_cfg")
    holder, key = next((place for place in places if place[1] in place[0]), places[0])
    return holder.child(key, optional=True)


def _actuators(robot: Section) -> list[Section]:
    return list(robot.child("actuators", optional=True).children().values())


def read(config: Config, context: Context) -> Draft:
    root, robot = config.root, _robot(config.root)
    data: Data = {"rate": rate_of(root.child("sim").get("dt", Positive) * root.get("decimation", Positive))}
    draft = Draft(root.origin, data)
    actions = list(root.child("actions", optional=True).strict().children().values())
    patterns = JointPatterns(context, _literal_names(actions))
    task = TrainingTask(root, robot, context, patterns, draft, driven_asset(root))
    root.ignore_listed(_TASK_KEYS)
    root.ignore("sim", because="its other keys tune the physics")
    robot.ignore_listed(_ROBOT_KEYS)
    if not patterns.joints:
        robot.ignore("actuators", "init_state", because=LEFT_OPEN)
        draft.todo.append(
            f"joint order: {root.origin} has only name patterns, so whatever it sets by joint is missing below. "
            f"Export again with --robot and --joints.{_order_hint(config, context)}"
        )
    elif robot.data:
        data["joints"] = _joints(task)
    if "observations" not in root:
        need = f"{root.origin} is from a direct-workflow task, whose terms exist only in Python. List them."
        data["models"] = context.models(Unknown(need))
        root.ignore_rest(LEFT_OPEN)
        patterns.used_order = True
    else:
        data["actions"] = [read_action(task, action) for action in actions]
        data["models"] = task.models(read_term)
        if (own := root.get("class_type", str, None)) and not stock_name(own):
            draft.warnings.append(
                f"{root.where('class_type')} is the task's own {own}. If that class changes observations or "
                "actions, only a recorded run can show whether the bundle is right."
            )
    root.child("scene", optional=True).ignore_rest("they are the robot's surroundings")
    if context.order is None and patterns.used_order and patterns.joints:
        draft.todo.append(
            NO_ORDER.format(f"{root.origin} has only name patterns") + _order_hint(config, context)
        )
    return draft


def _order_hint(config: Config, context: Context) -> str:
    if cause := other_than_physx(config):
        return (
            f' {cause}, so the order is not PhysX\'s. env.scene["robot"].joint_names has it, '
            "and so does a LEAPP export in the run's folder."
        )
    if not context.robot.joint_names:
        return " For Isaac Lab's own G1 or H1, that is --robot g1 or h1 with --joints isaaclab."
    if any(preset.isaaclab_order for preset in context.robot.presets[:1]):
        return " For Isaac Lab's own model of this robot, --joints isaaclab does it."
    return ""


def _literal_names(actions: list[Section]) -> list[str]:
    """The driven joints, where the file spells each one out."""
    names = [name for action in actions for name in action.get("joint_names", list[str], [])]
    return list(dict.fromkeys(names)) if all(re.fullmatch(r"\w+", name) for name in names) else []


def _joints(task: TrainingTask) -> dict[str, Data]:
    patterns = task.patterns
    joints = patterns.joints
    table = joint_table(
        joints, default=patterns.values(task.robot.child("init_state"), "joint_pos", joints, Finite, 0.0)
    )
    for group in _actuators(task.robot):
        group.ignore_listed(_MOTOR_KEYS)
        members = patterns.members(group, "joint_names_expr")
        is_learned = _LEARNED_ACTUATORS in group.get("class_type", str, "")
        for field, key in (("kp", "stiffness"), ("kd", "damping")):
            if key in group and not is_learned:
                gains = patterns.values(group, key, members, Finite, 0.0)
            else:
                gains = [
                    Unknown(f"{group.origin} leaves the {key} to the USD file or a learned actuator.")
                ] * len(members)
            for name, gain in zip(members, gains, strict=True):
                table[name][field] = gain
        # The actuator and the solver each have a limit, and the lower one acts.
        limits = zip(
            *(patterns.values(group, key, members, float, None) for key in _EFFORT_KEYS), strict=True
        )
        for name, stated in zip(members, limits, strict=True):
            table[name] |= effort_limit(min(filter(None, stated), default=None))
        if is_learned:
            group.ignore_rest("they describe the actuator's network")
    return table
