"""Which topics of another controller's bag are the policy's inputs, and which holds its targets."""

from policy_runner.bags.reader import Bag
from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.errors import InputError
from policy_runner.interfaces.inputs import Inputs
from policy_runner.interfaces.interface import CommandDecoder, InterfaceSettings
from policy_runner.interfaces.table import DECODERS
from policy_runner.interfaces.topic_map import TOPIC_TYPES, TopicMap, has_name
from policy_runner.interfaces.unitree.lowstate import LowState
from policy_runner.interfaces.unitree.motors import choose_preset, find_motors
from policy_runner.replay.request import ReplayRequest


class BagTopics:
    """The node's `inputs` for a bag, and its `topics` by role."""

    def __init__(self, bag: Bag, robot: RobotSpec, request: ReplayRequest) -> None:
        self._bag, self._robot, self._request = bag, robot, request
        self._map = TopicMap(bag.topics, bag.path, request.topics)
        lowstate = (
            LowState(find_motors(robot, request.robot), bool(robot.legs)) if self._speaks_unitree() else None
        )
        if lowstate and any(topic.name == "/lowstate" for topic in bag.topics):
            self._map.remaps.setdefault("lowstate", "/lowstate")
        self.inputs = inputs = Inputs(robot, lowstate)
        self._roles = {role: TOPIC_TYPES[role] for role in DECODERS if role in request.topics}
        self._roles = {source.topic: source.types for source in inputs.sources} | self._roles
        optional = [*DECODERS, inputs.command.topic] if inputs.command and inputs.may_idle else DECODERS
        self.topics = self._map.resolve(self._roles, optional)
        for source in inputs.sources:
            if source.topic in self.topics:
                source.type = self.topics[source.topic].type

    def find_targets(self) -> tuple[str, CommandDecoder]:
        """The role of the targets, which joins `topics`, and their decoder."""
        request = self._request
        named = [role for role in DECODERS if request.topics.get(role)]
        self._map.remaps |= {role: topic.name for role, topic in self.topics.items()}
        for role in named or DECODERS:
            if not (fits := self._map.match({**self._roles, role: TOPIC_TYPES[role]})[role]):
                continue
            topic = self._map.only(role, fits)
            # Any array fits the type, so it takes a name or a joint order to make it a command.
            unordered = role == "commands" and not request.output_joints
            if unordered and not named and "command" not in topic.name:
                continue
            self.topics[role] = topic
            if unordered:
                raise InputError(
                    f"{topic.name} names no joints. Give the controller's order with --output-joints A,B,..."
                )
            preset = choose_preset(self._robot, request.robot) if role == "lowcmd" else ""
            settings = InterfaceSettings(output_joints=list(request.output_joints), robot=preset)
            return role, DECODERS[role](self._robot.joint_names, settings)
        raise self._map.error(
            "no recorded targets to compare with. Name them with --topic joint_targets=NAME "
            "(or lowcmd, joint_trajectory, commands), or use --against"
        )

    def _speaks_unitree(self) -> bool:
        remaps = self._request.topics
        if "lowstate" in remaps or "joint_states" in remaps:
            return bool(remaps.get("lowstate"))
        topics = [topic for topic in self._bag.topics if topic.count]
        types = {topic.type for topic in topics}
        standard = any(has_name(topic, "joint_states") for topic in topics) and TOPIC_TYPES["imu"][0] in types
        return not standard and not types.isdisjoint(TOPIC_TYPES["lowstate"])
