"""The normaliser inside a graph, which also tells the range that training saw."""

from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import NDArray

from policy_runner.policy.inference.branches import graph_constants

_PASS_THROUGH = ("Identity", "Cast", "Reshape", "Flatten")


@dataclass(frozen=True)
class Normalizer:
    """clip((obs - mean) / std, -clip, clip). `std` includes the framework's epsilon."""

    mean: NDArray[np.float32]
    std: NDArray[np.float32]
    clip: float = np.inf


def read_normalizer(graph: onnx.GraphProto, tensor: str, size: int) -> Normalizer | None:
    """Where a constant is subtracted from the input `tensor`, and another divides or scales it."""
    constants = graph_constants(graph)

    def follow(name: str, operator: str) -> tuple[str, NDArray[np.float32]] | None:
        for node in graph.node:
            if node.input[:1] != [name]:
                continue
            if node.op_type in _PASS_THROUGH and (found := follow(node.output[0], operator)):
                return found
            if node.op_type == operator and node.input[-1] in constants:
                values = onnx.numpy_helper.to_array(constants[node.input[-1]]).astype(np.float32).ravel()
                if len(values) in (1, size):
                    return node.output[0], np.resize(values, size)
        return None

    centred = follow(tensor, "Sub")
    divided = centred and follow(centred[0], "Div")
    scaled = divided or (centred and follow(centred[0], "Mul"))
    if not centred or not scaled:
        return None
    factor = np.maximum(np.abs(scaled[1]), np.float32(1e-30))
    clipped = follow(scaled[0], "Clip")
    return Normalizer(
        centred[1], factor if divided else np.reciprocal(factor), float(clipped[1][0]) if clipped else np.inf
    )
