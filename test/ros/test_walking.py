"""The two nodes in lock step, through each way to talk to a robot."""

import pytest
from support.corpus_bundles import POLICIES, corpus_bundle
from support.unitree import supervise

from policy_runner.ros.pair import run_pair
from policy_runner.sim.scenario import DEMO_POLICY

pytestmark = pytest.mark.timeout(900)  # the first test may compile the messages
pytest.importorskip("mujoco")

WALK = {"lock_step": True, "paced": False, "command": [0.5, 0.0, 0.0], "seconds": 5.0}


def walk(policy, output, node, sim):
    shared = {"policy": str(policy)}
    outcome, warnings = run_pair(
        {**shared, "output": output, **node}, {**shared, "interface": output, **WALK, **sim}
    )
    assert outcome.upright and not outcome.fault, (outcome, warnings)
    assert not [warning for warning in warnings if "ignoring" in warning]
    return outcome.mean_velocity[0]


@pytest.mark.parametrize("name", ["go2_cts", "g1_velocity", "h1_isaaclab"])
def test_a_real_policy_walks_through_lowstate_and_lowcmd(packages, name):
    speed = walk(corpus_bundle(name), "unitree", {}, {"robot": str(POLICIES[name].robot_file)})
    assert speed == pytest.approx(POLICIES[name].speed, abs=0.07)


@pytest.mark.parametrize("output", ["forward_command", "joint_trajectory", "unitree"])
def test_the_demo_robot_walks(request, ros, output):
    node, sim = {"position_only": True}, {}
    if output == "forward_command":
        order = sorted(supervise(DEMO_POLICY).robot.joint_names)
        node = sim = {"output_joints": order, "output_arrays": ["velocity", "kp", "kd"]}
    elif output == "unitree":  # its joints have a Go2's names
        request.getfixturevalue("packages")
        node, sim = {"robot": "go2"}, {"preset": "go2"}
    assert walk(DEMO_POLICY, output, node, sim) == pytest.approx(0.5, abs=0.1)
