"""Building layers from a checkpoint's tensors."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from policy_runner.core.errors import InputError
from policy_runner.export.checkpoints.file_kind import MAX_BYTES
from policy_runner.export.networks.blocks import ACTIVATIONS

_Layer = TypeVar("_Layer", bound=nn.Module)
_WRAPPERS = re.compile(r"^module\.|_orig_mod\.")  # left by DistributedDataParallel and torch.compile


def key_names(data: Any) -> list[str]:
    """The keys of a state dict, or none if this is no dict."""
    return [_WRAPPERS.sub("", str(key)) for key in data] if isinstance(data, Mapping) else []


class Weights:
    """A state dict that builds layers, and knows which of its tensors nothing has used."""

    def __init__(self, data: Any, origin: Path | str) -> None:
        self.origin = origin
        if not isinstance(data, Mapping):
            raise self.error("holds no state dict where one belongs. Save the model's state_dict().")
        self.tensors: dict[str, Tensor] = {}
        for key, value in zip(key_names(data), data.values(), strict=True):
            if isinstance(value, np.ndarray):
                value = torch.from_numpy(np.array(value, dtype=value.dtype.newbyteorder("=")))
            if isinstance(value, Tensor):
                self.tensors[key] = value.detach()
        if sum(tensor.numel() for tensor in self.tensors.values()) * 4 > MAX_BYTES:
            raise self.error(f"its weights are past the limit of {MAX_BYTES} bytes. Is it the right file?")
        self._unused = set(key_names(data))

    def error(self, text: str) -> InputError:
        return InputError(f"{self.origin}: {text}")

    def has(self, prefix: str) -> bool:
        return any(key == prefix or key.startswith(prefix + ".") for key in self.tensors)

    def first(self, *prefixes: str) -> str | None:
        return next(filter(self.has, prefixes), None)

    def take(self, key: str) -> Tensor:
        if key not in self.tensors:
            raise self.error(f"the weight '{key}' is missing. Export the whole, unedited checkpoint.")
        if not self.tensors[key].isfinite().all():
            raise self.error(f"'{key}' holds NaN or infinity: training diverged. Use an earlier checkpoint.")
        self._unused.discard(key)
        return self.tensors[key]

    def check_all_used(self, *unneeded: str) -> None:
        """`unneeded` are patterns for what does not shape the action: critics, teachers and noise."""
        left = sorted(key for key in self._unused if not any(fnmatchcase(key, p) for p in unneeded))
        if left:
            listed = ", ".join(left[:4]) + (f" and {len(left) - 4} more" if len(left) > 4 else "")
            raise self.error(
                f"no known architecture uses the weights {listed}, and without them the actions would be "
                "wrong. Save the policy as TorchScript or ONNX from its training code, and export that."
            )

    def fill(self, prefix: str, layer: _Layer) -> _Layer:
        """Give a layer all its tensors from under `prefix`."""
        for name, target in layer.state_dict().items():
            if name == "num_batches_tracked":
                self._unused.discard(f"{prefix}.{name}")
                continue
            value = self.take(f"{prefix}.{name}")
            if value.shape != target.shape:
                raise self.error(
                    f"'{prefix}.{name}' is {list(value.shape)}, where {list(target.shape)} would fit. "
                    "Export the whole, unedited checkpoint."
                )
            target.copy_(value)
        return layer

    def linear(self, prefix: str, *, bias: bool = True) -> nn.Linear:
        weight = self.take(f"{prefix}.weight")
        if weight.ndim != 2:
            raise self._not_an_mlp(prefix)
        return self.fill(prefix, nn.Linear(weight.shape[1], weight.shape[0], bias=bias))

    def indices(self, prefix: str) -> list[int]:
        """The numbered children of `prefix`, as integers: layer 10 comes after layer 2."""
        found = (re.match(rf"{re.escape(prefix)}\.(\d+)\.", key) for key in self.tensors)
        return sorted({int(match[1]) for match in found if match})

    def mlp(self, prefix: str, activation: str | Sequence[str], *, activate_last: bool) -> nn.Sequential:
        """Linears at 0, 2, 4, ..., with one activation for all, or one for each place."""
        indices = self.indices(prefix) or [0]
        for expected, index in enumerate(indices):
            if index != 2 * expected:
                raise self._not_an_mlp(f"{prefix}.{index}")
        places = len(indices) - (not activate_last)
        names = [activation] * places if isinstance(activation, str) else activation
        if len(names) != places:
            raise self.error(
                f"'{prefix}' has {places} hidden layers, but the config lists {len(names)} activations. "
                "Pass the config of this training run."
            )
        layers = nn.Sequential()
        for position, index in enumerate(indices):
            layers.append(self.linear(f"{prefix}.{index}"))
            if position < places:
                layers.append(ACTIVATIONS[names[position]]())
        return layers

    def rnn(self, prefix: str) -> nn.RNNBase:
        rows, inputs = self.take(f"{prefix}.weight_ih_l0").shape
        hidden = self.take(f"{prefix}.weight_hh_l0").shape[1]
        layers = sum(key.startswith(f"{prefix}.weight_ih_l") and key[-1].isdigit() for key in self.tensors)
        kind = {4 * hidden: nn.LSTM, 3 * hidden: nn.GRU}.get(rows)
        if kind is None:
            raise self.error(f"'{prefix}' is neither an LSTM nor a GRU. Export it as TorchScript instead.")
        return self.fill(prefix, kind(inputs, hidden, layers))

    def _not_an_mlp(self, prefix: str) -> InputError:
        return self.error(
            f"'{prefix}' does not fit a run of Linear layers and activations: a layer is missing, or of "
            "another kind. Save the policy as TorchScript or ONNX from its training code, and export that."
        )
