"""One model input: its terms, their scales and clips, and their history."""

import numpy as np

from policy_runner.bundle.folder import Bundle
from policy_runner.bundle.numbers import UNBOUNDED, expand_numbers
from policy_runner.bundle.schema import ModelInput, Term
from policy_runner.core.errors import InputError
from policy_runner.core.state import Array, Snapshot
from policy_runner.core.values import SQUARED_LIMIT, worst_index
from policy_runner.policy.observation.history import HistoryBuffer, TermHistory
from policy_runner.policy.observation.reference_player import ReferencePlayer
from policy_runner.policy.observation.registry import build_term
from policy_runner.policy.observation.signals import Signals
from policy_runner.policy.observation.term import ObservationTerm, SignalTerm, TermSetup


class Observer:
    """Computes the terms of one model input on each tick, and keeps their history."""

    def __init__(
        self, bundle: Bundle, spec: ModelInput, key: str, signals: Signals, reference: ReferencePlayer | None
    ) -> None:
        setups = [
            TermSetup(bundle, term, f"{key}.terms.{i}", signals, reference)
            for i, term in enumerate(spec.terms)
        ]
        self.specs: list[Term] = spec.terms
        built = [build_term(setup) for setup in setups]
        self.terms = [term for term, _ in built]
        self.joints = [joints for _, joints in built]
        self.histories = [TermHistory.resolve(term.history, spec.history) for term in spec.terms]
        sizes = [term.size for term in self.terms]
        try:
            self.history = HistoryBuffer(sizes, self.histories)
        except ValueError as error:
            raise bundle.error(key, str(error)) from None

        self._signals = signals
        self._frame = np.zeros(sum(sizes))
        self._slots = np.zeros(sum(sizes), np.intp)
        self._computed: list[tuple[str, ObservationTerm, Array]] = []
        self._starts = np.cumsum([0, *sizes])
        for setup, term, start in zip(setups, self.terms, self._starts, strict=False):
            if isinstance(term, SignalTerm):
                self._slots[start : start + term.size] = term.slots
            else:
                self._computed.append((setup.spec.term, term, self._frame[start : start + term.size]))
        self._offset, self._scale, self._low, self._high = np.hstack(
            list(map(_transform, setups, self.terms, self.joints))
        )
        self._clips = any(term.clip for term in spec.terms)
        self._standing = np.concatenate(list(map(_standing_values, setups, self.terms, self.joints)))
        self._replaced = ~np.isnan(self._standing)
        self.has_standing_rule = bool(self._replaced.any())

    def observe(self) -> None:
        """Add this tick's frame to the history. A value that is not finite raises, and is not kept."""
        frame = self._frame
        self._signals.values.take(self._slots, None, frame, "wrap")
        for name, term, view in self._computed:
            value = np.asarray(term.compute(self._signals))
            if value.shape != view.shape:
                raise InputError(
                    f"the term '{name}' gave shape {value.shape}, but declares {term.size} values."
                )
            view[...] = value
        if not frame.dot(frame) < SQUARED_LIMIT:
            slot = worst_index(frame)
            index = int(np.searchsorted(self._starts, slot, "right")) - 1
            raise InputError(
                f"value {slot - self._starts[index]} of the term '{self.specs[index].term}' is {frame[slot]:g}. "
                "Check its source."
            )
        np.subtract(frame, self._offset, frame)
        np.multiply(frame, self._scale, frame)
        if self._clips:
            np.maximum(frame, self._low, out=frame)
            np.minimum(frame, self._high, out=frame)
        if self.has_standing_rule and self._signals.standing:
            np.copyto(frame, self._standing, where=self._replaced)
        self.history.push(frame)

    def slot_of(self, term: int) -> int:
        """Where the newest value of that term begins in the model's input."""
        blocks = self.history.blocks
        newest = blocks.index((term, min(self.histories[term].ages)))
        return sum(self.terms[index].size for index, _ in blocks[:newest])

    def describe_widths(self) -> str:
        return ", ".join(
            f"{spec.term} {term.size}"
            + (f" x {len(history.ages)} = {term.size * len(history.ages)}" if len(history.ages) > 1 else "")
            for spec, term, history in zip(self.specs, self.terms, self.histories, strict=True)
        )

    def reset(self) -> None:
        self.history.reset()
        for term in self.terms:
            term.reset()

    def save_state(self) -> Snapshot:
        return {"history": self.history.save_state(), "terms": [term.save_state() for term in self.terms]}

    def restore_state(self, state: Snapshot) -> None:
        self.history.restore_state(state["history"])
        for term, saved in zip(self.terms, state["terms"], strict=True):
            term.restore_state(saved)


def _standing_values(setup: TermSetup, term: ObservationTerm, joints: list[str] | None) -> Array:
    """[size], NaN for a term that shows the same while standing."""
    if setup.spec.standing is None:
        return np.full(term.size, np.nan)
    setup.require_standing_rule("`standing`")
    return expand_numbers(setup.bundle, f"{setup.key}.standing", setup.spec.standing, term.size, joints)


def _transform(setup: TermSetup, term: ObservationTerm, joints: list[str] | None) -> Array:
    """[4, size]: offset, scale, low and high, such that the result is clip((value - offset) * scale)."""
    spec, bundle = setup.spec, setup.bundle
    offset = expand_numbers(bundle, f"{setup.key}.offset", spec.offset, term.size, joints)
    scale = expand_numbers(bundle, f"{setup.key}.scale", spec.scale, term.size, joints)
    if isinstance(term, SignalTerm):
        offset += term.origin
    bounds = np.repeat(np.array(spec.clip or UNBOUNDED)[:, None], term.size, axis=1)
    if not spec.scale_first:
        # Clipping and then scaling equals scaling and then clipping to the scaled bounds.
        bounds = np.sort(np.where(scale == 0.0, 0.0, bounds) * scale, axis=0)
    return np.vstack([offset, scale, bounds])
