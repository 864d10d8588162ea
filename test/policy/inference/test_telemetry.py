"""onnxruntime's telemetry stays off. Each process here has no network, in case it does not."""

import shutil
import subprocess
import sys

import pytest
from support.environment import ROOT

OFFLINE = ["unshare", "--map-root-user", "--net"]
EXPORT_AND_LOAD = """
import sys
from pathlib import Path
from policy_runner import Policy
from policy_runner.export.pipeline import ExportRequest, export_bundle

export_bundle(ExportRequest(Path(sys.argv[1], "policy.onnx"), Path("bundle")))
Policy.load("bundle")
"""


def files_left_in_home(folder, bundle, **variables):
    """The environment is bare, since onnxruntime also keeps quiet where it sees a CI's variables."""
    home = folder / "home"
    home.mkdir(parents=True)
    environment = {"HOME": str(home), "PYTHONPATH": str(ROOT), **variables}
    command = [shutil.which(OFFLINE[0]), *OFFLINE[1:], sys.executable, "-c", EXPORT_AND_LOAD, bundle]
    subprocess.run(command, env=environment, cwd=folder, timeout=120, check=True)
    return [path.name for path in home.rglob("*")]


def test_nothing_is_written_unless_the_user_turns_telemetry_on(walker, tmp_path):
    if not shutil.which(OFFLINE[0]) or subprocess.run([*OFFLINE, "true"], timeout=10, check=False).returncode:
        pytest.skip("needs a network namespace")
    assert files_left_in_home(tmp_path / "default", walker) == []
    if not files_left_in_home(tmp_path / "chosen", walker, ORT_DISABLE_TELEMETRY="0"):
        pytest.skip("this onnxruntime has no telemetry to turn off")


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [({}, "1"), ({"ORT_DISABLE_TELEMETRY": ""}, "1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0")],
)
def test_importing_the_package_sets_the_switch_unless_the_user_has(chosen, expected):
    code = "import os, policy_runner; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    environment = {"PYTHONPATH": str(ROOT), **chosen}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True, timeout=60)
    assert output.strip() == expected
