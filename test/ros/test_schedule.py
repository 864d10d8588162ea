"""The tick schedule against made-up sensor streams, on a made-up clock."""

import numpy as np
import pytest

from policy_runner.ros.schedule import Schedule

PERIOD = 0.02


def tick_times(sensor_rate, seconds=20.0, stall=None):
    rng = np.random.default_rng(0)
    samples = np.arange(0.0037, seconds + 1, 1 / sensor_rate)
    samples += rng.normal(0, 0.02 / sensor_rate, len(samples))
    schedule, now, ticks, missed = Schedule(PERIOD, 0.0), 0.0, [], []
    schedule.resolution = min(1 / sensor_rate, PERIOD)
    while now < seconds:
        now = max(now, schedule.opens)
        if stall and len(ticks) == 100:
            now += stall
        sample = samples[np.searchsorted(samples, now)]
        now = sample if (on_sample := sample <= schedule.closes) else max(now, schedule.closes)
        missed.append(schedule.ticked(now, 0.0, on_sample))
        ticks.append((now, on_sample))
    return *np.array(ticks).T, missed


@pytest.mark.parametrize("sensor_rate", [50, 50.1, 49.9, 60, 75, 100, 333, 500, 2000])
def test_the_rate_holds_and_ticks_wake_on_samples(sensor_rate):
    times, on_sample, missed = tick_times(sensor_rate)
    assert np.diff(times).mean() == pytest.approx(PERIOD, rel=0.005)
    assert np.abs(np.diff(times[1:]) - PERIOD).max() <= 1.3 / sensor_rate
    assert on_sample.mean() > 0.99 and not any(missed)


@pytest.mark.parametrize("stall", [0.005, 0.015, 0.03, 0.5])
def test_a_stall_is_counted_and_never_followed_by_a_burst(stall):
    times, _, missed = tick_times(500, 4.0, stall)
    assert np.diff(times).min() >= 0.75 * PERIOD - 1e-9
    assert sum(missed) == pytest.approx(stall / PERIOD, abs=1)


def test_work_longer_than_a_period_is_an_overrun():
    schedule = Schedule(PERIOD, 0.0)
    assert [schedule.ticked(0.025 * tick, 0.025, False) for tick in range(4)] == [1] * 4
