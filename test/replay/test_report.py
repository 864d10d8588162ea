import json
import os
import re
import shutil
import subprocess
from urllib.parse import unquote

import numpy as np
import pytest
from onnx import helper
from support.bags import (
    PERIOD_NS,
    START_NS,
    lively_frames,
    policy_run,
    quick_supervisor,
    record,
    replay,
    standard_messages,
    write_bag,
)
from support.bundles import contract, save_model, write_bundle, write_walker
from support.frames import make_frame

from policy_runner.replay.report import views
from policy_runner.replay.report.charts import TimeAxis, line_chart
from policy_runner.replay.report.page import page
from policy_runner.replay.report.trace import Envelope

ODD_NAME = '<img src=x onerror="document.title=1">&'
MEASURE = """<script>
const drawn = [...document.querySelectorAll('figure')].map(figure => [figure.firstChild.firstChild.data.trim(),
  ...['measured', 'expected', 'replayed'].map(
    name => figure.querySelector('path.' + name).getBoundingClientRect().width)]);
document.body.textContent = encodeURIComponent(JSON.stringify({drawn, text: document.body.innerText,
  fetched: performance.getEntriesByType('resource').length, images: document.images.length,
  overflow: document.documentElement.scrollWidth - innerWidth}));
</script>"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Of a policy with a normaliser, on a bag with a gap and a spike."""
    folder = tmp_path_factory.mktemp("report")
    data = contract(["angular_velocity", "joint_vel", "velocity_command"], {"length": 2})
    data["joints"][ODD_NAME] = data["joints"].pop("ankle")
    bundle = write_bundle(folder / "bundle", data, None)
    steps = [("Sub", "obs", "mean", "a"), ("Div", "a", "std", "b"), ("MatMul", "b", "weights", "actions")]
    constants = {"mean": np.zeros(18), "std": np.full(18, 2.0), "weights": np.full((18, 3), 0.1)}
    constants = {name: value.astype(np.float32) for name, value in constants.items()}
    nodes = [helper.make_node(op, [a, b], [out]) for op, a, b, out in steps]
    save_model(bundle / "policy.onnx", nodes, {"obs": [1, 18]}, {"actions": [1, 3]}, constants)
    run = policy_run(bundle, 100)
    run["joint_vel"][70, 1] = 30
    gap = range(START_NS + 20 * PERIOD_NS, START_NS + 30 * PERIOD_NS)
    messages = [m for m in standard_messages(run) if not (m[0] == "/imu" and m[2] in gap)]
    return page([replay(bundle, write_bag(folder / "bag", messages), report=True)], "bundle")


def test_the_report_gives_the_verdict_rates_gaps_guards_and_outliers(report):
    for words in (
        "first at tick 20",
        "50.0 Hz",
        "220 ms at 0.38 s",
        "imu is stale",
        "30 at 1.40 s</td><td>0 ± 2</td><td>15.0",
    ):
        assert words in report
    assert re.findall(r"<td>(\w+ \[\w+\])", report) == ["joint_vel [knee]"]
    assert "<script" not in report and "http" not in report and ODD_NAME not in report


def test_a_recordings_report_gives_its_modes_and_fault(tmp_path, walker):
    record(tmp_path / "bag", quick_supervisor(walker), [*lively_frames(50), make_frame(2.0, imu_age=0.5)])
    html = replay(walker, tmp_path / "bag", report=True).html
    assert re.findall(r'<rect class="(\w+)"', html) == ["ramp", "run", "fault"]
    assert "bit for bit" in html and "imu is stale" in html and "has no normaliser" in html


def charts(html):
    """Each chart's label and its SVG, in the page's order."""
    return re.findall(r'<svg [^>]*aria-label="([^"]*)">(.*?)</svg>', html)


def test_tilt_command_and_error_come_first_and_every_chart_has_both_marks(report):
    found = charts(report)
    assert [label.split()[0] for label, _ in found[:4]] == ["modes", "Base", "Command", "Largest"]
    assert "error of knee" in dict(found)
    assert all('class="mark fault"' in svg and 'class="mark difference"' in svg for _, svg in found)


def test_a_fall_is_shown_in_the_bases_frame_and_close_up(tmp_path, monkeypatch):
    bundle = write_walker(tmp_path / "walker", imu_rpy=[np.pi, 0, 0])
    rolls = np.radians(np.maximum(0, np.arange(400) - 300) * 0.7)  # past 60 degrees at tick 386
    frames = [
        make_frame(
            1 + k * 0.02,
            ["start"] * (k == 0),
            orientation=(np.sin((np.pi + roll) / 2), 0.0, 0.0, np.cos((np.pi + roll) / 2)),
            command=(0.4, 0.0, -0.2),
            command_age=0.0,
        )
        for k, roll in enumerate(rolls)
    ]
    record(tmp_path / "bag", quick_supervisor(bundle), frames)
    drawn = []
    monkeypatch.setattr(views, "line_chart", lambda curves, *_, **__: drawn.append(curves) or "")
    html = replay(bundle, tmp_path / "bag", report=True).html
    tilt, command, close_up = drawn[:3]
    assert np.allclose([tilt["tilt"][1], tilt["roll"][1]], np.degrees(rolls), atol=1e-4)
    assert [values[0] for _, values in command.values()] == [0.4, 0.0, -0.2]
    assert close_up["tilt"][0][[0, -1]] == pytest.approx([7.72 - 2, 7.72 + 0.1], abs=0.05)
    assert "Fault at 7.720 s: imu: tilt" in html and "Around the first fault" in html


@pytest.mark.parametrize("largest", np.geomspace(1e-4, 1e-3, 12))
def test_an_error_chart_has_a_scale(largest):
    chart = line_chart({}, TimeAxis((0.0, 1.0), {}), "error", (300, 95), include=(-largest, largest))
    assert chart.count('class="grid"') >= 3


def test_a_long_curve_is_thinned_without_losing_a_spike():
    envelope = Envelope(1)
    for tick in range(10_000):
        envelope.add(tick, np.array([{4321: 9.0, 8765: -7.0}.get(tick, 0.0)]))
    times, values = envelope.curve(0)
    assert len(times) <= 1600 and (values.min(), values.max()) == (-7, 9)
    assert 4321 - 16 < times[values.argmax()] <= 4321


def test_a_real_browser_draws_every_curve_and_fetches_nothing(report, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("chromium is not installed")
    (tmp_path / "page.html").write_text(report.replace("</body>", f"{MEASURE}</body>"))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    command = [
        browser,
        *(f"--{flag}" for flag in flags.split()),
        "--disable-sync",
        f"--user-data-dir={tmp_path / 'p'}",
    ]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    command += ["--window-size=1200,900", "--dump-dom", (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    seen = json.loads(unquote(re.search(r"<body>(\S*)", dom)[1].partition("<")[0]))
    assert [name for name, *_ in seen["drawn"]] == ["hip", "knee", ODD_NAME]
    assert all(width > 200 for _, *widths in seen["drawn"] for width in widths)
    assert (seen["fetched"], seen["images"]) == (0, 0) and seen["overflow"] <= 0 and "FAIL" in seen["text"]
