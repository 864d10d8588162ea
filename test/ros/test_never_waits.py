"""The loop that robots run: it waits on nothing but sensors, and its stale guard is on."""

import fcntl
import os
import signal
import subprocess
import sys
import time

import pytest
from support.environment import executable
from support.rig_settings import WALL_CLOCK

# Each tick logs and prints more than a pipe holds in a second.
CHATTY = """
import logging, sys
if "policy_node" in " ".join(sys.orig_argv):
    from policy_runner.policy.loaded_policy import LoadedPolicy
    advance = LoadedPolicy.advance
    def chatty(*arguments):
        for _ in range(20):
            logging.getLogger("policy_runner").warning("logged " * 20)
            print("printed " * 20, flush=True)
        return advance(*arguments)
    LoadedPolicy.advance = chatty
"""


def test_control_and_the_stop_go_on_while_nobody_reads_the_output(ros, walker, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(CHATTY)
    settings = {**WALL_CLOCK, "policy": walker, "ramp_time": 0.0, "watchdog__timeout": 20.0}
    options = [
        word for key, value in settings.items() for word in ("-p", f"{key.replace('__', '.')}:={value}")
    ]
    with ros.open_graph(tmp_path) as graph:
        targets = graph.listen(ros.JointState, "joint_targets")
        gains = graph.listen(ros.Float64MultiArray, "joint_gains", ros.LATCHED)
        environment = {**graph.environment, "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
        command = ["timeout", "-k", "5", "100", executable("policy_node"), "--ros-args", *options]
        node = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        try:
            fcntl.fcntl(node.stdout, fcntl.F_SETPIPE_SZ, 4096)

            def sense():
                graph.publish("imu", ros.imu())
                graph.publish("joint_states", ros.joint_state())

            graph.wait(lambda: len(targets) > 120, sense)
            assert gains[-1].data[0] == 20 and graph.call_service("policy_runner/stop").success
            graph.wait(lambda: gains[-1].data[0] == 0)
            assert any(b"log lines were dropped" in line for line in node.stdout)
        finally:
            node.terminate()
            node.communicate(timeout=20)


def test_clients_that_leave_before_their_answer_cost_no_tick(ros, walker, tmp_path):
    """Each answer waits 0.1 s for its client. On the control thread, 60 would let one tick in five through."""
    from rcl_interfaces.srv import GetParameters
    from rclpy.duration import Duration
    from rclpy.qos import QoSProfile

    with ros.open_rig(tmp_path, walker, **WALL_CLOCK) as rig:
        rig.wait(lambda: rig.mode == "run", rig.sense)
        unmatched = QoSProfile(depth=10, deadline=Duration(seconds=1))
        clients = [
            rig.node.create_client(kind, f"policy_runner/{name}", qos_profile=unmatched)
            for kind, name in ((ros.Trigger, "start"), (GetParameters, "get_parameters"))
        ]
        rig.spin(0.3, rig.sense)
        for _ in range(10):
            for client in clients:
                client.call_async(client.srv_type.Request())
        before = len(rig.targets)
        # Answers go out in order, so this one comes after all those waits.
        rig.spin(1.2, rig.sense)
        answer = rig.client("policy_runner/start").call_async(ros.Trigger.Request())
        started = time.monotonic()
        rig.wait(answer.done, rig.sense)
        assert time.monotonic() - started > 0.1, "the answers did not block, so this test shows nothing"
        assert len(rig.targets) - before > 40 and rig.mode == "run"


@pytest.mark.parametrize("loop", ["direct", "executor"])
def test_on_the_wall_clock_silent_joints_damp_at_the_default_limit(ros, walker, tmp_path, loop):
    with ros.open_rig(tmp_path, walker, use_sim_time=False, guards__overrun__enabled=False, loop=loop) as rig:

        def start_again():  # should the test machine itself have stalled
            rig.sense()
            if rig.mode in ("passive", "damp"):
                rig.call("reset"), rig.sense(), rig.call("start")

        for silent in ("joint_states", "imu"):
            rig.wait(lambda: rig.mode == "run" and not rig.fault, start_again)
            rig.wait(
                lambda: rig.mode == "damp" and rig.fault, lambda topic=silent: rig.sense(**{topic: None})
            )
            assert "is stale" in rig.fault and "limit 0.1 s" in rig.fault
            rig.wait(lambda: not any(rig.gains[-1].data[:3]))


@pytest.mark.parametrize("loop", ["direct", "executor"])
def test_after_a_backlog_the_tick_takes_the_newest_sample(ros, walker, tmp_path, loop):
    with ros.open_rig(tmp_path, walker, **WALL_CLOCK, loop=loop) as rig:
        rig.wait(lambda: rig.mode == "run", rig.sense)
        rig.child.process.send_signal(signal.SIGSTOP)
        rig.spin(0.1)
        first = time.time_ns()
        for number in range(150):
            rig.sense(first + number, imu=None)
        rig.targets.clear()
        rig.child.process.send_signal(signal.SIGCONT)
        stamps = lambda: [each.header.stamp.sec * 10**9 + each.header.stamp.nanosec for each in rig.targets]  # noqa: E731
        rig.wait(lambda: first + 149 in stamps())
        # DDS may hand over the backlog while the first tick is already under way.
        assert len({stamp for stamp in stamps() if stamp >= first}) <= 3


def test_command_rate_repeats_the_last_command_and_a_stop_ends_that(ros, walker, tmp_path):
    with ros.open_rig(tmp_path, walker, command_rate=200) as rig:
        rig.run()
        target = rig.step()
        rig.spin(0.05)
        rig.targets.clear()
        for _ in range(3):  # on sim time, a quarter of a period each
            rig.time_ns += 5_000_001
            count = len(rig.targets)
            rig.wait(lambda count=count: len(rig.targets) > count, rig.publish_clock)
        assert rig.targets[:3] == [target] * 3
        rig.call("stop")
        rig.spin(0.05)
        rig.targets.clear()
        for _ in range(6):
            rig.time_ns += 5_000_001
            rig.spin(0.02, rig.publish_clock)
        assert rig.targets and target.position not in [each.position for each in rig.targets]
        rig.call("reset")
        rig.spin(0.05)
        rig.targets.clear()
        rig.step(answered=False)
        assert rig.targets == []


@pytest.mark.parametrize("direct", [True, False])
def test_one_wait_serves_all_of_a_gamepads_queued_messages(ros, tmp_path, direct):
    """Between repeats there are few waits. At one message each, a stop would come ever later."""
    from policy_runner.ros.executors import make_executor

    with ros.open_graph(tmp_path) as graph:
        node, heard = ros.rclpy.create_node("listener", context=graph.node.context), []
        graph.stack.callback(node.destroy_node)
        node.create_subscription(ros.String, "joy", lambda message: heard.append(message), 100)
        executor = make_executor(node, time.monotonic, direct)
        graph.stack.callback(executor.close)
        publisher = graph.publisher(ros.String, "joy", 100)
        for _ in range(50):
            publisher.publish(ros.String())
        publisher.wait_for_all_acked()
        executor.idle(1.0, urgent_only=True)
        assert len(heard) == 50
