"""What the launch files share. Only they import this.

apt's `ros2` runs on the system's Python, so this and all that it imports may use only what package.xml declares.
"""

import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, Shutdown
from launch.event_handlers import OnExecutionComplete
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from policy_runner.core.errors import PolicyRunnerError
from policy_runner.core.files import check_readable
from policy_runner.core.yaml_reader import parse_yaml
from policy_runner.ros.stop_flag import stop_with_this_process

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
    if isinstance(value, list) and any(isinstance(x, float) for x in value):
        return [float(x) if isinstance(x, int) else x for x in value]  # ROS has no arrays that mix the two
    return value


def node(
    context: Any, executable: str, parameters: Mapping[str, Any], params_file: str = "", **options: Any
) -> Any:
    """One of our nodes. It ends with the launch, and the launch with it. `parameters` win over the file."""
    values = {name: _typed(value) for name, value in parameters.items()}
    files = [Path(params_file).expanduser().resolve()] if params_file else []
    for file in files:
        check_readable(file)  # launch_ros only warns, and the robot would start on the default guards
    options["additional_env"] = {**options.get("additional_env", {}), **stop_with_this_process()}
    action = Node(
        package="policy_runner",
        executable=executable,
        namespace=context.launch_configurations.get("namespace") or None,
        parameters=[*files, values],
        output="screen",
        on_exit=lambda event, context: _end_launch(context, executable, event.returncode),
        **options,
    )

    def check_started(event: Any, context: Any) -> None:
        if action.return_code is None and not context.is_shutdown:
            raise PolicyRunnerError(f"{executable} could not be started. Build the workspace again.")

    context.register_event_handler(OnExecutionComplete(target_action=action, on_completion=check_started))
    return action


def _typed(value: Any) -> Any:
    """launch_ros reads bare text as YAML once more, and cannot tell the type of an empty list."""
    if isinstance(value, str):
        return ParameterValue(value, value_type=str)
    return ParameterValue([]) if value == [] else value


def _end_launch(context: Any, executable: str, code: int) -> Any:
    interrupted = context.is_shutdown and code == -signal.SIGINT  # before it had its signal handlers
    if code and not interrupted:
        # Only an exception gives a launch an exit code other than 0. It stops the other nodes as well.
        raise PolicyRunnerError(f"{executable} ended with exit code {code}. Its own messages are above.")
    return None if context.is_shutdown else Shutdown(reason=f"{executable} has ended")
