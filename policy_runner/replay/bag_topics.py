"""Which topics of another controller's bag feed the policy, and which hold its targets."""

from collections.abc import Sequence

from policy_runner.bags.reader import Bag, Topic
from policy_runner.control.supervisor import Supervisor
from policy_runner.core.errors import InputError
from policy_runner.interfaces import messages
from policy_runner.interfaces.inputs import Inputs
from policy_runner.interfaces.interface import InterfaceSettings
from policy_runner.interfaces.messages import JOINT_TRAJECTORY
from policy_runner.interfaces.table import INTERFACES
from policy_runner.interfaces.unitree.layout import FAMILIES
from policy_runner.interfaces.unitree.lowstate import LowState
from policy_runner.interfaces.unitree.motors import choose_preset, find_motors
from policy_runner.replay import targets
from policy_runner.replay.request import ReplayRequest

_LOW_STATES = [family.state_type for family in FAMILIES.values()]
_TARGET_ROLES = {
    "lowcmd": [family.command_type for family in FAMILIES.values()],
    "joint_targets": [messages.JOINT_STATE],
    "joint_trajectory": [JOINT_TRAJECTORY],
    "commands": [messages.FLOAT64_ARRAY],
}


class BagTopics:
    def __init__(self, bag: Bag, supervisor: Supervisor, request: ReplayRequest) -> None:
        self._bag, self._supervisor, self._request = bag, supervisor, request
        self._chosen = dict(request.topics)
        body = None
        if self._speaks_unitree():
            body = LowState(find_motors(supervisor.robot, request.robot))
            if any(topic.name == "/lowstate" for topic in bag.topics):  # /lf/lowstate is its slow copy
                self._chosen.setdefault("lowstate", "/lowstate")
        self.inputs = inputs = Inputs(supervisor.robot, body)
        self._roles: dict[str, Sequence[str]] = {source.topic: source.types for source in inputs.sources}
        self._optional = list(_TARGET_ROLES)
        if inputs.command and (
            supervisor.robot.needs.command == "velocity" or supervisor.policy.bundle.contract.command.idle
        ):
            self._optional.append(inputs.command.topic)
        self.topics = self._resolve([role for role in _TARGET_ROLES if role in self._chosen])
        for source in inputs.sources:
            if source.topic in self.topics:
                source.type = self.topics[source.topic].type

    def find_targets(self) -> tuple[Topic, targets.RecordedTargets]:
        named = [role for role in _TARGET_ROLES if self._chosen.get(role)]
        self._chosen |= {role: topic.name for role, topic in self.topics.items()}
        for role in named or _TARGET_ROLES:
            topic = self._resolve([role]).get(role)
            # Any array fits the type, so it takes a name or a joint order to make it a command.
            if topic and (
                role != "commands" or named or self._request.output_joints or "command" in topic.name
            ):
                self.topics[role] = topic
                policy, names = self._supervisor.policy, self._supervisor.robot.joint_names
                decode = self._decoder(role, topic, names)
                return topic, targets.RecordedTargets(decode, role == "joint_targets", policy, names)
        raise InputError(
            f"{self._bag.path}: no recorded targets to compare with. Name them with --topic joint_targets=NAME "
            f"(or lowcmd, joint_trajectory, commands), or use --against. The bag holds: {self._bag.describe()}."
        )

    def _resolve(self, target_roles: Sequence[str]) -> dict[str, Topic]:
        roles = {**self._roles, **{role: _TARGET_ROLES[role] for role in target_roles}}
        chosen = {
            role: name for role, name in self._chosen.items() if role in roles or role not in _TARGET_ROLES
        }
        return self._bag.resolve(roles, chosen, self._optional)

    def _speaks_unitree(self) -> bool:
        if "lowstate" in self._chosen or "joint_states" in self._chosen:
            return bool(self._chosen.get("lowstate"))
        topics = [topic for topic in self._bag.topics if topic.count]
        standard = any(topic.name.endswith("/joint_states") for topic in topics) and any(
            topic.type == messages.IMU for topic in topics
        )
        return not standard and any(topic.type in _LOW_STATES for topic in topics)

    def _decoder(self, role: str, topic: Topic, names: Sequence[str]) -> targets.Decoder:
        output = {"lowcmd": "unitree", "commands": "forward_command"}.get(role, role)
        if role == "commands" and not self._request.output_joints:
            raise InputError(
                f"{topic.name} names no joints. Give the controller's order with --output-joints A,B,..."
            )
        preset = choose_preset(self._supervisor.robot, self._request.robot) if role == "lowcmd" else ""
        settings = InterfaceSettings(output, list(self._request.output_joints), robot=preset)
        return INTERFACES[output].Decoder(names, settings).decode
