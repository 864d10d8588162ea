"""The node rehearses ahead of a tick and replay does not, so a rehearsal must leave no trace."""

import numpy as np
import pytest
from support.bundles import random_states, write_walker
from support.frames import PERIOD, Operator, make_frame

from policy_runner.recorder.packing import pack


@pytest.mark.parametrize(
    "action",
    [
        {"target": "position", "raw_clip": [-0.1, 0.1]},
        {"target": "position", "low_pass": 0.5},
        {"target": "accumulated_position", "clip": [-1, 1]},
        {"target": "relative_position"},
    ],
)
def test_a_rehearsal_changes_no_command_and_no_state(tmp_path, action):
    bundle = write_walker(tmp_path / "walker", actions=[{"scale": 0.25, **action}])
    plain, rehearsed = Operator(bundle).run(), Operator(bundle).run()
    policy = rehearsed.supervisor.policy
    policy.quick = True
    for state, between in zip(random_states(20), random_states(20, seed=1), strict=True):
        policy.models[-1].onnx.outputs["actions"][...] = np.nan
        policy.rehearse()
        assert np.isfinite(policy.models[-1].onnx.outputs["actions"]).all()  # the model did run
        # Even a frame that a tick would damp on.
        too_fast = make_frame(rehearsed.time + PERIOD / 2, joint_pos=between.joint_pos, joint_vel=[1e9] * 3)
        rehearsed.supervisor.rehearse(too_fast)
        assert pack(rehearsed.supervisor.save_state()) == pack(plain.supervisor.save_state())
        expected, got = (
            each.tick(joint_pos=state.joint_pos, joint_vel=state.joint_vel) for each in (plain, rehearsed)
        )
        assert got.mode == "run"
        np.testing.assert_array_equal(got.command.rows, expected.command.rows)
