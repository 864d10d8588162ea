"""A recording of ours: its own frames, through the whole Supervisor."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from policy_runner.bags.reader import Bag
from policy_runner.control.settings import Settings
from policy_runner.core.errors import InputError, one_line
from policy_runner.core.state import Frame, Snapshot
from policy_runner.core.typed import convert
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.loading import load_policies, load_policy
from policy_runner.recorder.format import bundle_hash
from policy_runner.recorder.recording import Recording
from policy_runner.replay.frame_source import Arrivals, FrameSource
from policy_runner.replay.replayers import Sample, SupervisorReplayer, TickResult
from policy_runner.replay.request import ReplayRequest


class RecordedFrames(FrameSource):
    """The `FrameSource` of a recording."""

    def __init__(self, bag: Bag, request: ReplayRequest, against: Path | None) -> None:
        if request.start or request.end is not None:
            raise InputError(f"{bag.path}: a recording replays whole, as it is. Leave out --start and --end.")
        self._recording = recording = Recording(bag)
        self._report = request.report
        self.joint_names = recording.joint_names
        self.topics: dict[str, str] = {}
        self.arrivals: dict[str, Arrivals] = {}
        self.warnings = []
        settings = convert(recording.header.settings, Settings, str(bag.path), "settings")
        policies = self._match_bundles(request.bundles)
        self.replayer = SupervisorReplayer(policies, self.joint_names, settings)
        self.against = None
        if against:
            others = load_policies(request.bundles[1:], self._load)
            first = next(name for name, policy in policies.items() if policy is self._first)
            others[self._given_as[first]] = self._load(against)
            self.against = self.replayer.with_policies(
                {name: others[self._given_as[name]] for name in policies}
            )

    def samples(self) -> Iterator[Sample]:
        bag, time, begun = self._recording.bag, 0.0, False
        for step in self._recording:
            time = (step.time_ns - bag.start) * 1e-9
            if step.state is None and not begun:
                raise InputError(
                    f"{bag.path}: its first step, which holds the state, is missing. Use the original."
                )
            if step.state is not None:
                self._check_state(step.state)
                if begun:
                    self.warnings.append(f"steps before {time:.2f} s were lost while recording")
            begun = True
            if self._report:
                self._note_arrivals(step.frame, time)
            rows = None if step.command is None else step.command.rows
            yield Sample(
                step.time_ns, step.frame, TickResult(rows, step.mode, step.policy, step.fault), step.state
            )
        for arrivals in self.arrivals.values():
            arrivals.silent_until(time)

    def _load(self, path: Path) -> LoadedPolicy:
        """As the node did: the thread count and provider decide the last bit."""
        policies = self._recording.header.policies
        recorded = next((policy for policy in policies if policy.name == path.name), policies[0])
        return load_policy(path, recorded.threads, recorded.provider, allow_fallback=True)

    def _match_bundles(self, paths: Sequence[Path]) -> dict[str, LoadedPolicy]:
        """The given bundles under their recorded names: matched by content, by name, then by order."""
        header = self._recording.header
        given = load_policies(paths, self._load)
        if len(given) != len(header.policies):
            raise InputError(
                f"{self._recording.bag.path}: recorded with {', '.join(p.name for p in header.policies)}, "
                f"but {len(given)} bundle(s) are given. Give one for each, the further ones with --policy."
            )
        self._first = next(iter(given.values()))
        hashes = {name: bundle_hash(loaded.bundle) for name, loaded in given.items()}
        self._given_as: dict[str, str] = {}
        for same_content, same_name in ((True, True), (True, False), (False, True), (False, False)):
            for policy in header.policies:
                for name in [name for name in given if name not in self._given_as.values()]:
                    if (hashes[name] == policy.sha256, name == policy.name) == (same_content, same_name):
                        self._given_as.setdefault(policy.name, name)
        policies = {}
        for policy in header.policies:
            name = self._given_as[policy.name]
            loaded = policies[policy.name] = given[name]
            if not math.isclose(1 / loaded.period, header.rate):
                raise loaded.bundle.error("rate", f"the recording is at {header.rate:g} Hz. Give its bundle.")
            if hashes[name] != policy.sha256:
                self.warnings.append(
                    f"{loaded.bundle.folder} is not the bundle that was recorded as '{policy.name}'"
                )
            elif loaded.runtime.threads != policy.threads:
                self.warnings.append(
                    f"'{policy.name}' ran on {policy.threads} threads, so the last bits may differ"
                )
        return policies

    def _check_state(self, state: Snapshot) -> None:
        """A damaged state must be named as that, not fail somewhere in a tick."""
        try:
            self.replayer.restore_state(state)
        except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
            raise InputError(
                f"{self._recording.bag.path}: its saved state is damaged ({one_line(error)}). Use the original."
            ) from None

    def _note_arrivals(self, frame: Frame, time: float) -> None:
        ages = {
            "joint_states": max(frame.joint_age),
            "imu": frame.imu_age,
            "odom": frame.odom_age,
            "cmd_vel" if self._recording.header.command == "velocity" else "command": frame.command_age,
            **frame.input_ages,
        }
        for name, age in ages.items():
            if math.isfinite(age):
                arrivals = self.arrivals.setdefault(name, Arrivals())
                if time - age > arrivals.last + 1e-6:
                    arrivals.add(time - age)
