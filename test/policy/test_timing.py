import pytest
from support import bundles

from policy_runner.core.errors import CheckError
from policy_runner.policy.loading import load_policy
from policy_runner.policy.timing import time_budget


def runs_out(policy, lag):
    """Whether the rows run out when each chunk arrives `lag` ticks after it was asked for."""
    policy.reset()
    policy.background = True
    still = [0.0] * len(policy.joint_names)
    try:
        for step in range(50):
            if policy.job and step - policy.job.step >= lag:
                policy.receive(policy.job.number)
            policy.advance(still, still, None, None, None, None, {})
    except CheckError:
        return True
    return False


@pytest.mark.parametrize("horizon", [None, 2, 6, 7])
def test_a_chunk_models_budget_is_the_longest_delay_that_repeats_no_row(tmp_path, horizon):
    from onnx.helper import make_node

    chunk = {"max_repeat": 0, **({"horizon": horizon} if horizon else {})}
    folder = bundles.write_bundle(tmp_path, bundles.contract(["joint_pos"], chunk=chunk), None)
    nodes = [make_node("Concat", ["obs"] * 8, ["actions"], axis=0)]
    bundles.save_model(folder / "policy.onnx", nodes, {"obs": [1, 3]}, {"actions": [8, 3]}, {})
    policy = load_policy(folder)
    ticks = round(time_budget(policy) / policy.period)
    assert not runs_out(policy, ticks) and runs_out(policy, ticks + 1)
    assert time_budget(policy, background=False) == policy.period
