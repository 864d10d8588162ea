"""A run file in place of a bag: each row is one tick of the bare policy."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from policy_runner.bundle.run_file import RecordedRun, read_run
from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.errors import InputError
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.loading import load_policy
from policy_runner.policy.run_check import (
    Disagreement,
    first_disagreement,
    follow_action,
    recorded_commands,
    recorded_inputs,
    shares_action,
)
from policy_runner.policy.run_frames import run_frames
from policy_runner.policy.run_selftest import check_kept_runs
from policy_runner.replay.frame_source import FrameSource
from policy_runner.replay.replayers import PolicyReplayer, Sample, TickResult
from policy_runner.replay.request import DEFAULT_TOLERANCE, ReplayRequest


def is_run_file(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


class RunFrames(FrameSource):
    """The `FrameSource` of a run file."""

    def __init__(self, path: Path, request: ReplayRequest, against: Path | None) -> None:
        _check_options(path, request)
        self._run = run = read_run(path)
        if request.end is not None:
            self._run = run = run.head(max(2, int(np.sum(run.t - run.t[0] <= request.end + run.period / 2))))
        # An edit that breaks the bundle's own runs is what this replay is there to explain.
        self._policy = policy = load_policy(request.bundles[0], replay_runs=False)
        self._tolerance = request.tolerance
        self._needs = policy.needs
        self.joint_names = policy.joint_names
        self.topics, self.arrivals, self.warnings = {}, {}, []
        self.duration_ns = round(float(run.t[-1] - run.t[0]) * 1e9)
        named = {policy.bundle.folder.absolute().name: policy}
        self.replayer: PolicyReplayer = PolicyReplayer(named, self.joint_names)
        self.against = None
        if against:
            other = load_policy(against)
            if odd := sorted(set(other.joint_names) ^ set(policy.joint_names)):
                raise other.bundle.error(
                    "joints", f"it and {policy.bundle.origin} differ in {', '.join(odd)}."
                )
            self._needs = RobotSpec(named | {"against/": other}, guards_speed=False).needs
            self.against = PolicyReplayer({"against/": other}, self.joint_names)
        elif (
            not request.against and shares_action(policy, run) and run.action.shape[1] == policy.actions.size
        ):
            self.replayer = RunReplayer(named, self.joint_names, run)

    def samples(self) -> Iterator[Sample]:
        frames = run_frames(self._policy, self._run, self._needs)
        for frame, rows in zip(frames, recorded_commands(self._policy, self._run), strict=True):
            yield Sample(round(frame.time * 1e9), frame, TickResult(rows, known=~np.isnan(rows)))

    def disagreement(self) -> Disagreement | None:
        """The first difference on the whole way from sensors to targets."""
        found = first_disagreement(self._policy, self._run, self._tolerance)
        if not shares_action(self._policy, self._run):
            self.warnings.append(
                "the model gives the targets itself, so `obs` and `action` were not compared"
            )
        elif not any(each.key == "obs" for each in recorded_inputs(self._policy, self._run)):
            self.warnings.append(
                f"no model input has the {self._run.obs.shape[1]} values of `obs`, so it was not compared"
            )
        if found is None:
            check_kept_runs(self._policy)  # a bundle that would not load must not pass
        return found

    def sensor_order(self) -> Sequence[str]:
        return self._run.joint_names


class RunReplayer(PolicyReplayer):
    """The policy alone, going on from the run's own action for as long as the two agree."""

    def __init__(self, policies: Mapping[str, LoadedPolicy], names: Sequence[str], run: RecordedRun) -> None:
        super().__init__(policies, names)
        self._run = run

    def tick(self, sample: Sample) -> TickResult:
        result = super().tick(sample)
        if not result.fault:
            follow_action(self._loaded, self._run, self._loaded.steps - 1, DEFAULT_TOLERANCE)
        return result

    def with_policies(self, policies: Mapping[str, LoadedPolicy]) -> "RunReplayer":
        return RunReplayer(policies, self._names, self._run)


def _check_options(path: Path, request: ReplayRequest) -> None:
    for_bags = {
        "--policy": len(request.bundles) > 1,
        "--topic": request.topics,
        "--output-joints": request.output_joints,
        "--start": request.start,
        "--base-velocity": request.base_velocity != "odom",
    }
    for flag in filter(for_bags.get, for_bags):
        raise InputError(f"{path}: {flag} is for bags. A run file is replayed as it is, from its reset.")
