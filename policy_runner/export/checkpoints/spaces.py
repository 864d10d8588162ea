"""Gymnasium action spaces, as Stable-Baselines3 and RLlib store them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from policy_runner.export.checkpoints.context import CheckpointContext


@dataclass(frozen=True)
class Box:
    """A continuous action space, by its bounds."""

    low: Tensor  # [A]
    high: Tensor


@dataclass(frozen=True)
class Discrete:
    """An action space of numbered choices, counted from `first`."""

    first: int


def action_space(attributes: dict[str, Any], context: CheckpointContext) -> Box | Discrete:
    if "low" in attributes and "high" in attributes:
        low, high = (torch.tensor(np.array(attributes[key], np.float32).ravel()) for key in ("low", "high"))
        return Box(low, high)
    if "n" in attributes and "start" in attributes:
        context.notes.append("The action is a discrete choice: `actions` is its index, as int64.")
        return Discrete(int(attributes["start"]))
    raise context.error(
        "its action space is neither a Box nor Discrete. Export it as ONNX from its framework."
    )
