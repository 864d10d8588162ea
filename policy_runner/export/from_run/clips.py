"""From the bounds that single values reached to the clip that a stack has for a whole term or action."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from policy_runner.core.state import Array
from policy_runner.export.from_run.lines import Line
from policy_runner.export.from_run.numbers import digits, shortest

Bounds = tuple[float, float]
OPEN: Bounds = (-math.inf, math.inf)


def shared_clip(reached: Sequence[Bounds], seen: Sequence[Bounds]) -> Bounds | None:
    """One clip for all values, or None. A side that nothing reached mirrors the other, if the runs allow."""
    low = max((bounds[0] for bounds in reached), default=-math.inf)
    high = min((bounds[1] for bounds in reached), default=math.inf)
    least, most = min(bounds[0] for bounds in seen), max(bounds[1] for bounds in seen)
    if _beyond(low, least) or _beyond(most, high):
        return None
    if low == -math.inf and high > 0 and not _beyond(-high, least):
        low = -high
    if high == math.inf and low < 0 and not _beyond(most, -low):
        high = -low
    return low, high


def term_clip(lines: Sequence[Line]) -> dict[str, object] | None:
    """A term's `clip` and `scale_first`, or None if no one clip gives all of its values."""
    lines = [line for line in lines if line.scale]
    if not any(line.is_clipped for line in lines):
        return {}

    def unscaled(line: Line, bounds: Bounds) -> Bounds:
        low, high = sorted(bound / line.scale for bound in bounds)
        slack = 4 * line.slack / abs(line.scale)
        return shortest(low, slack), shortest(high, slack)

    before = shared_clip(
        [unscaled(line, (line.low, line.high)) for line in lines],
        [unscaled(line, line.seen) for line in lines],
    )
    after = shared_clip([(line.low, line.high) for line in lines], [line.seen for line in lines])
    options = [(before, {}), (after, {"scale_first": True})]
    fitting = [(sum(map(digits, clip)), {"clip": list(clip), **keys}) for clip, keys in options if clip]
    return min(fitting, key=lambda option: option[0])[1] if fitting else None


def raw_clips(size: int, observed: Sequence[tuple[int, Line]], driving: Sequence[tuple[int, Line]]) -> Array:
    """[size, 2]: the bounds on the model's output, which `last_action` and the targets both show.

    Each pair is a value of the action and a line from it, to a slot or to a target.
    """
    seen = np.array([OPEN[::-1]] * size)
    for index, line in (*observed, *driving):
        low, high = _in_actions(line, line.seen)
        seen[index] = min(seen[index, 0], low), max(seen[index, 1], high)

    def bounds_from(lines: Sequence[tuple[int, Line]]) -> Array:
        bounds = np.array([OPEN] * size)
        for index, line in lines:
            low, high = _in_actions(line, (line.low, line.high))
            if not _beyond(low, seen[index, 0]):
                bounds[index, 0] = low
            if not _beyond(seen[index, 1], high):
                bounds[index, 1] = high
        return bounds

    bounds = bounds_from([*observed, *driving])
    reached = bounds[np.isfinite(bounds)]
    shared = shared_clip(bounds.tolist(), seen.tolist())
    # Joints at their own limits are no reason to clip the others.
    is_common = len(set(np.abs(reached))) < len(reached) and (
        any(line.is_clipped for _, line in observed) or unlike_joints_clipped([line for _, line in driving])
    )
    if shared and (is_common or all(digits(bound) <= 2 for bound in reached)):
        return np.array([shared] * size)
    return bounds_from(observed)


def unlike_joints_clipped(lines: Sequence[Line]) -> bool:
    """Joints of one default pose and scale, such as four knees, also meet their own limits at one action."""
    return len({(abs(line.scale), round(abs(line.shift), 4)) for line in lines if line.is_clipped}) > 1


def clip_behind_targets(lines: Sequence[Line]) -> float | None:
    """One limit on the size of all actions that gives the clips of these targets.

    A stack may clip the action for its targets alone, while `last_action` shows it whole.
    """
    lines = [line for line in lines if line.scale]
    reached = [_in_actions(line, (line.low, line.high)) for line in lines if line.is_clipped]
    sizes = [abs(bound) for bounds in reached for bound in bounds if math.isfinite(bound)]
    if not sizes:
        return None
    largest = max(abs(end) for line in lines for end in _in_actions(line, line.seen))
    return None if _beyond(largest, min(sizes)) else min(sizes, key=digits)


def with_action_limit(line: Line, limit: float) -> Line:
    """The line from an action to its target, clipped where the action is -`limit` and `limit`."""
    reach = abs(line.scale) * limit
    return replace(
        line, low=shortest(line.shift - reach, line.slack), high=shortest(line.shift + reach, line.slack)
    )


def _in_actions(line: Line, bounds: Bounds) -> Bounds:
    low, high = sorted(map(line.input_at, bounds))
    return low, high


def _beyond(a: float, b: float) -> bool:
    """Whether a > b by more than rounding."""
    return a > b + 2e-5 * max(1.0, min(abs(a), abs(b), 1e6))
