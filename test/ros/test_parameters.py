"""Parameter files and arguments, as ROS's own parser hands them to the nodes."""

import subprocess
import sys

import pytest
import yaml


def dump(graph, node):
    """The node's parameters, nested and written as `ros2 param dump` does it."""
    from rcl_interfaces.srv import GetParameters, ListParameters
    from rclpy.parameter import parameter_value_to_python

    names = sorted(graph.call_service(f"{node}/list_parameters", ListParameters).result.names)
    request = GetParameters.Request(names=names)
    values = graph.call_service(f"{node}/get_parameters", GetParameters, request).values
    tree = {}
    for name, value in zip(names, values, strict=True):
        *groups, leaf = name.split(".")
        group = tree
        for each in groups:
            group = group.setdefault(each, {})
        group[leaf] = parameter_value_to_python(value)
    return yaml.dump({f"/{node}": {"ros__parameters": tree}}, default_flow_style=False)


def dump_of(ros, folder, executable, *arguments, **parameters):
    with ros.open_graph(folder) as graph:
        child = graph.start(executable, *map(str, arguments), **parameters)
        graph.wait(lambda: "ready:" in graph.log or child.process.poll() is not None)
        assert child.process.poll() is None and "unknown" not in graph.log, graph.log
        return dump(graph, "policy_runner" if executable == "policy_node" else executable)


@pytest.mark.parametrize("executable", ["policy_node", "sim_node"])
def test_a_dump_is_a_parameter_file(ros, walker, tmp_path, executable):
    if executable == "sim_node":
        pytest.importorskip("mujoco")
    given = {"policy": walker, "guards__tilt__limit": 45} if executable == "policy_node" else {"push": 1e-7}
    (file := tmp_path / "dump.yaml").write_text(first := dump_of(ros, tmp_path, executable, **given))
    assert "policies: []" in first
    assert dump_of(ros, tmp_path, executable, "--params-file", file) == first


@pytest.mark.parametrize("by_file", [False, True], ids=["ros2 run", "ros2 launch"])
def test_arguments_beat_every_section_of_an_earlier_file(ros, walker, tmp_path, by_file):
    (file := tmp_path / "robot.yaml").write_text(
        "/**: {ros__parameters: {ramp_time: 3.0, blend_time: 0.1}}\n"
        "/**/policy_runner: {ros__parameters: {dry_run: false, ramp_time: 4.0}}\n"
        "policy_runner: {ros__parameters: {dry_run: false, policies: [missing]}}\n"
    )
    (last := tmp_path / "launch.yaml").write_text("/**: {ros__parameters: {dry_run: true, policies: []}}")
    arguments = ["--params-file", last] if by_file else ["-p", "dry_run:=true", "-p", "policies:=[]"]
    text = dump_of(ros, tmp_path, "policy_node", "--params-file", file, *arguments, policy=walker)
    values = yaml.safe_load(text)["/policy_runner"]["ros__parameters"]
    assert [values[name] for name in ("dry_run", "policies", "ramp_time", "blend_time")] == [True, [], 4, 0.1]


def test_null_is_no_value_only_where_a_parameter_may_have_none(ros, tmp_path):
    (file := tmp_path / "dump.yaml").write_text(
        "/n: {ros__parameters: {limit: null, name: 'null', axes: []}}"
    )
    program = """
import msgspec, rclpy
from policy_runner.core.typed import Record
from policy_runner.ros.parameters import create_node, declare
class Example(Record, frozen=True):
    limit: float | None = None
    name: str = ""
    axes: list[int] = msgspec.field(default_factory=lambda: [1])
rclpy.init()
print(declare(create_node("n"), Example))
"""
    command = [sys.executable, "-c", program, "--ros-args", "--params-file", file]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.stdout == "Example(limit=None, name='null', axes=[])\n", done.stderr


def test_a_later_file_cannot_undo_a_dry_run(ros, tmp_path):
    (file := tmp_path / "robot.yaml").write_text("/**/n: {ros__parameters: {dry_run: false, limit: 2}}")
    program = """
import rclpy
from policy_runner.core.typed import Record
from policy_runner.ros.parameters import create_node, declare
class Example(Record, frozen=True):
    dry_run: bool = False
    limit: int = 0
rclpy.init()
print(declare(create_node("n"), Example))
"""
    rules = ["-p", "dry_run:=Y", "-p", "limit:=1"]
    command = [sys.executable, "-c", program, "--ros-args", *rules, "--params-file", file]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.stdout == "Example(dry_run=True, limit=2)\n", done.stderr
