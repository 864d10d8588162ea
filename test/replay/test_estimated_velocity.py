"""`--base-velocity estimate` on the bag of a controller that had no odometry."""

import numpy as np
import pytest
from msgspec.structs import replace
from support.bags import PERIOD_NS, START_NS, imu, joints, lively_frames, replay, write_bag, xyz
from support.bundles import JOINTS, contract, write_bundle

from policy_runner.bags import assert_replays
from policy_runner.core.errors import InputError
from policy_runner.estimation.estimator import VelocityEstimator
from policy_runner.policy.loading import load_policy

LEGS = {
    "mass": 2,
    "joints": {
        "hip": {"axis": [0, 1, 0]},
        "knee": {"axis": [0, 1, 0], "parent": "hip", "xyz": [0.1, 0, -0.2]},
        "ankle": {"axis": [1, 0, 0], "parent": "knee", "xyz": [-0.1, 0, -0.2]},
    },
    "feet": {"ankle": [[0, 0, -0.1, 0.02]]},
}


def test_the_estimate_stands_in_for_odometry(tmp_path):
    bundle = write_bundle(tmp_path / "bundle", contract(["linear_velocity", "joint_pos"], legs=LEGS), 6)
    policy = load_policy(bundle)
    estimator = VelocityEstimator(policy.bundle.contract.legs, policy.bundle.contract.joints)
    messages, rows, speeds = [], None, []
    for k, frame in enumerate(lively_frames(40)):
        frame = replace(frame, time=k * 0.02, joint_age=[0.0] * 3, linear_acceleration=(0.5, 0.0, 9.81))
        speeds.append(estimator.update(frame, rows))
        rows = policy.advance_on(replace(frame, linear_velocity=speeds[-1]), None, None).rows
        time = START_NS + k * PERIOD_NS
        reading = imu("/imu", time, frame.orientation, frame.angular_velocity)
        reading[3]["linear_acceleration"] = xyz(frame.linear_acceleration)
        messages += [
            joints("/joint_states", time, JOINTS, frame.joint_pos, frame.joint_vel),
            reading,
            joints("/joint_targets", time + 10**6, JOINTS, rows[0], stamp=time),
        ]
    bag = write_bag(tmp_path / "bag", messages)
    assert np.abs(speeds).max() > 0.1
    assert_replays(bundle, bag, base_velocity="estimate", tolerance=1e-6)
    with pytest.raises(InputError, match="odom"):
        replay(bundle, bag)
    with pytest.raises(InputError, match="Did you mean 'estimate'"):
        replay(bundle, bag, base_velocity="estimated")
