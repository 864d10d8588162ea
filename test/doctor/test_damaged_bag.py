"""What a damaged bag has lost is not blamed on the robot."""

import json

import pytest
from support.bags import policy_run, serialise, standard_messages
from support.bundles import write_walker
from support.environment import run_command

from policy_runner.bags.bag_writer import BagWriter


@pytest.fixture(scope="module")
def doctor(tmp_path_factory):
    """On ten seconds with a wrong byte half way."""
    folder = tmp_path_factory.mktemp("damaged")
    walker, writer = write_walker(folder / "walker"), BagWriter(folder / "bag")
    for topic, kind, time, data in serialise(standard_messages(policy_run(walker, 500)), False):
        writer.write(topic, kind, time, bytes(data))
        if topic == "/imu":  # bulk, so that there are several chunks
            writer.write("/padding", kind, time, bytes(20_000))
    writer.close()
    file = next((folder / "bag").glob("*.mcap"))
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 0xFF
    file.write_bytes(content)
    return lambda *flags: run_command("policy-runner", "doctor", walker, "--bag", file, "--json", *flags)


def test_the_capture_ends_at_the_damage(doctor):
    done = doctor("--seconds", 10)
    checks = {each["name"]: each for each in json.loads(done.stdout)["checks"]}
    assert checks["gaps"]["status"] == "pass" and "50 Hz" in checks["rates"]["detail"]
    assert "read as far as it goes" in done.stderr


def test_skipping_past_the_damage_names_it(doctor):
    done = doctor("--skip", 8)
    assert done.returncode == 2 and "the chunk at byte" in done.stderr and "Skip less" in done.stderr
