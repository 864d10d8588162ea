"""The node on one computer, the robot and `policy_watchdog` on another, and a cable that is pulled.

The two computers are network namespaces, joined to each other and to nothing else.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from support.bundles import JOINTS
from support.environment import ROOT, executable, need_rclpy


def ip(*arguments):
    return subprocess.run(["ip", *arguments], capture_output=True, text=True, timeout=20)


@pytest.fixture
def computers():
    names = [f"policy_runner_{side}_{os.getpid()}" for side in ("robot", "desk")]
    if not shutil.which("ip") or ip("netns", "add", names[0]).returncode:
        pytest.skip("network namespaces need iproute2, and the right to make them")
    try:
        steps = [
            f"netns add {names[1]}",
            f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}",
        ]
        for number, name in enumerate(names, 1):
            steps += [f"-n {name} address add 192.0.2.{number}/24 dev cable"]
            steps += [f"-n {name} link set {device} up" for device in ("lo", "cable")]
            steps += [f"-n {name} route add default dev cable"]  # discovery is by multicast
        for step in steps:
            done = ip(*step.split())
            assert done.returncode == 0, done.stderr
        yield names
    finally:
        for name in names:
            ip("netns", "delete", name)


def test_a_watchdog_shares_no_memory_that_a_dead_node_could_leave_locked(computers):
    need_rclpy()
    environment = {**os.environ, "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}
    environment.pop("ROS_LOCALHOST_ONLY", None)
    command = ["ip", "netns", "exec", computers[0], "timeout", "-k", "5", "60", executable("policy_watchdog")]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as process:
        try:
            assert any(b"ready:" in line for line in process.stderr)
            (watchdog,) = pytest.importorskip("psutil").Process(process.pid).children()
            assert not [
                each.path for each in watchdog.memory_maps() if "_port" in each.path and "shm" in each.path
            ]
        finally:
            process.terminate()


def test_a_cut_link_damps_the_robot_and_its_return_starts_nothing(computers, walker, tmp_path):
    need_rclpy()
    robot, desk = computers
    # Shared memory would carry messages past the cable.
    environment = {
        **os.environ,
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
        "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4",
    }
    environment.pop("ROS_LOCALHOST_ONLY", None)

    def start(computer, log, *command):
        output = stack.enter_context((tmp_path / log).open("w"))
        inside = ["ip", "netns", "exec", computer, "timeout", "-k", "5", "120", *map(str, command)]
        process = stack.enter_context(subprocess.Popen(inside, env=environment, stdout=output, stderr=output))
        stack.callback(process.terminate)

    def lines(log, first_word=""):
        return [line for line in (tmp_path / log).read_text().splitlines() if line.startswith(first_word)]

    def wait(log, text):
        end = time.monotonic() + 40
        while text not in "\n".join(lines(log)):
            assert time.monotonic() < end, [lines(name) for name in ("robot", "watchdog", "node")]
            time.sleep(0.05)

    # Its sensors never count as stale, so only the watchdog can stop the robot, and tell the node.
    settings = "autostart:=true ramp_time:=0.0 watchdog.timeout:=1.0"
    settings += " guards.stale.enabled:=false guards.overrun.enabled:=false"
    parameters = [word for each in (f"policy:={walker}", *settings.split()) for word in ("-p", each)]
    with ExitStack() as stack:
        start(robot, "robot", sys.executable, ROOT / "test/support/plain_robot.py", *JOINTS)
        start(robot, "watchdog", executable("policy_watchdog"))
        start(desk, "node", executable("policy_node"), "--ros-args", *parameters)
        wait("watchdog", "following a node")
        wait("robot", "kp 20.0")
        time.sleep(1.5)
        assert lines("robot", "kp")[-1] == "kp 20.0"

        ip("-n", desk, "link", "set", "cable", "down")
        wait("robot", "kp 0.0")
        wait("robot", "fault watchdog: no heartbeat")
        time.sleep(1.5)
        ip("-n", desk, "link", "set", "cable", "up")
        wait("node", "fault, damping until ~/reset")
        time.sleep(0.5)
        assert lines("robot", "kp")[-1] == "kp 0.0"
