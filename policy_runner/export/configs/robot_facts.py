"""What the robot adds to a contract: joint ranges, stand gains, damping and the lying pose."""

from policy_runner.export.configs.draft import Data
from policy_runner.export.configs.robot import RobotDescription

_FAR_PAST_A_STOP = 0.1  # rad: more than the models of one robot differ by


def poses_out_of_range(data: Data) -> tuple[list[str], list[str]]:
    """The todo for default positions far past a stop, and the warning for those just past one."""
    joints = data["joints"] if isinstance(data["joints"], dict) else {}
    excess = {name: _excess(joint["default"], joint.get("range")) for name, joint in joints.items()}
    far = ", ".join(f"{name} by {past:.2f}" for name, past in excess.items() if past > _FAR_PAST_A_STOP)
    near = ", ".join(name for name, past in excess.items() if 0 < past <= _FAR_PAST_A_STOP)
    todo = (
        f"default pose: it is outside the range of {far}. Is the joint order right, and is it the right robot? "
        "If both are, correct the joint's `default` or `range`."
    )
    return [todo] * bool(far), [f"The default pose is just outside the range of {near}."] * bool(near)


def add_robot_facts(data: Data, robot: RobotDescription, facts: dict[str, str], notes: list[str]) -> None:
    """Fill in only what no config has said."""
    joints = data["joints"] if isinstance(data["joints"], dict) else {}
    preset, model = robot.preset, robot.model
    if preset:
        data.setdefault("robot", preset.name)
    elif robot.presets and model:
        notes.append(
            f"{model.path} has the joint names of a {robot.presets[0].name} but other ranges, so only that "
            f"preset's motor order applies. If it is that robot, add --robot {robot.presets[0].name}."
        )

    def fill(joint: Data, fact: str, origin: str, **values: object) -> None:
        for key, value in values.items():
            if value is not None and key not in joint:
                joint[key] = [round(bound, 6) for bound in value] if isinstance(value, tuple) else value
                if origin not in facts.setdefault(fact, origin):
                    facts[fact] += f", {origin}"

    for name, joint in joints.items():
        motor = preset.joint(name) if preset and preset.find(name) else None
        if model and name in model.joints and not (motor and motor.wheel):
            fill(joint, "joint ranges", str(model.path), range=model.joints[name].range)
        if preset and motor:
            origin = f"preset {preset.name}"
            fill(joint, "joint ranges", origin, range=motor.range)
            if not motor.wheel:
                fill(joint, "stand gains", origin, stand_kp=preset.stand_kp, stand_kd=preset.stand_kd)
                fill(joint, "stop damping", origin, damping_kd=preset.damping_kd)
            fill(joint, "lying pose", origin, lie=motor.lie)
    notes += _doubts(joints, robot)


def _doubts(joints: dict[str, Data], robot: RobotDescription) -> list[str]:
    notes = []
    if joints and not any(joint.get("range") for joint in joints.values()):
        fix = "Give each joint's `range`." if robot.joint_names else "Pass --robot to add them."
        notes.append(f"No joint has a range, so no guard watches their limits. {fix}")
    absent = [name for name in robot.joint_names if not joints.keys() & robot.spellings(name)]
    if absent and len(absent) < len(robot.joint_names):
        notes.append(f"The bundle neither drives nor holds these joints of the robot: {', '.join(absent)}.")
    return notes


def _excess(position: object, bounds: object) -> float:
    match position, bounds:
        case float() | int() as value, [float() | int() as low, float() | int() as high]:
            return max(low - value, value - high)
    return 0.0
