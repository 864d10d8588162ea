"""A release folder as an ordinary bundle, held in memory."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from policy_runner.bundle.folder import Bundle, parse_contract
from policy_runner.core.errors import InputError
from policy_runner.policy.inference.model import OnnxModel
from policy_runner.policy.inference.runtime import Runtime
from policy_runner.sonic.config import check_width, read_config
from policy_runner.sonic.contract import Ports, contract_data
from policy_runner.sonic.files import CONFIG, DECODER, ENCODER, is_release, mixed_files, refuse_single_file
from policy_runner.sonic.probe import prove_layout
from policy_runner.tracking.loading import CLIP_FOLDER, find_clips

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Release(Bundle):
    """A bundle whose contract was derived from a SONIC release's config and models."""

    data: dict[str, Any]  # the contract, as `policy.yaml` would hold it
    warnings: list[str]

    @property
    def origin(self) -> str:
        return str(self.folder / CONFIG)


def read_release(folder: Path) -> Release | None:
    """For `Policy.load`: the release with its warnings logged, or None if the folder is none."""
    refuse_single_file(folder)
    release = open_release(folder) if is_release(folder) else None
    for warning in release.warnings if release else ():
        log.warning("%s", warning)
    return release


def open_release(folder: Path) -> Release:
    if not (folder / CONFIG).exists():
        raise InputError(
            f"{folder / CONFIG}: no such file. The models' widths do not say what their inputs mean. "
            "Download it from the same release."
        )
    config = read_config(folder / CONFIG)
    warnings = mixed_files(folder, config.full_attitude)
    ports = {DECODER: ports_of(OnnxModel(folder / DECODER, Runtime()))}
    check_width(config, config.decoder, folder / DECODER, ports[DECODER].width)
    if config.encoder:
        encoder = OnnxModel(folder / ENCODER, Runtime())
        ports[ENCODER] = ports_of(encoder)
        check_width(config, config.encoder, encoder.path, ports[ENCODER].width)
        config, moved = prove_layout(encoder, config)
        warnings += moved
    clips = find_clips(folder / CLIP_FOLDER) if (folder / CLIP_FOLDER).is_dir() else {}
    data = contract_data(config, ports, {name: str(path.relative_to(folder)) for name, path in clips.items()})
    return Release(folder, parse_contract(data, str(config.path)), data, warnings)


def ports_of(model: OnnxModel) -> Ports:
    if len(model.inputs) != 1 or len(model.outputs) != 1:
        raise InputError(
            f"{model.path}: it has the inputs {list(model.inputs)} and the outputs {list(model.outputs)}, "
            "where a SONIC model has one of each. Is it the right file?"
        )
    ((name, array),) = model.inputs.items()
    return Ports(name, array.size, *model.outputs)
