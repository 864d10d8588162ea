"""One bag or run file, from its path to a Result."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from policy_runner.bags.reader import Bag
from policy_runner.core.errors import InputError
from policy_runner.core.files import atomic_file
from policy_runner.recorder.recording import is_recording
from policy_runner.replay.comparison import Comparison
from policy_runner.replay.frame_source import FrameSource
from policy_runner.replay.from_recording import RecordedFrames
from policy_runner.replay.from_run import RunFrames, is_run_file
from policy_runner.replay.from_topics import TopicFrames
from policy_runner.replay.npz_file import EarlierOutput, NpzWriter
from policy_runner.replay.replayers import TickResult
from policy_runner.replay.report.page import section
from policy_runner.replay.report.trace import Trace
from policy_runner.replay.request import Change, Difference, ReplayRequest, ReplayResult
from policy_runner.replay.suspects import find_suspect

_MAX_CHANGES = 200
_TOO_MANY = f"only the first {_MAX_CHANGES} changes of mode or fault are listed"
_PROGRESS_TICKS = 1000
_NUMBER = re.compile(r"-?\b(\d[\d.]*(e[-+]?\d+)?|nan|inf)\b")

Progress = Callable[[float], None]  # takes the share of the bag that is done


def replay_bag(request: ReplayRequest, path: Path, progress: Progress | None = None) -> ReplayResult:
    with ExitStack() as stack:
        stack.enter_context(np.errstate(invalid="ignore", over="ignore"))  # NaN is a finding here
        replay = _Replay(request, path, stack)
        replay.run(progress)
        return replay.conclude()


class _Replay:
    def __init__(self, request: ReplayRequest, path: Path, stack: ExitStack) -> None:
        self._request = request
        against = request.against
        from_file = (
            against is not None
            and (against.suffix == ".npz" or against.is_file())
            and against.suffix != ".yaml"
        )
        bundle = None if from_file else against
        self._source: FrameSource
        self._bag_warnings: list[str] = []
        if is_run_file(path):
            self._source = RunFrames(path, request, bundle)
            recording, self._start, self._end = False, 0, self._source.duration_ns
        else:
            bag = stack.enter_context(Bag(path))
            recording = is_recording(bag)
            self._source = (RecordedFrames if recording else TopicFrames)(bag, request, bundle)
            path, self._start, self._end, self._bag_warnings = bag.path, bag.start, bag.end, bag.warnings
        if recording and request.base_velocity != "odom":
            self._source.warnings.append("--base-velocity is not used: a recording has its own setting")
        names = self._source.joint_names
        self._earlier = EarlierOutput(against, names) if against and from_file else None
        self._result = ReplayResult(
            path,
            recording=recording,
            run_file=is_run_file(path),
            topics=self._source.topics,
            tolerance=request.tolerance,
        )
        self._comparison = None
        if recording or request.check or request.report or against:
            self._comparison = Comparison(self._result, self._source.replayer, names)
            self._result.compared_with = str(against or "the recorded targets")
            if isinstance(self._source, RunFrames) and not against:
                self._result.compared_with = "the run"
                self._result.disagreement = self._source.disagreement()
        self._trace = Trace(self._source) if request.report else None
        self._out = None
        if request.out:
            scratch = stack.enter_context(atomic_file(request.out, overwrite=request.overwrite))
            self._out = NpzWriter(scratch, names, self._start, stack)
        self._last = self._computed = 0
        self._standing: tuple[str, ...] = ()

    def run(self, progress: Progress | None) -> None:
        source, result, comparison, origin = self._source, self._result, self._comparison, self._start
        first = None
        for count, sample in enumerate(source.samples(), 1):
            time = (sample.time_ns - origin) * 1e-9
            first = time if first is None else first
            if comparison:
                comparison.before()
            replayed = source.replayer.tick(sample)
            if comparison:
                expected = source.against.tick(sample) if source.against else sample.recorded
                if self._earlier:
                    expected = None if replayed.rows is None else self._earlier.row(result.ticks)
                error = comparison.after(sample, time, expected, replayed)
                if self._trace:
                    self._trace.add(time, sample, expected, replayed, error)
                    if result.difference:
                        self._trace.note("first difference", result.difference.time)
            self._note_change(time, replayed, source.guard(sample))
            if replayed.rows is not None:
                result.ticks += 1
                if self._out:
                    self._out.add(sample.time_ns, replayed.rows)
            self._computed += result.recording or not replayed.fault
            self._last, result.seconds = sample.time_ns, time - first
            if progress and not count % _PROGRESS_TICKS:
                progress((sample.time_ns - origin) / max(1, self._end - origin))

    def conclude(self) -> ReplayResult:
        source, result, request = self._source, self._result, self._request
        if not self._computed:
            cause = result.changes[0].fault if result.changes else "it has no tick in that time"
            raise InputError(f"{result.bag}: the policy cannot run on it: {cause}")
        if self._earlier and self._earlier.count != result.ticks and not result.difference:
            counts, time = (self._earlier.count, result.ticks), (self._last - self._start) * 1e-9
            result.difference = Difference(min(counts), time, "", "number of ticks", *map(str, counts))
        if request.check and not result.compared and not result.difference:
            notes = "".join(f"; {warning}" for warning in source.warnings)
            raise InputError(
                f"{result.bag}: nothing to check: no tick has a target to compare with{notes}. "
                "Give a bag of the policy in control."
            )
        if 0 < result.compared < result.ticks and not result.difference:
            source.warnings.append(
                f"{result.ticks - result.compared} of {result.ticks} ticks have no recorded target"
            )
        warnings = [*self._bag_warnings, *source.replayer.warnings]
        if self._comparison and self._comparison.evidence:
            result.suspect = find_suspect(source, self._comparison.evidence)
        result.warnings = list(dict.fromkeys([*warnings, *source.warnings]))
        result.exit_code = int(request.check and not result.passed)
        if self._out:
            self._out.finish()
        if self._trace:
            result.html = section(result, self._trace, source)
        return result

    def _note_change(self, time: float, outcome: TickResult, guard: str) -> None:
        fault = guard or outcome.fault
        if fault and self._trace:
            self._trace.note("first fault", time)
        # A cause quotes its measurement, which differs on every tick and makes it no new cause.
        standing = (outcome.mode, outcome.policy, fault and _NUMBER.sub("", fault))
        if standing != self._standing:
            self._standing = standing
            if len(self._result.changes) < _MAX_CHANGES:
                self._result.changes.append(Change(time, outcome.mode, outcome.policy, fault))
            elif _TOO_MANY not in self._source.warnings:
                self._source.warnings.append(_TOO_MANY)
