import os
import resource
from types import SimpleNamespace

import pytest
from support import bundles
from support.slow_model import write_slow_arm

from policy_runner.control.loading import load_engine
from policy_runner.doctor import machine_checks


def inference(bundle):
    return machine_checks.inference(SimpleNamespace(setup=SimpleNamespace(engine=load_engine(bundle))))


def test_a_small_model_fits(tmp_path):
    assert inference(bundles.write_bundle(tmp_path)).status == "pass"


@pytest.mark.parametrize(
    ("rows", "chunk", "status"),
    [(1, {}, "fail"), (200, {}, "pass"), (2, {"max_repeat": 200}, "warn"), (2, {"max_repeat": 0}, "fail")],
)
def test_a_slow_model_needs_rows_that_cover_its_delay(tmp_path, rows, chunk, status):
    finding = inference(write_slow_arm(tmp_path, rows, rate=500, chunk=chunk))
    assert finding.status == status and bool(finding.fix) == (status != "pass")


@pytest.mark.skipif(not hasattr(os, "sched_setscheduler"), reason="Linux only")
def test_no_real_time_permission_is_a_warning_and_leaves_the_scheduler_alone():
    limits = resource.getrlimit(resource.RLIMIT_RTPRIO)
    resource.setrlimit(resource.RLIMIT_RTPRIO, (0, limits[1]))
    try:
        finding = machine_checks.realtime(None)
    finally:
        resource.setrlimit(resource.RLIMIT_RTPRIO, limits)
    assert os.sched_getscheduler(0) == os.SCHED_OTHER
    if finding.status == "pass" and os.geteuid() == 0:
        pytest.skip("root has the permission whatever its limits")
    assert finding.status == "warn" and "rtprio" in finding.fix
