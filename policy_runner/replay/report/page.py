"""The HTML report: one file, with no script and nothing to fetch."""

from collections.abc import Iterable, Sequence
from html import escape

from policy_runner.core.files import DATA_DIR
from policy_runner.replay.frame_source import FrameSource
from policy_runner.replay.report.trace import Trace
from policy_runner.replay.report.training_range import FAR
from policy_runner.replay.report.views import TimeView
from policy_runner.replay.request import ReplayResult

_MAX_OUTLIERS = 30
_BADGES = {True: "pass", False: "fail", None: "replayed"}


def page(results: Sequence[ReplayResult], bundle: str) -> str:
    parts = [f"<h1>Replay of {escape(bundle)}</h1>"]
    if len(results) > 1:
        items = (
            f'<li>{_badge(result)} <a href="#bag{number}">{escape(str(result.bag))}</a></li>'
            for number, result in enumerate(results)
        )
        parts.append(f'<ul class="index">{"".join(items)}</ul>')
    for number, result in enumerate(results):
        parts.append(f'<section id="bag{number}">{result.html or _verdict(result)}</section>')
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Replay of {escape(bundle)}</title><style>{(DATA_DIR / 'report.css').read_text()}</style></head>"
        f"<body>{''.join(parts)}</body></html>\n"
    )


def section(result: ReplayResult, trace: Trace, source: FrameSource) -> str:
    names, whole = source.joint_names, TimeView(result, trace, trace.curves, trace.span)
    parts = [_verdict(result), f"<h3>The whole run</h3>{whole.overview()}"]
    for event, (curves, span) in trace.close_ups().items():
        view = TimeView(result, trace, curves, span)
        parts.append(
            f"<h3>Around the {event}</h3>{view.overview()}"
            f"<details><summary>Joints around the {event}</summary>{view.joints(names)}</details>"
        )
    if not result.run_file:
        parts += [_modes(result), _inputs(result, source)]
    return "\n".join(
        [*parts, _ranges(trace), f"<h3>Joints over the whole run</h3><div>{whole.joints(names)}</div>"]
    )


def _badge(result: ReplayResult) -> str:
    word = "error" if result.error else _BADGES[result.passed]
    return f'<span class="badge {word}">{word}</span>'


def _verdict(result: ReplayResult) -> str:
    lines = [f"<li>{escape(line)}</li>" for line in result.findings()]
    if fault := next((change for change in result.changes if change.fault), None):
        what = "Fault" if result.recording else "A guard would fire"
        lines.append(f'<li class="cause">{what} at {fault.time:.3f} s: {escape(fault.fault)}</li>')
    lines += [f'<li class="warning">warning: {escape(line)}</li>' for line in result.warnings]
    how = (
        "A recording, with the node's modes and guards"
        if result.recording
        else "A run file, through the bare policy with no guards"
        if result.run_file
        else "The bare policy; guards only report"
    )
    summary = (
        ""
        if result.error
        else f'<p class="note">{how}. {result.seconds:.2f} s were read, and {result.ticks} ticks gave a command.</p>'
    )
    return (
        f'<h2>{escape(str(result.bag))}</h2><div class="verdict"><p>{_badge(result)} {escape(result.verdict)}</p>'
        f"<ul>{''.join(lines)}</ul>{summary}</div>"
    )


def _modes(result: ReplayResult) -> str:
    rows = ((f"{change.time:.3f} s", change.mode, change.policy, change.fault) for change in result.changes)
    last = "fault" if result.recording else "what a guard would say"
    return f"<h3>Modes and faults</h3>{_table(('from', 'mode', 'policy', last), rows)}"


def _inputs(result: ReplayResult, source: FrameSource) -> str:
    rows = []
    for name, arrivals in source.arrivals.items():
        usual = 1 / arrivals.rate if arrivals.rate else 0.0
        gaps = [
            f"{length * 1e3:.0f} ms at {start:.2f} s"
            for length, start in arrivals.gaps
            if length > 2.5 * usual
        ]
        longest = f"{arrivals.gaps[0][0] * 1e3:.1f} ms" if arrivals.gaps else ""
        rows.append(
            (
                name,
                arrivals.count,
                f"{arrivals.rate:.1f} Hz",
                longest,
                ", ".join(gaps) or "none",
                arrivals.dropped,
            )
        )
    note = (
        '<p class="note">A recording holds only the samples that ticks used.</p>' if result.recording else ""
    )
    return f"<h3>Inputs</h3>{note}{_table(('input', 'messages', 'rate', 'longest wait', 'worst gaps', ''), rows)}"


def _ranges(trace: Trace) -> str:
    watches = [watch for watches in trace.ranges.values() for watch in watches]
    outliers = sorted(
        (each for watch in watches for each in watch.outliers()), key=lambda each: -each.deviations
    )
    if not watches:
        body = '<p class="note">The model has no normaliser, so its training range is unknown.</p>'
    elif not outliers:
        body = f"<p>Every observation stays within {FAR:g} standard deviations of its mean in training.</p>"
    else:
        rows = (
            (
                o.label,
                f"{o.share:.1%}",
                f"{o.value:.4g} at {o.time:.2f} s",
                f"{o.mean:.3g} ± {o.std:.3g}",
                f"{o.deviations:.1f}",
            )
            for o in outliers[:_MAX_OUTLIERS]
        )
        body = (
            f"<p>{len(outliers)} go further than {FAR:g} standard deviations from their mean in training.</p>"
        )
        body += _table(("observation", "of the ticks", "worst value", "in training", "deviations"), rows)
    return f"<h3>Observations outside the training range</h3>{body}"


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def row(cells: Sequence[object], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    return f'<div class="table"><table>{row(columns, "th")}{"".join(row(cells, "td") for cells in rows)}</table></div>'
