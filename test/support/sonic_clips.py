"""Synthetic G1 clips, and a SONIC stand-in whose model inputs a test can watch."""

import numpy as np

from policy_runner import Policy, RobotState
from policy_runner.core.presets import load_preset
from policy_runner.core.state import Frame

G1 = load_preset("g1")
HARDWARE_ORDER = list(G1.joints)
POLICY_ORDER = G1.isaaclab_order
BODIES = [0, 4, 10, 18, 5, 11, 19, 9, 16, 22, 28, 17, 23, 29]


def turn(axis, degrees):
    """(w, x, y, z)."""
    half = np.radians(degrees) / 2
    return np.array([np.cos(half), *(np.sin(half) * np.eye(3)["xyz".index(axis)])])


def chain(a, b):
    """The product of two (w, x, y, z) quaternions."""
    return np.array([a[0] * b[0] - a[1:] @ b[1:], *(a[0] * b[1:] + b[0] * a[1:] + np.cross(a[1:], b[1:]))])


def clip_arrays(frames=80, seed=0, smpl=False):
    """As SONIC's files hold them. No two values are alike, and the bodies stand upright."""
    rng = np.random.default_rng(seed)
    arrays = {
        "joint_pos": rng.uniform(0, 0.25, (frames, 29)),
        "joint_vel": rng.uniform(0.1, 1, (frames, 29)),
        "body_pos": rng.uniform(0, 1, (frames, 14, 3)),
        "body_quat": np.tile([1.0, 0, 0, 0], (frames, 14, 1)),
    } | ({"smpl_joint": rng.uniform(-1, 1, (frames, 72))} if smpl else {})
    return {name: array.round(6) for name, array in arrays.items()}


def write_clip(folder, arrays):
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        rows = array.reshape(len(array), -1)
        header = ",".join(f"{name}_{column}" for column in range(rows.shape[1]))
        np.savetxt(folder / f"{name}.csv", rows, "%.6f", ",", header=header, comments="")
    (folder / "metadata.txt").write_text(
        f"Metadata for: {folder.name}\n\nBody part indexes:\n{np.array(BODIES)}\n"
    )
    return arrays


def g1_state(wxyz=(1, 0, 0, 0), **values):
    zeros = {"joint_pos": np.zeros(29), "joint_vel": np.zeros(29), "angular_velocity": np.zeros(3)}
    return RobotState(orientation_xyzw=np.roll(wxyz, -1), **zeros | values)


def level_frame(tick, joint_pos, events):
    imu = {"orientation": (0, 0, 0, 1), "angular_velocity": (0, 0, 0), "imu_age": 0}
    still = np.zeros(len(joint_pos))
    return Frame(
        time=tick / 50, joint_pos=joint_pos, joint_vel=still, joint_age=still.tolist(), events=events, **imu
    )


class Watched:
    """`step` returns a copy of the first model's input; `decoder` and `token` are those of the last step."""

    def __init__(self, folder):
        self.policy = Policy.load(folder)
        self.loaded = self.policy._loaded
        self.reference = self.loaded.reference
        self.request = self.policy.request
        self.default = np.array([joint.default for joint in self.loaded.bundle.contract.joints.values()])

    def step(self, state=None, times=1, **inputs):
        for _ in range(times):
            streams = {name.replace("_", "/"): value for name, value in inputs.items()}
            self.out = self.policy.step(state or g1_state(), inputs=streams)
        first, last = (self.loaded.models[index].onnx for index in (0, -1))
        self.decoder = next(iter(last.inputs.values()))[0].copy()
        self.token = next(iter(first.outputs.values()))[0].copy()
        return next(iter(first.inputs.values()))[0].copy()

    def begin_clip(self, name="", state=None):
        """Play, and go through the blend. Returns the input of the tick that plays frame 0."""
        self.step(state)
        self.request("play", name)
        return self.step(state, times=50)
