"""Writing a source's files, each only after it matched the source."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from policy_runner.export.converted import ConvertedModel, ModelOptions
from policy_runner.export.networks.network import SourcePolicy
from policy_runner.export.writers.forms import choose_form
from policy_runner.export.writers.onnx_file import build_onnx
from policy_runner.export.writers.torchscript_file import write_torchscript
from policy_runner.export.writers.verify import Probe, verify_onnx
from policy_runner.policy.inference.normalizer import Normalizer, read_normalizer


def write_model_files(source: SourcePolicy, options: ModelOptions, path: Path, origin: str) -> ConvertedModel:
    """Write the ONNX file at `path`, and the extras beside it. `origin` names the source in errors."""
    network, notes = source.network, list(source.notes)
    form = choose_form(network, options)
    model = build_onnx(form, options.opset, origin)
    normalizer = read_normalizer(model.graph, model.graph.input[0].name, network.obs_size)
    probe = Probe(source, normalizer, origin)
    data = model.SerializeToString()
    selftest, max_error = verify_onnx(data, form, probe)

    if options.torchscript:
        max_error = max(max_error, write_torchscript(network, probe, path.with_suffix(".pt")))
    if options.state_dict:
        write_state_dict(source.state_dict, path.with_suffix(".pkl"))
    if options.normalizer:
        if normalizer is None:
            notes.append("No normaliser was found on the input, so normalizer.npz holds mean 0 and std 1.")
            normalizer = Normalizer(
                np.zeros(network.obs_size, np.float32), np.ones(network.obs_size, np.float32)
            )
        np.savez(path.with_name("normalizer.npz"), **vars(normalizer))
    path.write_bytes(data)

    if network.stacked is None and any(state.name == "history" for state in network.states):
        notes.append(
            "The history is not a plain stack of frames with the terms 3, 3, 3, A, A, A, so the model takes "
            "one frame and carries the rest as history_in and history_out."
        )
    return ConvertedModel(
        source_kind=source.kind,
        architecture=network.describe(),
        selftest=selftest,
        max_error=max_error,
        stacked_input=network.stacked,
        facts=source.facts,
        notes=notes,
        todo=source.todo,
    )


def write_state_dict(tensors: Mapping[str, torch.Tensor], path: Path) -> None:
    with path.open("wb") as file:
        torch.save({key: tensor.detach().cpu().clone() for key, tensor in tensors.items()}, file)
