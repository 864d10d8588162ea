"""`policy-runner dataset`: the episodes of bags are added to a dataset folder, all of them or none."""

import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import msgspec

from policy_runner.bags.locate import find_bags
from policy_runner.bags.reader import Bag
from policy_runner.core.errors import InputError, require, suggest
from policy_runner.core.files import atomic_folder, claim
from policy_runner.core.statistics_file import MANIFEST_FILE, read_json
from policy_runner.core.typed import Positive, Record, convert
from policy_runner.dataset.arguments import share
from policy_runner.dataset.episode_file import (
    FORMAT,
    Episode,
    EpisodeEntry,
    Labels,
    episode_paths,
    list_episodes,
    write_episode,
)
from policy_runner.dataset.from_recording import recorded_episodes
from policy_runner.dataset.from_topics import BagOptions, topic_episodes
from policy_runner.dataset.statistics_cache import dataset_update, updated_statistics
from policy_runner.dataset.targets import DISCOUNT
from policy_runner.recorder.recording import Recording, is_recording

_KIND = "policy_runner.dataset"
_MAX_RATE = 10_000


class Manifest(Record, frozen=True):
    """What all episodes of a dataset share."""

    kind: str
    format: int
    joint_names: list[str]
    rate: Positive
    discount: float


@dataclass(frozen=True)
class DatasetRequest:
    """The bags to add to the dataset at `output`, and how to read and label them."""

    bags: Sequence[Path]
    output: Path
    reading: BagOptions = field(default_factory=BagOptions)
    labels: Labels = field(default_factory=Labels)  # these win over the recorded ones
    discount: float | None = None
    relabel: bool = False
    force: bool = False


@dataclass(frozen=True)
class EpisodeReport:
    """One episode of the given bags, as the command reports it."""

    file: str
    source: str
    steps: int
    success: bool
    demonstration: bool
    task_description: str
    fault: str
    status: str  # added, relabelled or kept


@dataclass
class DatasetReport:
    """The episodes of the given bags, and the dataset's totals afterwards."""

    dataset: Path
    episodes: list[EpisodeReport] = field(default_factory=list)  # those of these bags
    total_episodes: int = 0
    total_steps: int = 0
    statistics: str = ""  # computed or reused
    statistics_of: str = ""  # demonstrations or all episodes
    warnings: list[str] = field(default_factory=list)


def build_dataset(request: DatasetRequest) -> DatasetReport:
    require("h5py", "dataset")
    _check_options(request)
    output, report = request.output, DatasetReport(request.output)
    with ExitStack() as stack:
        # Commands that add take turns. One that replaces is refused, or it would wipe out the other's episodes.
        # A dataset in a read-only folder cannot be replaced, and the claim inside it is enough.
        if not output.is_dir() or os.access(output.resolve().parent, os.W_OK):
            stack.enter_context(claim(output, wait=not request.force))
        manifest = _read_manifest(output)
        if manifest is None or request.force:
            _make_new(request, manifest is not None, report)
        else:
            _add(request, manifest, report)
    return report


def _make_new(request: DatasetRequest, replacing: bool, report: DatasetReport) -> None:
    output = request.output
    for bag in request.bags:
        if replacing and bag.resolve().is_relative_to(output.resolve()):
            raise InputError(
                f"{output}: holds the bag {bag}, so it is never replaced. Choose another folder."
            )
    with atomic_folder(output, overwrite=request.force) as folder:
        manifest = _write_episodes(request, None, [], folder, report)
        (folder / MANIFEST_FILE).write_text(json.dumps(msgspec.to_builtins(manifest), indent=4) + "\n")
        _write_statistics(folder, [], folder, report)


def _add(request: DatasetRequest, manifest: Manifest, report: DatasetReport) -> None:
    output = request.output
    with dataset_update(output) as scratch:
        known = list_episodes(output) if episode_paths(output) else []
        _write_episodes(request, manifest, known, scratch, report)
        _write_statistics(output, known, scratch, report)
    if known and report.statistics == "computed":
        report.warnings.append("the statistics are new: export a model with those that it was trained on")


def _check_options(request: DatasetRequest) -> None:
    rate, joints = request.reading.rate, request.reading.joints
    if rate is not None and not 0 < rate <= _MAX_RATE:
        raise InputError(f"--rate: {rate:g} is not a control rate. Give steps per second, up to {_MAX_RATE}.")
    if request.discount is not None:
        share("--discount", request.discount)
    if len(set(joints)) < len(joints):
        raise InputError("--joints: a joint is listed twice. Remove one.")
    if request.labels.demonstration and request.labels.success is False:
        raise InputError("--demo and --failure: a demonstration is a success. Leave one out.")


def _read_manifest(folder: Path) -> Manifest | None:
    path = folder / MANIFEST_FILE
    data = read_json(path) if path.is_file() else {}
    if data.get("kind") != _KIND:
        if folder.is_dir() and any(folder.iterdir()):
            raise InputError(
                f"{folder}: exists and is not a dataset, so it is left alone. Choose another folder."
            )
        return None
    if data.get("format") != FORMAT:
        raise InputError(
            f"{path}: has format {data.get('format')}, and this release reads {FORMAT}. Update policy_runner."
        )
    return convert(data, Manifest, str(path))


def _episodes(request: DatasetRequest, report: DatasetReport) -> Iterator[Episode]:
    options = request.reading
    stated = {key: value for key, value in asdict(request.labels).items() if value is not None}
    for path in dict.fromkeys(found for given in request.bags for found in find_bags(given)):
        warnings: list[str] = []
        with Bag(path) as bag:
            if is_recording(bag):
                recording = Recording(bag)
                if options.rate is not None and not math.isclose(options.rate, recording.rate):
                    raise InputError(f"{path}: was recorded at {recording.rate:g} Hz. Leave --rate out.")
                episodes = recorded_episodes(recording, warnings)
            else:
                episodes = topic_episodes(bag, options, warnings)
        warnings += [] if episodes else ["the policy never runs in it"]
        report.warnings += [*bag.warnings, *(f"{path}: {warning}" for warning in dict.fromkeys(warnings))]
        for episode in episodes:
            episode = replace(episode, labels=replace(episode.labels, **stated))
            yield _in_order(episode, options.joints) if options.joints else episode


def _in_order(episode: Episode, joints: Sequence[str]) -> Episode:
    for name in joints:
        if name not in episode.joint_names:
            raise InputError(f"{episode.source}: has no joint '{name}'. {suggest(name, episode.joint_names)}")
    columns = [episode.joint_names.index(name) for name in joints]
    actions, proprio = episode.actions[:, columns], episode.proprio[:, columns]
    return replace(episode, joint_names=tuple(joints), actions=actions, proprio=proprio)


def _fitted(episode: Episode, manifest: Manifest) -> Episode:
    if not math.isclose(episode.rate, manifest.rate):
        raise InputError(
            f"{episode.source}: runs at {episode.rate:g} Hz, and the dataset at {manifest.rate:g}. Use another folder."
        )
    if extra := [name for name in episode.joint_names if name not in manifest.joint_names]:
        raise InputError(
            f"{episode.source}: has joints that the dataset lacks ({', '.join(extra)}). "
            "Choose the dataset's with --joints, or use another folder."
        )
    return _in_order(episode, manifest.joint_names)


def _write_episodes(
    request: DatasetRequest,
    manifest: Manifest | None,
    known: Sequence[EpisodeEntry],
    folder: Path,
    report: DatasetReport,
) -> Manifest:
    """Write into `folder` the files that are new or change. The first episode settles a missing manifest."""
    if manifest and request.discount not in (None, manifest.discount):
        raise InputError(
            f"--discount: {request.output} uses {manifest.discount:g}. Leave it out, or pass --force."
        )
    by_id, done = {entry.id: entry for entry in known}, set()
    numbers = [int(m[1]) for entry in known if (m := re.fullmatch(r"episode_(\d+)", entry.path.stem))]
    number = max(numbers, default=-1)
    for episode in _episodes(request, report):
        discount = DISCOUNT if request.discount is None else request.discount
        manifest = manifest or Manifest(_KIND, FORMAT, list(episode.joint_names), episode.rate, discount)
        episode = _fitted(episode, manifest)
        if (name := episode.id) in done:
            continue
        done.add(name)
        if old := by_id.get(name):
            file, status = old.path.name, _status_of_known(episode, old, request.relabel)
        else:
            number += 1
            file, status = f"episode_{number:06d}.h5", "added"
        if status != "kept":
            write_episode(folder / file, episode, manifest.discount)
        labels = episode.success, episode.demonstration, episode.task
        report.episodes.append(
            EpisodeReport(file, episode.source, len(episode.time), *labels, episode.fault, status)
        )
    if manifest is None or not report.episodes:
        raise InputError(
            f"no episode to write: {'; '.join(report.warnings)}. Record a run in the mode `run`."
        )
    return manifest


def _status_of_known(episode: Episode, old: EpisodeEntry, relabel: bool) -> str:
    if (episode.kind, episode.task) == (old.kind, old.task):
        return "kept"
    if not relabel:
        raise InputError(
            f"{old.path}: already holds this episode of {episode.source}, as a {old.kind} with the task "
            f"'{old.task}'. Pass --relabel to change that."
        )
    return "relabelled"


def _write_statistics(
    dataset: Path, known: Sequence[EpisodeEntry], scratch: Path, report: DatasetReport
) -> None:
    """Of the dataset as it will be, once the files in `scratch` have joined it."""
    new = list_episodes(scratch) if episode_paths(scratch) else []
    by_name = {entry.path.name: entry for entry in (*known, *new)}
    entries = [by_name[name] for name in sorted(by_name)]
    files = updated_statistics(dataset, entries)[1]
    for name, text in files.items():
        (scratch / name).write_bytes(text)
    report.total_episodes, report.total_steps = len(entries), sum(entry.steps for entry in entries)
    report.statistics = "computed" if files else "reused"
    report.statistics_of = "demonstrations" if any(e.kind == "demo" for e in entries) else "all episodes"
