"""The terms that read the reference motion."""

from functools import partial
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from policy_runner.core import rotations
from policy_runner.core.errors import suggest
from policy_runner.core.state import Array
from policy_runner.core.typed import Record, doc
from policy_runner.policy.observation.basic_terms import ModelOutput
from policy_runner.policy.observation.signals import Signals
from policy_runner.policy.observation.term import ObservationTerm, TermSetup
from policy_runner.tracking.player import ClipPlayer
from policy_runner.tracking.quaternions import TO_WXYZ


def _player(setup: TermSetup) -> ClipPlayer:
    if not isinstance(setup.reference, ClipPlayer):
        raise setup.error(
            f"the term '{setup.spec.term}' reads a reference motion. Add a `reference` section."
        )
    return setup.reference


class _Ahead(Record, frozen=True):
    frames: Annotated[int, doc("How many, from this tick's on.", ge=1, le=100)] = 1
    stride: Annotated[int, doc("Ticks between them.", ge=1, le=100)] = 1
    modes: Annotated[list[str] | None, doc("In any other mode, the term is zeros. Default: all.")] = None


class _FramesAhead(ObservationTerm):
    """One group of the reference's columns, frame by frame."""

    def __init__(
        self, setup: TermSetup, column: str, per_joint: bool = False, kind: type[_Ahead] = _Ahead
    ) -> None:
        self._player = player = _player(setup)
        self.per_joint, params = per_joint, setup.params(kind)
        known = player.layout.spec.modes
        for mode in params.modes or ():
            if mode not in known:
                raise setup.error(f"'{mode}' is not in `reference.modes`. {suggest(mode, known)}")
        self._modes = set(player.playback.modes if params.modes is None else params.modes)
        rows = np.arange(params.frames) * params.stride
        player.register(column, int(rows[-1]), self._modes)
        columns = np.arange(player.layout.width)[player.layout.columns[column]]
        if not len(columns):
            raise setup.error("there is no point to observe. List them under `reference.points`.")
        if per_joint:
            columns = columns[setup.joint_indices()]
        self._slots = (rows[:, None] * player.layout.width + columns).ravel()
        self.size = len(self._slots)
        self._zeros = np.zeros(self.size)

    def _convert(self, values: Array) -> ArrayLike:
        return values

    def compute(self, signals: Signals) -> ArrayLike:
        if self._player.mode not in self._modes:
            return self._zeros
        return self._convert(self._player.window.take(self._slots))


joint_positions = partial(_FramesAhead, column="joint_pos", per_joint=True)
joint_velocities = partial(_FramesAhead, column="joint_vel", per_joint=True)
height = partial(_FramesAhead, column="height")
points = partial(_FramesAhead, column="points")
smpl_points = partial(_FramesAhead, column="smpl")


class PointRotations(_FramesAhead):
    """The orientation of each of `reference.points` in the base frame, as (w, x, y, z)."""

    def __init__(self, setup: TermSetup) -> None:
        super().__init__(setup, "point_rotations")
        self._slots = self._slots.reshape(-1, 4)[:, TO_WXYZ].ravel()


class _Relative(_Ahead, frozen=True):
    heading_only: Annotated[bool, doc("Seen from the robot's heading, without its tilt.")] = False


class Orientation(_FramesAhead):
    """The reference's anchor seen from the robot's: the first two columns of that matrix, row by row."""

    needs = ("orientation",)

    def __init__(self, setup: TermSetup) -> None:
        super().__init__(setup, "anchor", kind=_Relative)
        params = setup.params(_Relative)
        self._heading_only, self.size = params.heading_only, 6 * params.frames
        self._zeros = np.zeros(self.size)

    def _convert(self, values: Array) -> ArrayLike:
        robot = self._player.anchor
        if self._heading_only:
            robot = rotations.from_euler(0.0, 0.0, rotations.to_euler(robot)[2])
        inverse, matrices = rotations.conjugate(robot), []
        for x, y, z, w in values.reshape(-1, 4).tolist():
            x, y, z, w = rotations.multiply(inverse, (x, y, z, w))
            matrices += [
                *(1 - 2 * (y * y + z * z), 2 * (x * y - w * z)),
                *(2 * (x * y + w * z), 1 - 2 * (x * x + z * z)),
                *(2 * (x * z - w * y), 2 * (y * z + w * x)),
            ]
        return matrices


class ModeNumber(ObservationTerm):
    """The mode's number, then zeros. It is not one-hot."""

    class _ModeParams(Record, frozen=True):
        size: Annotated[int, doc("values", ge=1, le=100)] = 1

    def __init__(self, setup: TermSetup) -> None:
        self._player = _player(setup)
        self.size = setup.params(self._ModeParams).size
        numbers = self._player.layout.spec.modes or {"": 0}
        self.branch_values = list(numbers.values())
        self._values = {mode: np.eye(self.size)[0] * number for mode, number in numbers.items()}

    def compute(self, signals: Signals) -> ArrayLike:
        return self._values[self._player.mode]


class FrameNumber(ObservationTerm):
    """The number of this tick's frame in the clip, from 0."""

    size = 1

    def __init__(self, setup: TermSetup) -> None:
        setup.params(Record)
        self._player = _player(setup)

    def compute(self, signals: Signals) -> ArrayLike:
        return (self._player.frame,)


class Phase(FrameNumber):
    """The time into the clip, as a share of its length."""

    def compute(self, signals: Signals) -> ArrayLike:
        return (self._player.frame / self._player.frames,)


class Token(ModelOutput):
    """An earlier model's output, unless tokens come from outside."""

    def __init__(self, setup: TermSetup) -> None:
        super().__init__(setup)
        self._player = _player(setup)
        if self._player.playback.token_size:
            raise setup.error("a bundle has one `token` term. Use `model_output` for any other.")
        self._player.playback.token_size = self.size

    def compute(self, signals: Signals) -> ArrayLike:
        return self._player.token(np.asarray(super().compute(signals)))
