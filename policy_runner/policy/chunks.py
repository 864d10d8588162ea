"""Playing the rows of a model that predicts several steps at once."""

import msgspec

from policy_runner.bundle.schema import Chunk
from policy_runner.core.errors import CheckError
from policy_runner.core.state import Array, Snapshot
from policy_runner.policy.inference.model import OnnxModel, Tensors


class InferenceJob:
    """One inference on copied inputs, for another thread. Where no thread ran it, `result` does.

    A recording so needs only the tick on which the result arrived, and its replay still tests the model.
    """

    def __init__(self, model: OnnxModel, inputs: Tensors, number: int, step: int) -> None:
        self.inputs = {name: array.copy() for name, array in inputs.items()}
        self.number = number
        self.step = step
        self._model = model
        self._outcome: Tensors | Exception | None = None

    def run(self) -> None:
        try:
            self._outcome = self._model.evaluate(self.inputs)
        except Exception as error:
            self._outcome = error

    def result(self) -> Tensors:
        if self._outcome is None:
            self.run()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        assert self._outcome is not None
        return self._outcome


class _Playing(msgspec.Struct):
    rows: Array | None = None  # [C, A]
    first: int = 0  # the step that row 0 is for: the one whose observation the model saw
    arrived: int = 0
    previous_rows: Array | None = None
    previous_first: int = 0


class ChunkPlayer:
    """Says when the model is due again, and gives each tick its row of the newest chunk."""

    def __init__(self, spec: Chunk, length: int) -> None:
        self._spec = spec
        self._length = length
        self._now = _Playing()

    def due(self, step: int, background: bool) -> bool:
        # In the background, the second half of a chunk covers the time that the next one takes.
        horizon = self._spec.horizon or max(1, self._length // 2 if background else self._length)
        return self._now.rows is None or step - self._now.first >= horizon

    def accept(self, rows: Array, first: int, step: int) -> None:
        self._now = _Playing(rows, first, step, self._now.rows, self._now.first)

    def row(self, step: int) -> Array | None:
        """The action [A] for `step`, or None while the first chunk is still to come."""
        now = self._now
        index = step - now.first
        if index - self._length >= self._spec.max_repeat:
            raise CheckError(
                f"no fresh action chunk: {index + 1} ticks needed from {self._length} rows "
                f"(limit: {self._spec.max_repeat} repeats, chunk.max_repeat)"
            )
        if now.rows is None:
            return None
        row = now.rows[min(index, self._length - 1)]
        share = (step - now.arrived + 1) / (self._spec.blend + 1)
        if share < 1.0 and now.previous_rows is not None and step - now.previous_first < self._length:
            return share * row + (1.0 - share) * now.previous_rows[step - now.previous_first]
        return row

    def reset(self) -> None:
        self._now = _Playing()

    def save_state(self) -> Snapshot:
        return msgspec.structs.asdict(self._now)

    def restore_state(self, state: Snapshot) -> None:
        self._now = _Playing(**state)
