"""The files of a release, and what ships with this package in place of what they lack."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from policy_runner.bundle.folder import CONTRACT_FILE
from policy_runner.core.errors import InputError
from policy_runner.core.files import DATA_DIR
from policy_runner.core.yaml_reader import read_yaml

ENCODER, DECODER, CONFIG = "model_encoder.onnx", "model_decoder.onnx", "observation_config.yaml"


def batch_name(file: str) -> str:
    return file.replace(".onnx", "_batch.onnx")


def is_release(path: Path) -> bool:
    """A folder with a `policy.yaml` is a bundle, whatever else it holds."""
    files = (ENCODER, DECODER, CONFIG)
    return any((path / name).exists() for name in files) and not (path / CONTRACT_FILE).exists()


def refuse_single_file(path: Path) -> None:
    names = (ENCODER, DECODER, batch_name(ENCODER), batch_name(DECODER), CONFIG)
    if path.name in names and path.is_file() and is_release(path.parent):
        raise InputError(
            f"{path}: is one file of a SONIC release, which runs only as a whole. "
            f"Name the folder that holds {ENCODER}, {DECODER} and {CONFIG}: {path.absolute().parent}"
        )


@cache
def constants() -> dict[str, Any]:
    return read_yaml(DATA_DIR / "sonic.yaml")


def mixed_files(folder: Path, full_attitude: bool = False) -> list[str]:
    """A warning if the files are known to come from different releases. Their shapes would not show it.

    `full_attitude` is the config's. With it, the one for a user's own exports is as wide as v1.1's.
    """
    sources = {}
    for file in (ENCODER, DECODER, CONFIG):
        digest = hashlib.sha256((folder / file).read_bytes()).hexdigest() if (folder / file).is_file() else ""
        for release, prefixes in constants()["releases"].items():
            if digest.startswith(prefixes[file]):
                sources[file] = release
    if full_attitude and sources.get(ENCODER) == "v1.1":
        sources.setdefault(CONFIG, "another, whose orientations are not `_heading`")
    if len(set(sources.values())) < 2:
        return []
    listed = ", ".join(f"{file} is from {release}" for file, release in sources.items())
    return [
        f"{folder}: mixed releases: {listed}. Each release has its own tokens, so the actions will be wrong. "
        "Download all three files from one release."
    ]
