"""The node that is about to run, as far as the checks need to know it."""

from collections.abc import Mapping, Sequence

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.control.settings import Settings
from policy_runner.core.typed import convert
from policy_runner.interfaces.inputs import Inputs
from policy_runner.interfaces.interface import InterfaceSettings
from policy_runner.interfaces.table import build_interface
from policy_runner.interfaces.topic_map import Topic, TopicMap, full_names
from policy_runner.interfaces.unitree.lowstate import LowState
from policy_runner.policy.loaded_policy import LoadedPolicy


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
        base_velocity: str = "odom",
    ) -> None:
        self.policy = policy
        control = convert({"base_velocity": base_velocity}, Settings, "option")
        self.robot = RobotSpec({"policy": policy}, base_velocity=control.base_velocity)
        self.guards = control.guards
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
        self._namespace, self._remaps = namespace.strip("/"), remaps or {}
        self.names = full_names(roles, namespace, self._remaps)
        self.needs_remap: set[str] = set()  # roles that a bag holds under another name than the node's

    def find_in_bag(self, topics: Sequence[Topic]) -> None:
        """Find the inputs that the bag lacks under the node's names as replay does, within the namespace."""
        held = {(f"/{topic.name.strip('/')}", topic.type) for topic in topics if topic.count}
        lacking = {
            source.topic: source.types
            for source in self.inputs.sources
            if source.topic not in self._remaps
            and not any((self.names[source.topic], kind) in held for kind in source.types)
        }
        prefix = f"/{self._namespace}/" if self._namespace else "/"
        free = [
            Topic(name, kind, 1)
            for name, kind in held
            if name.startswith(prefix) and name not in self.names.values()
        ]
        for role, fits in TopicMap(free, "", {}).match(lacking).items():
            if len(fits) == 1:  # the check `topics` offers several as near misses
                self.names[role] = fits[0].name
                self.needs_remap.add(role)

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
