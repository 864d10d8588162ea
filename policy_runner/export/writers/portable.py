"""Operators that low opsets lack, spelled with those that they have."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


def _celu(x: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return torch.nn.functional.elu(x / alpha) * alpha


def _rms_norm(
    x: Tensor, normalized_shape: Any, weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    square = (x * x).mean(dim=list(range(-len(normalized_shape), 0)), keepdim=True)
    x = x / (square + (torch.finfo(x.dtype).eps if eps is None else eps)).sqrt()
    return x if weight is None else x * weight


def _unflatten(x: Tensor, dim: int, sizes: Any) -> Tensor:
    shape = [int(size) for size in x.unflatten(dim, sizes).shape]
    return x.reshape(shape if dim % x.ndim == 0 else [-1, *shape[1:]])


def _lstm_cell(x: Tensor, state: Any, w_ih: Tensor, w_hh: Tensor, b_ih: Any = None, b_hh: Any = None) -> Any:
    linear = torch.nn.functional.linear
    gates = linear(x, w_ih, b_ih) + linear(state[0], w_hh, b_hh)
    enter, forget, candidate, leave = gates.split(int(w_hh.shape[1]), dim=1)
    cell = forget.sigmoid() * state[1] + enter.sigmoid() * candidate.tanh()
    return leave.sigmoid() * cell.tanh(), cell


def _gru_cell(x: Tensor, h: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Any = None, b_hh: Any = None) -> Tensor:
    linear, size = torch.nn.functional.linear, int(w_hh.shape[1])
    new, old = linear(x, w_ih, b_ih).split(size, dim=1), linear(h, w_hh, b_hh).split(size, dim=1)
    reset, keep = (new[0] + old[0]).sigmoid(), (new[1] + old[1]).sigmoid()
    return (1 - keep) * (new[2] + reset * old[2]).tanh() + keep * h


_SPELLINGS: dict[str, Callable[..., Any]] = {
    "celu": _celu,
    "gru_cell": _gru_cell,
    "lstm_cell": _lstm_cell,
    "rms_norm": _rms_norm,
    "unflatten": _unflatten,
}


class PortableOperators(TorchFunctionMode):
    """A torch mode that replaces operators that low opsets lack with equivalent ones."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").partition(".")[0]  # torch.ops adds the overload's name
        return _SPELLINGS.get(name, func)(*args, **(kwargs or {}))
