"""A LEAPP export in a run folder tells the order of the robot's joints."""

import numpy as np
import pytest
import yaml

from policy_runner.export.configs import leapp


@pytest.mark.parametrize("name", ["isaaclab3_h1_newton", "isaaclab3_h1_history_time"])
def test_the_order_is_the_environments_own(corpus, name):
    run = corpus / "runs" / name
    (order,) = leapp.joint_orders(run).values()
    assert order == list(np.load(run / "golden.npz")["policy_joint_names"])


def test_only_the_whole_robots_state_gives_the_order(tmp_path):
    def tensor(connection, names):
        return {"isaaclab_connection": connection, "element_names": [names]}

    node = {
        "inputs": [tensor("state:door:joint_pos", ["hinge"]), tensor("state:robot:joint_vel", ["a", "b"])],
        "outputs": [tensor("write:robot:set_joint_position_target_index", ["b", "a"])],
    }
    assert leapp.joint_orders(tmp_path) == {}
    path = tmp_path / "Task/Task.yaml"
    path.parent.mkdir()
    path.write_text(yaml.dump({"models": {"Task": node}, "pipeline": {}}))
    assert leapp.joint_orders(tmp_path) == {str(path): ["a", "b"]}
