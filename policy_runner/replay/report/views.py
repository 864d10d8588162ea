"""One stretch of time as charts: the mode, the base's tilt, the command and the error, then every joint."""

import math
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from policy_runner.core.state import Array
from policy_runner.replay.report.charts import TimeAxis, line_chart, mode_strip
from policy_runner.replay.report.trace import ATTITUDE, Envelope, Trace
from policy_runner.replay.request import ReplayResult

_WIDE, _NARROW = 1100, 360
_SMALLEST_ERROR = 1e-9  # the foot of the logarithmic scale


class TimeView:
    """The charts of `curves` over `span`. Each has the first difference and every fault marked."""

    def __init__(
        self, result: ReplayResult, trace: Trace, curves: Envelope, span: tuple[float, float]
    ) -> None:
        self._result, self._trace, self._curves = result, trace, curves
        faults = [change.time for change in result.changes if change.fault]
        differences = [result.difference.time] if result.difference else []
        self._axis = TimeAxis(span, {"fault": faults, "difference": differences})
        named = result.compared_with not in ("the recorded targets", "the run")
        self._expected = result.compared_with if named else "recorded"

    def overview(self) -> str:
        strip = "" if self._result.run_file else mode_strip(self._result.changes, self._axis, _WIDE)
        marks = f'<p class="legend">{self._mark_keys()}</p>'
        return marks + strip + self._tilt() + self._command() + self._error()

    def joints(self, names: Sequence[str]) -> str:
        result = self._result
        legend = {"measured": "measured", "replayed": "replayed target"}
        if result.difference:  # otherwise the two targets are one line
            legend["expected"] = f"{self._expected} target"
        errors = np.abs(np.concatenate([self._curve("error", name)[1] for name in names]))
        # One scale for all, so that the joints at fault stand out.
        largest = float(errors[np.isfinite(errors)].max(initial=0.0)) if result.difference else 0.0
        if largest:
            legend["error"] = f"below each: replayed less {self._expected}"
        keys = _keys(legend) + self._mark_keys()
        if self._curves.ticks_each > 1:
            keys += f'<span class="note">extremes of every {self._curves.ticks_each} ticks</span>'
        figures = []
        drawn: list[str] = [series for series in ("measured", "expected", "replayed") if series in legend]
        for name, is_wheel in zip(names, self._trace.wheels, strict=True):
            curves = {series: self._curve(series, name) for series in drawn}
            charts = line_chart(curves, self._axis, name, (_NARROW, 150))
            if largest:
                error, scale = {"error": self._curve("error", name)}, (-largest, largest)
                charts += line_chart(error, self._axis, f"error of {name}", (_NARROW, 95), include=scale)
            first = ' class="first"' if result.difference and result.difference.joint == name else ""
            caption = f'{escape(name)} <span class="note">{"rad/s" if is_wheel else "rad"}</span>'
            figures.append(f"<figure{first}><figcaption>{caption}</figcaption>{charts}</figure>")
        return f'<p class="legend sticky">{keys}</p><div class="joints">{"".join(figures)}</div>'

    def _tilt(self) -> str:
        curves = {name: self._curve("base", name) for name in ATTITUDE}
        if np.isnan(curves["tilt"][1]).all():
            return '<p class="note">No orientation was read, so the tilt is unknown.</p>'
        return self._wide("Base tilt, deg", curves, {name: name for name in ATTITUDE}, include=(0, 5))

    def _command(self) -> str:
        legend = {f"command{number}": name for number, name in enumerate(self._trace.commands)}
        curves = {style: self._curve("command", name) for style, name in legend.items()}
        if all(np.isnan(values).all() for _, values in curves.values()):
            return '<p class="note">No command was received.</p>' if curves else ""
        return self._wide("Command as received", curves, legend, include=(0,))

    def _error(self) -> str:
        result, title = self._result, "Largest error in each tick"
        if not result.compared:
            return ""
        times, errors = self._curve("largest", "error")
        if not result.max_error:
            return f'<p class="legend"><b>{title}</b>zero throughout</p>'
        limit = math.log10(max(result.tolerance, _SMALLEST_ERROR))
        curves = {
            "tolerance": (np.array(self._axis.span), np.full(2, limit)),
            "error": (times, np.log10(np.maximum(errors, _SMALLEST_ERROR))),
        }
        legend = {
            "error": f"replayed against {self._expected}",
            "tolerance": f"tolerance, {result.tolerance:g}",
        }
        # Six decades or more, so that every tick of the axis is a whole power of ten.
        return self._wide(title, curves, legend, include=(limit - 4, limit + 2), tick_format="1e{:.0f}")

    def _wide(
        self,
        title: str,
        curves: Mapping[str, tuple[Array, Array]],
        legend: Mapping[str, str],
        include: Sequence[float] = (),
        tick_format: str = "{:.4g}",
    ) -> str:
        chart = line_chart(curves, self._axis, title, (_WIDE, 130), include=include, tick_format=tick_format)
        return f'<p class="legend"><b>{title}</b>{_keys(legend)}</p>{chart}'

    def _curve(self, group: str, name: str) -> tuple[Array, Array]:
        return self._curves.curve(self._trace.columns[group, name])

    def _mark_keys(self) -> str:
        words = {"fault": "fault" if self._result.recording else "a guard would fire"}
        start, end = self._axis.span
        legend = {}
        for style, times in self._axis.marks.items():
            if shown := [time for time in times if start <= time <= end]:
                more = f" and {len(shown) - 1} more" if shown[1:] else ""
                legend[f"mark {style}"] = f"{words.get(style, 'first difference')} at {shown[0]:.2f} s{more}"
        return _keys(legend)


def _keys(legend: Mapping[str, str]) -> str:
    return "".join(f'<span class="key {style}">{escape(text)}</span> ' for style, text in legend.items())
