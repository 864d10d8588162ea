"""`select`: some of a term's values, in any order."""

import numpy as np
from numpy.typing import ArrayLike

from policy_runner.core.errors import InputError
from policy_runner.core.state import Snapshot
from policy_runner.policy.observation.signals import Signals
from policy_runner.policy.observation.term import ObservationTerm, SignalTerm, TermSetup


def select_values(setup: TermSetup, term: ObservationTerm, indices: list[int]) -> ObservationTerm:
    if max(indices) >= term.size:
        raise setup.bundle.error(
            f"{setup.key}.select",
            f"the term '{setup.spec.term}' has no value {max(indices)}. Count from 0 to {term.size - 1}.",
        )
    if not isinstance(term, SignalTerm):
        return SelectedValues(term, indices)
    selected = SignalTerm([term.slots[index] for index in indices], term.needs)
    selected.origin = np.broadcast_to(term.origin, term.size)[indices]
    selected.per_joint = term.per_joint
    return selected


class SelectedValues(ObservationTerm):
    """A computed term, cut down to some of its values."""

    def __init__(self, whole: ObservationTerm, indices: list[int]) -> None:
        self._whole = whole
        self._indices = np.array(indices)
        self.size = len(indices)
        self.needs = whole.needs
        self.per_joint = whole.per_joint
        self.branch_values = whole.branch_values if indices[0] == 0 else ()

    def compute(self, signals: Signals) -> ArrayLike:
        values = np.asarray(self._whole.compute(signals))
        if values.shape != (self._whole.size,):
            raise InputError(f"a term gave shape {values.shape}, but declares {self._whole.size} values.")
        return values[self._indices]

    def reset(self) -> None:
        self._whole.reset()

    def save_state(self) -> Snapshot:
        return self._whole.save_state()

    def restore_state(self, state: Snapshot) -> None:
        self._whole.restore_state(state)
