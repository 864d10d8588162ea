"""Pushes, the sweep, and what else the operator gives a run."""

import numpy as np
import pytest
from msgspec.structs import replace
from support import bundles
from support.corpus_bundles import POLICIES, corpus_bundle
from support.environment import need_rclpy, run_json
from support.frames import make_supervisor
from support.robot_variants import local, mujoco, simulate

from policy_runner.core.errors import InputError
from policy_runner.core.state import Event
from policy_runner.sim.outcome import SimOutcome
from policy_runner.sim.scenario import DEMO_POLICY, DEMO_ROBOT, Scenario
from policy_runner.sim.sweep import sweep

ARM = """<mujoco><default><joint armature="0.05"/><geom size="0.02" pos="0 0 -0.1"/></default><worldbody>
<body><joint name="hip"/><geom/><body><joint name="knee"/><geom/><body><joint name="ankle"/><geom/>
</body></body></body></worldbody></mujoco>"""


def test_a_push_gives_the_whole_robot_its_speed_with_no_spin_and_the_accelerometer_feels_it():
    with local.local_loop(make_supervisor(DEMO_POLICY), Scenario(push=0.5, seconds=0.08, yaw=90)) as loop:
        world, robot = loop.world, loop.world.robot
        robot.data.qpos[2] += 5.0
        world.report("run", "")
        felt = []
        for _ in range(150):
            world.receive(loop.supervisor.robot.stand_commands["policy"])
            world.advance(1)
            felt.append(world.sense().acceleration[1])
        mujoco.mj_subtreeVel(robot.model, robot.data)
        assert robot.data.subtree_linvel[1, :2] == pytest.approx([-0.5, 0.0], abs=0.005)
        assert robot.data.subtree_angmom[1] == pytest.approx([0, 0, 0], abs=0.01)
        assert sum(felt) * robot.timestep == pytest.approx(0.5, abs=0.03)


def test_the_sweep_reports_the_share_of_seeds_and_phases_survived():
    tried, told = [], []

    def run(scenario):
        tried.append(scenario)
        upright = scenario.push <= 0.5 or (scenario.push == 0.75 and scenario.seed != 8)
        return SimOutcome(
            upright, (scenario.push, 0, 0), 0, 1, 0, "", ending="upright" if upright else "fall"
        )

    start = Scenario(seconds=6, seed=7)
    (margin,) = sweep(run, start, run(start), ["push"], 4, told.append)
    assert (margin.survives, margin.fails, margin.speed, margin.cause) == (0.75, 1, 0.75, "fell")
    assert margin.always_survives == 0.5
    assert [level.share for level in margin.levels] == [1, 1, 0.75, 0]
    assert len({each.onset for each in tried}) == len({each.seed for each in tried}) == 4
    assert sum(told) == 4 * 8


def test_the_onset_moves_a_push_and_a_delay():
    assert simulate(push=8, seconds=1.5, onset=0.5).seconds == pytest.approx(
        simulate(push=8, seconds=1).seconds + 0.5, abs=0.1
    )
    assert simulate(delay=0.1, onset=1, seconds=1).max_tilt == simulate(seconds=1).max_tilt
    assert simulate(delay=0.1, onset=0.5, seconds=1).max_tilt != simulate(seconds=1).max_tilt


def test_the_command_sweeps_each_disturbance():
    options = ["--robot", DEMO_ROBOT, "--command", 0.5, 0, 0, "--seconds", 0.3, "--sweep", "--trials", 2]
    result = run_json("policy-runner", "sim", DEMO_POLICY, *options)
    assert list(result["sweep"]) == ["delay", "noise", "push"]
    for margin in result["sweep"].values():
        assert margin.keys() > {"disturbance", "survives", "fails", "speed", "cause", "always_survives"}
        assert margin["survives"] > 0 and margin["levels"][0]["survived"] == 2


@pytest.fixture
def arm(tmp_path):
    """(bundle, robot): a fixed arm whose policy takes five command values and an input of two."""
    terms = ["joint_pos_rel", "command", {"term": "input", "params": {"name": "goal"}}]
    data = bundles.contract(terms, command={"size": 5}, inputs={"goal": {"size": 2}})
    (tmp_path / "arm.xml").write_text(ARM)
    return bundles.write_bundle(tmp_path / "arm", data, width=10), tmp_path / "arm.xml"


def test_a_command_of_any_width_and_constant_inputs_reach_the_policy(arm):
    scenario = Scenario(robot=str(arm[1]), command=[1, 2, 3, 4, 5], inputs=["goal=0.5, -1e-1"], seconds=0.1)
    with local.local_loop(make_supervisor(arm[0], ramp_time=0.0), scenario) as loop:
        ticks = [loop.tick([Event("start")])[1], *(loop.tick()[1] for _ in range(40))]
        assert ticks[-1].mode == "run"
        observed = loop.supervisor.policy.models[0].onnx.inputs["obs"][0, 3:]
        assert observed == pytest.approx([1, 2, 3, 4, 5, 0.5, -0.1])
    for inputs, message in (
        ([], "--input goal="),
        (["gaol=1,2"], "Did you mean 'goal'"),
        (["goal=1"], "takes 2 finite values"),
        (["goal=a,b"], "not of the form"),
    ):
        with pytest.raises(InputError, match=message):
            local.run_local(make_supervisor(arm[0]), replace(scenario, inputs=inputs))


def test_the_command_sends_both_over_ros(arm):
    need_rclpy()
    options = ["--command", 1, -2, 3, "4e-1", -5, "--input", "goal=1,2", "--seconds", 0.5, "--ros"]
    result = run_json("policy-runner", "sim", *options, "--robot", arm[1], arm[0])
    assert result["upright"] and not result["floating_base"]


def test_the_estimate_is_measured_against_the_true_velocity(corpus):
    supervisor = make_supervisor(corpus_bundle("go1_playground"), base_velocity="estimate")
    scenario = Scenario(robot=str(POLICIES["go1_playground"].robot_file), command=[0.5, 0, 0], seconds=3)
    errors = []
    with local.local_loop(supervisor, scenario) as loop:
        while not loop.world.done:
            true = loop.world.robot.data.sensor("base_lin_vel").data.copy()
            frame, tick = loop.tick([] if loop.world.steps else [Event("start")])
            assert frame.linear_velocity is None
            if tick.mode == "run":
                errors.append(tick.base_velocity - true)
        outcome = loop.world.outcome()
    assert outcome.upright and outcome.velocity_error == pytest.approx(
        np.sqrt(np.mean(np.square(errors), axis=0))
    )
