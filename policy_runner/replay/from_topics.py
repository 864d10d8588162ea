"""Any other bag: the node's input merging, sampled each period of bag time, into the bare policy."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from policy_runner.bags.reader import Bag
from policy_runner.bags.storage.blocks import Message
from policy_runner.control.guards import build_guards, build_start_checks, first_cause
from policy_runner.control.robot_spec import RobotSpec
from policy_runner.control.settings import GuardSettings
from policy_runner.core.errors import InputError
from policy_runner.interfaces.unitree.lowstate import LowState
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.loading import load_policies, load_policy
from policy_runner.replay.bag_topics import BagTopics
from policy_runner.replay.frame_source import Arrivals, FrameSource
from policy_runner.replay.replayers import EstimatingReplayer, PolicyReplayer, Sample
from policy_runner.replay.request import ReplayRequest
from policy_runner.replay.targets import RecordedTargets

# A longer silence is a step of the recorder's clock, perhaps by years, and is not ticked through.
_LONGEST_SILENCE_NS = 60 * 10**9


class TopicFrames(FrameSource):
    """The `FrameSource` of a bag of sensor topics."""

    def __init__(self, bag: Bag, request: ReplayRequest, against: Path | None) -> None:
        if len(request.bundles) > 1:
            raise InputError(f"{bag.path}: only a recording of ours can switch policies. Leave out --policy.")
        self._bag, self._request = bag, request
        policies = load_policies(request.bundles)
        others = {"against/": load_policy(against)} if against else {}
        estimating = request.base_velocity == "estimate"
        # The speed guard would demand velocities.
        robot = RobotSpec(policies | others, False, "estimate" if estimating else "odom")
        self._rate = robot.rate
        self._guards = build_guards(robot, GuardSettings())
        self._unseen = build_start_checks(robot, GuardSettings())[0]
        self.joint_names = robot.joint_names

        def replayer(named: dict[str, LoadedPolicy]) -> PolicyReplayer:
            return (
                EstimatingReplayer(named, robot) if estimating else PolicyReplayer(named, robot.joint_names)
            )

        self.replayer = replayer(policies)
        self.against = replayer(others) if against else None
        self.warnings = []

        found = BagTopics(bag, robot, request)
        self._inputs = inputs = found.inputs
        self._sources = {found.topics[s.topic].name: s for s in inputs.sources if s.topic in found.topics}
        self._channels = {(name, source.type) for name, source in self._sources.items()}
        self._commanded = inputs.command in self._sources.values()
        if inputs.command and not self._commanded:
            self.warnings.append(f"no {inputs.command.topic} is read, so the command stays idle")
        self._targets: RecordedTargets | None = None
        if estimating or (not request.against and (request.check or request.report)):
            try:
                role, decoder = found.find_targets()
                topic, (policy,) = found.topics[role], policies.values()
                self._targets = RecordedTargets(decoder, role == "joint_targets", policy)
                self._channels.add((topic.name, topic.type))
            except InputError:
                if request.check and not request.against:
                    raise
                if estimating:
                    self.warnings.append(
                        "no targets are read, so the estimate takes the replayed ones for the motors' commands"
                    )
        self.topics = {role: topic.name for role, topic in found.topics.items()}
        self.arrivals = {name: Arrivals() for name in self._sources} if request.report else {}

    def samples(self) -> Iterator[Sample]:
        """Each is held back one period, until the target that answers it has been read."""
        targets, held = self._targets, None
        if targets is None:
            yield from self._ticks()
        else:
            for sample in self._ticks():
                if held:
                    yield held._replace(recorded=targets.answer(held.time_ns, held.frame.stamp))
                held = sample
            if held:
                yield held._replace(recorded=targets.answer(held.time_ns, held.frame.stamp))
            self.warnings += targets.warnings()
        self._note_drops()

    def guard(self, sample: Sample) -> str:
        return first_cause(self._guards, sample.frame)

    def sensor_order(self) -> Sequence[str]:
        return list(self._inputs.sensors.seen_names)

    def _ticks(self) -> Iterator[Sample]:
        origin, frame = self._bag.start, self._inputs.frame
        push = {name: source.push for name, source in self._sources.items()}
        earliest = origin + round(self._request.start * 1e9)
        latest = math.inf if self._request.end is None else origin + round(self._request.end * 1e9)
        first: int | None = None  # the time of tick 0
        due, count, last, resumed = -1, 0, -1, False
        for batch in self._batches():
            for topic, _, time, data in batch:
                if topic not in push:
                    assert self._targets
                    self._targets.add((time, data))
                    continue
                if time > due:
                    if first is None and time > last >= earliest and not self._missing(last):
                        first, due, count = last, last, 0
                        self._note_late_start(first - earliest)
                    if first is not None:
                        jumped = time - last > _LONGEST_SILENCE_NS
                        while due < (last + 1 if jumped else time) and due <= latest:
                            yield Sample(due, frame((due - origin) * 1e-9), None, {} if resumed else None)
                            count, resumed = count + 1, False
                            due = first + round(count * 1e9 / self._rate)
                        if due > latest and time > latest + 2e9 / self._rate:
                            return
                        if jumped:
                            first, due, count, resumed = time, time, 0, True
                            self._note_jump(last, time)
                push[topic](data, (time - origin) * 1e-9)
                last = time
        if first is None:
            self._require_ready(last, earliest)
            due = last
        if due == last and due <= latest:
            yield Sample(due, frame((due - origin) * 1e-9), None, {} if resumed else None)

    def _batches(self) -> Iterator[list[Message]]:
        names = {name for name, _ in self._channels}
        mixed = any(
            topic.name in names and (topic.name, topic.type) not in self._channels
            for topic in self._bag.topics
        )
        for batch in self._bag.batches(names):
            if mixed:
                batch = [message for message in batch if message[:2] in self._channels]
            if self.arrivals:
                for topic, _, time, _ in batch:
                    if topic in self.arrivals:
                        self.arrivals[topic].add((time - self._bag.start) * 1e-9)
            yield batch
        for arrivals in self.arrivals.values():
            arrivals.silent_until(max(each.last for each in self.arrivals.values()))

    def _missing(self, time: int) -> str:
        frame, command = self._inputs.frame((time - self._bag.start) * 1e-9), self._inputs.command
        unheard = command and self._commanded and frame.command is None
        return self._unseen(frame) or (f"{command.topic}: nothing received" if command and unheard else "")

    def _require_ready(self, last: int, earliest: int) -> None:
        if self._request.start and 0 <= last < earliest:
            causes = "; ".join(["it has no input after --start", *self._bag.warnings])
            raise InputError(f"{self._bag.path}: {causes}. Give an earlier --start.")
        if missing := self._missing(last):
            self._note_drops()
            seen = ", ".join(self.sensor_order()) or "none"
            notes = [f"joints seen: {seen}"] if math.inf in self._inputs.frame(0.0).joint_age else []
            causes = "; ".join([missing, *notes, *self.warnings, *self._bag.warnings])
            raise InputError(
                f"{self._bag.path}: the policy never has all of its inputs: {causes}. Check the bundle and --topic."
            )

    def _note_late_start(self, delay_ns: int) -> None:
        if delay_ns > 10**9:
            self.warnings.append(f"the first {delay_ns * 1e-9:.1f} s are skipped: an input had not come yet")

    def _note_jump(self, before: int, after: int) -> None:
        self.warnings.append(
            f"no input for {(after - before) * 1e-9:.0f} s from {(before - self._bag.start) * 1e-9:.2f} s: "
            "that time is skipped, and the policy is reset"
        )

    def _note_drops(self) -> None:
        for name, source in self._sources.items():
            if source.dropped:
                dropped = f"{source.dropped} dropped: {source.drop_reason}"
                self.warnings.append(f"{name}: {dropped}")
                if self.arrivals:
                    self.arrivals[name].dropped = dropped
            if isinstance(source, LowState) and (problem := source.wrong_machine()):
                self.warnings.append(problem)
