"""Observations far from what training saw, going by the normaliser inside the model."""

from dataclasses import dataclass

import numpy as np
import onnx

from policy_runner.control.engine import Engine
from policy_runner.control.layout import input_blocks
from policy_runner.core.state import Array
from policy_runner.observation.observer import Observer

FAR = 6.0  # standard deviations
_PASS_THROUGH = ("Identity", "Cast", "Reshape", "Flatten")


@dataclass(frozen=True)
class Outlier:
    label: str
    share: float  # of the ticks
    time: float  # of the worst one
    value: float
    mean: float
    std: float
    deviations: float


class InputRange:
    """Watches one model input."""

    def __init__(
        self, engine: Engine, observer: Observer, buffer: np.ndarray, mean: Array, std: Array
    ) -> None:
        self._labels = _labels(engine, observer)
        self._buffer, self._mean, self._std = buffer.reshape(-1), mean, std
        self._ticks = 0
        self._far, self._worst, self._value, self._time = np.zeros((4, len(mean)))

    def look(self, time: float) -> None:
        self._ticks += 1
        deviations = np.abs(self._buffer - self._mean) / self._std
        if (far := deviations > FAR).any():
            self._far += far
            worse = deviations > self._worst
            self._worst[worse], self._value[worse], self._time[worse] = (
                deviations[worse],
                self._buffer[worse],
                time,
            )

    def outliers(self) -> list[Outlier]:
        """The frames of a history repeat each other, so each value counts once, by its worst slot."""
        found = {}
        for slot in sorted(np.flatnonzero(self._far), key=lambda slot: self._worst[slot]):
            numbers = (self._time, self._value, self._mean, self._std, self._worst)
            label = self._labels[slot]
            found[label] = Outlier(
                label, self._far[slot] / self._ticks, *(float(row[slot]) for row in numbers)
            )
        return list(found.values())


def watch_inputs(engine: Engine) -> list[InputRange]:
    """One for each input that the model normalises."""
    watches = []
    for stage in engine.stages:
        try:
            graph = onnx.load(engine.bundle.folder / stage.file, load_external_data=False).graph
        except Exception:  # onnxruntime runs files that onnx cannot open, such as its own format
            continue
        for name, observer in stage.observers.items():
            if statistics := _statistics(graph, name, observer.history.size):
                watches.append(InputRange(engine, observer, stage.model.inputs[name], *statistics))
    return watches


def _statistics(graph: onnx.GraphProto, tensor: str, size: int) -> tuple[Array, Array] | None:
    """Mean and deviation, where a constant is subtracted from the input and another divides or scales it."""
    constants = {each.name: each for each in graph.initializer if each.data_location != each.EXTERNAL}
    constants |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    found: list[Array] = []
    for node in graph.node:  # ONNX lists nodes in the order that they run
        if not node.input or node.input[0] != tensor:
            continue
        wanted = ("Div", "Mul") if found else ("Sub",)
        if node.op_type in _PASS_THROUGH:
            tensor = node.output[0]
        elif node.op_type in wanted and node.input[1] in constants:
            values = onnx.numpy_helper.to_array(constants[node.input[1]]).astype(float).ravel()
            if len(values) != size:
                return None
            if found:
                values = np.maximum(np.abs(values), 1e-30)
                return found[0], values if node.op_type == "Div" else 1 / values
            found, tensor = [values], node.output[0]
    return None


def _labels(engine: Engine, observer: Observer) -> list[str]:
    labels = []
    for block in input_blocks(observer):
        spec, term = observer.specs[block.term], observer.terms[block.term]
        parts = [str(index) for index in range(term.size)]
        if term.per_joint:
            joints = spec.joints or list(engine.joint_names)
            parts = joints * (term.size // len(joints))
        labels += [f"{spec.term} [{part}]" for part in parts] * len(block.ages)
    return labels
