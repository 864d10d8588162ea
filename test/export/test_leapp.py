"""LEAPP exports as a source: real ones against their recorded runs, and a small one written here."""

import hashlib
import json
import shutil

import numpy as np
import onnx
import pytest
import yaml
from numpy.testing import assert_allclose
from onnx import TensorProto
from onnx.helper import make_node
from support.bundles import save_model

from policy_runner import Policy, RobotState
from policy_runner.core.errors import CheckError, InputError
from policy_runner.export.configs.assemble import ContractOptions
from policy_runner.export.pipeline import ExportRequest, export_bundle
from policy_runner.replay.request import ReplayRequest
from policy_runner.replay.run import replay_bag

TASK = "Isaac-Velocity-Flat-H1"
POSE = ["joints.hip.default=0.1", "joints.knee.default=0.2"]


def export(source, bundle, settings=(), **options):
    contract = ContractOptions(settings=settings)
    return export_bundle(ExportRequest(source, bundle, contract=contract, force=True, **options))


def assert_matches_golden(bundle, folder):
    golden, policy = dict(np.load(folder / "golden.npz")), Policy.load(bundle)
    order = [list(golden["joint_names"]).index(name) for name in policy.joint_names]
    for row in [*range(200), *range(20)]:
        if row == 0:
            policy.reset()
        state = RobotState(
            joint_pos=golden["joint_pos"][row, order],
            joint_vel=golden["joint_vel"][row, order],
            orientation_xyzw=np.roll(golden["imu_quat_wxyz"][row], -1),
            angular_velocity=golden["imu_gyro"][row],
            linear_velocity=golden["base_lin_vel"][row],
        )
        out = policy.step(state, golden["command"][row])
        expected = np.array([golden["joint_target"][row], golden["kp"], golden["kd"]])[:, order]
        assert_allclose([out.position, out.kp, out.kd], expected, rtol=0, atol=1e-4, err_msg=f"row {row}")


@pytest.mark.parametrize("run", ["isaaclab3_h1_newton", "isaaclab3_h1_history_time"])
@pytest.mark.parametrize(("file", "robot"), [("", []), (f"{TASK}.yaml", ["h1"]), (f"{TASK}.onnx", [])])
def test_isaac_labs_export_matches_its_run_with_no_option(corpus, tmp_path, run, file, robot):
    folder = corpus / "runs" / run
    configs = [folder / "params/agent.yaml"] if robot else []  # its action clip is in the graph already
    report = export(folder / TASK / file, tmp_path / "bundle", robot=robot, configs=configs)
    assert report.complete and not report.warnings
    assert_matches_golden(tmp_path / "bundle", folder)
    contract = yaml.safe_load((tmp_path / "bundle/policy.yaml").read_text())
    assert contract["joints"]["left_knee"]["default"] == 0.79
    assert contract["command"]["limits"] == [[0, 1], [0, 0], [-1, 1]]


def test_another_joint_order_in_another_spelling_only_orders_the_table(corpus, tmp_path):
    folder, bundle = corpus / "runs/isaaclab3_h1_newton", tmp_path / "bundle"
    request = ExportRequest(folder / TASK, bundle, robot=["h1"], contract=ContractOptions("isaaclab"))
    assert export_bundle(request).complete
    assert list(Policy.load(bundle).joint_names[:2]) == ["left_hip_yaw", "right_hip_yaw"]
    assert_matches_golden(bundle, folder)


def test_a_run_proves_an_export_by_its_targets(corpus, tmp_path):
    folder, bundle = corpus / "runs/isaaclab3_h1_history_time", tmp_path / "bundle"
    assert export(folder / TASK, bundle, runs=[folder / "golden.npz"]).checked_against_run
    assert replay_bag(ReplayRequest([bundle], check=True), folder / "golden.npz").passed

    other = corpus / "runs/isaaclab3_h1_newton/golden.npz"
    assert replay_bag(ReplayRequest([bundle], check=True), other).disagreement.kind == "position"
    with pytest.raises(CheckError, match="row 0, the position target of"):
        export(folder / TASK, bundle, runs=[other])
    contract = bundle / "policy.yaml"
    contract.write_text(contract.read_text().replace("term: angular_velocity", "term: projected_gravity"))
    with pytest.raises(InputError, match="no longer agrees with the run"):
        Policy.load(bundle)


def test_a_custom_term_comes_along_and_other_gains_in_env_yaml_are_refused(corpus, tmp_path):
    run = shutil.copytree(
        corpus / "runs/isaaclab3_h1_newton", tmp_path / "run", copy_function=shutil.copyfile
    )
    env = run / "params/env.yaml"
    text = env.read_text()
    assert ":projected_gravity" in text
    env.write_text(text.replace(":projected_gravity", ":my_own_term"))
    assert export(run / TASK, tmp_path / "bundle").complete
    env.write_text(text.replace(": 150.0", ": 140.0"))
    with pytest.raises(InputError, match=r"left_hip_yaw.*150.*140"):
        export(run / TASK, tmp_path / "bundle")


def test_two_models_with_feedback_match_their_run_once_the_todos_are_answered(corpus, tmp_path):
    folder = corpus / "runs/leapp_go2_two_models"
    pose, frame = export(folder, tmp_path / "bundle").todo
    assert "default" in pose
    settings = [f"joints.{name}.default=0" for name in np.load(folder / "golden.npz")["joint_names"]]
    assert export(folder, tmp_path / "bundle", [*settings, frame.rpartition("--set ")[2]]).complete
    assert_matches_golden(tmp_path / "bundle", folder)


class Small:
    """Two models. The targets of (knee, hip) are a filter of (q[knee] + gyro y, q[hip] + gyro x) plus a tick count."""

    def __init__(self, folder):
        self.folder, self.bundle = folder / "small", folder / "bundle"
        self.folder.mkdir()
        save_model(
            self.folder / "observe.onnx",
            [
                make_node("Gather", ["gyro", "xy"], ["turn"], axis=1),
                make_node("Add", ["q", "turn"], ["sum"]),
                make_node("Add", ["sum", "last"], ["obs"]),
            ],
            {"q": [1, 2], "gyro": [1, 3], "last": [1, 2]},
            {"obs": [1, 2]},
            {"xy": np.array([0, 1])},
        )
        self.write_act(make_node("Identity", ["stiffness"], ["kp"]))
        driven = {"element_names": [["knee", "hip"]]}
        observe = {
            "inputs": [
                tensor("q", kind="state/joint/position", element_names=[["hip", "knee"]]),
                tensor(
                    "gyro",
                    [1, 3],
                    kind="state/body/angular_velocity",
                    isaaclab_connection="state:robot:root_ang_vel_b",
                ),
                tensor("last"),
            ],
            "outputs": [tensor("obs")],
        }
        act = {
            "inputs": [tensor("obs"), tensor("ticks", [1], dtype="int64")],
            "outputs": [
                tensor("target", kind="target/joint/position", **driven),
                tensor("kp", kind="kp", **driven),
                tensor("kd", kind="kd", **driven),
                tensor("half"),
                tensor("next", [1], dtype="int64"),
            ],
        }
        self.data = {
            "models": {"observe": observe, "act": act},
            "pipeline": {
                "configs": {"frequency": 100},
                "data_flow": {"observe/obs": ["act/obs"]},
                "feedback_flow": {"act/half": ["observe/last"], "act/next": ["act/ticks"]},
                "initial_values": "start.safetensors",
                "inputs": {"observe": ["q", "gyro"]},
                "outputs": {"act": ["target", "kp", "kd"]},
            },
            "system information": {"leapp config version": "1.3"},
        }
        self.sign()
        header = {
            "observe/last": {"dtype": "F32", "shape": [1, 2], "data_offsets": [0, 8]},
            "act/ticks": {"dtype": "I64", "shape": [1], "data_offsets": [8, 16]},
        }
        text = json.dumps(header).encode()
        arrays = np.float32([4, 8]).tobytes() + np.int64([-1]).tobytes()
        (self.folder / "start.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + arrays)

    def write_act(self, kp):
        path = self.folder / "act.onnx"
        nodes = [
            make_node("Gather", ["obs", "swap"], ["swapped"], axis=1),
            make_node("Cast", ["ticks"], ["count"], to=TensorProto.FLOAT),
            make_node("Add", ["swapped", "count"], ["target"]),
            make_node("Mul", ["obs", "a_half"], ["half"]),
            make_node("Add", ["ticks", "one"], ["next"]),
            make_node("Identity", ["damping"], ["kd"]),
            kp,
        ]
        constants = {"swap": np.array([1, 0]), "a_half": np.float32(0.5), "one": np.array([1])}
        constants |= {"stiffness": np.float32([[30, 20]]), "damping": np.float32([[0.7, 0.3]])}
        outputs = dict.fromkeys(("target", "kp", "kd", "half"), (1, 2)) | {"next": [1]}
        save_model(path, nodes, {"obs": [1, 2], "ticks": [1]}, outputs, constants)
        model = onnx.load(path)
        for value in (model.graph.input[1], model.graph.output[4]):
            value.type.tensor_type.elem_type = TensorProto.INT64
        onnx.save(model, path)

    def sign(self):
        for name, model in self.data["models"].items():
            content = (self.folder / f"{name}.onnx").read_bytes()
            sums = {f"{kind}sum": hashlib.new(kind, content).hexdigest() for kind in ("md5", "sha256")}
            model["parameters"] = {"model_path": f"{name}.onnx", "backend": "onnx", **sums}

    def set(self, key, value):
        *parents, last = key.split(".")
        holder = self.data
        for part in parents:
            holder = holder[int(part) if part.isdigit() else part]
        holder[last] = value

    def export(self, settings=POSE):
        (self.folder / "small.yaml").write_text(yaml.dump(self.data, sort_keys=False))
        return export(self.folder, self.bundle, settings)

    def steps(self, count):
        policy = Policy.load(self.bundle)
        assert list(policy.joint_names) == ["hip", "knee"]
        state = RobotState(joint_pos=[1, 2], joint_vel=[0, 0], angular_velocity=[0.25, 0.5, 3])
        return [policy.step(state) for _ in range(count)]


def tensor(name, shape=(1, 2), dtype="float32", **keys):
    return {"name": name, "dtype": dtype, "shape": list(shape), "type": "tensor", **keys}


@pytest.fixture
def small(tmp_path):
    return Small(tmp_path)


def test_feedback_starts_at_its_initial_values_and_joints_go_by_name(small):
    assert small.export().complete
    outs = small.steps(3)
    assert_allclose([out.position for out in outs], [[4.25, 9.5], [3.875, 7.75], [4.1875, 7.375]])
    assert (outs[0].kp.tolist(), outs[0].kd.tolist()) == ([20, 30], [0.3, 0.7])


def test_the_default_pose_is_asked_for(small):
    (need,) = small.export(settings=()).todo
    assert need.startswith("joints.*.default") and "env.yaml" in need


def test_elements_in_another_order_are_given_in_that_order(small):
    small.set("models.observe.inputs.1.element_names", [["z", "x", "y"]])
    small.export()
    assert_allclose(small.steps(1)[0].position, [1 + 3 + 4 - 1, 2 + 0.25 + 8 - 1])


@pytest.mark.parametrize(
    ("key", "value", "need"),
    [
        ("isaaclab_connection", "state:robot:root_ang_vel_w", "another frame or body"),
        ("isaaclab_connection", "state:robot:body_ang_vel_w", "another frame or body"),
        ("isaaclab_connection", "state:cube:root_ang_vel_b", "none of the robot's own"),
        ("isaaclab_connection", None, "does not say which body or frame"),
        ("element_names", [["roll", "pitch", "yaw"]], "named"),
        ("kind", "state/body/position", "none of the robot's own"),
        ("kind", "command/body/pose", "the term `command`"),
    ],
)
def test_an_input_that_may_not_be_the_sensors_own_is_left_to_supply(small, key, value, need):
    small.set(f"models.observe.inputs.1.{key}", value)
    (todo,) = small.export().todo
    assert todo.startswith("models.0.inputs.gyro") and need in todo


@pytest.mark.parametrize(
    "place", ["", "pipeline.", "pipeline.configs.", "models.act.", "models.act.parameters."]
)
def test_an_unknown_key_is_named_in_a_warning(small, place):
    small.set(f"{place}planted", 1)
    report = small.export()
    assert report.complete and f"{place}planted" in report.warnings[0]


@pytest.mark.parametrize("place", ["models.observe.inputs.0.", "models.act.outputs.0."])
def test_an_unknown_key_of_a_tensor_is_a_todo(small, place):
    small.set(f"{place}planted", 1)
    assert f"{place}planted" in small.export().todo[0]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("models.act.parameters.sha256sum", "0" * 64, "sha256sum: .*act.onnx is not the file"),
        ("models.act.parameters.md5sum", "f" * 32, "md5sum"),
        ("models.act.parameters.backend", "jit", "ONNX backends"),
        ("models.act.parameters.warp_segments", 1, "Warp"),
        ("models.act.outputs.0.kind", "target/body/position", "no joint target"),
        ("models.act.outputs.0.element_names", None, "must name the joint"),
        ("models.act.outputs.0.temporal_period_ms", 20, "time axis"),
        ("models.observe.inputs.1.shape", [1, 10**9], "not those that its YAML file lists"),
        ("models.observe.inputs.1.dtype", "text", "not those that its YAML file lists"),
        ("pipeline.data_flow", {}, "act/obs has 0 sources"),
        ("pipeline.data_flow", {"observe/ob": ["act/obs"]}, "Did you mean 'observe/obs'"),
        ("pipeline.data_flow", {"act/half": ["act/obs"]}, "contradicts the order"),
        ("pipeline.initial_values", "act.onnx", "not a complete safetensors file"),
        ("pipeline.initial_values", "lost", "lost"),
    ],
)
def test_what_cannot_be_followed_is_refused_with_the_reason(small, key, value, message):
    small.set(key, value)
    with pytest.raises(InputError, match=message):
        small.export()
    assert not small.bundle.exists()


@pytest.mark.parametrize("source", ["obs", "count"])
def test_gains_that_may_vary_are_refused_even_where_no_trial_shows_it(small, source):
    small.write_act(make_node("Max", ["stiffness", "a_half", source], ["kp"]))
    small.sign()
    with pytest.raises(InputError, match="kp in 'kp' depends on the inputs"):
        small.export()
