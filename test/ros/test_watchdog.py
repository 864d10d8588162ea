"""The node dies or hangs, and the robot has no timeout of its own. benchmarks/watchdog.py times the damping."""

import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from support.bundles import JOINTS
from support.environment import executable, run_json
from support.rig_settings import WALL_CLOCK
from support.unitree import low_state, message_class, motor_rows, write_unitree_bundle

psutil = pytest.importorskip("psutil")

DAMPING = [0, 0, 0, 4, 4, 4]
WATCHED = {**WALL_CLOCK, "watchdog__timeout": 1.0}  # long enough for a busy test machine
POSE = [0.3, 0.2, 0.1]

# The control thread hangs inside a tick, with its command not yet sent, for as long as a file exists.
HANG = """
import os, sys, time
if "policy_node" in " ".join(sys.orig_argv):
    from policy_runner.policy.loaded_policy import LoadedPolicy
    advance = LoadedPolicy.advance
    def hanging(*arguments):
        while os.path.exists({flag!r}):
            time.sleep(0.01)
        return advance(*arguments)
    LoadedPolicy.advance = hanging
"""


def watchdog_of(rig):
    children = psutil.Process(rig.child.process.pid).children()
    (child,) = (each for each in children if "child_watchdog" in " ".join(each.cmdline()))
    return child


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def running(ros, folder, bundle, **parameters):
    with ros.open_rig(folder, bundle, **{**WATCHED, **parameters}) as rig:
        rig.healthy["joint_states"] = lambda: ros.joint_state(POSE)
        rig.wait(lambda: rig.mode == "run" and rig.gains and rig.gains[-1].data[0] == 20, rig.sense)
        try:
            yield rig
        finally:
            rig.child.process.send_signal(signal.SIGCONT)


def await_damping(rig):
    rig.wait(lambda: list(rig.gains[-1].data) == DAMPING and "watchdog" in rig.fault, rig.sense)
    rig.wait(lambda: list(rig.targets[-1].position) == POSE, rig.sense)


def assert_only_damping_follows(rig, wake):
    rig.spin(0.2, rig.sense)
    rig.gains.clear(), rig.targets.clear()
    wake()
    rig.wait(lambda: rig.mode == "damp" and len(rig.targets) > 10, rig.sense)
    assert {tuple(each.data) for each in rig.gains} == {tuple(DAMPING)}
    assert {tuple(each.position) for each in rig.targets} == {tuple(POSE)}
    assert "watchdog" in rig.fault and "latched" in rig.call("start").message


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_a_dead_nodes_robot_is_damped_and_a_new_node_can_start(ros, walker, tmp_path, number):
    with running(ros, tmp_path, walker, watchdog__timeout=60) as rig:  # a death waits for no timeout
        watchdog = watchdog_of(rig)
        watchdog.send_signal(signal.SIGTERM)  # as a service manager would
        psutil.Process(rig.child.process.pid).rlimit(psutil.RLIMIT_CORE, (0, 0))
        os.killpg(rig.child.process.pid, number)
        await_damping(rig)
        assert "ended" in rig.fault
        if number == signal.SIGKILL:
            rig.start("policy_node", policy=walker, ramp_time=0.0, **WATCHED)
            rig.wait(lambda: rig.gains[-1].data[0] == 20 and not rig.fault, rig.sense)
        rig.wait(lambda: has_ended(watchdog), rig.sense)


def test_a_suspended_node_wakes_latched_and_is_watched_again_after_a_reset(ros, walker, tmp_path):
    with running(ros, tmp_path, walker) as rig:
        for _ in range(2):
            os.killpg(rig.child.process.pid, signal.SIGSTOP)
            await_damping(rig)
            rig.child.process.send_signal(signal.SIGCONT)
            rig.wait(lambda: rig.mode == "damp", rig.sense)
            assert "no heartbeat" in rig.fault and "latched" in rig.call("start").message
            rig.spin(0.1, rig.sense)
            assert "another publisher" not in rig.log
            assert rig.call("reset").success
            rig.wait(lambda: rig.call("start").success, rig.sense)
            rig.wait(lambda: rig.mode == "run" and rig.gains[-1].data[0] == 20 and not rig.fault, rig.sense)


def test_a_tick_that_hung_sends_nothing_stiff_and_its_recording_replays(ros, walker, tmp_path, monkeypatch):
    flag = tmp_path / "hang"
    (tmp_path / "sitecustomize.py").write_text(HANG.format(flag=str(flag)))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with running(ros, tmp_path, walker, record=tmp_path / "run", command_rate=200) as rig:
        flag.touch()
        await_damping(rig)
        assert_only_damping_follows(rig, flag.unlink)
    (bag,) = run_json("policy-runner", "replay", walker, tmp_path / "run", "--check")["bags"]
    assert bag["passed"] and bag["compared"] > 10


@pytest.mark.parametrize("jump", [10**9, -(10**9)])
def test_it_is_silent_in_passive_and_while_sim_time_stands_still(ros, walker, tmp_path, jump):
    with ros.open_rig(tmp_path, walker, watchdog__timeout=0.1) as rig:

        def suspend_for_a_while():
            rig.spin(0.1)
            rig.child.process.send_signal(signal.SIGSTOP)
            rig.spin(0.5, rig.publish_clock)

        try:
            rig.step(answered=False)
            suspend_for_a_while()
            rig.time_ns += 10**9
            rig.spin(0.3, rig.publish_clock)
            assert rig.gains == []
            rig.child.process.send_signal(signal.SIGCONT)
            rig.run()
            rig.step()
            suspend_for_a_while()
            assert rig.gains[-1].data[0] == 20 and not rig.fault
            rig.time_ns += jump
            rig.wait(
                lambda: list(rig.gains[-1].data) == DAMPING and "watchdog" in rig.fault, rig.publish_clock
            )
        finally:
            rig.child.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("parameter", [{"dry_run": True}, {"watchdog__enabled": False}])
def test_there_is_none_in_a_dry_run_or_when_it_is_switched_off(ros, walker, tmp_path, parameter):
    with ros.open_rig(tmp_path, walker, flight_recorder__enabled=False, **parameter) as rig:
        assert psutil.Process(rig.child.process.pid).children() == []
        assert rig.status("watchdog")[0].message == "off"


def test_it_stays_off_the_shared_memory_whose_lock_a_suspended_node_may_hold(ros, walker, tmp_path):
    def segments(process):
        return [each.path for each in process.memory_maps() if each.path.startswith("/dev/shm/fast")]

    with running(ros, tmp_path, walker) as rig:
        if not segments(psutil.Process(rig.child.process.pid)):
            pytest.skip("this middleware uses no shared memory")
        watchdog = watchdog_of(rig)
        assert segments(watchdog) == []
        assert watchdog.rlimit(psutil.RLIMIT_FSIZE) == psutil.Process().rlimit(psutil.RLIMIT_FSIZE)


def test_staying_off_shared_memory_prints_no_error_and_hides_no_warning(ros):
    command = ["timeout", "60", executable("policy_watchdog"), "--ros-args", "-p", "colour:=red"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as watchdog:
        first = watchdog.stderr.readline()
        watchdog.terminate()
    assert "parameter 'colour' is unknown" in first


def test_its_own_death_is_a_warning_in_a_run_and_refuses_the_next_start(ros, walker, tmp_path):
    with running(ros, tmp_path, walker) as rig:
        watchdog_of(rig).kill()
        rig.wait(lambda: "has ended" in rig.status("watchdog", rig.sense)[0].message)
        rig.wait(lambda: "the watchdog has ended" in rig.log, rig.sense)
        assert rig.mode == "run"
        rig.call("stop")
        reply = rig.call("start")
        assert not reply.success and "watchdog has ended" in reply.message


def test_it_ends_with_a_node_that_exits_and_says_nothing(ros, walker, tmp_path):
    with running(ros, tmp_path, walker) as rig:
        watchdog = watchdog_of(rig)
        rig.child.process.terminate()
        rig.wait(lambda: has_ended(watchdog) and rig.child.process.poll() == 0)
        assert list(rig.gains[-1].data) == DAMPING and not rig.fault


@pytest.mark.timeout(900)  # it may compile the messages
def test_a_unitree_gets_a_damping_lowcmd_with_its_own_mode_machine(ros, packages, tmp_path):
    bundle = write_unitree_bundle(tmp_path / "g1", "g1")
    with ros.open_rig(tmp_path, bundle, output="unitree", guards__frozen__enabled=False, **WATCHED) as rig:
        rig.healthy = {"lowstate": lambda: low_state("hg", tick=0, machine=11)}
        commands = rig.listen(message_class("hg", "LowCmd"), "lowcmd")
        rig.wait(lambda: rig.mode == "run" and commands and motor_rows(commands[-1])[3].any(), rig.sense)
        rig.child.process.kill()
        rig.wait(lambda: not motor_rows(commands[-1])[3].any() and "watchdog" in rig.fault)
        assert motor_rows(commands[-1])[4, :29].tolist() == [4] * 29 and commands[-1].mode_machine == 11


@pytest.mark.timeout(900)
def test_on_ros2_control_it_zeroes_kp_and_deactivates_the_controller(ros, packages, walker, tmp_path):
    from controller_manager_msgs.srv import SwitchController

    asked = []
    output = {"output": "forward_command", "output_joints": JOINTS, "output_arrays": ["kp", "kd"]}
    with ExitStack() as stack:
        remap = "-r", "commands:=/legs/commands"
        rig = stack.enter_context(ros.open_rig(tmp_path, walker, *remap, **output, **WATCHED))
        kp = rig.listen(ros.Float64MultiArray, "kp_commands")
        rig.node.create_service(
            SwitchController,
            "/controller_manager/switch_controller",
            lambda request, response: asked.append(request) or response,
        )
        rig.wait(lambda: rig.status("controller", rig.sense)[0].message == "feeding legs")
        rig.wait(lambda: rig.mode == "run" and kp and all(kp[-1].data), rig.sense)
        rig.child.process.kill()
        rig.wait(lambda: asked and not any(kp[-1].data))
        assert [list(each.deactivate_controllers) for each in asked] == [["legs"]]


def test_a_reset_and_a_start_between_two_of_its_looks_still_end_the_trip(ros, walker, tmp_path):
    with running(ros, tmp_path, walker) as rig:
        watchdog = watchdog_of(rig)
        rig.client("policy_runner/reset"), rig.client("policy_runner/start")
        rig.child.process.send_signal(signal.SIGSTOP)
        await_damping(rig)
        rig.spin(1.2, rig.sense)  # its damping is over
        watchdog.suspend()
        try:
            rig.child.process.send_signal(signal.SIGCONT)
            rig.wait(lambda: rig.mode == "damp", rig.sense)
            assert rig.call("reset").success and rig.call("start").success
            rig.wait(lambda: rig.mode == "run" and rig.gains[-1].data[0] == 20, rig.sense)
        finally:
            watchdog.resume()
        rig.gains.clear()
        rig.spin(0.6, rig.sense)
        assert rig.mode == "run" and all(each.data[0] == 20 for each in rig.gains)
