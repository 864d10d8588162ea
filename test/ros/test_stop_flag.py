import os
import signal
import subprocess
import sys

import pytest

NODE = """
import time
from policy_runner.ros.stop_flag import StopFlag
stop = StopFlag()
print("ready", flush=True)
end = time.monotonic() + 1.5
while not stop.raised and time.monotonic() < end:
    time.sleep(0.01)
print("stopped" if stop.raised else "ran on")
"""
PARENT = """
import os, subprocess, sys, time
from policy_runner.ros.stop_flag import stop_with_this_process
extra = stop_with_this_process() if sys.argv[1] == "launch" else {}
subprocess.Popen(sys.argv[2:], env={**os.environ, **extra})
print("started", flush=True)
time.sleep(30)
"""


@pytest.mark.parametrize(
    ("parent", "prefix", "lines_before", "expected"),
    [
        ("launch", [], 2, "stopped"),
        ("launch", [], 1, "stopped"),  # it is gone before the node has started
        ("launch", ["timeout", "30"], 2, "stopped"),  # the node is no child of the launch
        ("shell", ["nohup"], 2, "ran on"),
    ],
)
def test_only_the_death_of_a_launch_stops_a_node(tmp_path, parent, prefix, lines_before, expected):
    command = [sys.executable, "-c", PARENT, parent, *prefix, sys.executable, "-c", NODE]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        for _ in range(lines_before):
            process.stdout.readline()
        process.kill()
        assert process.stdout.read().splitlines()[-1] == expected


def test_a_node_runs_on_while_its_launch_lives(tmp_path):
    command = [sys.executable, "-c", PARENT, "launch", sys.executable, "-c", NODE]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        lines = [process.stdout.readline() for _ in range(3)]
        process.kill()
    assert lines[-1] == "ran on\n"


def test_sigquit_raises_the_flag():
    with subprocess.Popen([sys.executable, "-c", NODE], stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGQUIT)
        assert process.stdout.read() == "stopped\n"
