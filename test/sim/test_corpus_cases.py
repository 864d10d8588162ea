"""Each row of the corpus's `sim_cases/README.md`: its own command, and its right result."""

import json
import re
import shlex

import pytest
from support.corpus_bundles import corpus_bundle
from support.robot_variants import write_bundle
from typer.testing import CliRunner

from policy_runner.cli.commands import app
from policy_runner.sim.scenario import DEMO_POLICY, DEMO_ROBOT


@pytest.fixture
def run_row(corpus, monkeypatch):
    monkeypatch.chdir(corpus / "sim_cases")
    table = (corpus / "sim_cases/README.md").read_text()
    commands = dict(re.findall(r"^\| `(\w+)\.xml` \| `policy-runner (.*?)`", table, re.MULTILINE))

    def run(name, *more, bundle=DEMO_POLICY):
        words = [bundle if word.startswith("$") else word for word in shlex.split(commands[name])]
        done = CliRunner().invoke(app, [*map(str, [*words, *more]), "--json"], catch_exceptions=False)
        result = json.loads(done.stdout)
        assert done.exit_code == (not result["upright"])
        return result

    return run


@pytest.mark.parametrize(
    ("name", "expected", "tilt"),
    [
        ("slides_and_ball", [0.5, 0, 0], 3),
        ("servos_with_damping", [1.03, 0, 0], 5),
        ("origin_at_feet", [0.5, 0, 0], 3),
        ("imu_on_head", [0.02, 0.3, 0.98], 4),
        ("imu_other_name", [0.02, 0.3, 0.98], 4),
        ("g1_5ms", [0.49, 0, 0], 2),
    ],
)
def test_it_stays_up_at_the_listed_velocity(run_row, name, expected, tilt):
    result = run_row(name, bundle=corpus_bundle("g1_velocity") if name == "g1_5ms" else DEMO_POLICY)
    assert result["upright"] and result["max_tilt"] == pytest.approx(tilt, abs=1)
    assert [*result["mean_velocity"][:2], result["mean_yaw_rate"]] == pytest.approx(expected, abs=0.02)


def test_a_hard_push_fells_the_robot_on_slides_and_a_ball(run_row):
    result = run_row("slides_and_ball", "--push", 5)
    assert (result["ending"], f"{result['seconds']:.1f}") == ("fall", "3.1")


def test_weak_motors_and_a_torque_limit_in_the_bundle_have_the_listed_margins(run_row, tmp_path):
    limited = write_bundle(tmp_path / "limited", {"effort_limit": 10})
    for bundle, robot in ((DEMO_POLICY, "weak_motors.xml"), (limited, DEMO_ROBOT)):
        # The listed margins are seed 0's, which further trials do not change.
        result = run_row("weak_motors", "--trials", 1, "--robot", robot, bundle=bundle)
        assert (result["sweep"]["push"]["survives"], result["sweep"]["noise"]["survives"]) == (1, 4)
