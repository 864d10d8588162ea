"""Observations far from what training saw, going by the normaliser inside the model."""

from dataclasses import dataclass

import numpy as np
import onnx

from policy_runner.policy.inference.normalizer import Normalizer, read_normalizer
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.observation.layout import input_blocks
from policy_runner.policy.observation.observer import Observer

FAR = 6.0  # standard deviations


@dataclass(frozen=True)
class Outlier:
    """An observation that left its training range: for what share of the ticks, and at its worst."""

    label: str
    share: float  # of the ticks
    time: float  # of the worst one
    value: float
    mean: float
    std: float
    deviations: float


class InputRange:
    """Watches one model input."""

    def __init__(self, observer: Observer, buffer: np.ndarray, normalizer: Normalizer) -> None:
        self._labels = _labels(observer)
        self._buffer, self._mean, self._std = (
            buffer.reshape(-1),
            normalizer.mean.astype(float),
            normalizer.std,
        )
        self._ticks = 0
        self._far, self._worst, self._value, self._time = np.zeros((4, buffer.size))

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


def watch_inputs(policy: LoadedPolicy) -> list[InputRange]:
    """One for each input that the model normalises."""
    watches = []
    for model in policy.models:
        try:
            graph = onnx.load(policy.bundle.folder / model.file, load_external_data=False).graph
        except Exception:  # onnxruntime runs files that onnx cannot open, such as its own format
            continue
        for name, observer in model.observers.items():
            if normalizer := read_normalizer(graph, name, observer.history.size):
                watches.append(InputRange(observer, model.onnx.inputs[name], normalizer))
    return watches


def _labels(observer: Observer) -> list[str]:
    labels = []
    for block in input_blocks(observer):
        spec, term = observer.specs[block.term], observer.terms[block.term]
        parts = observer.joints[block.term] or spec.select or range(term.size)
        labels += [f"{spec.term} [{part}]" for part in parts] * len(block.ages)
    return labels
