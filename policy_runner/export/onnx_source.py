"""An ONNX source becomes one self-contained file, which is compared with the source. No torch here."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy_runner.bundle.folder import MODEL_FILE
from policy_runner.bundle.selftest import SelfTest
from policy_runner.core.errors import CheckError, require
from policy_runner.export import onnx_file
from policy_runner.export.converted import ConvertedModel, ModelOptions
from policy_runner.importers.config import Network

STEPS = 16
TOLERANCE = 1e-4

Arrays = dict[str, NDArray[Any]]


def _open(path: Path) -> Any:
    return require("onnxruntime", "cpu").InferenceSession(str(path), providers=["CPUExecutionProvider"])


def _shape(tensor: Any) -> list[int]:
    return [size if isinstance(size, int) else 1 for size in tensor.shape]


def describe_network(path: Path, state: Mapping[str, str], is_foreign: bool) -> Network:
    session = _open(path)
    inputs = {t.name: math.prod(_shape(t)) for t in session.get_inputs() if t.name not in ("h_in", "c_in")}
    return Network(
        dict(inputs), [t.name for t in session.get_outputs() if t.name not in ("h_out", "c_out")], is_foreign
    )


def convert_onnx(
    source: Path, options: ModelOptions, rename: bool, state: Mapping[str, str], folder: Path
) -> ConvertedModel:
    model = onnx_file.read_graph(source)
    session = _open(source)
    onnx_file.fold_weights(model, source)
    onnx_file.lower_ir_version(model)
    (folder / MODEL_FILE).write_bytes(model.SerializeToString())
    random = np.random.default_rng(0)
    inputs = {
        t.name: random.normal(0, 0.5, (STEPS, *_shape(t))).astype(np.float32) for t in session.get_inputs()
    }

    def run(session: Any) -> Arrays:
        rows = [session.run(None, {name: values[i] for name, values in inputs.items()}) for i in range(STEPS)]
        return {t.name: np.stack([row[k] for row in rows]) for k, t in enumerate(session.get_outputs())}

    expected, got = run(session), run(_open(folder / MODEL_FILE))
    error = max(float(np.abs(got[name] - expected[name]).max()) for name in expected)
    if not error <= TOLERANCE:
        raise CheckError(f"{source}: the written model differs from it by {error:.2g}.")
    return ConvertedModel(
        "ONNX model", [], SelfTest(inputs, expected, dict.fromkeys(expected, TOLERANCE)), error
    )
