"""One column of a run as another one, scaled, shifted and clipped.

Correlation only makes the short list. Gravity and a Euler angle correlate to 1e-6 at small tilt, so what
decides is the residual, which for the true reading is float32 rounding.
"""

import math
from dataclasses import dataclass

import numpy as np

from policy_runner.core.state import Array
from policy_runner.export.from_run.numbers import FLOAT32, roundings, shortest
from policy_runner.export.from_run.rows import Mask

ROUNDING = 16 * FLOAT32  # of a value's size: what a short float32 computation may lose
_SHORT_LIST = 1e-4  # of a column's size
_CLEARLY_WORSE = 2.0  # times the best residual
_DISTINCT_FOR_CLIP = 4  # two values lie on any line, and a third may by chance


@dataclass(frozen=True)
class Line:
    """y = clip(scale * x + shift, low, high). A bound that the run never reached is infinite."""

    scale: float
    shift: float
    low: float = -math.inf
    high: float = math.inf
    error: float = 0.0  # the residual's RMS
    slack: float = 0.0  # how far the shift may move before the residual shows it
    seen: tuple[float, float] = (0.0, 0.0)  # the range of y

    @property
    def offset(self) -> float:
        """The x at which y is zero."""
        return shortest(-self.shift / self.scale, self.slack / abs(self.scale))

    def input_at(self, y: float) -> float:
        """The x that gives `y` before any clip."""
        x = (y - self.shift) / self.scale
        return shortest(x, 4 * self.slack / abs(self.scale)) if math.isfinite(x) else x

    @property
    def is_clipped(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)


def correlation(ys: Array, xs: Array) -> Array:
    """[Y, X]: Pearson's r of each pair of columns, 0 where one is constant."""
    ys, xs = ys - ys.mean(axis=0), xs - xs.mean(axis=0)
    return ys.T @ xs / np.maximum(np.outer(np.linalg.norm(ys, axis=0), np.linalg.norm(xs, axis=0)), 1e-30)


def fit_columns(ys: Array, xs: Array, sizes: Array) -> list[dict[int, Line]]:
    """For each column of `ys` [N, Y], the columns of `xs` [N, X] that give it exactly, with their lines.

    `sizes` [X] is the size of the numbers that each x was computed from, which sets its rounding.
    """
    inside = off_the_ends(ys)
    listed = _nearly_linear(ys, xs, np.ones_like(inside)) | _nearly_linear(ys, xs, inside)
    fits = []
    for y, candidates in zip(ys.T.copy(), listed, strict=True):
        lines = {int(i): fit_line(y, xs[:, i].copy(), sizes[i]) for i in np.flatnonzero(candidates)}
        fits.append({index: line for index, line in lines.items() if line})
    return fits


def best_of(lines: dict[int, Line]) -> list[int]:
    """Those that the run cannot tell from the best one. A clip or a shift counts against a reading."""
    for is_plain in (lambda line: not line.is_clipped, lambda line: line.offset == 0.0):
        least = min((line.error for line in lines.values()), default=0.0)
        floor = 0.1 * FLOAT32 * max((abs(end) for line in lines.values() for end in line.seen), default=0.0)
        lines = {i: line for i, line in lines.items() if line.error <= _CLEARLY_WORSE * least + floor}
        lines = {i: line for i, line in lines.items() if is_plain(line)} or lines
    return list(lines)


def fit_line(y: Array, x: Array, size: float) -> Line | None:
    """The line with the shortest numbers that gives `y` from `x` up to rounding."""
    if line := _straight(y, x, size):
        return line
    low, high = float(y.min()), float(y.max())
    inside = off_the_ends(y)
    if len(np.unique(y[inside])) < _DISTINCT_FOR_CLIP or not (line := _straight(y[inside], x[inside], size)):
        return None
    free = line.scale * x + line.shift
    limit = _limit(y, line.scale, size)
    if np.abs(np.clip(free, low, high) - y).max() > limit:
        return None
    return Line(
        line.scale,
        line.shift,
        shortest(low, line.slack) if free.min() < low - limit else -math.inf,
        shortest(high, line.slack) if free.max() > high + limit else math.inf,
        line.error,
        line.slack,
        (low, high),
    )


def off_the_ends(values: Array) -> Mask:
    """Where each column is at neither its least nor its largest value, so that no clip can have acted."""
    margin = ROUNDING * np.abs(values).max(axis=0)
    return (values > values.min(axis=0) + margin) & (values < values.max(axis=0) - margin)


def _limit(y: Array, scale: float, size: float) -> float:
    return ROUNDING * (float(np.abs(y).max()) + abs(scale) * size)


def _straight(y: Array, x: Array, size: float) -> Line | None:
    centred = x - x.mean()
    if not np.ptp(x) or not np.ptp(y):
        return None
    slope = float(centred @ (y - y.mean()) / (centred @ centred))
    worst = float(np.ptp(y - slope * x)) / 2
    if not slope or worst > _limit(y, slope, size):
        return None
    # Shorter numbers may cost as much again as the rounding that this column really shows.
    allowed = 2 * worst + FLOAT32 * (float(np.abs(y).max()) + abs(slope) * float(np.abs(x).max()))
    allowed = min(allowed, 2 * _limit(y, slope, size))
    seen = (float(y.min()), float(y.max()))
    for scale in roundings(float(x @ y / (x @ x))):
        if np.abs(residual := y - scale * x).max() <= allowed:
            return Line(scale, 0.0, error=_rms(residual), slack=allowed, seen=seen)
    if np.ptp(y) < 30 * allowed:  # it moved so little that any scale would do
        return None
    for scale in roundings(slope):
        residual = y - scale * x
        if (slack := allowed - float(np.ptp(residual)) / 2) >= allowed / 4:
            shift = float(residual.max() + residual.min()) / 2
            return Line(scale, shift, error=float(residual.std()), slack=slack, seen=seen)
    return None


def _rms(values: Array) -> float:
    return float(np.sqrt(values @ values / len(values)))


def _nearly_linear(ys: Array, xs: Array, used: Mask) -> Mask:
    """[Y, X]: whether a regression over each y's `used` rows leaves next to nothing."""
    weights = used.astype(float)
    count = np.maximum(weights.sum(axis=0), 1.0)
    centred = (ys - (weights * ys).sum(axis=0) / count) * weights
    xs = xs - xs.mean(axis=0)
    x_spread = weights.T @ xs**2 - (weights.T @ xs) ** 2 / count[:, None]
    y_spread = (centred**2).sum(axis=0)[:, None]
    left = y_spread - (centred.T @ xs) ** 2 / np.maximum(x_spread, 1e-30)
    allowed = count * (_SHORT_LIST * (1.0 + np.abs(ys).max(axis=0))) ** 2
    return (left <= allowed[:, None]) & (left <= 0.5 * y_spread) & (y_spread > 0)
