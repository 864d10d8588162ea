"""The systemd units, and the container's entry point as the first process of a real PID namespace."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support.environment import ROOT

FOLDER = ROOT / "examples" / "service"
CONTAINER = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"]
# A node that exits on SIGTERM, and a watchdog in a session of its own that has work to do after any end of it.
NODE = """
setsid bash -c "while kill -0 $$ 2>/dev/null; do sleep 0.05; done; sleep 2; echo damped" &
trap 'echo stopped; exit 0' TERM
echo ready
read -r order < "$0" && kill -"$order" $$
while true; do sleep 0.05; done
"""


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_has_nothing_to_say_about_the_units():
    units = sorted(FOLDER.glob("*.service"))
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True, timeout=60)
    assert len(units) == 2 and done.returncode == 0 and "policy_" not in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("entrypoint", "crash", "expected"),
    [
        ([FOLDER / "entrypoint.sh"], False, ("stopped\ndamped\n", 0)),
        ([FOLDER / "entrypoint.sh"], True, ("damped\n", 137)),
        (["bash", "-c", '"$@" & wait $!', "init"], True, ("", 137)),  # an init that ends with its child
    ],
)
def test_the_entry_point_outlasts_the_watchdog(tmp_path, entrypoint, crash, expected):
    if not shutil.which("unshare") or subprocess.run([*CONTAINER, "true"], timeout=10).returncode:
        pytest.skip("no right to make a PID namespace")
    (order := tmp_path / "order").write_text("KILL\n" if crash else "")
    command = [*CONTAINER, *entrypoint, "timeout", "--foreground", "20", "bash", "-c", NODE, order]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as container:
        assert container.stdout.readline() == "ready\n"
        if not crash:
            first = Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text()
            os.kill(int(first), signal.SIGTERM)
        assert (container.stdout.read(), container.wait(timeout=30)) == expected
