"""What the launch files share. Only they import this.

apt's `ros2` runs on the system's Python, so this and all that it imports may use only what package.xml declares.
"""

import difflib
import re
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, Shutdown
from launch.event_handlers import OnExecutionComplete
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from policy_runner.core.errors import InputError, PolicyRunnerError
from policy_runner.core.files import check_readable
from policy_runner.core.yaml_reader import parse_yaml
from policy_runner.ros.stop_flag import stop_with_this_process

# The node's parameters that every launch file for a real robot takes as arguments.
ROBOT_PARAMETERS = {
    "policies": "More bundles to switch to, as [a, b].",
    "dry_run": "Compute everything, but publish commands only under ~/debug/.",
    "threads": "Inference threads: a count, or auto.",
    "provider": "cpu, cuda, tensorrt or auto.",
    "base_velocity": "Where the base's linear velocity comes from: odom, or estimate from legs and IMU.",
    "record": "A folder that gets a recording of the whole run.",
}
# Values that stay text, however they look.
_TEXT = ("policy", "robot", "record", "video")
# launch_ros writes these without quotes, and ROS then reads them as booleans and numbers.
_LETTERS = {"y": True, "n": False}
_NOT_TEXT = re.compile(r"(?i)y|n|nan|inf|infinity|[-+]?[\d.]+(e[-+]?\d+)?")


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
        return f"./{text}" if _NOT_TEXT.fullmatch(text) else text
    value = _LETTERS.get(text.lower(), parse_yaml(text, f"launch argument {name}"))
    if value is None:
        raise InputError(
            f"launch argument {name}: '{text}' is no value. Give one, or leave the argument out."
        )
    if isinstance(value, list) and any(isinstance(x, float) for x in value):
        return [float(x) if isinstance(x, int) else x for x in value]  # ROS has no arrays that mix the two
    return value


def node(
    context: Any, executable: str, parameters: Mapping[str, Any], params_file: str = "", **options: Any
) -> Any:
    """One of our nodes. It ends with the launch, and the launch with it. `parameters` win over the file."""
    if executable == "policy_node":
        parameters = {**parameters, **_restraints(context)}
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


def _restraints(context: Any) -> dict[str, Any]:
    """Launch ignores arguments that a file does not declare. One that holds the robot back must not be lost.

    `autostart:=true` is not taken here: it may be meant for Nav2, in a launch file that includes ours.
    """
    for name in () if given(context, ["dry_run"]) else context.launch_configurations:
        if name != "dry_run" and difflib.get_close_matches(name.lower(), ["dry_run"], cutoff=0.8):
            raise InputError(f"launch argument '{name}' is unknown. Did you mean 'dry_run'?")
    return {"autostart": False} if given(context, ["autostart"]).get("autostart") is False else {}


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
