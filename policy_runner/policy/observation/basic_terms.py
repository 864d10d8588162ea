"""The terms that read the robot, the operator and earlier results."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from policy_runner.core import rotations
from policy_runner.core.errors import suggest
from policy_runner.core.state import Array
from policy_runner.core.typed import Finite, Record, doc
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
            term.origin = _origins(setup)
        return term

    return build


def _origins(setup: TermSetup) -> Array:
    """What a `_rel` term subtracts from each of its joints."""
    joints = setup.bundle.contract.joints.values()
    origins = [j.default if j.observation_offset is None else j.observation_offset for j in joints]
    return np.array(origins)[setup.joint_indices()]


class PreviousTarget(ObservationTerm):
    """The position targets that the policy gave on the last tick, after its clips and filters, in rad."""

    needs = ("previous_target",)
    per_joint = True

    def __init__(self, setup: TermSetup) -> None:
        setup.params(Record)
        self._indices = np.array(setup.joint_indices())
        self.size = len(self._indices)

    def compute(self, signals: Signals) -> Array:
        return signals.previous_target[self._indices]


class RelativePreviousTarget(PreviousTarget):
    """The previous position targets less the default pose."""

    def __init__(self, setup: TermSetup) -> None:
        super().__init__(setup)
        self._origins = _origins(setup)

    def compute(self, signals: Signals) -> Array:
        return super().compute(signals) - self._origins


class TargetError(PreviousTarget):
    """The measured positions less the previous position targets."""

    def compute(self, signals: Signals) -> Array:
        return signals.joint_pos[self._indices] - super().compute(signals)


class WalkingFlag(ObservationTerm):
    """0 while the command counts as standing, and otherwise 1."""

    size = 1
    needs = ("command_norm",)

    def __init__(self, setup: TermSetup) -> None:
        setup.params(Record)
        setup.require_standing_rule("the term 'walking_flag'")

    def compute(self, signals: Signals) -> ArrayLike:
        return (0.0 if signals.standing else 1.0,)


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

    class _OutputParams(Record, frozen=True):
        name: str
        model: str | None = None  # its file; by default the nearest earlier model that has such an output

    def __init__(self, setup: TermSetup) -> None:
        params, outputs = setup.params(self._OutputParams), setup.signals.model_outputs
        if params.model is not None:
            earlier = setup.signals.outputs_by_model
            if params.model not in earlier:
                raise setup.error(f"'{params.model}' is no earlier model. {suggest(params.model, earlier)}")
            outputs = earlier[params.model]
        if params.name not in outputs:
            owner = f"{params.model} has no" if params.model else "no earlier model has an"
            raise setup.error(f"{owner} output '{params.name}'. {suggest(params.name, outputs)}")
        self._output = outputs[params.name]  # taken now: a later model may use the same name
        self.size = self._output.size

    def compute(self, signals: Signals) -> ArrayLike:
        return self._output.reshape(-1)


class BaseQuaternion(ObservationTerm):
    """The base's orientation as x, y, z, w, with the IMU's own heading."""

    size = 4
    needs = ("orientation",)

    class _QuaternionParams(Record, frozen=True):
        positive_w: bool = False  # q and -q are one rotation, but not one observation

    def __init__(self, setup: TermSetup) -> None:
        self._positive_w = setup.params(self._QuaternionParams).positive_w

    def compute(self, signals: Signals) -> ArrayLike:
        flip = self._positive_w and signals.orientation[3] < 0.0
        return np.negative(signals.orientation) if flip else signals.orientation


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


class Constant(ObservationTerm):
    """The same values on every tick."""

    class _ConstantParams(Record, frozen=True):
        value: Finite | Annotated[list[Finite], doc("values", min_length=1)]

    def __init__(self, setup: TermSetup) -> None:
        self._value = np.array(setup.params(self._ConstantParams).value, dtype=float, ndmin=1)
        self.size = len(self._value)

    def compute(self, signals: Signals) -> ArrayLike:
        return self._value
