"""What this machine has, and running our commands as a user would."""

import importlib.util
import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CORPUS = ROOT.parent / "shared" / "corpus"
IN_CI = os.environ.get("CI") == "true"


def need_corpus():
    if not CORPUS.is_dir():
        required = IN_CI and not os.environ.get("POLICY_RUNNER_NO_CORPUS")
        (pytest.fail if required else pytest.skip)(f"the corpus is not at {CORPUS}")
    return CORPUS


def need_rclpy():
    if importlib.util.find_spec("rclpy") is None:
        required = IN_CI and platform.machine() == "x86_64"
        (pytest.fail if required else pytest.skip)("rclpy is not installed")


def executable(name):
    return str(Path(sys.executable).parent / name)


def run_command(name, *arguments, timeout=120, **options):
    """Run `policy-runner` or `policy-export`. A traceback is never the right answer."""
    command = [executable(name), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def run_json(name, *arguments, expect=0, **options):
    done = run_command(name, *arguments, "--json", **options)
    assert done.returncode == expect, done.stdout + done.stderr
    return json.loads(done.stdout)
