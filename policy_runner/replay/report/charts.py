"""Line charts and the mode strip as inline SVG. The page's style sheet colours them by class."""

import math
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from policy_runner.core.state import Array
from policy_runner.replay.request import Change

_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 12, 8, 20
_LARGEST = 1e12


def line_chart(
    curves: Mapping[str, tuple[Array, Array]],
    span: tuple[float, float],
    mark: float | None,
    label: str,
    size: tuple[int, int] = (360, 150),
) -> str:
    """`curves` are times and values by CSS class. `mark` is a time to point out."""
    width, height = size
    values = np.concatenate([values for _, values in curves.values()])
    values = values[np.abs(values) < _LARGEST]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    margin = 0.05 * (high - low) if high - low > 1e-9 * abs(high) else 0.1 * abs(high) or 0.1
    low, high = low - margin, high + margin

    def y(value: float) -> float:
        return _TOP + (high - value) / (high - low) * (height - _TOP - _BOTTOM)

    parts = _time_axis(span, width, height)
    for tick in _ticks(low, high, 4):
        parts.append(f'<path class="grid" d="M{_LEFT} {y(tick):.1f}H{width - _RIGHT}"/>')
        parts.append(f'<text x="{_LEFT - 5}" y="{y(tick) + 3:.1f}" text-anchor="end">{tick:.4g}</text>')
    for name, (times, series) in curves.items():
        steps, pen_down = [], False
        for time, value in zip(times.tolist(), series.tolist(), strict=True):
            if drawable := abs(value) < _LARGEST:
                point = f"{_x(time, span, width):.1f} {y(value):.1f}"
                steps.append(f" {point}" if pen_down else f"M{point} {point}")
            pen_down = drawable
        if steps:
            parts.append(f'<path class="line {name}" d="{"".join(steps)}"/>')
    if mark is not None:
        parts.append(f'<path class="mark" d="M{_x(mark, span, width):.1f} {_TOP}V{height - _BOTTOM}"/>')
    return _svg(parts, size, label)


def mode_strip(changes: Sequence[Change], span: tuple[float, float], width: int) -> str:
    parts = _time_axis(span, width, 48)
    for change, end in zip(changes, [*(change.time for change in changes[1:]), span[1]], strict=True):
        left, right = _x(max(change.time, span[0]), span, width), _x(end, span, width)
        kind = "fault" if change.fault else escape(change.mode)
        parts.append(
            f'<rect class="{kind}" x="{left:.1f}" y="4" width="{max(right - left, 2):.1f}" height="24"/>'
        )
        if right - left > 50:
            parts.append(f'<text class="on" x="{left + 6:.1f}" y="20">{escape(change.mode)}</text>')
    return _svg(parts, (width, 48), "modes over time")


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
