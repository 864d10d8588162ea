"""Seeded stand-ins for a SONIC release: the real graphs' structure, with random weights.

The offsets below are the published ones, written out so that they check the product's own arithmetic.
"""

from itertools import pairwise

import numpy as np
import yaml
from onnx import helper

from support.bundles import save_model

TINY = {"encoder": (24, 16), "decoder": (64, 32)}
FULL = {"encoder": (2048, 1024, 512, 512), "decoder": (4096, 4096, 2048, 2048, 1024, 1024, 512, 512)}

# For each mode, the slices of the encoder's input that its branch reads.
_SWAPPED = [[(4, 584), (590, 650)], [(650, 890), (890, 899), (899, 911), (584, 590)]]
GRAPHS = {
    "default": [
        [(4, 584), (601, 661)],
        [(661, 901), (901, 910), (910, 922), (595, 601)],
        [(922, 1642), (1642, 1702), (1702, 1762)],
    ],
    "sonic_v1_1": [
        [(4, 584), (584, 644)],
        [(650, 890), (890, 899), (899, 911), (644, 650)],
        [(911, 1631), (1631, 1691), (1691, 1751)],
    ],
    # These two differ from their configs: the single-frame orientation comes first.
    "low_latency": [*_SWAPPED, [(911, 1199), (1199, 1223), (1223, 1247)]],
    "self_export": [*_SWAPPED, [(911, 1631), (1631, 1691), (1691, 1751)]],
}

_STATE = (
    "base_angular_velocity",
    "body_joint_positions",
    "body_joint_velocities",
    "last_actions",
    "gravity_dir",
)


def config(release="sonic_v1_1"):
    """The content of `observation_config.yaml` for v1.1 or low_latency."""
    far, near, heading = ("_10frame_step5", "_10frame_step1", "_heading")
    if release == "low_latency":
        far, near, heading = ("_10frame_step1", "_4frame_step1", "")
    modes = {
        "g1": [
            f"motion_{n}{far}"
            for n in ("joint_positions", "joint_velocities", f"anchor_orientation{heading}")
        ],
        "teleop": [
            f"motion_anchor_orientation{heading}",
            f"motion_joint_positions_lowerbody{far}",
            f"motion_joint_velocities_lowerbody{far}",
            "vr_3point_local_target",
            "vr_3point_local_orn_target",
        ],
        "smpl": [
            f"{name}{near}"
            for name in ("smpl_joints", f"smpl_anchor_orientation{heading}", "motion_joint_positions_wrists")
        ],
    }

    def enabled(names):
        return [{"name": name, "enabled": True} for name in names]

    return {
        "observations": enabled(["token_state", *(f"his_{name}_10frame_step1" for name in _STATE)]),
        "encoder": {
            "dimension": 64,
            "use_fp16": False,
            "encoder_observations": enabled(
                ["encoder_mode_4", *(n for names in modes.values() for n in names)]
            ),
            "encoder_modes": [
                {"name": mode, "mode_id": index, "required_observations": ["encoder_mode_4", *names]}
                for index, (mode, names) in enumerate(modes.items())
            ],
        },
    }


class _Graph:
    def __init__(self, seed):
        self.nodes, self.constants, self.rng = [], {}, np.random.default_rng(seed)

    def op(self, kind, *inputs, name=None, **attributes):
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        name = name or f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(value, np.float32 if isinstance(value, float) else None)
        return name

    def mlp(self, x, sizes, gemm):
        for index, (width, height) in enumerate(pairwise(sizes)):
            last = index == len(sizes) - 2
            gain = np.float32((0.7 if last else 1.6) / np.sqrt(width))
            weights = (
                self.rng.standard_normal((height, width) if gemm else (width, height), np.float32) * gain
            )
            bias = self.rng.standard_normal(height, np.float32) * np.float32(0.05)
            x = (
                self.op("Gemm", x, weights, bias, transB=1)
                if gemm
                else self.op("Add", bias, self.op("MatMul", x, weights))
            )
            x = x if last else self.op("Mul", x, self.op("Sigmoid", x))
        return x


def save_encoder(path, reads, hidden=TINY["encoder"], seed=0):
    """Three branches that all run, each with its quantiser, summed under a one-hot that is baked to one row."""
    g = _Graph(seed)
    tokens = []
    for mode, slices in enumerate(reads):
        parts = [g.op("Slice", "obs_dict", [start], [stop], [1]) for start, stop in slices]
        if mode == 0:
            parts = [g.op("Reshape", part, [1, 10, -1]) for part in parts]
        width = sum(stop - start for start, stop in slices)
        z = g.mlp(
            g.op("Reshape", g.op("Concat", *parts, axis=-1), [1, width]), (width, *hidden, 64), gemm=True
        )
        bounded = g.op("Mul", g.op("Tanh", g.op("Add", g.op("Reshape", z, [1, 2, 32]), 0.032237)), 15.5155)
        tokens.append(g.op("Unsqueeze", g.op("Div", g.op("Round", g.op("Sub", bounded, 0.5)), 16.0), [0]))
    mode = g.op("Cast", g.op("Slice", "obs_dict", [0], [1], [1]), to=7)
    indices = g.op("Concat", g.op("Expand", [[0]], g.op("Shape", mode)), mode, axis=1)
    ones = g.op("Expand", 1.0, g.op("Shape", g.op("Squeeze", mode, [1])))
    one_hot = g.op("ScatterND", np.zeros((1, 3), np.float32), indices, ones)
    weighted = g.op("Mul", g.op("Concat", *tokens, axis=0), g.op("Reshape", one_hot, [3, 1, 1, 1]))
    g.op("Reshape", g.op("ReduceSum", weighted, [0], keepdims=0), [1, 64], name="encoded_tokens")
    width = max(stop for slices in reads for _, stop in slices)
    save_model(path, g.nodes, {"obs_dict": [1, width]}, {"encoded_tokens": [1, 64]}, g.constants)


def save_plain_encoder(path):
    """One network for all modes, with no quantiser."""
    g = _Graph(0)
    g.op("Identity", g.mlp("obs_dict", (1751, 16, 64), gemm=True), name="encoded_tokens")
    save_model(path, g.nodes, {"obs_dict": [1, 1751]}, {"encoded_tokens": [1, 64]}, g.constants)


def save_decoder(path, hidden=TINY["decoder"], seed=1, width=994):
    g = _Graph(seed)
    g.op(
        "Squeeze",
        g.mlp(g.op("Unsqueeze", "obs_dict", [1]), (width, *hidden, 29), gemm=False),
        [1],
        name="action",
    )
    save_model(path, g.nodes, {"obs_dict": [1, width]}, {"action": [1, 29]}, g.constants)


def write_release(folder, release="sonic_v1_1", sizes=TINY, text=None):
    """`text` is the config file's, where it is not to be generated."""
    folder.mkdir(parents=True, exist_ok=True)
    save_encoder(folder / "model_encoder.onnx", GRAPHS[release], sizes["encoder"])
    save_decoder(folder / "model_decoder.onnx", sizes["decoder"])
    (folder / "observation_config.yaml").write_text(text or yaml.safe_dump(config(release), sort_keys=False))
    return folder


def encoder_rows(count, width=1751, seed=0):
    """Rows whose modes go 0, 1, 2, 0, ..."""
    rows = np.random.default_rng(seed).normal(0, 0.7, (count, width)).astype(np.float32)
    rows[:, :4] = 0
    rows[:, 0] = np.arange(count) % 3
    return rows


def run_plain(path, rows):
    """Each row through the whole graph in an ordinary session."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return np.vstack([session.run(None, {"obs_dict": row[None]})[0] for row in np.float32(rows)])
