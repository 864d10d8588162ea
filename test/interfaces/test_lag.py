import numpy as np
import pytest

from policy_runner.interfaces.lag import Lag

EPOCH = 1.7e9  # the ROS clock when ours reads 0


def behind(delay, seconds=60.0, sender=0.0):
    """Whether each look, five a second, finds it behind. `sender` is how far its clock is ahead of ROS's."""
    lag, found = Lag(0.1), []
    for now in np.arange(1.0, seconds, 0.2):
        lag.note(EPOCH + sender + now - delay(now), now, -EPOCH)
        found.append(lag.behind)
    return np.array(found)


@pytest.mark.parametrize("sender", [0.0, 3.0, -EPOCH])
def test_a_lag_is_seen_while_it_lasts_on_any_clock(sender):
    found = np.flatnonzero(behind(lambda now: 0.3 * (10 < now < 20) + 0.002, sender=sender))
    assert 1 + 0.2 * found[[0, -1]] == pytest.approx([10.7, 19.9], abs=0.25)


def test_a_lag_from_the_beginning_is_seen_only_on_our_clock():
    assert behind(lambda now: 0.3)[-1]
    assert not behind(lambda now: 0.3, sender=-EPOCH).any()


def test_a_hiccup_and_the_drift_of_two_clocks_are_no_lag():
    assert not behind(lambda now: 0.3 * (10 < now < 10.4)).any()
    assert not behind(lambda now: 1e-4 * now, seconds=3600).any()
