"""Other people's model files get the verdict of a plain MuJoCo loop."""

from xml.etree import ElementTree

import numpy as np
import pytest
from support.corpus_bundles import POLICIES, corpus_bundle
from support.frames import make_supervisor
from support.robot_variants import (
    BASE,
    COMMAND,
    FLOOR,
    ROOT,
    SITE,
    actuators,
    assumed,
    local,
    motion,
    plain_motion,
    section,
    simulate,
    write_bundle,
    write_robot,
)

from policy_runner.core import rotations
from policy_runner.core.errors import InputError
from policy_runner.core.state import Event
from policy_runner.sim.scenario import DEMO_POLICY, Scenario

FREE = 'armature="0" damping="0" frictionloss="0"'
SLIDES = "".join(f'<joint type="slide" axis="{axis}" {FREE}/>' for axis in ("1 0 0", "0 1 0", "0 0 1"))
HINGES = "".join(f'<joint axis="{axis}" {FREE}/>' for axis in ("0 0 1", "0 1 0", "1 0 0"))
LIGHT = '<inertial mass="0.001" pos="0 0 0" diaginertia="1e-6 1e-6 1e-6"/>'
CLOSE_CARRIER = ("</worldbody>", "</body></worldbody>")
SERVOS = actuators('<position joint="{joint}" kp="40" forcerange="-{limit} {limit}"/>')
DAMPED = ('damping="0.001"', 'damping="1"')
CRANK = f'<body name="crank">{LIGHT}<joint name="crank"/></body>'

# The same robot as the demo's, and the words that must be among the assumptions.
SAME_ROBOT = {
    "slides and a ball": ("", (ROOT, f'{SLIDES}<joint type="ball" {FREE}/>')),
    "slides and hinges in two bodies": (
        "",
        (ROOT, HINGES),
        (BASE, f"<body>{LIGHT}{SLIDES}{BASE}"),
        CLOSE_CARRIER,
    ),
    "free joint on an empty carrier": ("", (ROOT, ""), (BASE, f"<body>{LIGHT}{ROOT}{BASE}"), CLOSE_CARRIER),
    "another axis up": (
        "",
        (ROOT, ""),
        (
            BASE,
            f'<body euler="1.5707963 0 0">{ROOT}<geom size="0.001" mass="0"/>{LIGHT}<body euler="-1.5707963 0 0">',
        ),
        CLOSE_CARRIER,
    ),
    "no floor": ("no floor", (FLOOR, "")),
    "thin floor above the robot": ("", (FLOOR, '<geom type="box" size="9 9 0.05" pos="0 0 1" contype="1"/>')),
    "floor far below": ("", ('name="floor" type', 'pos="0 0 -2" type')),
    "a ball, a mocap body and a keyframe first": (
        "",
        (
            BASE,
            f'<body pos="-2 0 0.1"><freejoint/>{LIGHT}<geom size="0.1" class="solid"/></body>'
            f'<body mocap="true"/>{BASE}',
        ),
        section(f'<keyframe><key ctrl="{"1 " * 12}"/></keyframe>'),
    ),
    "welded to a mocap body": (
        "let go",
        (BASE, f'<body name="hook" mocap="true"/>{BASE}'),
        section('<equality><weld body1="hook" body2="base"/></equality>'),
    ),
    "on a rope": (
        "let go",
        (BASE, f'<site name="hook" pos="0 0 2"/>{BASE}'),
        section('<tendon><spatial range="0 1.6"><site site="hook"/><site site="imu"/></spatial></tendon>'),
    ),
    "servos on damped joints": ("--joint-damping joint", SERVOS, DAMPED),
    "servos with other gains by default": (
        "",
        ("<default>\n", '<default><position kp="500" kv="9" gear="3" timeconst="0"/>\n'),
        actuators('<position joint="{joint}" forcerange="-{limit} {limit}"/>'),
    ),
    "a motor coupled to a knee": (
        "",
        (SITE, SITE + CRANK.replace('"crank"/>', f'"crank" {FREE}/>')),
        section('<equality><joint joint1="crank" joint2="FL_calf_joint"/></equality>'),
        section('<actuator><position joint="crank" kp="100"/></actuator>'),
    ),
    "a servo on a tendon": (
        "",
        section('<tendon><fixed name="t"><joint joint="FL_calf_joint" coef="1"/></fixed></tendon>'),
        section('<actuator><position tendon="t" kp="100" forcerange="-20 20"/></actuator>'),
    ),
    "a motor that the bundle lacks": (
        "lacks crank",
        (SITE, SITE + CRANK),
        section('<actuator><motor joint="crank"/></actuator>'),
    ),
    "a long step": ("implicitfast", ('timestep="0.002"', 'timestep="0.005"')),
}


@pytest.mark.parametrize("name", SAME_ROBOT)
def test_the_same_robot_written_another_way_walks_the_same_and_can_fall(tmp_path, name):
    words, *edits = SAME_ROBOT[name]
    robot = write_robot(tmp_path, *edits)
    outcome = simulate(robot, yaw=100)
    assert motion(outcome) == pytest.approx(plain_motion(), abs=0.03)
    assert words in assumed(outcome) if words else not outcome.assumptions
    limp = simulate(robot, write_bundle(tmp_path / "limp", {"kp": 0.1}))
    assert limp.ending == "fall" and limp.seconds < 2


@pytest.mark.parametrize(
    "edits",
    [
        [DAMPED],
        [actuators('<position joint="{joint}" kp="40" kv="1"/>'), DAMPED],
        [actuators('<position joint="{joint}" kp="40" kv="1" ctrlrange="-1.55 0.9"/>')],
        [('damping="0.001"', 'stiffness="2"')],
        [('timestep="0.002"', 'timestep="0.002" integrator="RK4"')],
        [(SITE, f'<body pos="0.3 0 0">{SITE}</body>')],
        [(SITE, '<site name="gyro" pos="0.3 0 0"/><site name="imu_cover"/>'), ('"imu"', '"gyro"')],
    ],
    ids=["damping", "servo kv", "ctrlrange", "springs", "RK4", "head", "site name"],
)
def test_another_robot_walks_as_on_its_own_actuators_and_sensors(tmp_path, edits):
    robot = write_robot(tmp_path, *edits)
    assert motion(simulate(robot)) == pytest.approx(plain_motion(robot), abs=0.03)


def test_the_other_reading_of_a_file_can_be_chosen(tmp_path):
    motors = write_robot(tmp_path, DAMPED, name="motors.mjcf")
    servos = write_robot(tmp_path, DAMPED, SERVOS)
    damped = simulate(motors)
    assert "--joint-damping servo" in assumed(damped)
    assert motion(simulate(servos, joint_damping="joint")) == pytest.approx(motion(damped))
    assert motion(simulate(motors, joint_damping="servo")) == pytest.approx(plain_motion(), abs=0.02)
    assert motion(damped) != pytest.approx(plain_motion(), abs=0.02)
    narrow = write_robot(tmp_path, actuators('<position joint="{joint}" kp="40" ctrlrange="-1.55 0.9"/>'))
    assert "--no-servo-range" in assumed(simulate(narrow, seconds=1))
    assert motion(simulate(narrow, servo_range=False)) == pytest.approx(plain_motion(), abs=0.02)


@pytest.mark.parametrize(
    ("edit", "every_joint"),
    [
        (actuators('<motor joint="{joint}" gear="-5" ctrlrange="-2 2"/>'), {"effort_limit": 11}),
        (actuators('<position joint="{joint}" gear="2" forcerange="-5 5" ctrlrange="-9 9"/>'), {}),
        (actuators('<general joint="{joint}" gainprm="10" ctrlrange="-1 1"/>'), {}),
        (actuators('<motor joint="{joint}" ctrlrange="-5 5"/>' * 2), {}),
        (('damping="0.001"', 'actuatorfrcrange="-10 10"'), {}),
        (actuators(""), {"effort_limit": 10}),
        (('damping="0.001"', ""), {"effort_limit": 10}),
    ],
)
def test_the_tightest_torque_limit_applies(tmp_path, edit, every_joint):
    supervisor = make_supervisor(write_bundle(tmp_path / "b", every_joint))
    with local.local_loop(supervisor, Scenario(robot=write_robot(tmp_path, edit))) as loop:
        command = np.zeros((5, 12))
        command[2] = [100, -100] * 6
        loop.world.robot.step(command, 1)
        assert loop.world.robot.data.qfrc_actuator[6:] == pytest.approx([10, -10] * 6)


def test_an_imu_beyond_a_joint_reads_as_mujocos_own_sensors(tmp_path):
    neck = (
        f'<body pos="0.3 0 0.1">{LIGHT}<joint stiffness="1" springref="0.4"/>'
        '<site name="imu" pos="0.1 0 0" euler="0.1 0.2 1"/></body>'
    )
    scenario = Scenario(
        robot=write_robot(tmp_path, (SITE, neck)), command=COMMAND, yaw=70, push=0.5, seconds=0.5
    )
    with local.local_loop(make_supervisor(DEMO_POLICY, ramp_time=0.0), scenario) as loop:
        for step in range(25):
            loop.tick([Event("start")] if step == 0 else [])
            ours, theirs = loop.world.sense(), loop.world.robot.data.sensor
            assert abs(np.dot(ours.orientation, np.roll(theirs("imu_quat").data, -1))) == pytest.approx(1)
            assert ours.angular_velocity == pytest.approx(theirs("imu_gyro").data)
            assert ours.linear_velocity == pytest.approx(theirs("base_lin_vel").data)
            assert ours.acceleration == pytest.approx(theirs("imu_accel").data, abs=1e-6)
        assert loop.world.mode == "run" and "--imu base" in assumed(loop.world.outcome())


def test_a_turned_imu_site_passes_only_the_bundle_that_states_it(tmp_path):
    turned = write_robot(tmp_path, (SITE, '<site name="imu" euler="3.14159 0 0"/>'))
    stating = write_bundle(tmp_path / "b", imu_rpy=[3.14159, 0, 0])
    right, wrong = simulate(turned, stating), simulate(turned)
    assert motion(right) == pytest.approx(plain_motion(), abs=0.02) and not right.assumptions
    assert wrong.ending == "no_start" and "imu_rpy: [3.1416, 0, 0]" in assumed(wrong)
    assert simulate(turned, imu_mounting="bundle", seconds=0.5).upright
    unchecked = simulate("", stating)
    assert motion(unchecked) == pytest.approx(plain_motion(), abs=0.02) and "cannot check" in assumed(
        unchecked
    )
    assert not simulate("", stating, imu_mounting="file").upright


def test_of_two_imus_the_one_on_the_base_is_read_unless_the_other_is_named(tmp_path):
    robot = write_robot(
        tmp_path,
        (SITE, f'{SITE}<site name="nose" pos="0.3 0 0"/>'),
        section('<sensor><gyro site="nose"/></sensor>'),
    )
    first, second = simulate(robot), simulate(robot, imu="nose")
    assert "--imu nose" in assumed(first)
    assert motion(second)[1] - motion(first)[1] == pytest.approx(0.3 * first.mean_yaw_rate, abs=0.005)
    with pytest.raises(InputError, match=r"no site 'nos'\. Did you mean 'nose'"):
        simulate(robot, imu="nos")


@pytest.mark.parametrize("harness", [True, False])
def test_a_robot_without_stiffness_never_passes(tmp_path, harness):
    limp = write_bundle(tmp_path / "b", {"kp": 0, "stand_kp": 0.01})
    assert simulate("", limp, harness=harness).ending == "fall"
    assert not simulate("", limp, harness=harness, seconds=0.02).upright


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ([(ROOT, "")], "no floating base.*Add <freejoint/> to the body 'base'"),
        ([(ROOT, SLIDES)], "no floating base"),
        ([('<geom conaffinity="1"/>', "<geom/>")], "no part of the robot can touch a floor"),
        (
            [("<asset>", '<asset><mesh file="hip.stl"/>'), (SITE, f'{SITE}<geom type="mesh" mesh="hip"/>')],
            r"the mesh file hip\.stl is missing from",
        ),
    ],
)
def test_a_file_that_can_give_no_verdict_is_refused(tmp_path, edits, message):
    with pytest.raises(InputError, match=message):
        simulate(write_robot(tmp_path, *edits))


def test_an_h1s_torso_imu_is_turned_back_through_the_waist_unless_its_site_is_named(corpus, tmp_path):
    tree = ElementTree.parse(POLICIES["h1_isaaclab"].robot_file)
    pelvis, site = tree.find("worldbody/body"), tree.find("worldbody/body/site")
    pelvis.remove(site)
    site.set("pos", "-0.04 -0.02 0.28")
    tree.find(".//joint[@name='torso']/..").append(site)
    tree.write(tmp_path / "h1.xml")
    spec = make_supervisor(corpus_bundle("h1_isaaclab")).robot
    for imu in ("", site.get("name")):
        robot = local.World(Scenario(robot=str(tmp_path / "h1.xml"), imu=imu), spec, None).robot
        data = robot.data
        data.qvel[:6] = 0.5, 0.0, 0.0, 0.3, 0.0, 0.0
        data.joint("torso").qpos, data.joint("torso").qvel = 0.8, 2.0
        ours, (gyro, accelerometer) = robot.read(), (data.sensor(n).data for n in ("imu_gyro", "imu_accel"))
        assert ("turned back through the waist" in " ".join(robot.assumptions)) == (not imu)
        assert ours.angular_velocity == pytest.approx(gyro if imu else [0.3, 0, 0])
        assert rotations.to_euler(ours.orientation) == pytest.approx([0, 0, 0.8 * bool(imu)], abs=1e-6)
        turn = rotations.from_euler(0.0, 0.0, 0.0 if imu else 0.8)
        assert ours.acceleration == pytest.approx(rotations.rotate(turn, accelerometer.tolist()))
        assert imu or ours.linear_velocity == pytest.approx([0.5, 0, 0])
