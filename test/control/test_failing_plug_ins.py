"""Whatever a policy or a plug-in raises, the robot ends in damping and the Supervisor goes on."""

import pytest
from support.bundles import write_walker
from support.frames import Operator

from policy_runner.core.errors import InputError
from policy_runner.core.state import Event

ERRORS = [RuntimeError("broken"), InputError("broken"), SystemExit("broken")]


@pytest.fixture(params=ERRORS, ids=lambda error: type(error).__name__)
def break_reset(request, monkeypatch):
    """From the call on, the `reset` of one of that policy's terms raises."""

    def fail():
        raise request.param

    def install(robot, name):
        (observer,) = robot.supervisor.policies[name].models[0].observers.values()
        monkeypatch.setattr(observer.terms[-1], "reset", fail)

    return install


@pytest.fixture
def robot(walker, tmp_path):
    return Operator(walker, write_walker(tmp_path / "other"))


def assert_damps(tick, cause):
    assert (tick.mode, tick.command.kp.tolist()) == ("damp", [0] * 3)
    assert cause in tick.fault


@pytest.mark.parametrize("name", ["walker", "other"])
@pytest.mark.parametrize(
    ("events", "change", "cause"),
    [
        (["stop"], {"step": False}, "broken"),
        ([Event("estop", value=1)], {"step": False}, "estop"),
        ([Event("fault", text="a rival")], {}, "a rival"),
        ([Event("overrun", value=30)], {}, "overrun"),
        ([], {"imu_age": 1.0}, "stale"),
    ],
)
def test_damping_comes_first(robot, break_reset, name, events, change, cause):
    break_reset(robot.run(), name)
    assert_damps(robot.tick(*events, **change), cause)
    assert robot.tick(Event("estop", value=0), "reset").mode == "passive"


def test_a_start_that_cannot_reset_damps(robot, break_reset):
    robot.until("stand", "stand")
    break_reset(robot, "walker")
    tick = robot.tick("start")
    assert_damps(tick, "broken")
    assert not tick.replies[0].accepted
    robot.tick("reset")
    assert_damps(robot.until("damp", "start")[-1], "broken")  # at the end of the ramp


def test_a_switch_that_cannot_reset_damps(robot, break_reset):
    break_reset(robot.run(), "other")
    assert_damps(robot.tick(Event("switch", "other")), "broken")


def test_time_that_jumps_back_damps_but_leaves_a_passive_robot_alone(robot, break_reset):
    break_reset(robot.run(), "walker")
    robot.time = -1.0
    assert_damps(robot.tick(), "broken")
    robot.tick("reset")
    robot.time = -2.0
    tick = robot.tick()
    assert (tick.mode, tick.command) == ("passive", None) and "broken" in tick.warnings[-1]


class BrokenReference:
    def __getattr__(self, name):
        raise ZeroDivisionError(name)


@pytest.mark.parametrize("events", [[], ["play"], ["stand"], [Event("switch", "other")]])
def test_a_reference_that_raises_damps(robot, events):
    robot.run().supervisor.policy.reference = BrokenReference()
    assert_damps(robot.tick(*events, step=not events), "ZeroDivisionError")
