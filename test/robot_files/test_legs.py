"""The legs as the export finds them and the estimator moves them, against MuJoCo's own kinematics."""

import numpy as np
import pytest
import yaml
from support.bundles import TERMS, contract, save_network
from support.frames import make_supervisor

from policy_runner.bundle.folder import load_bundle
from policy_runner.core.errors import InputError
from policy_runner.estimation.kinematics import FootKinematics, ImuKinematics
from policy_runner.export.configs.assemble import ContractOptions
from policy_runner.export.pipeline import ExportRequest, export_bundle
from policy_runner.robot_files.legs import find_legs

# Every way in which MJCF can place a body, with offset and paired joints, a `ref`, classes and a frame.
AWKWARD = """<mujoco><compiler eulerseq="zYx"/>
<default><geom density="500" size="0.03 0.05"/>
  <default class="toe"><geom size="0.025" contype="0" conaffinity="0"/></default></default>
<worldbody><geom name="floor" type="plane" size="1 1 1"/>
<body pos="0 0 1"><freejoint/><geom type="box" size=".1 .1 .05"/>
  <body pos="0 0 .1" zaxis="0.1 0.2 1"><joint name="waist" pos="0 .02 0"/><geom type="ellipsoid" size=".1 .05 .2"/>
    <site name="imu" pos=".03 .01 .2"/></body>
  <frame pos="0 .1 -.1" euler="10 20 5"><body xyaxes="1 .1 0 0 1 .2"><joint name="a" axis="1 0 0" range="-90 90"/>
    <joint name="b" axis="0 2 0" pos="0 0 .02" ref="15" range="-90 90"/><geom type="capsule" fromto="0 0 0 0 0 -.3"/>
    <body pos="0 0 -.3" axisangle="0 1 1 10" childclass="toe"><joint name="c" axis="0 1 0" range="-90 90"/>
      <geom pos="0 0 -.5" mass="0"/><body pos="0 0 -.3"><geom name="left"/></body></body></body></frame>
  <body pos="0 -.1 -.1" quat="2 0 .1 0"><joint name="d" axis="0 1 0" range="-90 90"/><geom type="cylinder"/>
    <geom name="right" size=".04" pos="0 0 -.56"/></body>
</body></worldbody><contact><pair geom1="left" geom2="floor"/></contact></mujoco>"""

LINK = """<link name="{name}"><inertial><mass value="2"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/>
</inertial>{inside}</link>"""
JOINT = """<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{name}_link"/>
<origin xyz="{xyz}" rpy="{rpy}"/><axis xyz="0 1 0"/><limit lower="-2" upper="2" effort="9" velocity="9"/></joint>"""
BALL = '<collision name="left"><origin xyz="0.01 0 -0.1"/><geometry><sphere radius="0.02"/></geometry></collision>'
MESH = '<collision><geometry><mesh filename="package://robot/foot.stl"/></geometry></collision>'


def urdf(path, foot=BALL, ankle="revolute", more=()):
    """One leg with the joints of the test bundles, and its foot beyond a fixed joint."""
    parts = [LINK.format(name="base", inside="")]
    for name, kind, parent, xyz, rpy in [
        ("hip", "revolute", "base", "0 0.1 -0.1", "0.1 0 0.3"),
        ("knee", "revolute", "hip_link", "0 0 -0.3", "0 -0.2 0"),
        ("ankle", ankle, "knee_link", "0 0 -0.3", "0 0 0"),
        ("foot", "fixed", "ankle_link", "0 0 -0.05" if ankle == "revolute" else "-0.01 0 0.1", "0 0 0"),
        *(more or [("imu", "fixed", "base", "0.05 0 0.02", "0 0 0")]),
    ]:
        parts.append(JOINT.format(name=name, kind=kind, parent=parent, xyz=xyz, rpy=rpy))
        parts.append(LINK.format(name=f"{name}_link", inside=foot * (name == "foot")))
    path.write_text(f'<robot name="hopper">{"".join(parts)}</robot>')
    return path


@pytest.mark.parametrize("kind", ["mjcf", "urdf"])
def test_feet_are_where_mujoco_has_them_and_move_and_push_as_it_says(tmp_path, kind):
    mujoco = pytest.importorskip("mujoco")
    path = urdf(tmp_path / "robot.urdf") if kind == "urdf" else tmp_path / "robot.xml"
    if kind == "mjcf":
        path.write_text(AWKWARD)
    model = mujoco.MjModel.from_xml_path(str(path))
    data, base = mujoco.MjData(model), [0, 0, float(kind == "mjcf")]
    hinges = [model.joint(i).name for i in range(model.njnt) if model.joint(i).name]
    legs = find_legs(path, dict.fromkeys(hinges, 0.0)).legs
    # MuJoCo welds a URDF's base and IMU to the world, where they weigh nothing.
    assert legs.mass == pytest.approx(model.body_mass[1:].sum() + 4 * (kind == "urdf"), abs=1e-3)

    position, velocity = np.random.default_rng(0).uniform(-1, 1, (2, len(legs.joints)))
    dofs = [model.joint(name).dofadr[0] for name in legs.joints]
    data.qpos[[model.joint(name).qposadr[0] for name in legs.joints]] = position
    mujoco.mj_forward(model, data)
    up, jacobian = np.array([0.6, 0.0, 0.8]), np.zeros((3, model.nv))

    def jacobian_at(point, body):
        mujoco.mj_jac(model, data, jacobian, None, point, body)
        return jacobian[:, dofs]

    feet = FootKinematics(legs, np.zeros(len(dofs)))
    for number, name in enumerate(["left", "right"][: 1 + (kind == "mjcf")]):
        contact = data.geom(name).xpos - model.geom(name).size[0] * up
        moves = jacobian_at(contact, model.geom(name).bodyid[0])
        foot = feet.read(position, velocity, -100 * up @ moves, up)[number]
        assert foot.contact == pytest.approx(contact - base, abs=5e-5)
        assert foot.velocity == pytest.approx(moves @ velocity, abs=5e-5)
        assert 0 < foot.load <= 100  # what of it the joints can feel
        if (kind, name) == ("mjcf", "left"):
            assert foot.load > 85
    if kind == "mjcf":
        imu, site = ImuKinematics(legs, "waist").read(position, velocity), data.site("imu").xpos
        assert imu.position == pytest.approx(site - base, abs=5e-5)
        assert imu.velocity == pytest.approx(
            jacobian_at(site, model.site("imu").bodyid[0]) @ velocity, abs=5e-5
        )
    else:
        assert (legs.imu.joint, legs.imu.xyz) == (None, (0.05, 0, 0.02))


def test_a_shins_corners_inside_a_ball_foot_are_no_sole(tmp_path):
    shin = '<collision><origin xyz=".01 0 -.06"/><geometry><box size=".016 .016 .1"/></geometry></collision>'
    pose = dict.fromkeys(["hip", "knee", "ankle"], 0.0)
    plain, both = (find_legs(urdf(tmp_path / "r.urdf", foot), pose).legs for foot in (BALL, BALL + shin))
    assert both.feet == plain.feet


def test_a_root_spread_over_two_bodies_is_no_leg(tmp_path):
    axes, pose = ("1 0 0", "0 1 0", "0 0 1"), dict.fromkeys(["waist", *"abcd"], 0.0)
    slides, hinges = ("".join(f'<joint type="{k}" axis="{a}"/>' for a in axes) for k in ("slide", "hinge"))
    spread = AWKWARD.replace("<freejoint/>", f"{slides}<body>{hinges}").replace("</world", "</body></world")
    (tmp_path / "free.xml").write_text(AWKWARD)
    (tmp_path / "spread.xml").write_text(spread)
    assert find_legs(tmp_path / "spread.xml", pose) == find_legs(tmp_path / "free.xml", pose)


def test_every_corpus_robot_has_its_feet_and_its_mass(corpus):
    mujoco = pytest.importorskip("mujoco")
    for path in sorted(set((corpus / "robots").glob("*.xml")) - {corpus / "robots" / "go2w.xml"}):
        model = mujoco.MjModel.from_xml_path(str(path))
        legs = find_legs(path, {model.joint(i).name: 0.0 for i in range(1, model.njnt)}).legs
        assert len(legs.feet) == (4 if path.stem.startswith(("go", "anymal")) else 2), path
        assert legs.mass == pytest.approx(model.body_mass.sum(), abs=1e-3)


@pytest.fixture
def export(tmp_path_factory):
    def run(robot, *settings, observes=True, **overrides):
        """The bundle's folder, and the export's notes."""
        folder = tmp_path_factory.mktemp("export")
        save_network(folder / "model.onnx", 18 + 3 * observes)
        data = contract(TERMS + ["linear_velocity"] * observes, action_output="actions", **overrides)
        (folder / "contract.yaml").write_text(yaml.safe_dump(data, sort_keys=False))
        request = ExportRequest(
            folder / "model.onnx",
            folder / "bundle",
            [folder / "contract.yaml"],
            [str(robot)] if robot else [],
            ContractOptions(settings=settings),
        )
        report = export_bundle(request)
        assert report.complete
        return report.bundle, " ".join(report.notes)

    return run


def legs_of(bundle):
    return load_bundle(bundle).contract.legs


def test_only_a_policy_that_observes_the_velocity_gets_legs_unasked(export, tmp_path):
    robot = urdf(tmp_path / "robot.urdf")
    legs = legs_of(export(robot)[0])
    assert list(legs.feet) == ["ankle"] and legs_of(export(robot, "legs=false")[0]) is None
    plain, notes = export(robot, observes=False)
    assert "legs" not in (plain / "policy.yaml").read_text() and "estimate" not in notes
    assert legs_of(export(robot, "legs=true", observes=False)[0]) == legs
    with pytest.raises(InputError, match=r"legs: it is missing.*--set legs=true"):
        make_supervisor(plain, base_velocity="estimate")


def test_the_policies_that_observe_the_velocity_decide_where_it_is_and_must_agree(export, tmp_path):
    robot, far = urdf(tmp_path / "robot.urdf"), "legs.velocity_at=[0, 0, 0.3]"
    at_imu, elsewhere, blind = (
        bundle.rename(tmp_path / f"policy{number}")
        for number, (bundle, _) in enumerate(
            [export(robot), export(robot, far), export(robot, far, observes=False)]
        )
    )
    assert make_supervisor(blind, at_imu, base_velocity="estimate").robot.legs == legs_of(at_imu)
    with pytest.raises(InputError, match=r"policy1.*velocity at \[0.0, 0.0, 0.3\].*policy0"):
        make_supervisor(at_imu, elsewhere, base_velocity="estimate")


def test_a_bundles_own_legs_survive_a_second_export(export, tmp_path):
    first, _ = export(urdf(tmp_path / "robot.urdf"))
    stated = yaml.safe_load((first / "policy.yaml").read_text())["legs"]
    assert legs_of(export(None, legs=stated)[0]) == legs_of(first)


@pytest.mark.parametrize(
    ("build", "words"),
    [({"foot": MESH}, "only meshes"), ({"ankle": "continuous"}, "wheels, of radius 0.020 m")],
)
def test_feet_that_cannot_be_found_are_named_and_can_be_stated(export, tmp_path, build, words):
    robot = urdf(tmp_path / "robot.urdf", **build)
    bundle, notes = export(robot)
    assert legs_of(bundle) is None and words in notes and "legs.feet={ankle: [[X, Y, Z, RADIUS]]}" in notes
    with pytest.raises(InputError, match=words):
        export(robot, "legs=true")
    stated, _ = export(robot, "legs.feet={ankle: [[0.1, 0, -0.05, 0.01]]}")
    assert legs_of(stated).feet == {"ankle": [(0.1, 0, -0.05, 0.01)]}


def test_a_leg_joint_that_the_bundle_lacks_is_never_guessed(export, tmp_path):
    robot = urdf(
        tmp_path / "robot.urdf", foot="", more=[("toe", "revolute", "foot_link", "0.1 0 0", "0 0 0")]
    )
    sole = "legs.feet={toe: [[0.1, 0, 0, 0]]}"
    with pytest.raises(InputError, match=r"lacks toe.*legs.locked=\{toe: 0\}"):
        export(robot, sole)
    straight, bent = (legs_of(export(robot, sole, f"legs.locked.toe={angle}")[0]) for angle in (0, 0.5))
    assert list(bent.joints) == ["hip", "knee", "ankle"]
    assert bent.feet["ankle"][0][2] == pytest.approx(
        straight.feet["ankle"][0][2] - 0.1 * np.sin(0.5), abs=0.003
    )


def test_a_waist_that_the_bundle_lacks_matters_only_if_the_imu_turns_with_it(export, tmp_path):
    more = [
        ("waist", "revolute", "base", "0 0 0.1", "0 0 0"),
        ("imu", "fixed", "waist_link", "0 0 0.2", "0 0 0"),
    ]
    robot = urdf(tmp_path / "robot.urdf", more=more)
    assert "lacks waist" in export(robot)[1]
    bundle, notes = export(robot, "legs.imu.axes=base")
    legs = legs_of(bundle)
    assert (legs.imu.xyz, legs.velocity_at) == ((0, 0, 0.3), (0, 0, 0)) and "where 0 puts it" in notes


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("legs.feet={ankel: [[0, 0, 0, 0]]}", "Did you mean 'ankle'"),
        ("legs.feet={ankle: [[0, 0, 0]]}", "legs.feet.ankle.0"),
        ("legs.mas=3", "Did you mean 'mass'"),
        ("legs.locked.knee=0", "is measured"),
    ],
)
def test_a_wrong_statement_is_refused(export, tmp_path, setting, words):
    with pytest.raises(InputError, match=words):
        export(urdf(tmp_path / "robot.urdf"), setting)


def test_a_broken_shape_costs_only_the_legs(export, tmp_path):
    bundle, notes = export(urdf(tmp_path / "robot.urdf", foot=BALL.replace("0.02", "nan")))
    assert legs_of(bundle) is None and 'radius="nan"' in notes
