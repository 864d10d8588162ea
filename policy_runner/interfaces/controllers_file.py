"""The node's output settings, read from ros2_control's own parameter file so that nobody retypes an order.

A launch file calls this, so it may import only what package.xml declares.
"""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from policy_runner.core.errors import InputError, suggest
from policy_runner.core.files import check_readable
from policy_runner.core.yaml_reader import MAX_BYTES, parse_yaml

# The array that an interface takes. A gain may have any other name as well.
_ARRAYS = {
    **{name: name for name in ("position", "velocity", "acceleration", "effort")},
    "torque": "effort",
    **dict.fromkeys(("kp", "stiffness", "p_gain", "gain_p"), "kp"),
    **dict.fromkeys(("kd", "damping", "d_gain", "gain_d"), "kd"),
}


def read_controllers(
    path: Path, controllers: Mapping[str, str]
) -> tuple[dict[str, Any], list[tuple[str, str]]]:
    """Parameters and remappings for the node. `controllers` names one for `position`, and for any other array."""
    nodes = _read_nodes(path)
    for name in controllers.values():
        if "joints" not in nodes.get(name, {}):
            listing = [each for each, parameters in nodes.items() if "joints" in parameters]
            raise InputError(f"{path}: no controller '{name}' has `joints`. {suggest(name, listing)}")
    main = controllers["position"]
    joints = nodes[main]["joints"]
    if not (isinstance(joints, list) and joints and all(isinstance(joint, str) for joint in joints)):
        raise InputError(f"{path}: {main}.joints: expected a list of names. Write it as [hip, knee].")
    for array, name in controllers.items():
        if nodes[name]["joints"] != joints:
            raise InputError(f"{path}: {name}.joints: it differs from {main}'s. Give both one order.")
        interface = _interface(nodes, name)
        if _ARRAYS.get(interface.lower(), array if array in ("kp", "kd") else "") != array:
            raise InputError(
                f"{path}: {name} commands {interface or 'an unstated interface'}, but would get {array}. Name another."
            )
        if len(uses := [each for each, other in controllers.items() if other == name]) > 1:
            raise InputError(f"{path}: {name} would get {' and '.join(uses)}. Name a controller for each.")

    output = "joint_trajectory" if "command_interfaces" in nodes[main] else "forward_command"
    parameters: dict[str, Any] = {"output": output, "output_joints": joints}
    topic = "commands" if output == "forward_command" else output
    remappings = [(topic, f"{main}/{topic}")]
    if arrays := [array for array in controllers if array != "position"]:
        parameters["output_arrays"] = arrays
        remappings += [(f"{array}_commands", f"{controllers[array]}/commands") for array in arrays]
    return parameters, remappings


def controller_warnings(path: Path, position_controller: str) -> list[str]:
    """Settings under which the hardware would not get the policy's targets as they are."""
    nodes, warnings = _read_nodes(path), []
    manager = {**nodes.get("**", {}), **nodes.get("controller_manager", {})}
    enforced = manager.get("enforce_command_limits")
    if enforced or (enforced is None and os.environ.get("ROS_DISTRO") not in ("humble", "iron", "jazzy")):
        state = "true" if enforced else "true by default from Kilted on"
        warnings.append(
            f"{path}: controller_manager.enforce_command_limits is {state}. "
            "The manager then clamps targets to the URDF's limits, and deactivates a controller once a joint is "
            "0.0087 rad past one. Healthy policies go past them. Set it to false."
        )
    settings = nodes.get(position_controller, {})
    if any(value and fnmatchcase(key, "constraints.*.trajectory") for key, value in settings.items()):
        warnings.append(
            f"{path}: {position_controller}.constraints: with a `trajectory` tolerance the controller drops each "
            "target that is further than that from its joint, as a policy's targets are. Remove the tolerances."
        )
    return warnings


def _interface(nodes: dict[str, dict[str, Any]], name: str) -> str:
    """What a controller takes its numbers for."""
    if "command_interfaces" in nodes[name]:  # a trajectory controller takes positions, whatever it commands
        return "position"
    kind = nodes.get("controller_manager", {}).get(f"{name}.type") or nodes[name].get("type", "")
    package, group, _ = str(kind).partition("_controllers/JointGroup")
    return package if group else str(nodes[name].get("interface_name", ""))


def _read_nodes(path: Path) -> dict[str, dict[str, Any]]:
    check_readable(path, MAX_BYTES)
    return _nodes(parse_yaml(path.read_text("utf-8-sig", errors="replace"), str(path)))


def _nodes(tree: Any, name: str = "") -> dict[str, dict[str, Any]]:
    """Each node's parameters by its bare name, under whatever namespaces or wildcards."""
    if not isinstance(tree, dict):
        return {}
    own = tree.get("ros__parameters")
    nodes = {name.rpartition("/")[2]: _dotted(own)} if isinstance(own, dict) else {}
    for key, child in tree.items():
        for node, parameters in _nodes(child, str(key)).items():
            known = nodes.setdefault(node, {})
            if "joints" in known and parameters.get("joints", known["joints"]) != known["joints"]:
                raise InputError(
                    f"controllers_file: two controllers are named {node}. Give each robot a file."
                )
            known.update(parameters)
    return nodes


def _dotted(group: dict[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Parameters by their full names. To ROS, `a: {b: 1}` and `a.b: 1` are the same."""
    flat: dict[str, Any] = {}
    for key, value in group.items():
        flat |= _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
