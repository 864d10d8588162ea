"""One episode as one HDF5 file. Every later release must read what `FORMAT` 1 wrote."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy_runner.core.errors import InputError, one_line, require
from policy_runner.core.state import Array
from policy_runner.dataset.sampling import SampleType
from policy_runner.dataset.targets import monte_carlo_returns

FORMAT = 1
SUFFIXES = (".h5", ".hdf5", ".he5")


@dataclass(frozen=True)
class Labels:
    """What is known of an episode besides its numbers. None is unstated."""

    success: bool | None = None
    demonstration: bool | None = None
    task: str | None = None


@dataclass(frozen=True)
class Episode:
    """A stretch of one policy's run. Row t of `actions` is the answer to row t of `proprio`."""

    source: str
    joint_names: tuple[str, ...]
    rate: float
    time: Array  # [T], s, on the bag's clock
    actions: NDArray[np.float32]  # [T, J], position targets
    proprio: NDArray[np.float32]  # [T, J], measured positions
    labels: Labels
    fault: str  # the cause, if one ended it

    @property
    def success(self) -> bool:
        return not self.fault and self.labels.success is not False

    @property
    def demonstration(self) -> bool:
        return self.success and bool(self.labels.demonstration)

    @property
    def kind(self) -> SampleType:
        return _kind(self.success, self.demonstration)

    @property
    def task(self) -> str:
        return _storable(self.labels.task or "")

    @property
    def id(self) -> str:
        """The same for the same run, whatever its bag is called and however it is labelled."""
        return digest([self.time, self.actions, self.proprio])


@dataclass(frozen=True, slots=True)
class EpisodeEntry:
    """What an index keeps of a file."""

    path: Path
    steps: int
    kind: SampleType
    task: str
    id: str


def digest(arrays: Iterable[NDArray[Any]]) -> str:
    result = hashlib.sha256()
    for array in arrays:
        result.update(f"{array.dtype.str}{array.shape}".encode())
        result.update(array.tobytes())
    return result.hexdigest()


def write_episode(path: Path, episode: Episode, discount: float) -> None:
    h5py = require("h5py", "dataset")
    # Built in memory, because HDF5 crashes the process after a write that fails.
    with h5py.File(path, "w", driver="core", backing_store=False) as file:
        file["actions"], file["proprio"], file["time"] = episode.actions, episode.proprio, episode.time
        file["returns"] = monte_carlo_returns(len(episode.time), float(episode.success), discount)
        file.attrs.update(
            format=FORMAT,
            success=episode.success,
            task_description=episode.task,
            demonstration=episode.demonstration,
            joint_names=list(map(_storable, episode.joint_names)),
            rate=episode.rate,
            discount=discount,
            fault=_storable(episode.fault),
            source=_storable(episode.source),
            id=episode.id,
        )
        file.flush()
        image = file.id.get_file_image()
    path.write_bytes(image)


def _storable(text: str) -> str:
    """HDF5 strings are UTF-8 without NUL, which file names and messages need not be."""
    return text.encode(errors="replace").decode().replace("\0", "")


@contextmanager
def open_episode(path: Path) -> Iterator[Any]:
    h5py = require("h5py", "dataset")
    try:
        with h5py.File(path, "r") as file:
            yield file
    except (OSError, KeyError) as error:
        raise InputError(
            f"{path}: not a readable episode ({one_line(error)}). Remove it, or copy it again."
        ) from None


def read_array(path: Path, key: str) -> NDArray[Any]:
    with open_episode(path) as file:
        values = file[key][()]
    if not np.isfinite(values).all():
        raise InputError(f"{path}: {key} holds NaN or infinity. Remove the episode.")
    return values


def episode_paths(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in SUFFIXES)


def list_episodes(folder: Path) -> list[EpisodeEntry]:
    """By file name, without reading any steps. Other tools' files with the same keys are accepted."""
    entries, first = [], None
    for path in episode_paths(folder):
        with open_episode(path) as file:
            entries.append(_entry(path, file))
            columns = (file["actions"].shape[1], file["proprio"].shape[1], *file.attrs.get("joint_names", ()))
        if columns != (first := first or columns):
            raise InputError(
                f"{path}: has other joints than {entries[0].path.name}. Keep one robot in a dataset."
            )
    if not entries:
        raise InputError(f"{folder}: holds no episode files ({', '.join(SUFFIXES)}). Check the path.")
    return entries


def _entry(path: Path, file: Any) -> EpisodeEntry:
    attributes = file.attrs
    if (version := attributes.get("format", FORMAT)) != FORMAT:
        raise InputError(
            f"{path}: has format {version}, and this release reads {FORMAT}. Update policy_runner."
        )
    shapes: list[Any] = [getattr(file[key], "shape", ()) for key in ("actions", "proprio")]
    if any(len(shape) != 2 for shape in shapes) or shapes[0][0] != shapes[1][0]:
        raise InputError(f"{path}: actions {shapes[0]} and proprio {shapes[1]} must be [T, A] and [T, P].")
    kind = _kind(_flag(path, attributes, "success"), _flag(path, attributes, "demonstration"))
    task, name = (_text(attributes.get(key, "")) for key in ("task_description", "id"))
    return EpisodeEntry(path, shapes[0][0], kind, task, name)


def _kind(success: bool, demonstration: bool) -> SampleType:
    return "failure_rollout" if not success else "demo" if demonstration else "success_rollout"


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _flag(path: Path, attributes: Any, key: str) -> bool:
    text = _text(attributes.get(key, False)).strip().lower()
    if text not in ("true", "1", "1.0", "false", "0", "0.0"):
        raise InputError(f"{path}: the attribute {key} is {text!r}. Make it True or False.")
    return text in ("true", "1", "1.0")
