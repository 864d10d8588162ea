"""The node that is about to run, as far as the checks need to know it."""

import re
from collections.abc import Mapping, Sequence

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.control.settings import GuardSettings
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.typed import convert
from policy_runner.interfaces.inputs import Inputs
from policy_runner.interfaces.interface import InterfaceSettings
from policy_runner.interfaces.table import build_interface
from policy_runner.interfaces.unitree.lowstate import LowState
from policy_runner.policy.loaded_policy import LoadedPolicy

_TOPIC_NAME = re.compile(r"(/[A-Za-z_]\w*)+", re.ASCII)


class NodeSetup:
    """`names` gives the full topic name for each of the node's own names, its roles."""

    def __init__(
        self,
        policy: LoadedPolicy,
        output: str = "joint_targets",
        *,
        robot: str = "",
        output_arrays: Sequence[str] = (),
        namespace: str = "",
        remaps: Mapping[str, str] | None = None,
    ) -> None:
        self.policy = policy
        self.robot, self.guards = RobotSpec({"policy": policy}), GuardSettings()
        # The node makes the operator confirm these. They change no topic, so nobody is asked here.
        is_controller = output in ("forward_command", "joint_trajectory")
        settings = {
            "output": output,
            "robot": robot,
            "output_arrays": list(output_arrays),
            "output_joints": list(self.robot.joint_names) * is_controller,
            "position_only": is_controller and "kp" not in output_arrays,
            "unlisted_motors": "damp",
        }
        interface = build_interface(self.robot, convert(settings, InterfaceSettings, "option"))
        self.inputs = Inputs(self.robot, interface.sensors)
        self.channels = interface.channels
        self.lowstate = interface.sensors if isinstance(interface.sensors, LowState) else None
        roles = [each.topic for each in self.inputs.sources] + [each.topic for each in self.channels]
        remaps = remaps or {}
        for role in remaps.keys() - set(roles):
            raise InputError(f"--topic {role}: this node has no topic '{role}'. {suggest(role, roles)}")
        self.names = {role: _full_name(namespace, remaps.get(role, role)) for role in roles}

    @property
    def command_topic(self) -> str:
        return self.names[self.channels[0].topic]

    def wanted(self) -> dict[str, Sequence[str]]:
        """The types to listen for on each topic, the joints' topic first."""
        wanted: dict[str, Sequence[str]] = {
            self.names[each.topic]: each.types for each in self.inputs.sources
        }
        if self.lowstate:  # the built-in controller keeps its publisher after it is released
            wanted[self.command_topic] = [self.channels[0].type]
        return wanted


def _full_name(namespace: str, name: str) -> str:
    full = name if name.startswith("/") else "/".join(["", *filter(None, namespace.split("/")), name])
    if not _TOPIC_NAME.fullmatch(full):
        raise InputError(f"'{full}' is no valid topic name. Check --namespace and --topic.")
    return full
