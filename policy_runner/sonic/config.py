"""`observation_config.yaml`: the blocks of both models' inputs, and those that each encoder mode reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Annotated

from policy_runner.core.errors import InputError, suggest
from policy_runner.core.typed import Record, convert, doc
from policy_runner.core.yaml_reader import read_yaml
from policy_runner.sonic.blocks import TOKEN, ObservationBlock, parse_block

MAX_BLOCKS = 64


class _Entry(Record, frozen=True):
    name: str
    enabled: bool = True


class EncoderMode(Record, frozen=True):
    """One of `encoder_modes`: its number, and the blocks that the encoder reads in it."""

    name: str
    mode_id: Annotated[int, doc("number", ge=0, le=1000)]
    required_observations: list[str] = []


_Entries = Annotated[list[_Entry], doc("blocks", max_length=MAX_BLOCKS)]


class _Encoder(Record, frozen=True):
    dimension: Annotated[int, doc("values", ge=0, le=100_000)] = 0
    use_fp16: bool = False
    encoder_observations: _Entries = []
    encoder_modes: Annotated[list[EncoderMode], doc("modes", max_length=16)] | None = None


class _File(Record, frozen=True):
    observations: _Entries
    encoder: _Encoder | None = None


@dataclass(frozen=True)
class SonicConfig:
    """A release's checked config, with its enabled blocks in order."""

    path: Path
    decoder: list[ObservationBlock]
    encoder: list[ObservationBlock]  # empty where the decoder takes no token
    modes: list[EncoderMode]
    token_size: int

    @property
    def full_attitude(self) -> bool:
        """Whether the encoder sees the reference from the robot's whole attitude, not only its heading."""
        terms = [term for block in self.encoder for term in block.terms]
        return any(t["term"] == "reference_orientation" and "heading_only" not in t["params"] for t in terms)


def read_config(path: Path) -> SonicConfig:
    file = convert(read_yaml(path), _File, str(path))
    encoder = _Encoder()
    if any(entry.enabled and entry.name == TOKEN for entry in file.observations):
        encoder = file.encoder or encoder
        if not encoder.dimension or not any(entry.enabled for entry in encoder.encoder_observations):
            raise InputError(
                f"{path}: encoder: `{TOKEN}` needs its `dimension` and `encoder_observations`. "
                "Use the file that came with the models."
            )
    config = SonicConfig(
        path,
        _blocks(file.observations, encoder.dimension, f"{path}: observations"),
        _blocks(encoder.encoder_observations, 0, f"{path}: encoder.encoder_observations"),
        sorted(encoder.encoder_modes or (), key=lambda mode: mode.mode_id),
        encoder.dimension,
    )
    _check_modes(config)
    return config


def _blocks(entries: Sequence[_Entry], token_size: int, where: str) -> list[ObservationBlock]:
    names = [entry.name for entry in entries if entry.enabled]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{where}: '{name}' is listed twice. Remove one.")
    return [parse_block(name, token_size, where) for name in names]


def _check_modes(config: SonicConfig) -> None:
    where, names = f"{config.path}: encoder.encoder_modes", [block.name for block in config.encoder]
    modes = config.modes
    if not len({mode.name for mode in modes}) == len({mode.mode_id for mode in modes}) == len(modes):
        raise InputError(f"{where}: two modes have the same name or id. Give each its own.")
    for mode in modes:
        for name in mode.required_observations:
            if name not in names:
                raise InputError(
                    f"{where}: {mode.name} requires '{name}', which is not enabled. {suggest(name, names)}"
                )


def slices(blocks: Sequence[ObservationBlock]) -> dict[str, slice]:
    ends = accumulate(block.size for block in blocks)
    return {block.name: slice(end - block.size, end) for block, end in zip(blocks, ends, strict=True)}


def check_width(config: SonicConfig, blocks: Sequence[ObservationBlock], model: Path, width: int) -> None:
    if (total := sum(block.size for block in blocks)) != width:
        raise InputError(
            f"{config.path}: its observations add up to {total} values, but {model.name} takes {width}. "
            "Use the config that came with these models."
        )
