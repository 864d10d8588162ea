"""The terms that read the robot, the operator and the clock."""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from policy_runner.core import rotations
from policy_runner.core.errors import suggest
from policy_runner.core.typed import Finite, Positive, Record, doc
from policy_runner.policy.observation.signals import Signals
from policy_runner.policy.observation.term import ObservationTerm, SignalTerm, TermSetup


def whole_signal(name: str, *needs: str) -> Callable[[TermSetup], SignalTerm]:
    def build(setup: TermSetup) -> SignalTerm:
        setup.params(Record)
        return SignalTerm(setup.signals.slots[name], needs)

    return build


def joint_signal(name: str, *needs: str, relative: bool = False) -> Callable[[TermSetup], SignalTerm]:
    def build(setup: TermSetup) -> SignalTerm:
        setup.params(Record)
        indices = setup.joint_indices()
        term = SignalTerm([setup.signals.slots[name][index] for index in indices], needs)
        term.per_joint = True
        if relative:
            term.origin = np.array([joint.default for joint in setup.bundle.contract.joints.values()])[
                indices
            ]
        return term

    return build


class _Named(Record, frozen=True):
    name: str


def extra_input(setup: TermSetup) -> SignalTerm:
    name = setup.params(_Named).name
    if name not in setup.signals.inputs:
        raise setup.error(
            f"'{name}' has no source: declare it under `inputs`. {suggest(name, setup.signals.inputs)}"
        )
    return SignalTerm(setup.signals.slots[f"inputs.{name}"], [f"inputs.{name}"])


class ModelOutput(ObservationTerm):
    """An output of an earlier model of the bundle, flattened."""

    def __init__(self, setup: TermSetup) -> None:
        name, outputs = setup.params(_Named).name, setup.signals.model_outputs
        if name not in outputs:
            raise setup.error(f"no earlier model has an output '{name}'. {suggest(name, outputs)}")
        self._name = name
        self.size = outputs[name].size

    def compute(self, signals: Signals) -> ArrayLike:
        return signals.model_outputs[self._name].reshape(-1)


class EulerAngles(ObservationTerm):
    """The base's roll, pitch and yaw, or some of them, in rad."""

    needs = ("orientation",)

    class _EulerParams(Record, frozen=True):
        axes: Annotated[str, doc("Any of r, p and y, in order.", pattern="^[rpy]{1,3}$")] = "rpy"

    def __init__(self, setup: TermSetup) -> None:
        self._axes = ["rpy".index(axis) for axis in setup.params(self._EulerParams).axes]
        self.size = len(self._axes)

    def compute(self, signals: Signals) -> ArrayLike:
        angles = rotations.to_euler(signals.orientation)
        return [angles[axis] for axis in self._axes]


class GaitClock(ObservationTerm):
    """The sine and cosine of a phase that turns once in `period` seconds."""

    size = 2

    class _ClockParams(Record, frozen=True):
        period: Positive
        start: Finite = 0.0

    def __init__(self, setup: TermSetup) -> None:
        params = setup.params(self._ClockParams)
        self._start = params.start
        self._steps_per_cycle = params.period * setup.bundle.contract.rate

    def compute(self, signals: Signals) -> ArrayLike:
        angle = math.tau * ((signals.step + self._start) / self._steps_per_cycle % 1.0)
        return math.sin(angle), math.cos(angle)


class Constant(ObservationTerm):
    """The same values on every tick."""

    class _ConstantParams(Record, frozen=True):
        value: Finite | Annotated[list[Finite], doc("values", min_length=1)]

    def __init__(self, setup: TermSetup) -> None:
        self._value = np.array(setup.params(self._ConstantParams).value, dtype=float, ndmin=1)
        self.size = len(self._value)

    def compute(self, signals: Signals) -> ArrayLike:
        return self._value
