"""The terms that read the reference motion."""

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
    if not isinstance(setup.signals.reference, ClipPlayer):
        raise setup.error(
            f"the term '{setup.spec.term}' reads a reference motion. Add a `reference` section."
        )
    return setup.signals.reference


class _Ahead(Record, frozen=True):
    frames: Annotated[int, doc("How many, from this tick's on.", ge=1, le=100)] = 1
    stride: Annotated[int, doc("Ticks between them.", ge=1, le=100)] = 1
    modes: Annotated[list[str] | None, doc("In any other mode, the term is zeros. Default: all.")] = None


class _FramesAhead(ObservationTerm):
    """Columns of the reference, frame by frame."""

    Params = _Ahead
    column: str

    def __init__(self, setup: TermSetup) -> None:
        self._player = player = _player(setup)
        self._params = params = setup.params(self.Params)
        known = player.layout.spec.modes
        for mode in params.modes or ():
            if mode not in known:
                raise setup.error(f"'{mode}' is not in `reference.modes`. {suggest(mode, known)}")
        self._modes = set(player.playback.modes if params.modes is None else params.modes)
        rows = np.arange(params.frames) * params.stride
        player.register(self.column, int(rows[-1]), self._modes)
        columns = np.arange(player.layout.width)[player.layout.columns[self.column]]
        if not len(columns):
            raise setup.error("there is no point to observe. List them under `reference.points`.")
        self._slots = (rows[:, None] * player.layout.width + self._pick(setup, columns)).ravel()
        self.size = self._size(params.frames)
        self._zeros = np.zeros(self.size)

    def _pick(self, setup: TermSetup, columns: Array) -> Array:
        return columns[setup.joint_indices()] if self.per_joint else columns

    def _size(self, frames: int) -> int:
        return len(self._slots)

    def _convert(self, values: Array) -> ArrayLike:
        return values

    def compute(self, signals: Signals) -> ArrayLike:
        if self._player.mode not in self._modes:
            return self._zeros
        return self._convert(self._player.window.take(self._slots))


class JointPositions(_FramesAhead):
    column = "joint_pos"
    per_joint = True


class JointVelocities(_FramesAhead):
    column = "joint_vel"
    per_joint = True


class Height(_FramesAhead):
    column = "height"


class Points(_FramesAhead):
    column = "points"


class PointRotations(_FramesAhead):
    """As (w, x, y, z)."""

    column = "point_rotations"

    def _pick(self, setup: TermSetup, columns: Array) -> Array:
        return columns.reshape(-1, 4)[:, TO_WXYZ].ravel()


class SmplPoints(_FramesAhead):
    column = "smpl"


class _Relative(_Ahead, frozen=True):
    heading_only: Annotated[bool, doc("Seen from the robot's heading, without its tilt.")] = False


class Orientation(_FramesAhead):
    """The reference's anchor seen from the robot's: the first two columns of that matrix, row by row."""

    Params = _Relative
    column = "anchor"
    needs = ("orientation",)
    _params: _Relative

    def _size(self, frames: int) -> int:
        return 6 * frames

    def _convert(self, values: Array) -> ArrayLike:
        robot = self._player.anchor
        if self._params.heading_only:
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


class EncoderModeTerm(ObservationTerm):
    """The mode's number, then zeros. It is not one-hot."""

    class Params(Record, frozen=True):
        size: Annotated[int, doc("values", ge=1, le=100)] = 1

    def __init__(self, setup: TermSetup) -> None:
        self._player = _player(setup)
        self.size = setup.params(self.Params).size
        self.numbers = self._player.layout.spec.modes or {"": 0}
        self._values = {mode: np.eye(self.size)[0] * number for mode, number in self.numbers.items()}

    def compute(self, signals: Signals) -> ArrayLike:
        return self._values[self._player.mode]


class FrameNumber(ObservationTerm):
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
