"""Finding out which slots each mode of an encoder really reads, by disturbing them and watching the token.

It cannot tell apart two neighbouring blocks that the same modes read: their order stays the config's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from policy_runner.core.errors import InputError
from policy_runner.policy.inference.model import OnnxModel
from policy_runner.sonic.blocks import ObservationBlock
from policy_runner.sonic.config import EncoderMode, SonicConfig, slices

_NOISE = (3.0, 100.0, 100.0)  # strong, as the token is quantised


def prove_layout(encoder: OnnxModel, config: SonicConfig) -> tuple[SonicConfig, list[str]]:
    """The config with its encoder blocks where the graph reads them, and a warning if any had to move."""
    if len(config.modes) < 2 or not any(block.is_mode for block in config.encoder):
        return config, []
    probe = _Probe(encoder, config)
    if probe.fits(config.encoder):
        return config, []
    if probe.reads_everything(config.encoder):  # the other modes' blocks are zeros, as the config asks
        return config, [
            f"{config.path}: {encoder.path.name} reads every block in every mode, unlike a published encoder, "
            "so it proves no layout. Using the config's."
        ]
    fitting = [order for order in _one_block_moved(config.encoder) if probe.fits(order)]
    if len(fitting) != 1:
        raise InputError(
            f"{config.path}: it does not describe {encoder.path.name}: {probe.describe(config.encoder)}. "
            "No single order of its blocks is proven. Use the config that came with this model."
        )
    listed, proven = slices(config.encoder), slices(fitting[0])
    moves = "; ".join(
        f"{name} at {place.start}:{place.stop}, not {listed[name].start}:{listed[name].stop}"
        for name, place in proven.items()
        if place != listed[name]
    )
    if _single_heading_first(fitting[0]) and not _single_heading_first(config.encoder):
        raise InputError(
            f"{config.path}: {encoder.path.name} reads {moves}. That is the layout of a model that sees the full "
            "attitude, where this config gives only the heading. Use the config that came with this model."
        )
    warning = f"{config.path}: {encoder.path.name} reads {moves}. Using the layout that the graph proves."
    return replace(config, encoder=fitting[0]), [warning]


def mode_slot(config: SonicConfig) -> int | None:
    return next((slices(config.encoder)[block.name].start for block in config.encoder if block.is_mode), None)


def _single_heading_first(blocks: Sequence[ObservationBlock]) -> bool:
    """Training exports the single frame before the many for the full attitude, and after them for the heading.

    Both kinds are 1751 wide, so only this shows v1.1's config beside an export of the default checkpoint.
    """
    sizes = [block.size for block in blocks if block.name.startswith("motion_anchor_orientation_heading")]
    return len(sizes) == 2 and sizes[0] < sizes[1]


def _one_block_moved(blocks: Sequence[ObservationBlock]) -> Iterator[list[ObservationBlock]]:
    """Each other order that keeps the mode in its place."""
    places = slices(blocks)
    seen = {tuple(places)}
    for index, block in enumerate(blocks):
        rest = [*blocks[:index], *blocks[index + 1 :]]
        for position in range(len(blocks)):
            order = [*rest[:position], block, *rest[position:]]
            moved = slices(order)
            if tuple(moved) not in seen and all(moved[b.name] == places[b.name] for b in blocks if b.is_mode):
                seen.add(tuple(moved))
                yield order


class _Probe:
    def __init__(self, encoder: OnnxModel, config: SonicConfig) -> None:
        self._encoder = encoder
        self._modes = config.modes
        (self._input,), (self._token, *_) = encoder.inputs.values(), encoder.outputs.values()
        self._random = np.random.default_rng(0)
        self._base = self._random.normal(0, 0.3, self._input.size)
        self._slot = mode_slot(config) or 0
        self._answers: dict[tuple[int, bytes], bool] = {}
        self._resting = {mode.mode_id: self._encode(mode, self._base) for mode in config.modes}

    def fits(self, blocks: Sequence[ObservationBlock]) -> bool:
        """Each mode reacts to nothing outside its blocks, and to each of them."""
        places = slices(blocks)
        read = [
            (mode, [places[b.name] for b in blocks if b.name in mode.required_observations and not b.is_mode])
            for mode in self._modes
        ]
        return not any(self._reacts(mode, own, outside=True) for mode, own in read) and all(
            self._reacts(mode, [place]) for mode, own in read for place in own
        )

    def reads_everything(self, blocks: Sequence[ObservationBlock]) -> bool:
        places = [slices(blocks)[block.name] for block in blocks if not block.is_mode]
        return all(self._reacts(mode, [place]) for mode in self._modes for place in places)

    def describe(self, blocks: Sequence[ObservationBlock]) -> str:
        problems = [
            f"mode {mode.name} {'ignores' if required else 'reads'} {place.start}:{place.stop} ({block.name})"
            for mode in self._modes
            for block, place in zip(blocks, slices(blocks).values(), strict=True)
            if not block.is_mode
            and (required := block.name in mode.required_observations) != self._reacts(mode, [place])
        ]
        return (
            ", ".join(problems[:6]) + (", and more" if problems[6:] else "") or "it reads the mode's padding"
        )

    def _reacts(self, mode: EncoderMode, places: Sequence[slice], outside: bool = False) -> bool:
        mask = np.full(self._base.size, outside)
        for place in places:
            mask[place] = not outside
        key = (mode.mode_id, mask.tobytes())
        if key not in self._answers:
            disturbed = (self._base + mask * self._random.normal(0, size, mask.size) for size in _NOISE)
            self._answers[key] = any(
                self._encode(mode, row) != self._resting[mode.mode_id] for row in disturbed
            )
        return self._answers[key]

    def _encode(self, mode: EncoderMode, row: np.ndarray) -> list[float]:
        self._input.flat[:] = row
        self._input.flat[self._slot] = mode.mode_id
        try:
            self._encoder.run()
        except Exception:
            raise InputError(
                f"{self._encoder.path}: it fails in the mode {mode.name} (id {mode.mode_id}). "
                "Use the config that came with this model."
            ) from None
        return self._token.ravel().tolist()
