"""Our processes on Fast DDS, against a robot on real Cyclone DDS, in real time."""

import json
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from support.cyclone import CURRENT, VENDOR, cyclone_robot
from support.environment import run_command
from support.unitree import write_unitree_bundle

from policy_runner import Policy, RobotState
from policy_runner.core.files import DATA_DIR
from policy_runner.core.presets import load_preset
from policy_runner.ros.isolation import isolated_environment
from policy_runner.ros.pair import start_node

pytestmark = [pytest.mark.timeout(900), pytest.mark.usefixtures("packages")]  # the first test may compile

# A busy test machine is no fault of the robot's.
PATIENT = {
    "guards.stale.joints": 5.0,
    "guards.stale.imu": 5.0,
    "guards.overrun.enabled": False,
    "watchdog.timeout": 5.0,
}
OLD, NEW = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
DEFAULT = "DEFAULT_FASTDDS_PROFILES.xml"
# Cyclone 0.10 on `lo` needs the addresses in this profile. Adding the property is left to the code under test.
LOOPBACK = re.sub(
    "(?s)<propertiesPolicy>.*</propertiesPolicy>", "", (DATA_DIR / "fastdds_loopback.xml").read_text()
)
GYRO = (0.25, -0.5, 0.125)


class Scene:
    """A graph with a Cyclone robot in it, whose motor i stands still at i / 100 rad."""

    def __init__(self, stack, folder):
        self.stack, self.folder = stack, folder
        self.environment = stack.enter_context(isolated_environment())
        self.node = None

    def start_robot(self, version, preset, output="unitree"):
        self.preset, self.output = load_preset(preset), output
        self.bundle = write_unitree_bundle(self.folder / "bundle", preset)
        self.names = sorted(self.preset.joints)
        self.slots = self.preset.motor_slots(self.names)
        self.pose = np.array(self.slots) / 100
        if output == "unitree":
            package = f"unitree_{self.preset.unitree.family}"
            state = {
                "mode_machine": 15,
                "imu_state": {"quaternion": [1, 0, 0, 0], "gyroscope": GYRO},
                "motor_state": [{"q": slot / 100} for slot in range(len(self.slots))],
            }
            sends, hears = {"lowstate": [f"{package}/LowState", state]}, {"lowcmd": f"{package}/LowCmd"}
        else:
            joints = {"name": self.names, "position": self.pose.tolist(), "velocity": [0] * len(self.names)}
            imu = {"orientation": {"w": 1}, "angular_velocity": dict(zip("xyz", GYRO, strict=True))}
            sends = {"joint_states": ["sensor_msgs/JointState", joints], "imu": ["sensor_msgs/Imu", imu]}
            hears = {"joint_targets": "sensor_msgs/JointState", "joint_gains": "std_msgs/Float64MultiArray"}
        if version == VENDOR:
            (self.folder / "loopback.xml").write_text(LOOPBACK)
            self.environment |= dict.fromkeys((OLD, NEW), str(self.folder / "loopback.xml"))
        domain = int(self.environment["ROS_DOMAIN_ID"])
        self.robot = self.stack.enter_context(cyclone_robot(version, domain, self.folder, sends, hears))
        self.wait(lambda: self.robot.heard("ready"))

    def start_node(self, **parameters):
        parameters |= {"policy": str(self.bundle), "output": self.output, "autostart": True, **PATIENT}
        self.node = self.stack.enter_context(
            start_node("policy_node", parameters, self.environment, self.folder)
        )

    def wait(self, condition):
        end = time.monotonic() + 30
        while not condition():
            assert self.robot.process.poll() is None, "the robot's process died"
            assert time.monotonic() < end, self.node and self.node.log.read_text()
            time.sleep(0.1)

    def commands(self):
        """What the robot has heard: the positions [N, J] and the gains [M, 2, J], in the bundle's order."""
        if self.output == "unitree":
            motors = [[each["motor_cmd"][slot] for slot in self.slots] for each in self.robot.heard("lowcmd")]
            rows = np.array([[[m[key] for m in each] for key in ("q", "kp", "kd")] for each in motors])
            rows = rows.reshape(-1, 3, len(self.slots))
            return rows[:, 0], rows[:, 1:]
        positions = [each["position"] for each in self.robot.heard("joint_targets")]
        gains = [each["data"] for each in self.robot.heard("joint_gains")]
        return np.reshape(positions, (-1, len(self.slots))), np.reshape(gains, (-1, 2, len(self.slots)))

    def subscribe(self, first_line, **variables):
        """Run a bare ROS subscriber to `lowstate`, in the scene's folder."""
        return subprocess.Popen(
            [sys.executable, "-c", f"import rclpy\n{first_line}\n{SUBSCRIBER}"],
            env={**self.environment, **variables},
            cwd=self.folder,
            stdout=subprocess.PIPE,
            text=True,
        )


@pytest.fixture
def scene(tmp_path):
    with ExitStack() as stack:
        yield Scene(stack, tmp_path)


@pytest.fixture
def fastdds_3():
    import rclpy

    rclpy.get_rmw_implementation_identifier()
    if "/libfastdds.so.3" not in Path("/proc/self/maps").read_text():
        pytest.skip("only Fast DDS 3 crashes Cyclone")


@pytest.mark.parametrize("version", [VENDOR, CURRENT])
@pytest.mark.parametrize(
    ("preset", "output"), [("go2", "joint_targets"), ("go2", "unitree"), ("g1", "unitree")]
)
def test_a_robot_on_cyclone_ramps_runs_and_damps(scene, version, preset, output):
    scene.start_robot(version, preset, output)
    scene.start_node(ramp_time=0.4, blend_time=0.0)
    policy = Policy.load(scene.bundle)
    state = RobotState(
        joint_pos=scene.pose, joint_vel=0 * scene.pose, orientation_xyzw=(0, 0, 0, 1), angular_velocity=GYRO
    )
    expected = [policy.step(state, (0, 0, 0)).position for _ in range(3)]

    def first_index(position):
        (indices,) = np.nonzero(np.abs(scene.commands()[0] - position).max(axis=1) < 1e-6)
        return indices[0] if len(indices) else None

    scene.wait(lambda: first_index(expected[-1]))
    run = [first_index(position) for position in expected]
    assert run == sorted(set(run))
    positions, gains = scene.commands()
    assert gains[-1].T.tolist() == [[20, 0.5]] * len(scene.names)
    progress = (positions[: run[0], 0] - scene.pose[0]) / (0.1 - scene.pose[0])
    assert positions[: run[0]] == pytest.approx(scene.pose + np.outer(progress, 0.1 - scene.pose), abs=1e-5)
    assert progress[0] < 0.5 and progress[-1] > 0.9 and np.all(np.diff(progress) >= 0)

    scene.node.process.terminate()
    scene.wait(lambda: scene.node.process.poll() == 0)
    scene.wait(lambda: scene.commands()[1][-1].T.tolist() == [[0, 4]] * len(scene.names))
    assert scene.robot.process.poll() is None
    if preset == "g1":
        assert {each["mode_machine"] for each in scene.robot.heard("lowcmd")} == {15}


def test_the_doctor_and_a_dry_run_hear_the_vendors_cyclone_and_leave_it_alone(scene):
    scene.start_robot(VENDOR, "g1")
    scene.start_node(dry_run=True, ramp_time=0.0)
    arguments = ("doctor", scene.bundle, "--output", "unitree", "--seconds", "0.5", "--json")
    report = run_command("policy-runner", *arguments, env=scene.environment).stdout
    assert "29 motors, by the preset g1" in report
    scene.wait(lambda: "mode: run" in scene.node.log.read_text())
    assert scene.robot.process.poll() is None and not scene.robot.heard("lowcmd")


# It prints the start of its GUID, which a profile can set, and whether its domain's multicast port is open.
SUBSCRIBER = """
import json, os, time
from rclpy.qos import qos_profile_sensor_data
from unitree_go.msg import LowState
rclpy.init()
node, heard, end = rclpy.create_node("subscriber"), [], time.monotonic() + 30
node.create_subscription(LowState, "lowstate", heard.append, qos_profile_sensor_data, raw=True)
while len(heard) < 10:
    assert time.monotonic() < end
    rclpy.spin_once(node, timeout_sec=0.1)
guid = bytes(node.get_subscriptions_info_by_topic("lowstate")[0].endpoint_gid[:4]).hex()
port = 7400 + 250 * int(os.environ["ROS_DOMAIN_ID"])
print(json.dumps([guid, f":{port:04X} " in open("/proc/net/udp").read()]))
"""
PROTECT = "from policy_runner.ros.fastdds import disable_type_propagation; disable_type_propagation()"


def profile(guid, more=""):
    return f"""\ufeff<?xml version="1.0" encoding="UTF-8"?>\r
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor><transport_id>t{guid}</transport_id><type>SHM</type></transport_descriptor>
  </transport_descriptors>
  <participant profile_name="p{guid}" is_default_profile="true">
    <rtps><prefix>01.0f.00.{guid}.01.02.03.04.05.06.07.08</prefix>{more}</rtps>
  </participant>
</profiles>"""


@pytest.mark.usefixtures("fastdds_3")
def test_any_other_subscriber_crashes_the_vendors_cyclone(scene):
    scene.start_robot(VENDOR, "go2")
    with scene.subscribe("") as subscriber:
        try:
            assert scene.robot.process.wait(30) == -signal.SIGSEGV
        finally:
            subscriber.kill()


@pytest.mark.usefixtures("fastdds_3")
@pytest.mark.parametrize(
    ("files", "in_force"),
    [
        ({OLD: profile("aa"), NEW: "<dds><profiles><topic profile_name='t'/></profiles></dds>"}, "aa"),
        ({NEW: profile("bb"), DEFAULT: profile("cc")}, "cc"),
        ({NEW: profile("bb", "<unknown/>")}, None),
    ],
    ids=["two files", "default file", "one that Fast DDS rejects"],
)
def test_the_users_own_profile_stays_in_force_and_on_localhost(scene, files, in_force):
    scene.start_robot(CURRENT, "go2")  # which is heard only if the property is set
    for name, text in files.items():
        (scene.folder / name).write_text(text, encoding="utf-8")
    with scene.subscribe(PROTECT, **{name: name for name in files if name != DEFAULT}) as child:
        output = child.communicate(timeout=60)[0]
    assert scene.robot.process.poll() is None
    guid, multicast = json.loads(next(line for line in output.splitlines() if line.startswith('["')))
    assert not multicast and (in_force is None or guid == f"010f00{in_force}")


@pytest.mark.usefixtures("fastdds_3")
def test_a_profile_that_is_no_xml_is_refused(scene):
    (scene.folder / "mine.xml").write_text("<profiles>")
    done = run_command("policy_node", env={**scene.environment, NEW: str(scene.folder / "mine.xml")})
    assert done.returncode == 2 and "mine.xml: this Fast DDS profile cannot be read" in done.stderr
