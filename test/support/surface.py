"""The public surface as lines of text. A release keeps every line that an earlier one had."""

import ast
import importlib
import inspect
import json

import typer

from support import bundles, unitree
from support.environment import ROOT

MODULES = ("policy_runner", "policy_runner.bags", "policy_runner.dataset", "policy_runner.export")
_TRACKER = ["linear_velocity", "velocity_command", "reference_orientation"]
_CONTROLLER = {"output_joints": bundles.JOINTS}
NODES = {
    "joint_targets": ("policy_node", {"gamepad.enabled": True}),
    "forward_command": (
        "policy_node",
        {"output": "forward_command", "output_arrays": ["velocity", "effort", "kp", "kd"], **_CONTROLLER},
    ),
    "joint_trajectory": (
        "policy_node",
        {"output": "joint_trajectory", "position_only": True, "dry_run": True},
    ),
    "unitree": ("policy_node", {"output": "unitree"}),
    "sim_node": ("sim_node", {"lock_step": True}),
}


def python_names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if not inspect.isclass(value):
                yield from _signature(path, value)
                continue
            yield path
            if not issubclass(value, Exception) and name != "Policy":  # a Policy comes from `load`
                yield from _signature(path, value)
            for member in (member for member in vars(value) if not member.startswith("_")):
                yield f"{path}.{member}"
                if inspect.isroutine(method := getattr(value, member)):
                    yield from _signature(f"{path}.{member}", method)


def _signature(path, function):
    parameters = inspect.signature(function).parameters.values()
    yield f"{path} requires ({', '.join(each.name for each in parameters if each.default is each.empty)})"
    for position, each in enumerate(parameters):
        place = "by keyword" if each.kind is each.KEYWORD_ONLY else f"at {position}"
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"{path}({each.name}{default}) {place}"


def flags():
    from policy_runner.cli import commands as runner
    from policy_runner.cli import exporting

    commands = {
        f"policy-runner {name}": each for name, each in typer.main.get_command(runner.app).commands.items()
    }
    commands["policy-export"] = typer.main.get_command(exporting.app)
    for name, command in commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        yield f"{name} needs {sum(each.required for each in arguments)} arguments"
        for option in (each for each in command.params if each not in arguments):
            form = "" if option.is_flag else " VALUE" + "..." * option.multiple
            yield from (f"{name} {flag}{form}" for flag in (*option.opts, *option.secondary_opts))


def launch_words():
    """Every string that could name an argument, in a launch file or in a shared table that it unpacks.

    Reading them needs no `launch`.
    """
    shared = ast.parse((ROOT / "policy_runner" / "ros" / "launching.py").read_text())
    tables = {each.targets[0].id: each.value for each in shared.body if isinstance(each, ast.Assign)}
    for path in sorted((ROOT / "launch").glob("*.launch.py")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        used = [node.id for node in nodes if isinstance(node, ast.Name) and node.id in tables]
        for node in [*nodes, *(key for name in used for key in tables[name].keys)]:
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.isidentifier():
                yield f"{path.name} {node.value}"


def node_names(graph, folder, setup):
    """Start one of `NODES`, and return a function that lists what the ROS graph knows of it so far."""
    from rcl_interfaces.srv import GetParameters, ListParameters
    from rclpy.parameter import parameter_value_to_python

    executable, given = NODES[setup]
    if setup == "unitree":
        given = {**given, "policy": unitree.write_unitree_bundle(folder / "go2", "go2")}
    elif executable == "policy_node":
        data = bundles.contract(_TRACKER, reference={"standing": True})
        given = {**given, "policy": bundles.write_bundle(folder / "tracker", data, 12)}
    graph.start(executable, **given)
    graph.wait(lambda: "ready" in graph.log)
    name, parameters = "policy_runner" if executable == "policy_node" else executable, []
    if setup in ("joint_targets", "sim_node"):
        names = graph.call_service(f"{name}/list_parameters", ListParameters).result.names
        request = GetParameters.Request(names=names)
        values = graph.call_service(f"{name}/get_parameters", GetParameters, request).values
        for key, value in zip(names, map(parameter_value_to_python, values), strict=True):
            default = "" if key in given else f" = {json.dumps(value, default=list)}"
            parameters.append(f"parameter {key}{default}")
    kinds = {
        "publishes": graph.node.get_publisher_names_and_types_by_node,
        "subscribes to": graph.node.get_subscriber_names_and_types_by_node,
        "serves": graph.node.get_service_names_and_types_by_node,
    }
    graph.wait(lambda: name in graph.node.get_node_names())
    return lambda: [
        *parameters,
        *(f"{verb} {topic} {types[0]}" for verb, find in kinds.items() for topic, types in find(name, "/")),
    ]
