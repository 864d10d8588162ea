"""A small file that declares huge tensors is refused before anything is allocated."""

import numpy as np
import pytest
from onnx.helper import make_node
from support.bundles import save_model, write_walker

from policy_runner import Policy, SonicAgent
from policy_runner.core.errors import InputError
from policy_runner.export.pipeline import ExportRequest, export_bundle

HUGE = [1, 10**9]
MODELS = {
    "input": ([make_node("ReduceMax", ["obs"], ["actions"])], {"obs": HUGE}, {"actions": [1, 1]}),
    "output": ([make_node("Expand", ["obs", "huge"], ["actions"])], {"obs": [1, 1]}, {"actions": None}),
    "state": (
        [make_node("Identity", ["obs"], ["actions"]), make_node("Identity", ["h_in"], ["h_out"])],
        {"obs": [1, 18], "h_in": ["batch", 10**5, 10**5]},
        {"actions": [1, 18], "h_out": ["batch", 10**5, 10**5]},
    ),
}


@pytest.mark.parametrize("model", MODELS)
def test_a_billion_values_are_refused_against_the_limit(tmp_path, model):
    bundle = write_walker(tmp_path / "walker")
    for name in ("walker/policy.onnx", "model_encoder.onnx", "model_decoder.onnx"):
        save_model(tmp_path / name, *MODELS[model], {"huge": np.array(HUGE)})
    for attempt in (
        lambda: Policy.load(bundle),
        lambda: SonicAgent(tmp_path),
        lambda: export_bundle(ExportRequest(bundle / "policy.onnx", tmp_path / "out")),
    ):
        with pytest.raises(InputError, match=r"\.onnx: .* past the limit of 10,000,000"):
            attempt()
