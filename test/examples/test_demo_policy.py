"""The policy that ships, on the robot that ships, under the default guards. Nothing here trains."""

import numpy as np
import pytest
import yaml
from support.environment import ROOT

pytest.importorskip("mujoco")

from policy_runner.control.settings import Settings
from policy_runner.control.supervisor import Supervisor
from policy_runner.core.state import Event
from policy_runner.policy.loading import load_policies
from policy_runner.sim.local import local_loop, run_local
from policy_runner.sim.scenario import DEMO_POLICY, DEMO_ROBOT, Scenario

WALK, STAND = [0.5, 0.0, 0.0], [0.0, 0.0, 0.0]
FEET = ("FL_foot", "FR_foot", "RL_foot", "RR_foot")


def supervisor():
    return Supervisor(load_policies([DEMO_POLICY]), Settings())


def simulate(**scenario):
    outcome = run_local(supervisor(), Scenario(**scenario))
    assert outcome.upright, outcome
    return outcome


def assert_tracks(command, **disturbances):
    outcome = simulate(command=command, seconds=5.0, **disturbances)
    measured = [*outcome.mean_velocity[:2], outcome.mean_yaw_rate]
    assert measured == [pytest.approx(value, abs=0.2 * abs(value) or 0.06) for value in command]


def advance(loop, command, seconds):
    """The feet's world positions [T, 4, 3] and the joint speeds [T, J] at each tick under `command`."""
    loop.world.command = lambda: command
    robot, feet, speeds = loop.world.robot, [], []
    for _ in range(round(seconds / loop.supervisor.robot.period)):
        loop.tick()
        feet.append([robot.data.geom(name).xpos.copy() for name in FEET])
        speeds.append(robot.read().joint_vel)
    assert loop.world.mode == "run", loop.world.fault
    return np.array(feet), np.abs(speeds)


@pytest.mark.parametrize(
    "command",
    [[vx, 0.0, wz] for vx in (0.5, 0.0, -0.5) for wz in (0.5, 0.0, -0.5) if vx or wz]
    + [[0.0, 0.5, 0.0], [0.0, -0.5, 0.0], [1.0, 0.0, 0.0]],
    ids=str,
)
def test_it_tracks_a_command_within_20_percent(command):
    assert_tracks(command)


@pytest.mark.parametrize("disturbance", [{"delay": 0.02}, {"noise": 1.0}], ids=str)
def test_it_still_tracks_with_delay_or_noise(disturbance):
    assert_tracks([0.5, 0.0, 0.5], **disturbance)


@pytest.mark.parametrize("delay", [0.0, 0.02])
@pytest.mark.parametrize("command", [WALK, STAND], ids=["walking", "standing"])
def test_it_survives_a_push_from_each_side(command, delay):
    simulate(command=command, seconds=9.0, push=1.0, delay=delay)


@pytest.mark.parametrize("before", [STAND, WALK], ids=["from the start", "after walking"])
def test_it_stands_still_at_zero(before):
    with local_loop(supervisor(), Scenario()) as loop:
        loop.tick([Event("start")])
        advance(loop, before, 4.0)
        advance(loop, STAND, 1.0)
        feet, speeds = advance(loop, STAND, 19.0)
    assert np.ptp(feet[..., 2], axis=0).max() < 0.001
    assert speeds.max() < 0.15
    # Feet that stop mid-stride slide into the stance on MuJoCo's soft contacts. That must be short, and end.
    assert np.ptp(feet, axis=0).max() < 0.05
    assert np.ptp(feet[len(feet) // 2 :], axis=0).max() < 0.005


def test_it_trots_with_diagonal_feet_together_and_clear_of_the_floor():
    with local_loop(supervisor(), Scenario()) as loop:
        loop.tick([Event("start")])
        advance(loop, WALK, 4.0)
        heights = advance(loop, WALK, 2.0)[0][..., 2]
    together = np.corrcoef(heights.T)
    assert min(together[0, 3], together[1, 2]) > 0.8
    assert max(together[0, 1], together[0, 2]) < 0
    assert np.ptp(heights, axis=0).min() > 0.04


def test_it_gets_up_from_lying_walks_and_lies_down_again():
    with local_loop(supervisor(), Scenario(tour=True, harness=False)) as loop:
        loop.tick([Event("start")])
        heights = []
        while not loop.world.done:
            loop.tick()
            heights.append(loop.world.robot.position[2])
        assert loop.world.outcome().upright
    assert max(heights[0], heights[-1]) < 0.15 < 0.28 < max(heights)


def test_the_bundle_has_the_contract_that_the_example_trains_with():
    example = ROOT / "examples" / "train_quadruped" / "policy.yaml"
    assert yaml.safe_load((DEMO_POLICY / "policy.yaml").read_text()) == yaml.safe_load(example.read_text())


def test_robot_and_policy_take_under_a_megabyte():
    assert sum(path.stat().st_size for path in [DEMO_ROBOT, *DEMO_POLICY.iterdir()]) < 1_000_000
