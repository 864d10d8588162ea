"""What the launch files share. Only they import this."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from policy_runner.core.yaml_reader import parse_yaml

# Values that stay text, however they look.
_TEXT = ("policy", "robot", "record", "video")


def declare_arguments(descriptions: Mapping[str, str]) -> list[Any]:
    """Each is empty by default, which leaves the parameter to its file or its own default."""
    return [
        DeclareLaunchArgument(name, default_value="", description=text) for name, text in descriptions.items()
    ]


def given(context: Any, names: Sequence[str]) -> dict[str, Any]:
    """The arguments among `names` that were set, as parameter values."""
    texts = {name: context.launch_configurations.get(name, "") for name in names}
    return {name: _value(name, text) for name, text in texts.items() if text}


def _value(name: str, text: str) -> Any:
    if name in _TEXT:
        return text
    value = parse_yaml(text, f"launch argument {name}")
    # ROS has no arrays that mix integers and floats.
    return (
        [float(x) if isinstance(x, int) else x for x in value]
        if name == "command" and isinstance(value, list)
        else value
    )


def node(
    context: Any, executable: str, parameters: Mapping[str, Any], params_file: str = "", **options: Any
) -> Any:
    """One of our nodes. When it exits, the launch ends."""
    values = {
        name: ParameterValue(value, value_type=str) if isinstance(value, str) else value
        for name, value in parameters.items()
    }
    # launch_ros only warns about a missing file, and the robot would start on the default guards.
    files = [str(Path(params_file).expanduser().resolve(strict=True))] if params_file else []
    return Node(
        package="policy_runner",
        executable=executable,
        namespace=context.launch_configurations.get("namespace") or None,
        parameters=[*files, values],
        output="screen",
        on_exit=Shutdown(),
        **options,
    )
