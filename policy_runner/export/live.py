"""Exports from a training script, with the signatures of Isaac Lab's functions of the same names."""

import os
from pathlib import Path
from typing import Any

import torch

from policy_runner.core.files import atomic_file
from policy_runner.export.converted import ModelOptions
from policy_runner.export.live_modules import read_live
from policy_runner.export.networks.network import one_thread
from policy_runner.export.writers.model_files import write_model_files, write_state_dict
from policy_runner.export.writers.torchscript_file import write_torchscript
from policy_runner.export.writers.verify import Probe


def export_policy_as_onnx(
    policy: Any,
    path: str | os.PathLike[str],
    normalizer: Any = None,
    filename: str = "policy.onnx",
    verbose: bool = False,
) -> None:
    """Write `path/filename`, replacing it, once it matches the policy. The policy is left as it is.

    The tensors are `obs` and `actions`, with `h_in`, `c_in`, `h_out` and `c_out` for recurrent state.
    The CTS family takes its history stacked by term. Without `normalizer`, the policy's own is used.
    """
    with (
        one_thread(),
        torch.random.fork_rng(devices=[]),
        atomic_file(Path(path) / filename, overwrite=True) as file,
    ):
        source = read_live(policy, normalizer)
        model = write_model_files(source, ModelOptions(), file, source.kind)
    if verbose:
        print(*model.architecture, *model.notes, f"largest error: {model.max_error:.2g}", sep="\n")


def export_policy_as_jit(
    policy: Any, path: str | os.PathLike[str], normalizer: Any = None, filename: str = "policy.pt"
) -> None:
    """Write TorchScript that takes one frame, keeps its state inside and has `reset()`.

    The CTS family returns `(action, (weights, latent))`, where `weights` is None without a mixture.
    """
    with (
        one_thread(),
        torch.random.fork_rng(devices=[]),
        atomic_file(Path(path) / filename, overwrite=True) as file,
    ):
        source = read_live(policy, normalizer)
        write_torchscript(source.network, Probe(source, None, source.kind), file)


def export_policy_as_pkl(policy: Any, path: str | os.PathLike[str], filename: str = "policy.pkl") -> None:
    """Write the policy's state dict, on the CPU, with torch.save."""
    with atomic_file(Path(path) / filename, overwrite=True) as file:
        write_state_dict(policy.state_dict(), file)
