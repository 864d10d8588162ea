"""Our fixed offsets against rclpy's serialiser, and our frames against MuJoCo."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.unitree import connect, low_state, message_class, motor_rows, supervise, write_unitree_bundle

from policy_runner.core.errors import InputError
from policy_runner.core.presets import PRESET_DIR, load_preset
from policy_runner.core.state import JointCommand
from policy_runner.interfaces.cdr import MalformedError
from policy_runner.interfaces.inputs import Inputs
from policy_runner.interfaces.interface import InterfaceSettings
from policy_runner.interfaces.table import build_interface
from policy_runner.interfaces.unitree.layout import FAMILIES, crc
from policy_runner.interfaces.unitree.lowstate import Battery
from policy_runner.sim.drivers.table import build_driver
from policy_runner.sim.drivers.unitree import bitwise_crc

pytestmark = pytest.mark.timeout(900, func_only=False)  # the first test compiles the messages

# A few motors of each robot, by the vendor's tables.
ROBOTS = {
    "go2": ("go", 0, {"FR_hip_joint": 0, "FL_hip_joint": 3, "RL_calf_joint": 11}),
    "go2w": ("go", 0, {"RR_thigh_joint": 7}),
    "h1": ("go", 0, {"right_hip_roll_joint": 0, "left_ankle_joint": 10, "left_elbow_joint": 19}),
    "h1_2": ("hg", 6, {"left_hip_yaw_joint": 0, "torso_joint": 12, "right_wrist_yaw_joint": 26}),
    "g1": ("hg", 5, {"waist_pitch_joint": 14, "right_wrist_yaw_joint": 28}),
    "g1_23dof": ("hg", 4, {"left_shoulder_pitch_joint": 15, "right_wrist_roll_joint": 26}),
    "g1_lock_waist": ("hg", 6, {"waist_yaw_joint": 12, "left_shoulder_pitch_joint": 15}),
}


@pytest.fixture(scope="module")
def cdr(packages):
    from rclpy import serialization

    return serialization


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    return {robot: write_unitree_bundle(folder / robot, robot) for robot in ROBOTS}


def send(cdr, interface, robot, rows):
    """The bytes that the interface sends for `rows`, once it has heard the robot, and their message."""
    family, machine, _ = ROBOTS[robot]
    interface.sensors.push(cdr.serialize_message(low_state(family, machine=machine)), 0.0)
    ((_, data),) = interface.encode(JointCommand(rows), 0, False)
    return data, cdr.deserialize_message(data, message_class(family, "LowCmd"))


def random_rows(supervisor):
    return (
        np.random.default_rng(0).uniform(0, 2, (5, len(supervisor.robot.joint_names))).astype("f").astype("d")
    )


@pytest.mark.parametrize("checksum", [crc, bitwise_crc])
def test_crc_of_known_words(checksum):
    assert checksum((0x12345678).to_bytes(4, "little")) == 0xDF8A8A2B
    assert (checksum(bytes(808)), checksum(bytes(1000))) == (0x4B5A4880, 0xFE172F9F)


@given(st.binary(max_size=200))
def test_the_fast_crc_is_the_bitwise_one(data):
    words = data[: len(data) // 4 * 4]
    assert crc(words) == bitwise_crc(words)


@pytest.mark.parametrize(("family", "motors", "expected"), [("go", 20, 0xE5813CCA), ("hg", 29, 0x1B694068)])
def test_the_crc_covers_the_c_struct(cdr, family, motors, expected):
    fields = {"head": [0xFE, 0xEF], "level_flag": 0xFF} if family == "go" else {"mode_machine": 5}
    command = message_class(family, "LowCmd")(**fields)
    for motor in command.motor_cmd[:motors]:
        motor.mode = 1
    command.motor_cmd[0].q, command.motor_cmd[0].kp, command.motor_cmd[0].kd = 0.5, 25.0, 0.5
    layout, data = FAMILIES[family].command, bytearray(cdr.serialize_message(command))
    for slot in range(len(command.motor_cmd)):  # the serialiser leaves garbage in the padding
        start, end = layout.mode(slot) + 1, layout.position + slot * layout.stride
        data[start:end] = bytes(end - start)
    if family == "go":
        data[-9] = 0
    assert layout.checksum(data) == expected


@pytest.mark.parametrize("robot", ROBOTS)
def test_joints_are_read_from_their_slots(cdr, bundles, robot):
    family, machine, slots = ROBOTS[robot]
    supervisor, interface = connect(bundles[robot])
    state = low_state(family, tick=77, machine=machine)
    hot, hot_slot = list(slots.items())[-1]
    state.motor_state[hot_slot].temperature = 81 if family == "go" else np.array([40, 81], np.int16)
    interface.sensors.push(cdr.serialize_message(state), 1.0)
    stamp, joints, ages, *_ = interface.sensors.read(1.5)
    for name, slot in slots.items():
        assert joints[:, supervisor.robot.joint_names.index(name)] == pytest.approx([slot / 100, -slot / 100])
    assert (stamp, set(ages), interface.sensors.wrong_machine()) == (77_000_000, {0.5}, "")
    assert {name: degrees for name, degrees in interface.sensors.temperatures().items() if degrees} == {
        hot: 81
    }


@pytest.mark.parametrize("robot", ["go2", "g1"])
def test_the_quaternion_comes_w_first(cdr, bundles, robot):
    body = connect(bundles[robot])[1].sensors
    body.push(cdr.serialize_message(low_state(ROBOTS[robot][0], 1, (0.9, 0.1, 0.2, 0.3), (1, 2, 3))), 0.0)
    *_, orientation, gyro, _, _ = body.read(0.0)
    assert (orientation, gyro) == (pytest.approx([0.1, 0.2, 0.3, 0.9]), (1, 2, 3))


@pytest.mark.parametrize(("robot", "slot"), [("h1", 6), ("h1_2", 12)])
def test_a_torso_imu_gives_the_pelvis_motion(cdr, bundles, robot, slot):
    mujoco = pytest.importorskip("mujoco")
    model = mujoco.MjModel.from_xml_string(
        """<mujoco><worldbody><body><freejoint/><geom size="1"/>
        <body><joint axis="0 0 1"/><geom size="1"/><site name="imu"/></body></body></worldbody>
        <sensor><framequat objtype="site" objname="imu"/><gyro site="imu"/></sensor></mujoco>"""
    )
    data = mujoco.MjData(model)
    pelvis = np.array([0.8, 0.2, -0.3, 0.4]) / math.hypot(0.8, 0.2, -0.3, 0.4)
    data.qpos[3:], data.qvel[3:] = [*pelvis, 0.7], [0.3, -0.5, 0.2, 1.5]
    mujoco.mj_forward(model, data)
    state = low_state(ROBOTS[robot][0], 1, data.sensordata[:4], data.sensordata[4:])
    state.motor_state[slot].q, state.motor_state[slot].dq = 0.7, 1.5
    supervisor, interface = connect(bundles[robot])
    interface.sensors.push(cdr.serialize_message(state), 0.0)
    _, joints, _, orientation, gyro, *_ = interface.sensors.read(0.0)
    assert orientation == pytest.approx(np.roll(pelvis, -1), abs=1e-6)
    assert gyro == pytest.approx([0.3, -0.5, 0.2], abs=1e-6)

    from policy_runner.sim.robot import SensorReading

    (simulated,) = build_driver("unitree", supervisor.robot).encode(
        SensorReading(*joints, orientation, gyro, (0,) * 3, (0,) * 3), 0
    )
    imu = cdr.deserialize_message(simulated, type(state)).imu_state
    assert [*imu.quaternion, *imu.gyroscope] == pytest.approx(data.sensordata, abs=1e-6)


@pytest.mark.parametrize("robot", ROBOTS)
def test_commands_land_in_their_slots_and_pass_the_simulators_check(cdr, bundles, robot):
    family, machine, slots = ROBOTS[robot]
    supervisor, interface = connect(bundles[robot])
    rows = random_rows(supervisor)
    data, command = send(cdr, interface, robot, rows)
    for name, slot in slots.items():
        assert (
            motor_rows(command)[:, slot].tolist()
            == rows[:, supervisor.robot.joint_names.index(name)].tolist()
        )
    if family == "go":
        assert (list(command.head), command.level_flag, command.gpio) == ([0xFE, 0xEF], 0xFF, 0)
    else:
        assert (command.mode_pr, command.mode_machine) == (0, machine)
    reserialised, driver = cdr.serialize_message(command), build_driver("unitree", supervisor.robot)
    assert len(reserialised) == len(data)
    assert np.array_equal(driver.decode(0, reserialised)[0], rows)
    assert np.array_equal(interface.decode(reserialised), rows)
    command.motor_cmd[1].kp += 1.0
    with pytest.raises(MalformedError, match="CRC"):
        driver.decode(0, cdr.serialize_message(command))


def test_slots_without_a_motor_stay_idle(cdr, bundles):
    commands = {}
    for robot in ("go2", "h1", "g1_23dof"):
        supervisor, interface = connect(bundles[robot])
        commands[robot] = send(cdr, interface, robot, random_rows(supervisor))[1]
    assert motor_rows(commands["go2"])[:, 12:].T.tolist() == [[np.float32(2.146e9), 16000, 0, 0, 0]] * 8
    modes = {robot: [motor.mode for motor in command.motor_cmd] for robot, command in commands.items()}
    assert modes["go2"] == [1] * 20
    assert (modes["h1"][:9], modes["h1"][10:]) == ([0x0A] * 9, [1] * 10)
    gaps = [13, 14, 20, 21, *range(27, 35)]
    assert [slot for slot, mode in enumerate(modes["g1_23dof"]) if not mode] == gaps
    assert not motor_rows(commands["g1_23dof"])[:, gaps].any()


def test_motors_that_the_bundle_leaves_out_are_refused_or_damped(cdr, tmp_path):
    legs = write_unitree_bundle(tmp_path, "g1", list(load_preset("g1").joints)[:12])
    with pytest.raises(InputError, match=r"also has waist_yaw_joint.*unlisted_motors:=damp"):
        connect(legs)
    supervisor, interface = connect(legs, unlisted_motors="damp")
    command = send(cdr, interface, "g1", random_rows(supervisor))[1]
    assert motor_rows(command)[:, 12:29].T.tolist() == [[0, 0, 0, 0, 8]] * 17
    assert all(motor.mode == 1 for motor in command.motor_cmd[:29])


def test_nothing_is_sent_before_the_first_state(bundles):
    supervisor, interface = connect(bundles["g1"])
    assert not interface.encode(JointCommand(random_rows(supervisor)), 0, True)


@pytest.mark.parametrize(
    ("ticks", "newest"), [([5, 6, 6, 6], 1), ([0, 0, 0], 2), ([2**32 - 1, 0, 0], 1), ([9, 2], 1)]
)
def test_a_frozen_tick_is_stale_unless_it_never_counted(cdr, bundles, ticks, newest):
    body = connect(bundles["go2"])[1].sensors
    for time, tick in enumerate(ticks):
        body.push(cdr.serialize_message(low_state("go", tick)), time)
    assert body.time == newest


def test_unusable_states_are_dropped(cdr, bundles):
    body = connect(bundles["go2"])[1].sensors
    good = cdr.serialize_message(low_state("go"))
    blank = cdr.serialize_message(message_class("go", "LowState")())
    for data in (b"", good[:-4], b"\0\0" + good[2:], cdr.serialize_message(low_state("hg")), blank):
        body.push(data, 0.0)
    assert (body.dropped, body.connected, body.read(0.0)[2][0]) == (5, False, math.inf)


def objection(cdr, bundle, machine, **settings):
    body = connect(bundle, **settings)[1].sensors
    body.push(cdr.serialize_message(low_state("hg", machine=machine)), 0.0)
    return body.wrong_machine()


@pytest.mark.parametrize(
    ("robot", "machines"),
    [("g1", [2, 5, 11, 13, 15]), ("g1_23dof", [1, 4, 10]), ("g1_lock_waist", [3, 6, 12, 14, 16])],
)
def test_each_g1_of_the_vendors_table_and_a_simulator_are_accepted(cdr, bundles, robot, machines):
    assert [m for m in range(18) if not objection(cdr, bundles[robot], m)] == [0, *machines]
    assert sorted(load_preset(robot).unitree.variants) == machines


def test_following_the_advice_on_another_model_works(cdr, bundles, tmp_path):
    legs = write_unitree_bundle(tmp_path / "legs", "g1", list(load_preset("g1").joints)[:12])
    assert objection(cdr, legs, 6, unlisted_motors="damp").endswith("set `robot` to g1_lock_waist")
    assert objection(cdr, legs, 6, unlisted_motors="damp", robot="g1_lock_waist") == ""

    assert "g1_lock_waist, which has no waist_pitch_joint, waist_roll_joint" in objection(
        cdr, bundles["g1"], 12
    )

    assert f"copy the preset from {PRESET_DIR}, add 40 to" in objection(cdr, bundles["g1"], 40)
    preset = tmp_path / "mine.yaml"
    preset.write_text((PRESET_DIR / "g1.yaml").read_text().replace("mode_machine: [", "mode_machine: [40, "))
    assert objection(cdr, bundles["g1"], 40, robot=str(preset)) == ""


def test_the_battery_is_read_where_it_is_filled_in(cdr, bundles):
    body, state = connect(bundles["go2"])[1].sensors, low_state("go")

    def battery():
        body.push(cdr.serialize_message(state), 0.0)
        return body.battery()

    assert battery() is None
    state.power_v, state.power_a = 28.5, 1.25
    assert battery() == Battery(None, 28.5, 1.25)
    state.bms_state.status, state.bms_state.cycle = 8, 12
    assert battery() == Battery(0, 28.5, 1.25)
    state.bms_state.soc = 73
    assert battery() == Battery(73, 28.5, 1.25)


@pytest.mark.parametrize(
    ("preset", "contract", "settings", "message"),
    [
        ("go2", {"robot": None}, {}, "names no robot"),
        ("g1", {}, {"robot": "g1_23dof"}, "has no joint"),
        ("go2", {}, {"output_joints": ["FR_hip_joint"]}, "the preset gives the motor order"),
        ("h1", {"imu_rpy": [0, 0, 1]}, {}, "already turns the IMU"),
    ],
)
def test_an_unclear_motor_map_is_refused(tmp_path, preset, contract, settings, message):
    with pytest.raises(InputError, match=message):
        connect(write_unitree_bundle(tmp_path, preset, **contract), **settings)


def test_a_silent_robot_is_named_by_its_topic(tmp_path):
    supervisor, interface = connect(write_unitree_bundle(tmp_path, "go2"))
    frame = Inputs(supervisor.robot, interface.sensors).frame(1.0)
    assert supervisor.why_not_ready(frame) == "lowstate: nothing received"


def estimating_h1(folder, axes):
    joints = {"torso_joint": {"axis": [0, 0, 1]}, "left_knee_joint": {"axis": [0, 1, 0]}}
    imu, feet = {"joint": "torso_joint", "axes": axes}, {"left_knee_joint": [[0, 0, -0.4, 0]]}
    legs = {"mass": 50, "joints": joints, "feet": feet, "imu": imu}
    robot = supervise(
        write_unitree_bundle(folder, "h1", robot=None, legs=legs), base_velocity="estimate"
    ).robot
    return robot, build_interface(robot, InterfaceSettings(output="unitree", robot="h1"))


def test_the_waist_is_not_taken_out_of_the_imu_twice(tmp_path):
    with pytest.raises(InputError, match=r"legs\.imu\.axes: base"):
        estimating_h1(tmp_path / "link", "link")
    assert estimating_h1(tmp_path / "base", "base")[0].legs.imu.axes == "base"


def test_the_accelerometer_is_averaged_in_the_bases_axes_when_estimating(cdr, tmp_path):
    robot, interface = estimating_h1(tmp_path, "base")
    for tick, x in [(1, 0), (2, 30), (2, 30), (3, 0)]:
        state = low_state("go", tick)
        state.imu_state.accelerometer = np.array([x, 0, 10], np.float32)
        state.motor_state[6].q = math.pi / 2  # the waist
        interface.sensors.push(cdr.serialize_message(state), 0.0)
    frame = Inputs(robot, interface.sensors).frame(0.0)
    assert frame.mean_acceleration == pytest.approx((0, 10, 10), abs=1e-5)
    assert frame.linear_acceleration == pytest.approx((0, 0, 10))
