"""Which files make up a bag, and which bags a folder holds."""

import os
import re
from pathlib import Path

from policy_runner.core.errors import InputError
from policy_runner.core.yaml_reader import read_yaml

METADATA_FILE = "metadata.yaml"
_EXTENSION = r"\.(db3|mcap|bag|bag\.active)(\.zstd)?"
_STORAGE_NAME = re.compile(r"(?P<bag>[^.].*?)(_\d+)?" + _EXTENSION)
# Newer rosbag2 writes {counter}_{prefix}_{timestamp}, and each file has the time at which it was opened.
_COUNTED_NAME = re.compile(r"(?P<counter>\d+)_(?P<bag>.+)_\d{4}([-_]\d\d){5}" + _EXTENSION)


def find_bags(path: Path) -> list[Path]:
    """`path` if it is a bag, and the bags directly in it, as in the flight recorder's folder."""
    if not path.is_dir():
        return [path]
    folders = [child for child in _children(path) if _is_readable_folder(child) and _is_bag_folder(child)]
    return sorted([*folders, *([path] if _is_bag_folder(path) else _storage_files(path))]) or [path]


def bag_files(path: Path) -> tuple[list[Path], list[str]]:
    """The storage files of one bag, and warnings about what is missing."""
    if path.name == METADATA_FILE and path.is_file():
        path = path.parent
    if not path.exists():
        raise InputError(f"{path}: no such bag. Give its folder, or a .mcap, .db3 or .bag file.")
    if not path.is_dir():
        return [path], []
    bags = [path] if _is_bag_folder(path) else find_bags(path)
    if len(bags) > 1:
        names = ", ".join(bag.name for bag in bags[:8]) + (", ..." if len(bags) > 8 else "")
        raise InputError(f"{path}: holds {len(bags)} bags ({names}). Give one of them.")
    if bags != [path]:
        return bag_files(bags[0])
    files = _storage_files(path)
    if not files:
        raise InputError(
            f"{path}: holds no .mcap, .db3 or .bag file. Give the folder that the recorder wrote."
        )
    try:
        metadata = read_yaml(path / METADATA_FILE)["rosbag2_bagfile_information"]
        listed = {Path(name).name for name in metadata["relative_file_paths"]}
    except (InputError, KeyError, TypeError):
        state = "unreadable" if (path / METADATA_FILE).exists() else "missing"
        return files, [f"{path}: {METADATA_FILE} is {state}; reading the files that are there"]
    ours = {_bag_name(name) for name in listed}
    files = [file for file in files if _bag_name(file.name) in ours] or files
    if _repeats_a_counter(files):  # another run with the same prefix was copied in
        files = [file for file in files if listed & {file.name, file.stem, f"{file.name}.zstd"}] or files
    present = {file.name.removesuffix(".zstd") for file in files}
    missing = sorted(name for name in listed if name.removesuffix(".zstd") not in present)
    return files, [f"{path}: {name} is missing; reading the rest" for name in missing]


def _is_readable_folder(path: Path) -> bool:
    return path.is_dir() and os.access(path, os.R_OK | os.X_OK)  # lost+found is not


def _children(folder: Path) -> list[Path]:
    try:
        return [child for child in folder.iterdir() if not child.name.startswith(".")]
    except OSError as error:
        raise InputError(f"{folder}: cannot be read ({error.strerror}). Check its permissions.") from None


def _bag_name(file_name: str) -> str:
    match = _COUNTED_NAME.fullmatch(file_name) or _STORAGE_NAME.fullmatch(file_name)
    return match["bag"] if match else ""


def _repeats_a_counter(files: list[Path]) -> bool:
    counters = [match["counter"] for file in files if (match := _COUNTED_NAME.fullmatch(file.name))]
    return len(set(counters)) < len(counters)


def _storage_files(folder: Path) -> list[Path]:
    files = [child for child in _children(folder) if _bag_name(child.name) and child.is_file()]
    # Beside its original, a compressed file may be only half written.
    files = [file for file in files if file.suffix != ".zstd" or file.with_suffix("") not in files]
    return sorted(files, key=lambda file: (len(file.name), file.name))


def _is_bag_folder(folder: Path) -> bool:
    files = _storage_files(folder)
    if any(".bag" in file.suffixes for file in files) and len(files) > 1:
        return False
    if (folder / METADATA_FILE).is_file():
        return True
    return len({_bag_name(file.name) for file in files}) == 1 and not _repeats_a_counter(files)
