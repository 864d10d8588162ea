"""Signals, full disks, second writers and odd names, with the commands run as a user runs them."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest
import zstandard
from support.bags import policy_run, standard_messages, write_bag
from support.environment import executable, need_rclpy, run_command
from support.episodes import read_episodes, record

from policy_runner.core.files import claim

ENTRY_POINTS = {
    "policy-runner": "policy_runner.cli.runner:main",
    "policy-export": "policy_runner.cli.export:main",
    "policy_node": "policy_runner.ros.main:policy_node",
}
# Sends itself a signal at the first audit event of a kind whose subject ends as given.
SIGNALLED = """
import os, sys
def hook(event, arguments, sent=[]):
    if event == {event!r} and str(arguments[0]).endswith({ending!r}) and not sent:
        sent.append(event)
        os.kill(os.getpid(), {number})
sys.addaudithook(hook)
from {module} import {function}
{function}()
"""
CTRL_C_IN_A_CHILD = """
import os, signal, sys
if "glfwGetVersion" in sys.orig_argv[-1]:
    os.killpg(0, signal.SIGINT)
"""
ODD = "\x1b]0;title\x07\x9b2J\r\n\u202e"
SPELT = r"\x1b]0;title\x07\x9b2J\r\n\u202e"


def signalled(name, number, event, ending, *arguments):
    module, function = ENTRY_POINTS[name].split(":")
    program = SIGNALLED.format(event=event, ending=ending, number=number, module=module, function=function)
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@contextmanager
def started(*arguments, **options):
    command = [executable("policy-runner"), *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def files_up_to(size):
    """Like a full disk, a limit makes a write fail part of the way through."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    pytest.importorskip("h5py")
    folder = tmp_path_factory.mktemp("runs")
    for seed in range(2):
        record(folder / str(seed) / "bag", "start", 20 + seed, seed=seed)
    return folder / "0" / "bag", folder / "1" / "bag"


@pytest.fixture(scope="module")
def bag(walker, tmp_path_factory):
    return write_bag(tmp_path_factory.mktemp("bags") / "walk", standard_messages(policy_run(walker)))


@pytest.mark.parametrize(
    ("name", "module", "arguments"),
    [
        ("policy-runner", "typer", ["inspect", "x"]),
        ("policy-runner", "numpy", ["inspect", "x"]),
        ("policy-export", "typer", ["x"]),
    ],
)
def test_ctrl_c_while_a_command_loads_is_a_quiet_130(name, module, arguments):
    done = signalled(name, signal.SIGINT, "import", module, *arguments)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")


def test_ctrl_c_in_a_late_import_is_a_quiet_130(tmp_path):
    pytest.importorskip("h5py")
    # The signal waits for the import to end, so the command must not be over within milliseconds of that.
    record(bag := tmp_path / "run" / "bag", "start", 3000, "stop")
    done = signalled(
        "policy-runner", signal.SIGINT, "import", "h5py._conv", "dataset", bag, "-o", tmp_path / "set"
    )
    assert (done.returncode, done.stderr) == (130, "")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_ctrl_c_while_a_node_loads_is_an_ordinary_stop(walker):
    need_rclpy()
    arguments = ["--ros-args", "-p", f"policy:={walker}"]
    done = signalled("policy_node", signal.SIGINT, "import", "logging", *arguments)
    assert done.returncode == 0 and "Traceback" not in done.stderr and "ready" not in done.stderr


def test_ctrl_c_does_not_reach_the_python_that_glfw_starts(tmp_path):
    pytest.importorskip("mujoco")
    (tmp_path / "sitecustomize.py").write_text(CTRL_C_IN_A_CHILD)
    environment = {**os.environ, "PYTHONPATH": str(tmp_path), "MUJOCO_GL": "glfw"}
    done = run_command("policy-runner", "demo", env=environment, start_new_session=True)
    assert (done.returncode, done.stderr) == (130, "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_dataset_and_no_folder(tmp_path, runs, number):
    arguments = ["dataset", *runs, "-o", tmp_path / "new" / "set", "--json"]
    done = signalled("policy-runner", number, "open", "episode_000001.h5", *arguments)
    assert (done.returncode, done.stderr) == (2, f"error: stopped by {number.name}\n")
    assert json.loads(done.stdout)["exit_code"] == 2
    assert not contents(tmp_path)


def test_a_signal_while_the_files_move_in_waits_for_the_last(tmp_path, runs):
    run_command("policy-runner", "dataset", runs[0], "-o", tmp_path / "set")
    arguments = ["dataset", runs[1], "-o", tmp_path / "set"]
    done = signalled("policy-runner", signal.SIGTERM, "os.rename", "dataset_statistics.json", *arguments)
    assert done.returncode == 2 and len(read_episodes(tmp_path / "set")) == 2
    assert "reused" in run_command("policy-runner", *arguments).stdout


def test_the_next_command_clears_up_after_one_that_was_killed(tmp_path, runs):
    arguments = ["dataset", runs[0], "-o", tmp_path / "set"]
    signalled("policy-runner", signal.SIGKILL, "open", "episode_000000.h5", *arguments)
    assert list(tmp_path.glob(".partial-*"))
    assert run_command("policy-runner", *arguments).returncode == 0
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


@pytest.mark.parametrize(("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)])
def test_a_signal_ends_parallel_replays_with_their_temporary_files(tmp_path, walker, number, send):
    long = write_bag(tmp_path / "long", standard_messages(policy_run(walker, 1500)))
    packed = zstandard.compress(next(long.glob("*.mcap")).read_bytes())  # which is unpacked into TMPDIR
    bags = [tmp_path / f"{index}.mcap.zstd" for index in range(40)]
    for path in bags:
        path.write_bytes(packed)
    (scratch := tmp_path / "scratch").mkdir()
    options = {"env": {**os.environ, "TMPDIR": str(scratch)}, "start_new_session": True}
    with started("replay", walker, *bags, "--jobs", 2, "--junit", scratch / "out.xml", **options) as process:
        deadline = time.monotonic() + 120
        while not any(name.startswith("tmp") for name in os.listdir(scratch)):
            assert time.monotonic() < deadline and process.poll() is None
            time.sleep(0.01)
        send(process.pid, number)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == (130 if number == signal.SIGINT else 2)
    assert errors == ("" if number == signal.SIGINT else "error: stopped by SIGTERM\n")
    assert not contents(scratch)


@pytest.mark.parametrize("victim", ["command", "worker"])
def test_a_kill_ends_every_process_of_a_parallel_replay(walker, bag, victim):
    with started("replay", walker, *[bag] * 500, "--jobs", 2) as process:
        deadline, workers = time.monotonic() + 120, []
        while len(workers) < 2:
            assert time.monotonic() < deadline and process.poll() is None
            time.sleep(0.05)
            workers = [each for each in psutil.Process(process.pid).children() if each.num_threads() > 1]
        (process if victim == "command" else workers[0]).kill()
        _, errors = process.communicate(timeout=60)  # the pipes stay open while a worker lives
    assert victim == "command" or (errors.count("\n") == 1 and "Try --jobs 1" in errors)


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_reader_that_leaves_is_no_failed_check(walker, flags, unbuffered):
    with started("inspect", walker, *flags, env={**os.environ, "PYTHONUNBUFFERED": unbuffered}) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait(120)) == ("", 141)


def test_a_closed_standard_output_changes_no_verdict(walker, bag):
    done = run_command("policy-runner", "replay", walker, bag, "--check", preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr) == (0, "")


def test_a_finaliser_that_repeats_a_failed_write_adds_no_traceback():
    program = """
from policy_runner.cli.reporting import new_app, run
class Writer:  # as imageio's for a GIF
    def close(self):
        with open("/dev/full", "w") as file:
            file.write("frames")
    __del__ = close
app = new_app()
@app.command()
def work():
    Writer().close()
run(app)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 2 and done.stderr.count("\n") == 1


def test_a_full_disk_leaves_a_dataset_as_it_was(tmp_path, runs):
    for bag in runs:  # a new dataset, then an addition
        before, arguments = contents(tmp_path), ["dataset", bag, "-o", tmp_path / "set"]
        done = run_command("policy-runner", *arguments, **files_up_to(3000))
        assert done.returncode == 2 and done.stderr.count("\n") == 1 and "cannot be written" in done.stderr
        assert contents(tmp_path) == before
        assert run_command("policy-runner", *arguments).returncode == 0


@pytest.mark.parametrize("flag", ["--out", "--report"])
def test_a_full_disk_leaves_nothing_of_a_replay(tmp_path, walker, bag, flag):
    done = run_command("policy-runner", "replay", walker, bag, flag, tmp_path / "out", **files_up_to(500))
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "out: cannot be written" in done.stderr
    assert not contents(tmp_path)


def test_a_full_disk_leaves_nothing_of_an_export(tmp_path, walker):
    arguments = [walker / "policy.onnx", "-o", tmp_path / "bundle"]
    done = run_command("policy-export", *arguments, **files_up_to(200))
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "cannot be written" in done.stderr
    assert not contents(tmp_path)


def test_standard_output_on_a_full_disk_is_one_line(walker):
    with open("/dev/full", "w") as full:
        command = [executable("policy-runner"), "inspect", walker, "--json"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, timeout=120)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "No space left" in done.stderr


def test_two_dataset_commands_take_turns(tmp_path, runs):
    output = tmp_path / "set"
    with started("dataset", runs[0], "-o", output) as one, started("dataset", runs[1], "-o", output) as other:
        with claim(output, wait=True):
            assert all("waits" in process.stderr.readline() for process in (one, other))
        assert (one.wait(120), other.wait(120)) == (0, 0)
    assert sorted(len(each["actions"]) for each in read_episodes(output)) == [19, 20]
    assert not list(tmp_path.rglob(".partial-*"))


def test_a_second_writer_is_refused_even_with_force(tmp_path, walker, bag, runs):
    with claim(output := tmp_path / "out"):
        for command in (
            ["policy-export", walker / "policy.onnx", "-o"],
            ["policy-runner", "dataset", runs[0], "-o"],
            ["policy-runner", "replay", walker, bag, "--out"],
            ["policy-runner", "replay", walker, bag, "--junit"],
        ):
            done = run_command(*command, output, "--force")
            assert done.returncode == 2 and "another command is writing it" in done.stderr
    assert not contents(tmp_path)


def test_control_characters_are_spelt_out_in_results_tables_warnings_and_errors(tmp_path, walker, runs):
    odd = write_bag(tmp_path / "bag", standard_messages(policy_run(walker), prefix=f"/{ODD}"))
    (odd / "metadata.yaml").unlink()  # for a warning that names it
    odd = odd.rename(tmp_path / f"{ODD}\udcff")
    for arguments in (
        ["replay", walker, odd],
        ["doctor", walker, "--bag", odd],
        ["dataset", runs[0], "-o", tmp_path / "set", "--task", ODD],
        ["inspect", ODD],
    ):
        done = run_command("policy-runner", *arguments, env={**os.environ, "COLUMNS": "400"})
        assert SPELT in done.stdout + done.stderr
        assert (done.stdout + done.stderr).replace("\n", "").isprintable()


def test_a_nodes_log_lines_and_last_words_spell_out_control_characters():
    need_rclpy()
    program = f"""
import logging
from policy_runner.core.errors import InputError
from policy_runner.ros import main
def run(stop):
    main._log_to("node")
    logging.getLogger("policy_runner.control").warning("fault: %s", {ODD!r})
    raise InputError({ODD!r})
main._main(run)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert f"fault: {SPELT}\n" in done.stderr and done.stderr.endswith(f"error: {SPELT}\n")


def test_a_signal_that_lands_in_a_finaliser_still_ends_the_command():
    program = """
import signal, time
from policy_runner.cli.reporting import new_app, run
class Handle:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)
app = new_app()
@app.command()
def work():
    Handle()
    time.sleep(60)
run(app)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=50)
    assert (done.returncode, done.stderr) == (2, "error: stopped by SIGTERM\n")
