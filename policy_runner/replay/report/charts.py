"""Line charts and the mode strip as inline SVG. The page's style sheet colours them by class."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np

from policy_runner.core.state import Array
from policy_runner.replay.request import Change

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 16, 8, 20
_LARGEST = 1e12


@dataclass(frozen=True)
class TimeAxis:
    """What the charts of one view share: their span, and the times to point out, by CSS class. All in s."""

    span: tuple[float, float]
    marks: Mapping[str, Sequence[float]]


def line_chart(
    curves: Mapping[str, tuple[Array, Array]],
    axis: TimeAxis,
    label: str,
    size: tuple[int, int],
    *,
    include: Sequence[float] = (),
    tick_format: str = "{:.4g}",
) -> str:
    """`curves` are times and values by CSS class. The vertical range holds them, and `include`."""
    (width, height), span = size, axis.span
    values = np.concatenate([include, *(values for _, values in curves.values())])
    values = values[np.abs(values) < _LARGEST]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    margin = 0.05 * (high - low) if high - low > 1e-9 * abs(high) else 0.1 * abs(high) or 0.1
    low, high = low - margin, high + margin

    def y(value: float) -> float:
        return _TOP + (high - value) / (high - low) * (height - _TOP - _BOTTOM)

    parts = _time_axis(span, width, height)
    for tick in _ticks(low, high, 5):
        parts.append(f'<path class="grid" d="M{_LEFT} {y(tick):.1f}H{width - _RIGHT}"/>')
        text = tick_format.format(tick)
        parts.append(f'<text x="{_LEFT - 5}" y="{y(tick) + 3:.1f}" text-anchor="end">{text}</text>')
    for name, (times, series) in curves.items():
        steps, pen_down = [], False
        for time, value in zip(times.tolist(), series.tolist(), strict=True):
            if drawable := abs(value) < _LARGEST:
                point = f"{_x(time, span, width):.1f} {y(value):.1f}"
                steps.append(f" {point}" if pen_down else f"M{point} {point}")
            pen_down = drawable
        if steps:
            parts.append(f'<path class="line {name}" d="{"".join(steps)}"/>')
    return _svg([*parts, *_marks(axis, size)], size, label)


def mode_strip(changes: Sequence[Change], axis: TimeAxis, width: int) -> str:
    span = axis.span
    parts = _time_axis(span, width, 48)
    for change, end in zip(changes, [*(change.time for change in changes[1:]), span[1]], strict=True):
        if end < span[0] or change.time > span[1]:
            continue
        left, right = _x(max(change.time, span[0]), span, width), _x(min(end, span[1]), span, width)
        kind = "fault" if change.fault else escape(change.mode)
        parts.append(
            f'<rect class="{kind}" x="{left:.1f}" y="4" width="{max(right - left, 2):.1f}" height="24"/>'
        )
        if right - left > 50:
            parts.append(f'<text class="on" x="{left + 6:.1f}" y="20">{escape(change.mode)}</text>')
    return _svg([*parts, *_marks(axis, (width, 48))], (width, 48), "modes over time")


def _marks(axis: TimeAxis, size: tuple[int, int]) -> list[str]:
    parts, (start, end) = [], axis.span
    for name, times in axis.marks.items():
        places = dict.fromkeys(
            f"{_x(time, axis.span, size[0]):.1f}" for time in times if start <= time <= end
        )
        if places:
            lines = "".join(f"M{place} 0V{size[1] - _BOTTOM + 4}" for place in places)
            parts.append(f'<path class="mark {name}" d="{lines}"/>')
    return parts


def _svg(parts: Sequence[str], size: tuple[int, int], label: str) -> str:
    return f'<svg viewBox="0 0 {size[0]} {size[1]}" role="img" aria-label="{escape(label)}">{"".join(parts)}</svg>'


def _x(time: float, span: tuple[float, float], width: int) -> float:
    return _LEFT + (time - span[0]) / (span[1] - span[0] or 1.0) * (width - _LEFT - _RIGHT)


def _time_axis(span: tuple[float, float], width: int, height: int) -> list[str]:
    return [
        f'<text x="{_x(tick, span, width):.1f}" y="{height - 5}" text-anchor="middle">{tick:.6g} s</text>'
        for tick in _ticks(*span, width // 70)
    ]


def _ticks(low: float, high: float, most: int) -> list[float]:
    """Round numbers between the two."""
    if not high > low:
        return [low]
    unit = 10 ** math.floor(math.log10((high - low) / most))
    step = next(unit * factor for factor in (1, 2, 5, 10) if (high - low) / (unit * factor) <= most + 1e-9)
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
