"""Robots on real Cyclone DDS: Eclipse's current wheel, and the 0.10.2 that Unitree's SDK pins.

Both are installed once, under build/. Run `python -m support.cyclone` in test/ to do so ahead of the tests.
"""

import fcntl
import json
import os
import platform
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.environment import IN_CI, ROOT
from support.message_packages import PACKAGES

VENDOR, CURRENT = "0.10.2", "11.0.1"
_FOLDER = ROOT / "build" / f"cyclonedds-{sys.implementation.cache_tag}"
_LOOPBACK = """<CycloneDDS><Domain>
  <General><Interfaces><NetworkInterface name="lo"/></Interfaces><AllowMulticast>false</AllowMulticast></General>
  <Discovery><ParticipantIndex>auto</ParticipantIndex><Peers><Peer address="127.0.0.1"/></Peers></Discovery>
</Domain></CycloneDDS>"""

_STANDARD = {
    "builtin_interfaces/Time": "int32 sec; uint32 nanosec",
    "std_msgs/Header": "builtin_interfaces/Time stamp; string frame_id",
    "std_msgs/MultiArrayDimension": "string label; uint32 size; uint32 stride",
    "std_msgs/MultiArrayLayout": "MultiArrayDimension[] dim; uint32 data_offset",
    "std_msgs/Float64MultiArray": "MultiArrayLayout layout; float64[] data",
    "geometry_msgs/Quaternion": "float64 x; float64 y; float64 z; float64 w",
    "geometry_msgs/Vector3": "float64 x; float64 y; float64 z",
    "sensor_msgs/JointState": """std_msgs/Header header; string[] name
        float64[] position; float64[] velocity; float64[] effort""",
    "sensor_msgs/Imu": """std_msgs/Header header
        geometry_msgs/Quaternion orientation; float64[9] orientation_covariance
        geometry_msgs/Vector3 angular_velocity; float64[9] angular_velocity_covariance
        geometry_msgs/Vector3 linear_acceleration; float64[9] linear_acceleration_covariance""",
}
_UNITREE = {
    f"{package}/{Path(path).stem}": fields
    for package in ("unitree_go", "unitree_hg")
    for path, fields in PACKAGES[package].items()
}


def install(version):
    """The folder to import that version from. 0.10.2 is compiled against Debian's cyclonedds-dev and -tools."""
    home, target = _FOLDER / "home", _FOLDER / version
    home.mkdir(parents=True, exist_ok=True)
    (_FOLDER / "COLCON_IGNORE").touch()
    with (_FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (target / "cyclonedds").exists():
            for folder in ("include", "bin", f"lib/{platform.machine()}-linux-gnu"):
                link = home / folder.split("/")[0]
                link.unlink(missing_ok=True)
                link.symlink_to(f"/usr/{folder}")
            # A cached build would look for its library in the folder where it was made.
            options = ["--quiet", "--no-deps", "--no-cache-dir", "--target", target]
            done = subprocess.run(
                [sys.executable, "-m", "pip", "install", *options, f"cyclonedds=={version}"],
                env={**os.environ, "CYCLONEDDS_HOME": str(home)},
                capture_output=True,
                text=True,
                timeout=600,
            )
            if done.returncode:
                raise OSError(f"cyclonedds {version} did not install:\n{done.stderr[-3000:]}")
    return target


class CycloneRobot:
    """The robot's process, and what it has heard."""

    def __init__(self, process, output):
        self.process, self._output = process, output

    def heard(self, topic):
        lines = self._output.read_text().split("\n")[:-1]  # the last may be half written
        return [json.loads(line)[1] for line in lines if line.startswith(f'["{topic}"')]


@contextmanager
def cyclone_robot(version, domain, folder, sends, hears):
    """Run `cyclone_robot.py` on loopback for the length of the block. Skips where Cyclone cannot be had."""
    try:
        modules = install(version)
    except OSError as error:
        (pytest.fail if IN_CI and platform.machine() == "x86_64" else pytest.skip)(str(error))
    setup = {"types": _STANDARD | _UNITREE, "sends": sends, "hears": hears, "domain": domain, "seconds": 120}
    output = folder / "robot.jsonl"
    with output.open("w") as file:
        process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("cyclone_robot.py"), json.dumps(setup)],
            env={"PYTHONPATH": str(modules), "CYCLONEDDS_URI": _LOOPBACK},
            stdout=file,
        )
    with process:
        try:
            yield CycloneRobot(process, output)
        finally:
            process.kill()


if __name__ == "__main__":
    for each in (CURRENT, VENDOR):
        print(install(each))
