"""The contract of a LEAPP export: which signal each input is, and which joints each output drives."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy_runner.export.configs.draft import Data, Draft, Unknown
from policy_runner.export.configs.robot import RobotDescription
from policy_runner.export.leapp.description import LeappExport, LeappTensor
from policy_runner.export.leapp.graph import input_names

GAINS = ("kp", "kd")
_TARGETS = {
    "target/joint/position": "position",
    "target/joint/velocity": "velocity",
    "target/joint/effort": "effort",
    "target/joint/torques": "effort",
}
_JOINT_TERMS = {"state/joint/position": "joint_pos", "state/joint/velocity": "joint_vel"}
_XYZ = ["x", "y", "z"]
# By kind: the term, its elements, and the properties of Isaac Lab's robot that are in the term's frame.
# `root_com_quat_w` is not among them: it follows the axes of inertia.
_BODY_TERMS = {
    "state/body/angular_velocity": (
        "angular_velocity",
        _XYZ,
        ("root_ang_vel_b", "root_link_ang_vel_b", "root_com_ang_vel_b"),
    ),
    "state/body/linear_velocity": (
        "linear_velocity",
        _XYZ,
        ("root_lin_vel_b", "root_link_lin_vel_b", "root_com_lin_vel_b"),
    ),
    "state/body/rotation": ("orientation", ["qx", "qy", "qz", "qw"], ("root_quat_w", "root_link_quat_w")),
    "state/vector3d": ("projected_gravity", _XYZ, ("projected_gravity_b",)),
}
_TWIST_KIND, _TWIST = "command/body/velocity", ["lin_vel_x", "lin_vel_y", "ang_vel_z"]
_FROM_TOPIC = "Name the term that gives it, or feed it from a topic with the `input` term."


def joint_targets(export: LeappExport) -> list[LeappTensor]:
    """The outputs that drive joints. Refuses an export that also drives something else."""
    targets = [tensor for tensor in export.outputs if tensor.kind in _TARGETS]
    for tensor in export.outputs:
        if tensor.kind in (*_TARGETS, *GAINS):
            _joints(tensor)
        elif tensor.kind.startswith("target/") or tensor.connection:
            raise tensor.entry.error(
                "kind", f"'{tensor.kind}' is no joint target, and only those can be sent."
            )
    if not targets:
        raise export.root.error(
            "pipeline.outputs", f"none is a joint target. Give one the kind {min(_TARGETS)}."
        )
    if len(assets := {_asset(tensor) for tensor in export.outputs if tensor.connection}) > 1:
        raise export.root.error(
            "pipeline.outputs", f"they drive {' and '.join(sorted(assets))}. Export one robot."
        )
    return targets


def _joints(tensor: LeappTensor) -> list[str]:
    if len(tensor.elements or ()) != tensor.size:
        raise tensor.entry.error(
            "element_names", f"must name the joint of each of its {tensor.size} values. Export it with them."
        )
    return tensor.elements or []


def _asset(tensor: LeappTensor) -> str:
    """The scene's name for what a tensor is read from or written to."""
    return tensor.connection.partition(":")[2].rpartition(":")[0]


def _is_robots(tensor: LeappTensor, export: LeappExport) -> bool:
    driven = next((_asset(output) for output in export.outputs if output.connection), "robot")
    return not tensor.connection or _asset(tensor) == driven


def joint_names(export: LeappExport) -> list[str]:
    """As the export spells them: the observed joints, then those that are only driven."""
    observed = [t for t in export.inputs if t.kind in _JOINT_TERMS and _is_robots(t, export)]
    return list(dict.fromkeys(name for t in (*observed, *joint_targets(export)) for name in _joints(t)))


def draft_contract(
    export: LeappExport, robot: RobotDescription, used: list[str], gains: Mapping[LeappTensor, NDArray[Any]]
) -> Draft:
    """`used` names the inputs that the joined graph reads, and `gains` has the values of those outputs."""
    origin = export.root.origin
    draft = Draft(origin, {}, todo=list(export.todo), warnings=list(export.warnings))
    names = {name: robot.name(name, origin) for name in joint_names(export)}
    pose = Unknown(
        "the default position, rad. A LEAPP export has none: name its run's env.yaml with --config."
    )
    joints: dict[str, Data] = {name: {"default": pose} for name in names.values()}
    for tensor, values in gains.items():
        for name, value in zip(_joints(tensor), values.ravel(), strict=True):
            if name in names:
                joints[names[name]][tensor.kind] = float(np.format_float_positional(value))
    for joint in joints.values():
        if joint.get("kp") == joint.get("kd") == 0:  # what Isaac Lab reports for a learned actuator
            del joint["kp"], joint["kd"]
    inputs = {
        name: {"terms": [_term(tensor, f"models.0.inputs.{name}", export, names, draft)]}
        for tensor, name in input_names(export).items()
        if name in used
    }
    actions = [
        {
            "target": _TARGETS[t.kind],
            "joints": [names[name] for name in _joints(t)],
            "scale": 1.0,
            "offset": 0.0,
        }
        for t in joint_targets(export)
    ]
    draft.data = {"joints": joints, "models": [{"inputs": inputs}], "actions": actions}
    if export.rate:
        draft.data["rate"] = export.rate
    draft.todo += [
        f"{origin}: the output {tensor.key} has no known kind, so nothing is sent for it. Check that it drives nothing."
        for tensor in export.outputs
        if tensor.kind not in (*_TARGETS, *GAINS)
    ]
    return draft


def _term(tensor: LeappTensor, key: str, export: LeappExport, names: dict[str, str], draft: Draft) -> Data:
    what = f"{tensor.size} values of {tensor.connection or tensor.kind or 'no stated kind'}"
    if tensor.kind == _TWIST_KIND:
        if len({t.connection or t.name for t in export.inputs if t.kind == _TWIST_KIND}) > 1:
            return {"term": Unknown(f"it takes {what}, one of several velocity commands. {_FROM_TOPIC}")}
        return _ordered(tensor, "velocity_command", _TWIST)
    if tensor.kind.startswith("command/") or tensor.connection.startswith("command:"):
        return {"term": Unknown(f"it takes {what}. Use the term `command`, and give `command.size`.")}
    read = tensor.connection.rpartition(":")[2]
    if tensor.kind in _JOINT_TERMS and _is_robots(tensor, export) and read in ("", _JOINT_TERMS[tensor.kind]):
        return {"term": _JOINT_TERMS[tensor.kind], "joints": [names[name] for name in _joints(tensor)]}
    if tensor.kind not in _BODY_TERMS or not _is_robots(tensor, export):
        return {"term": Unknown(f"it takes {what}, which is none of the robot's own signals. {_FROM_TOPIC}")}
    name, elements, properties = _BODY_TERMS[tensor.kind]
    term = _ordered(tensor, name, elements)
    if tensor.connection:
        if read not in properties:
            term = {
                "term": Unknown(
                    f"it takes {what}, which is of another frame or body than {properties[0]}. {_FROM_TOPIC}"
                )
            }
    elif name == "orientation":
        draft.warnings.append(
            f"{tensor.key} names no body. It is taken for the base's rotation into the world."
        )
    elif term["term"] == name:
        term["term"] = Unknown(
            f"the export does not say which body or frame {tensor.key} is of. If it is the base's {name}, in the "
            f"base's own frame: --set {key}.terms.0.term={name}"
        )
    return term


def _ordered(tensor: LeappTensor, term: str, elements: list[str]) -> Data:
    """The term with its values in the tensor's order. Only x, y, z may go without saying."""
    stated = tensor.elements or (_XYZ if elements == _XYZ else [])
    if len(stated) != tensor.size or not set(stated) <= set(elements):
        return {
            "term": Unknown(
                f"{tensor.key} has {tensor.size} values named {stated}, where `{term}` gives {elements}. {_FROM_TOPIC}"
            )
        }
    return {"term": term} | (
        {} if stated == elements else {"select": [elements.index(name) for name in stated]}
    )
