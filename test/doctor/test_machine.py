import subprocess
import sys
from types import SimpleNamespace

import pytest
from support import bundles
from support.slow_model import write_slow_arm

from policy_runner.doctor import machine_checks
from policy_runner.doctor.graph_checks import DEADLINE_PERIODS
from policy_runner.policy.loading import load_policy
from policy_runner.ros.settings import NodeSettings


def inference(bundle):
    return machine_checks.inference(SimpleNamespace(setup=SimpleNamespace(policy=load_policy(bundle))))


def test_a_small_model_fits(tmp_path):
    assert inference(bundles.write_bundle(tmp_path)).status == "pass"


@pytest.mark.parametrize(
    ("rows", "chunk", "status"),
    [(1, {}, "fail"), (200, {}, "pass"), (2, {"max_repeat": 200}, "warn"), (2, {"max_repeat": 0}, "fail")],
)
def test_a_slow_model_needs_rows_that_cover_its_delay(tmp_path, rows, chunk, status):
    finding = inference(write_slow_arm(tmp_path, rows, rate=500, chunk=chunk))
    assert finding.status == status and bool(finding.fix) == (status != "pass")


AS_A_PLAIN_USER = """
import os, resource, concurrent.futures.thread
from policy_runner.doctor.machine_checks import realtime
realtime(None)
assert os.sched_getscheduler(0) == os.SCHED_OTHER
resource.setrlimit(resource.RLIMIT_RTPRIO, (0, 0))
if os.geteuid() == 0:
    os.setuid(65534)
print(realtime(None))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Linux only")
def test_no_real_time_permission_is_a_warning_and_asking_leaves_the_scheduler_alone():
    said = subprocess.check_output([sys.executable, "-c", AS_A_PLAIN_USER], text=True, timeout=60)
    assert "status='warn'" in said and "rtprio" in said


def test_the_deadline_that_the_doctor_expects_is_the_nodes():
    assert NodeSettings().deadline_periods == DEADLINE_PERIODS
