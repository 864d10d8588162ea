import numpy as np
import pytest
from support.corpus_bundles import POLICIES, corpus_bundle
from support.environment import need_rclpy, run_json
from support.frames import make_supervisor

from policy_runner.core.errors import InputError
from policy_runner.core.state import Event
from policy_runner.sim.command_buffer import CommandBuffer
from policy_runner.sim.scenario import DEMO_POLICY, DEMO_ROBOT, Scenario

pytest.importorskip("mujoco")
local = pytest.importorskip("policy_runner.sim.local")

WALK = [0.5, 0.0, 0.0]
WALKERS = [name for name in POLICIES if name != "g1_spinkick"]


def corpus_robot(corpus, name):
    return str(corpus / "robots" / POLICIES[name].robot_file)


def run_for(loop, seconds, *events):
    """The ticks of the next `seconds`, with `events` in the first."""
    return [loop.tick(events if step == 0 else ())[1] for step in range(round(seconds * 50))]


@pytest.mark.parametrize("name", WALKERS)
def test_each_corpus_policy_walks_at_its_listed_speed_and_trips_no_guard(corpus, name):
    scenario = Scenario(robot=corpus_robot(corpus, name), command=WALK, seconds=20)
    outcome = local.run_local(make_supervisor(corpus_bundle(name)), scenario)
    assert outcome.upright, outcome
    assert outcome.mean_velocity[0] == pytest.approx(POLICIES[name].speed, abs=0.05)


@pytest.mark.parametrize("name", ["go2_cts", "demo"])
def test_a_quadruped_stands_up_from_the_floor_walks_and_lies_down(request, name):
    robot = "" if name == "demo" else corpus_robot(request.getfixturevalue("corpus"), name)
    supervisor = make_supervisor(DEMO_POLICY if name == "demo" else corpus_bundle(name))
    with local.local_loop(supervisor, Scenario(robot=robot, command=WALK, harness=False)) as loop:
        body = loop.world.robot
        run_for(loop, 0.5)
        assert body.position[2] < 0.15
        assert run_for(loop, 7, Event("start"))[-1].mode == "run"
        assert body.position[2] > 0.24 and body.position[0] > 1.3
        last = run_for(loop, 3, Event("lie_down"))[-1]
        assert (last.mode, last.fault) == ("damp", "") and body.position[2] < 0.15
        assert loop.world.outcome().upright


@pytest.mark.parametrize("blend_time", [0.2, 0.5])
def test_a_go2_switches_between_two_policies_while_walking(corpus, blend_time):
    supervisor = make_supervisor(
        corpus_bundle("go2_cts"), corpus_bundle("go2_himloco"), blend_time=blend_time
    )
    first, second = supervisor.policies
    with local.local_loop(supervisor, Scenario(robot=corpus_robot(corpus, "go2_cts"), command=WALK)) as loop:
        run_for(loop, 5, Event("start"))
        for name, kp in ((second, 40), (first, 20), (second, 40)):
            before = loop.world.robot.position
            ticks = run_for(loop, 3, Event("switch", name))
            assert all(tick.mode == "run" and tick.command for tick in ticks)
            assert (ticks[-1].policy, ticks[-1].command.kp[0]) == (name, kp)
            assert np.linalg.norm(loop.world.robot.position - before) > 0.9
        assert loop.world.outcome().upright


def test_the_harness_holds_until_the_first_tick_of_the_policy_and_no_longer():
    with local.local_loop(make_supervisor(DEMO_POLICY), Scenario()) as loop:
        body = loop.world.robot
        body.data.qpos[2] += 0.5
        body.read()
        held = body.position
        assert run_for(loop, 3, Event("stand"))[-1].mode == "stand"
        assert body.position == pytest.approx(held, abs=1e-4)
        loop.tick([Event("start")])
        assert body.data.qvel[2] == pytest.approx(-9.81 * 0.02, rel=0.2)


def test_the_driver_applies_commands_late_and_damps_on_silence():
    driver = CommandBuffer("initial", "damping", delay=3, timeout=10)
    driver.receive("first", 0)
    assert [driver.command(step, 100) for step in (0, 3, 13)] == [
        ("initial", 3),
        ("first", 10),
        ("damping", 100),
    ]


def test_a_fall_exits_with_1(tmp_path):
    result = run_json(
        "policy-runner", "sim", DEMO_POLICY, "--robot", DEMO_ROBOT, "--push", 8, "--seconds", 6, expect=1
    )
    assert not result["upright"] and 3 < result["seconds"] < 3.5
    assert result["ending"] in ("fall", "fault") and result["cause"]


def test_noise_and_delay_change_a_run_and_a_seed_repeats_it():
    def speed(**disturbance):
        return local.run_local(
            make_supervisor(DEMO_POLICY), Scenario(command=WALK, seconds=2.5, **disturbance)
        ).mean_velocity

    assert speed(noise=1) == speed(noise=1)
    assert len({speed(), speed(noise=1), speed(noise=1, seed=1), speed(delay=0.01)}) == 4


def test_a_robot_that_does_not_fit_the_bundle_is_named(tmp_path):
    renamed = tmp_path / "robot.xml"
    renamed.write_text(DEMO_ROBOT.read_text().replace("FL_hip_joint", "FL_hip"))
    with pytest.raises(InputError, match=r"robot\.xml: it has no joint 'FL_hip_joint'"):
        local.run_local(make_supervisor(DEMO_POLICY), Scenario(robot=str(renamed), seconds=1))
    renamed.write_text("<robot")
    with pytest.raises(InputError, match="MuJoCo cannot load it"):
        local.run_local(make_supervisor(DEMO_POLICY), Scenario(robot=str(renamed), seconds=1))


def test_a_refused_start_ends_the_run_with_its_reason():
    outcome = local.run_local(make_supervisor(DEMO_POLICY), Scenario(noise=100, seconds=1))
    assert not outcome.upright and outcome.fault.startswith("no start: imu: tilt")
    assert outcome.verdict().startswith("The policy never ran: the start was refused: imu: tilt")


def test_a_refused_start_is_a_verdict_over_ros_too(tmp_path):
    need_rclpy()
    robot = tmp_path / "robot.xml"
    robot.write_text(DEMO_ROBOT.read_text().replace('<site name="imu"', '<site euler="3 0 0" name="imu"'))
    result = run_json("policy-runner", "sim", DEMO_POLICY, "--robot", robot, "--ros", expect=1)
    assert result["ending"] == "no_start" and "refused: imu: tilt is 17" in result["cause"]


def test_a_model_that_fails_on_a_shape_is_named_in_the_verdict(monkeypatch):
    supervisor = make_supervisor(DEMO_POLICY, ramp_time=0.2)
    monkeypatch.setattr(supervisor.policy, "advance_on", lambda *_, **__: np.zeros(12) + np.zeros(3))
    outcome = local.run_local(supervisor, Scenario(seconds=1))
    assert not outcome.upright and "shapes (12,) (3,)" in outcome.verdict()
    assert outcome.verdict().startswith("The policy never ran: ")


@pytest.mark.parametrize("blend_time", [0.2, 0.5])
def test_a_g1_walks_kicks_and_walks_on(corpus, tmp_path, blend_time):
    robot, kick = corpus_robot(corpus, "g1_velocity"), tmp_path / "kick"
    run_json("policy-export", corpus / "policies" / "g1_spinkick", "--robot", robot, "-o", kick)
    supervisor = make_supervisor(
        corpus_bundle("g1_velocity"), kick, blend_time=blend_time, after_clip="g1_velocity"
    )
    with local.local_loop(supervisor, Scenario(robot=robot, command=WALK)) as loop:
        body = loop.world.robot
        run_for(loop, 6, Event("start"))
        assert body.position[0] > 1.5
        ticks = run_for(loop, 6, Event("switch", "kick"))
        assert all(tick.mode == "run" and tick.command for tick in ticks)
        assert sum(tick.policy == "kick" for tick in ticks) == pytest.approx(232, abs=2)  # the whole clip
        assert ticks[-1].policy == "g1_velocity" and loop.world.outcome().max_tilt > 30
        before = body.position
        run_for(loop, 4)
        assert np.linalg.norm(body.position - before) > 1.6 and loop.world.outcome().upright
