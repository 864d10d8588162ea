"""The episodes in a recording of ours, which holds each tick exactly."""

from array import array
from dataclasses import dataclass, field, replace

import numpy as np

from policy_runner.core.state import Event
from policy_runner.dataset.episode_file import Episode, Labels
from policy_runner.recorder.format import Step
from policy_runner.recorder.recording import Recording


@dataclass
class _Run:
    policy: str
    time: "array[float]" = field(default_factory=lambda: array("d"))
    rows: bytearray = field(default_factory=bytearray)  # float32 targets, then positions, for each tick
    labels: Labels = field(default_factory=Labels)
    fault: str = ""


def recorded_episodes(recording: Recording, warnings: list[str]) -> list[Episode]:
    """One for each unbroken stretch of one policy in `run`."""
    runs: list[_Run] = []
    running, before = None, -np.inf
    for step in recording:
        for event in step.frame.events:
            if event.kind == "label" and runs:
                runs[-1].labels = _labelled(runs[-1].labels, event)
        # A saved state follows a gap in the recording, and a jump back in time resets the policy.
        broken = step.state is not None or step.frame.time < before
        before = step.frame.time
        if running and (broken or step.mode != "run" or step.policy != running.policy):
            running.fault, running = step.fault, None
        if step.mode != "run" or not step.frame.step or step.command is None:
            continue
        row = np.concatenate([step.command.position, step.frame.joint_pos], dtype=np.float32)
        if not np.isfinite(row).all():
            running = None
            continue
        if running is None:
            runs.append(running := _Run(step.policy))
            _warn_of_lost_targets(step, warnings)
        running.time.append(step.time_ns * 1e-9)
        running.rows += row.tobytes()
    if running:
        warnings.append("it ends while the policy runs, so its last episode may be unfinished")
    return [_episode(recording, run) for run in runs]


def _labelled(labels: Labels, event: Event) -> Labels:
    if event.name == "task":
        return replace(labels, task=event.text)
    if event.name == "success":
        return replace(labels, success=bool(event.value))
    return replace(labels, demonstration=bool(event.value)) if event.name == "demonstration" else labels


def _warn_of_lost_targets(step: Step, warnings: list[str]) -> None:
    assert step.command is not None
    if step.command.velocity.any() or step.command.effort.any():
        warnings.append(
            f"{step.policy} also commands velocities or efforts, and `actions` holds only positions"
        )


def _episode(recording: Recording, run: _Run) -> Episode:
    actions, proprio = np.hsplit(np.frombuffer(run.rows, np.float32).reshape(len(run.time), -1), 2)
    source = recording.bag.path.name
    return Episode(
        source,
        recording.joint_names,
        recording.rate,
        np.array(run.time),
        actions,
        proprio,
        run.labels,
        run.fault,
    )
