"""The input value that picks one branch of a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Selector:
    """The slot of a model's input that picks a branch, and the values that it can hold."""

    input: str
    slot: int  # in the flattened input
    values: Sequence[float]

    def write(self, inputs: Mapping[str, NDArray[Any]], value: float) -> None:
        inputs[self.input].flat[self.slot] = value
