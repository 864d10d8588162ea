"""Can the machine that the doctor runs on keep the policy's rate?"""

import math
import os
import statistics
from concurrent.futures import ThreadPoolExecutor

from policy_runner.doctor.finding import Finding
from policy_runner.doctor.readings import Readings
from policy_runner.policy.timing import time_budget, time_policy

_TIMING_SECONDS = 0.2
_FASTER = "Try threads:=auto, a GPU provider or a smaller model; `policy-runner bench` compares them."


def inference(readings: Readings) -> Finding:
    policy = readings.setup.policy
    seconds = statistics.median(time_policy(policy, _TIMING_SECONDS))
    detail = f"{seconds * 1e3:.2f} ms on this machine, and the period is {policy.period * 1e3:g} ms"
    if seconds <= policy.period / 2:
        return Finding("pass", detail)
    fits, chunk, rows = seconds <= time_budget(policy), policy.bundle.contract.chunk, policy.chunk_length
    if rows == 1:
        return Finding("warn" if fits else "fail", detail, _FASTER)
    if fits:
        return Finding("pass", f"{detail}; in the background, its {rows} rows cover that")
    lag = math.ceil(seconds / policy.period)
    repeats = max(chunk.horizon or rows // 2, lag) + lag - rows
    detail += f"; each chunk of {rows} rows would run out {repeats} ticks early"
    return Finding(
        "fail" if repeats > chunk.max_repeat else "warn", detail, f"Lower chunk.horizon. {_FASTER}"
    )


def realtime(readings: Readings) -> Finding:
    def may_raise_priority() -> bool:
        try:
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        except (OSError, AttributeError):
            return False
        return True

    with ThreadPoolExecutor(1) as thread:  # the priority ends with it
        if thread.submit(may_raise_priority).result():
            return Finding("pass", "this user may use SCHED_FIFO")
    return Finding(
        "warn",
        "this user may not use SCHED_FIFO, so other programs can delay a tick",
        "Grant `rtprio` in /etc/security/limits.conf (Docker: --ulimit rtprio=99), then set realtime.priority.",
    )
