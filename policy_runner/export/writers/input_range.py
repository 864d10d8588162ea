"""The normaliser of a written graph, which also tells the range that training saw."""

from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import NDArray


@dataclass(frozen=True)
class Normalizer:
    """clip((obs - mean) / std, -clip, clip). `std` includes the framework's epsilon."""

    mean: NDArray[np.float32]
    std: NDArray[np.float32]
    clip: float = np.inf


def read_normalizer(graph: onnx.GraphProto, size: int) -> Normalizer | None:
    """From a subtraction and a division of the input by constants, if the graph starts that way."""
    constants = {tensor.name: tensor for tensor in graph.initializer}

    def follow(name: str, operator: str) -> tuple[str, NDArray[np.float32]] | None:
        for node in graph.node:
            if node.op_type == operator and node.input[0] == name and node.input[-1] in constants:
                values = onnx.numpy_helper.to_array(constants[node.input[-1]]).astype(np.float32).ravel()
                if len(values) in (1, size):
                    return node.output[0], np.resize(values, size)
        return None

    centred = follow(graph.input[0].name, "Sub")
    scaled = centred and follow(centred[0], "Div")
    if not centred or not scaled:
        return None
    clipped = follow(scaled[0], "Clip")
    return Normalizer(centred[1], scaled[1], float(clipped[1][0]) if clipped else np.inf)
