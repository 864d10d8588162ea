"""Blocks of readings as the `terms` of a model input."""

import math
from dataclasses import dataclass
from itertools import groupby

from policy_runner.export.configs.draft import Data, Unknown
from policy_runner.export.from_run.blocks import Block
from policy_runner.export.from_run.clips import term_clip
from policy_runner.export.from_run.clocks import Wave
from policy_runner.export.from_run.copies import FILLS
from policy_runner.export.from_run.numbers import close, digits, shortest, spans
from policy_runner.export.from_run.signals import JOINT_TERMS, Signal
from policy_runner.export.from_run.slots import Reading

UNEXPLAINED = (
    "nothing in the runs explains it. Record what it is computed from, under the run file's usual keys, or as "
    "an array of your own, which then comes from a topic of that name."
)
_OPEN_FILL = (
    "the runs begin at zero, so they do not show whether the history starts as `zeros` or as the "
    "`first_frame`. Record a run that starts with the robot away from its default pose."
)


@dataclass(frozen=True)
class TermContext:
    """What terms need to know beyond their own slots."""

    joint_names: tuple[str, ...]
    origins: dict[int, float]  # by joint: what the `_rel` terms subtract
    sizes: dict[str, int]  # of each term that is not by joint; an `input` goes by its name


def write_terms(blocks: list[Block], context: TermContext) -> list[Data]:
    """Each term states its history in full. What is open is an `Unknown` that names the slots."""
    waves = [reading.wave for block in blocks for reading in block.readings if reading.wave]
    everywhere = _agreed([fills for block in blocks for fills in block.fills])
    terms: list[Data] = []
    after_frames = False
    for whole in blocks:
        # The contract would interleave two neighbouring stacks of frames, so the second goes age by age.
        is_frames = len(whole.ages) > 1 and len(_split(whole)) > 1
        for block in whole.frames() if is_frames and after_frames else [whole]:
            for first, count in _split(block):
                readings, where = block.readings[first : first + count], spans(block.slots_of(first, count))
                term = _term(readings, waves, context)
                if doubt := readings[0].doubt or ("" if readings[0].term else UNEXPLAINED):
                    need = Unknown(f"{where}: {doubt}")
                    term = term | {"standing": need} if readings[0].wave else {"term": need}
                if any(block.ages):
                    fill = _agreed(block.fills[first : first + count]) or _agreed(block.fills) or everywhere
                    if not fill and all(map(_starts_at_zero, readings)):
                        fill = "zeros"
                    history = _ages(block.ages)
                    history["layout"] = "frame" if is_frames and len(block.ages) > 1 else "term"
                    need = Unknown(f"{where}: {_OPEN_FILL} The rest of this history is {history}.")
                    term["history"] = history | {"fill": fill} if fill else need
                terms.append(term)
        after_frames = is_frames and not after_frames
    return terms


def _agreed(fills: list[frozenset[str]]) -> str | None:
    """The one fill that all of them allow. A value that begins at zero allows both."""
    allowed = FILLS.intersection(*fills)
    return min(allowed) if len(allowed) == 1 else None


def _starts_at_zero(reading: Reading) -> bool:
    return reading.constant == 0.0 or (reading.term == "last_action" and not reading.line.shift)


def _ages(ages: list[int]) -> Data:
    rising = sorted(ages)
    stride = rising[1] if len(ages) > 1 else 0
    if (
        not stride
        or rising != list(range(0, stride * len(ages), stride))
        or ages not in (rising, rising[::-1])
    ):
        return {"ages": list(ages)}
    order = "newest_first" if ages == rising else "oldest_first"
    return {"length": len(ages), **({"stride": stride} if stride > 1 else {}), "order": order}


def _split(block: Block) -> list[tuple[int, int]]:
    """(first, count) of each run of readings that one term can give."""

    def kind(at: int) -> tuple[object, ...]:
        reading = block.readings[at]
        detail = reading.wave.clock if reading.wave else reading.source and reading.source.variant
        return reading.term, detail, reading.doubt, reading.standing is None

    parts = []
    for _, group in groupby(range(len(block.readings)), kind):
        members = list(group)
        first = members[0]
        for at in members[1:]:
            readings = block.readings[first : at + 1]
            is_repeat = readings[-1].source and readings[-1].source in [each.source for each in readings[:-1]]
            if is_repeat or not FILLS.intersection(*block.fills[first : at + 1]) or _clip(readings) is None:
                parts.append((first, at - first))
                first = at
        parts.append((first, members[-1] + 1 - first))
    return parts


def _clip(readings: list[Reading]) -> Data | None:
    return term_clip([reading.line for reading in readings])


def _term(readings: list[Reading], waves: list[Wave], context: TermContext) -> Data:
    term: Data = {"term": readings[0].term}
    if readings[0].constant is not None:
        values = [reading.constant for reading in readings]
        term["params"] = {"value": values if len(values) > 1 else values[0]}
    elif readings[0].wave:
        term |= _clock([reading.wave for reading in readings if reading.wave], waves)
    elif readings[0].source:
        term |= _signal(readings, [reading.source for reading in readings if reading.source], context)
    if readings[0].standing is not None:
        shown = [reading.standing for reading in readings]
        term["standing"] = shown if len(set(shown)) > 1 else shown[0]
    return term


def _signal(readings: list[Reading], sources: list[Signal], context: TermContext) -> Data:
    name, variant, indices = sources[0].term, sources[0].variant, [source.index for source in sources]
    lines = [reading.line for reading in readings]
    offsets = [line.offset if line.scale else 0.0 for line in lines]
    term: Data = {}
    if name in ("joint_pos", "previous_target") and (
        any(offsets) or not any(map(context.origins.get, indices))
    ):
        origins = [context.origins[index] for index in indices]
        term["term"] = f"{name}_rel"
        offsets = [
            shortest(offset - origin, 1e-7) if line.scale and not close(offset, origin) else 0.0
            for line, offset, origin in zip(lines, offsets, origins, strict=True)
        ]
    if name in JOINT_TERMS:
        term["joints"] = [context.joint_names[index] for index in indices]
    elif name == "euler_angles":
        term["params"] = {"axes": "".join("rpy"[index] for index in indices)}
    elif indices != list(range(context.sizes[variant if name == "input" else name])):
        term["select"] = indices
    if name == "input":
        term["params"] = {"name": variant}
    elif variant == "positive_w":
        term["params"] = {variant: True}
    return term | {"offset": offsets, "scale": [line.scale for line in lines]} | (_clip(readings) or {})


def _clock(shown: list[Wave], everywhere: list[Wave]) -> Data:
    """The feet are those of the whole input, so that sines and cosines that lie apart name one clock."""
    clock = shown[0].clock
    feet: list[float] = []
    places = {}  # by a wave's offset: (1 for a cosine, the foot)
    for offset in sorted({wave.offset for wave in everywhere if wave.clock == clock}):
        foot = next((i for i, known in enumerate(feet) if close(known + 0.25, offset)), None)
        if foot is None:
            feet.append(0.0 if offset == 0.25 else offset)
        places[offset] = (int(foot is not None or offset == 0.25), len(feet) - 1 if foot is None else foot)
    period = shortest(1 / clock.frequency, 1e-12)
    params: Data = (
        {"period": period} if digits(period) < digits(clock.frequency) else {"frequency": clock.frequency}
    )
    optional = {
        "start": clock.start,
        "offsets": feet if feet != [0.0] else None,
        "frequency_gain": clock.gain,
        "max_frequency": clock.ceiling if math.isfinite(clock.ceiling) else None,
        "pause": clock.resume == "pauses",
    }
    params |= {key: value for key, value in optional.items() if value}
    if clock.resume == "restarts":
        params["restart"] = clock.restart
    select = [places[wave.offset][0] * len(feet) + places[wave.offset][1] for wave in shown]
    return {
        "params": params,
        **({"select": select} if select != list(range(2 * len(feet))) else {}),
        "offset": [-wave.shift / wave.amplitude + 0.0 for wave in shown],
        "scale": [wave.amplitude for wave in shown],
    }
