"""What every reader is handed: the file, the user's say, and a record of where each fact came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from policy_runner.core.errors import InputError, one_line, suggest
from policy_runner.export.checkpoints.weights import Weights
from policy_runner.export.networks.blocks import ACTIVATIONS, Standardize
from policy_runner.export.networks.network import Network, SourcePolicy

_ALIASES = {
    "lrelu": "leaky_relu",
    "leakyrelu": "leaky_relu",
    "swish": "silu",
    "linear": "identity",
    "none": "identity",
}


def activation_name(name: Any, origin: Path | str) -> str:
    text = str(name).strip().lower().removeprefix("torch.").removeprefix("nn.")
    if text == "crelu":
        raise InputError(f"{origin}: 'crelu' is relu in rsl_rl 1.x and celu from 2.2. Name the one you mean.")
    text = _ALIASES.get(text, text)
    if text not in ACTIVATIONS:
        raise InputError(f"{origin}: unknown activation {name!r}. {suggest(text, ACTIVATIONS)}")
    return text


@dataclass
class CheckpointContext:
    """A checkpoint's path and options, and the facts, notes and open points that reading it gathers."""

    path: Path
    configs: Sequence[Path] = ()
    activation_option: str | None = None
    facts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    todo: list[str] = field(default_factory=list)

    def error(self, text: str) -> InputError:
        return InputError(f"{self.path}: {one_line(text)}")

    def activation(self, stated: Any, origin: Path | str | None, *, usual: str) -> str:
        """The activation that `origin` states, or else the user's. Without an origin, none is stated."""
        option = self.activation_option and activation_name(self.activation_option, "--activation")
        if origin is None:
            if not option:
                raise self.error(
                    "the activation is not stored in a checkpoint, and no training config states it. Pass "
                    f"that config with --config, or pass --activation NAME (the usual one here is {usual})."
                )
            self.facts[f"activation {option}"] = "--activation"
            return option
        name = activation_name(stated, origin)
        if option and option != name:
            raise InputError(
                f"{origin}: the activation is {name}, but --activation says {option}. "
                "Drop the option, or pass the config of this training run with --config."
            )
        self.facts[f"activation {name}"] = str(origin)
        return name

    def lost_normalizer(self, origin: Path | None, key: str) -> InputError:
        return self.error(
            f"holds no observation normaliser, but {key} in {origin} says that training used one. "
            "Export the full checkpoint of that run."
        )

    def finish(self, kind: str, network: Network, weights: Weights, *unneeded: str) -> SourcePolicy:
        """Check that every weight has a place, and that the normaliser fits."""
        weights.check_all_used(*unneeded)
        for layer in network.modules():
            if not isinstance(layer, Standardize):
                continue
            if not len(layer.mean) == len(layer.std) == network.obs_size:
                raise self.error(
                    f"the normaliser has {len(layer.mean)} values, but the network takes "
                    f"{network.obs_size}. Use the files of one training run."
                )
            if not (layer.mean.isfinite().all() and layer.std.isfinite().all() and (layer.std > 0).all()):
                raise self.error("the normaliser's statistics are not usable. Use an earlier checkpoint.")
        network.eval().requires_grad_(False)
        network.episode(torch.ones(1, network.obs_size))  # layers that do not fit each other raise here
        return SourcePolicy(
            kind, network, network.episode, weights.tensors, self.facts, self.notes, self.todo
        )


def section(data: Any, *keys: str) -> tuple[str | None, Any]:
    """The first of these entries of a checkpoint, by name; the whole of it where it is a bare state dict."""
    return next(((key, data[key]) for key in keys if isinstance(data.get(key), Mapping)), (None, data))
