"""Every accelerometer sample between two ticks reaches the estimate, and the newest one the policy."""

import math

import pytest
from support.estimating import demo_with_legs
from support.frames import make_supervisor

from policy_runner.interfaces import messages
from policy_runner.interfaces.inputs import Inputs


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return demo_with_legs(tmp_path_factory.mktemp("demo"))


def listen(bundle, base_velocity):
    inputs = Inputs(make_supervisor(bundle, base_velocity=base_velocity).robot)
    return inputs, next(source for source in inputs.sources if source.topic == "imu")


def sample(stamp, x):
    return messages.encode_imu(stamp, (0.0, 0.0, 0.0, 1.0), (0.0, 0.0, 0.0), (x, 0.0, 10.0))


def test_an_impact_between_two_ticks_counts_once(demo):
    inputs, imu = listen(demo, "estimate")
    assert not imu.newest_suffices
    imu.push(sample(1, 0.0), 0.0)
    inputs.frame(0.0)
    for stamp, x in [(2, 0.0), (3, 40.0), (3, 40.0), (4, math.nan), (5, 0.0)]:
        imu.push(sample(stamp, x), 0.01)
        assert inputs.frame(0.01, step=False).mean_acceleration is None
    imu.push(sample(6, 99.0)[:40], 0.01)
    imu.push(sample(7, 8.0), 0.02)
    frame = inputs.frame(0.02)
    assert frame.mean_acceleration == pytest.approx((11.0, 0.0, 10.0))
    assert frame.linear_acceleration == (8.0, 0.0, 10.0)
    assert inputs.frame(0.04).mean_acceleration is None


def test_a_node_that_does_not_estimate_takes_only_the_newest_sample(demo):
    inputs, imu = listen(demo, "odom")
    imu.push(sample(1, 1.0), 0.0)
    assert imu.newest_suffices and inputs.frame(0.0).mean_acceleration is None
