"""Tensors that TorchScript overwrites in place, replayed without overwriting anything."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor


class Variable:
    """A tensor's current value. A view follows its base, and writing to it gives the base a new value."""

    def __init__(
        self,
        value: Tensor,
        *,
        varies: bool = False,
        base: "Variable | None" = None,
        view: Callable[[Tensor], Tensor] = lambda tensor: tensor,
    ) -> None:
        self._value, self._varies = value, varies
        self._base, self._view = base, view
        self._viewed = base.get() if base else None

    @property
    def root(self) -> "Variable":
        return self._base.root if self._base else self

    @property
    def varies(self) -> bool:
        """Whether the value depends on the observation or the state."""
        return self.root._varies

    def get(self) -> Tensor:
        if self._base and (whole := self._base.get()) is not self._viewed:
            self._value, self._viewed = self._view(whole), whole
        return self._value

    def set(self, value: Tensor, varies: bool) -> None:
        if self._base is None:
            self._value, self._varies = value, varies
        else:
            self._base.set(self._merged(self._base.get(), value), varies)

    def _merged(self, whole: Tensor, part: Tensor) -> Tensor:
        """The view of a tensor of positions shows where the part belongs, whatever the view is."""
        shape = shape_of(whole)
        positions = np.arange(int(np.prod(shape)))
        places = self._view(torch.tensor(positions.reshape(shape))).numpy().astype(int).ravel()
        if np.array_equal(places, positions) and shape_of(part) == shape:
            return part
        size = len(positions)
        positions[places] = size + np.arange(len(places))
        both = torch.cat([whole.reshape(-1, size), part.reshape(-1, len(places))], dim=1)
        return both.index_select(1, torch.tensor(positions)).reshape(any_batch(shape))


def shape_of(tensor: Tensor) -> list[int]:
    """Plain numbers, also while tracing."""
    return [int(size) for size in tensor.shape]


def any_batch(shape: list[int]) -> list[int]:
    return [-1, *shape[1:]] if shape[:1] == [1] else shape


def mapped(value: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    """A copy of nested lists, tuples and dicts, with `function` applied to each leaf of this kind."""
    if isinstance(value, list | tuple):
        items = [mapped(item, kind, function) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, dict):
        return {key: mapped(item, kind, function) for key, item in value.items()}
    return function(value) if isinstance(value, kind) else value


def leaves(value: Any, kind: type = Tensor) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item, kind)
    elif isinstance(value, kind):
        yield value


def plain(value: Any) -> Any:
    return mapped(value, Variable, Variable.get)
