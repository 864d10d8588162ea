import math

import pytest
from support.exporting import GO2_MODEL_ORDER, GO2_MOTORS, write_urdf

from policy_runner.core.errors import InputError
from policy_runner.core.presets import load_preset, preset_names
from policy_runner.export.configs import overrides
from policy_runner.export.configs.config import Section
from policy_runner.export.configs.robot import load_robot
from policy_runner.export.configs.robot_model import read_robot_model

G1_LEGS = list(load_preset("g1").joints)[:12]
H1_2_LEGS = list(load_preset("h1_2").joints)[:12]


def test_seven_presets_ship_and_each_is_named_after_its_file():
    assert preset_names() == ["g1", "g1_23dof", "g1_lock_waist", "go2", "go2w", "h1", "h1_2"]
    assert [load_preset(name).name for name in preset_names()] == preset_names()


def test_motor_slots_accept_the_names_of_other_vendors():
    assert load_preset("h1").motor_slots(["left_hip_yaw", "right_hip_roll_joint", "torso"]) == [7, 0, 6]
    assert load_preset("go2w").motor_slots(["FL_wheel_joint", "RR_foot_joint", "FL_hip_joint"]) == [13, 14, 3]
    with pytest.raises(InputError, match="Did you mean 'FL_hip_joint'"):
        load_preset("go2").motor_slots(["FL_hip"])


def test_the_small_g1_keeps_the_slots_of_the_large_one():
    small, large = load_preset("g1_23dof"), load_preset("g1")
    assert small.motor_slots(small.joints) == large.motor_slots(small.joints)
    assert set(range(29)) - set(small.motor_slots(small.joints)) == {13, 14, 20, 21, 27, 28}


def test_a_preset_can_be_a_file_and_is_checked(tmp_path):
    path = tmp_path / "arm.yaml"
    path.write_text("name: arm\njoints: {a: {slot: 1}, b: {slot: 0}}")
    assert load_robot([str(path)]).motors([0, 1], "test") == ["b", "a"]
    path.write_text("name: arm\njoints: {a: {slot: 1}, b: {slot: 1}}")
    with pytest.raises(InputError, match="two joints have the slot 1"):
        load_preset(path)
    with pytest.raises(InputError, match="Did you mean 'go2'"):
        load_preset("Go2")


def test_mjcf_is_read_as_mujoco_reads_it(tmp_path):
    body = '<body {}><geom size="0.1"/>{}</body>'.format
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/leg.xml").write_text("<mujoco>" + body("", '<joint name="included"/>') + "</mujoco>")
    inner = body("", '<joint name="inner" class="narrow"/><joint name="free" limited="false"/>')
    joints = '<joint name="outer"/><joint name="rail" type="slide" range="0 2"/>'
    wide = body('childclass="wide"', f'{inner}{joints}<include file="parts/leg.xml"/>')
    path = tmp_path / "robot.xml"
    path.write_text(
        '<mujoco><default><default class="wide"><joint range="-90 180"/>'
        '<default class="narrow"><joint range="-45 0"/></default></default></default>'
        f"<worldbody>{body('', '<freejoint/>' + wide)}</worldbody>"
        '<tendon><fixed><joint joint="outer" coef="1"/></fixed></tendon></mujoco>'
    )
    found = {name: joint.range for name, joint in read_robot_model(path).joints.items()}
    assert found["outer"] == pytest.approx((-math.pi / 2, math.pi))
    model = pytest.importorskip("mujoco").MjModel.from_xml_path(str(path))
    truth = [model.joint(i) for i in range(1, model.njnt)]
    assert list(found) == [joint.name for joint in truth]
    for joint in truth:
        assert found[joint.name] == (pytest.approx(tuple(joint.range)) if joint.limited else None)


def test_urdf_wheels_have_no_range_and_fixed_joints_do_not_count(tmp_path):
    path = tmp_path / "robot.urdf"
    path.write_text(
        '\ufeff<?xml version="1.0" encoding="utf-8"?>\r\n<robot><joint name="mount" type="fixed"/>'
        '<joint name="wheel" type="continuous"><limit lower="-1" upper="1"/></joint>'
        '<joint name="knee" type="revolute"><limit upper="2e0"/></joint>'
        '<transmission><joint name="knee"/></transmission></robot>',
        encoding="utf-8",
    )
    assert {name: joint.range for name, joint in read_robot_model(path).joints.items()} == {
        "wheel": None,
        "knee": (0, 2),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<mujoco><worldbody>", "not valid XML"),
        ("<html/>", "neither MJCF nor URDF"),
        ("<mujoco/>", "no named joint"),
        ('<mujoco><include file="robot.xml"/></mujoco>', "twice"),
        ('<mujoco><include file="absent.xml"/></mujoco>', "no such file"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><robot/>', "entities"),
        ('<robot xmlns:x="http://ros.org/wiki/xacro"><x:leg/></robot>', "xacro"),
        (
            '<mujoco><worldbody><body><joint name="a" range="1"/></body></worldbody></mujoco>',
            "not two numbers",
        ),
        ("<mujoco>" + "<body>" * 2000 + "</body>" * 2000 + "</mujoco>", "nested deeper"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_model_file_gets_one_line(tmp_path, text, message):
    (tmp_path / "robot.xml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_robot_model(tmp_path / "robot.xml")


def test_a_models_own_order_is_never_the_motor_order(tmp_path):
    path = write_urdf(tmp_path / "dog.urdf", dict.fromkeys(GO2_MODEL_ORDER, (-3, 3)))
    robot = load_robot([str(path)])
    assert robot.motors(range(12), "test") == GO2_MOTORS
    assert robot.preset is None  # its ranges are no Go2's, so it gets none of the Go2's gains


def test_legs_with_the_same_names_are_told_apart_by_their_build(tmp_path):
    for legs in (G1_LEGS, H1_2_LEGS):
        path = write_urdf(tmp_path / "legs.urdf", dict.fromkeys(legs, (-9, 9)), chained=True)
        assert load_robot([str(path)]).motors(range(12), "test") == legs


def test_a_model_that_fits_two_motor_orders_is_refused_until_the_preset_is_named(tmp_path):
    path = str(write_urdf(tmp_path / "legs.urdf", dict.fromkeys(G1_LEGS, (-9, 9))))
    with pytest.raises(InputError, match="motor orders differ"):
        load_robot([path]).motors(range(12), "test")
    assert load_robot([path, "h1_2"]).motors(range(12), "test") == H1_2_LEGS
    with pytest.raises(InputError, match="lacks the joints of a go2"):
        load_robot([path, "go2"])


CORPUS_PRESETS = {
    **{"go2": "go2", "go2w": "go2w", "g1_29dof": "g1", "g1_29dof_mjlab": "g1", "g1_12dof": "g1"},
    **{"h1_19dof": "h1", "h1_10dof": "h1", "h1_2_12dof": "h1_2", "go1": None, "anymal_c": None},
}


@pytest.mark.parametrize(("name", "preset"), CORPUS_PRESETS.items())
def test_real_models_match_their_preset(corpus, name, preset):
    robot = load_robot([str(corpus / "robots" / f"{name}.xml")])
    assert (robot.preset and robot.preset.name) == preset


def test_every_value_by_joint_name_takes_the_robots_spelling(tmp_path):
    def data(knee):
        by_name = {knee: 0.5}
        return {
            "joints": {knee: {}},
            "models": [{"inputs": {"obs": {"terms": [{"term": "joint_vel", "standing": by_name}]}}}],
            "actions": [{"scale": by_name, "low_pass": by_name, "rate_limit": by_name}],
            "todo": [],
        }

    path = tmp_path / "h1.xml"
    path.write_text('<mujoco><worldbody><body><joint name="left_knee"/></body></worldbody></mujoco>')
    ours = Section(data=data("left_knee_joint"), origin="mine.yaml")
    assert overrides.prepare(ours, load_robot(["h1", str(path)])) == data("left_knee")
