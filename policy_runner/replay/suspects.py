"""Rerun the ticks around the first difference with each usual mistake, and name the one that fits."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, combinations

import numpy as np
from msgspec.structs import replace

from policy_runner.bundle.folder import Bundle
from policy_runner.bundle.schema import Contract, Numbers, Term
from policy_runner.core.errors import PolicyRunnerError
from policy_runner.core.state import Array
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.observation.observer import Observer
from policy_runner.replay import variants
from policy_runner.replay.comparison import Evidence, deviation
from policy_runner.replay.frame_source import FrameSource
from policy_runner.replay.request import DEFAULT_TOLERANCE, Suspect

PATIENCE_SECONDS = 30.0
_SHORT_TICKS = 6  # past the first difference: enough to rule a suspect out
_MOSTLY = 0.1  # of the error may be left
_WRONG = 1e3  # stands for an error that is not a number
_WORST_JOINTS = 6
_COMMON_FACTORS = (1.0, 0.05, 0.25, 4.0, 20.0, -1.0)
_QUATERNIONS = {
    "the targets come from the bag's x, y, z, w read as w, x, y, z": (1, 2, 3, 0),
    "the targets come from w, x, y, z given to code that expects x, y, z, w": (3, 0, 1, 2),
}

# Kind, description, contract, and where each of a quaternion's values comes from.
Candidate = tuple[str, str, Contract, Sequence[int] | None]


class OutOfTimeError(Exception):
    """The search for a cause has used up its time."""


def find_suspect(source: FrameSource, evidence: Evidence) -> Suspect | None:
    search = _Search(source, evidence)
    disabled = logging.root.manager.disable
    logging.disable(
        logging.WARNING
    )  # a trial bundle is wrong on purpose, and its warnings are not the user's
    try:
        search.run()
    except OutOfTimeError:
        source.warnings.append(f"the search for a cause was stopped after {PATIENCE_SECONDS:g} s")
    finally:
        logging.disable(disabled)
    return search.best


class _Search:
    def __init__(self, source: FrameSource, evidence: Evidence) -> None:
        self._source, self._evidence = source, evidence
        self._policy = source.replayer.policies[evidence.policy]
        self._contract = self._policy.bundle.contract
        self._short, self._whole = evidence.first + _SHORT_TICKS, len(evidence.ticks)
        self._deadline = time.monotonic() + PATIENCE_SECONDS
        self.best: Suspect | None = None

    def run(self) -> None:
        short, whole = self._errors(self._contract, self._short), self._errors(self._contract, self._whole)
        # Rounding can trip a tolerance of 0, and then every harmless change would seem to explain it.
        if not np.abs(whole).max(initial=0.0) > DEFAULT_TOLERANCE:
            return
        self._baseline, least = _size(short), _MOSTLY * _size(whole)
        for kind, description, contract, quaternion in self._candidates(whole):
            if _size(self._errors(contract, self._short, quaternion)) > self._baseline / 2:
                continue
            errors = self._errors(contract, self._whole, quaternion)
            if _size(errors) < least:
                least, worst = _size(errors), float(np.abs(errors).max())
                self.best = Suspect(kind, description, worst, worst <= DEFAULT_TOLERANCE)
                if self.best.exact:
                    return

    def _candidates(self, errors: Array) -> Iterator[Candidate]:
        policy = self._policy
        if policy.needs.orientation:
            for description, order in _QUATERNIONS.items():
                yield "quaternion order", description, self._contract, order
        for variant in chain(
            variants.history_variants(policy),
            variants.order_variants(policy, variants.known_orders(policy, self._source.sensor_order())),
            self._scale_variants(),
            variants.order_variants(policy, self._likely_orders(errors)),
        ):
            yield (*variant, None)

    def _errors(self, contract: Contract, ticks: int, quaternion: Sequence[int] | None = None) -> Array:
        """[compared ticks, 3, J] of positions, velocities and efforts."""
        if time.monotonic() > self._deadline:
            raise OutOfTimeError
        evidence, replayer = self._evidence, self._source.replayer
        compared = [
            expected for _, expected in evidence.ticks[:ticks] if expected and expected.rows is not None
        ]
        errors = np.full((len(compared), 3, len(self._source.joint_names)), _WRONG)
        try:
            policy = LoadedPolicy(Bundle(self._policy.bundle.folder, contract), self._policy.runtime)
            replayer = replayer.with_policies({**replayer.policies, evidence.policy: policy})
        except PolicyRunnerError:  # no such bundle can exist
            return errors
        replayer.restore_state(evidence.state)
        row = 0
        for sample, expected in evidence.ticks[:ticks]:
            if quaternion and (given := sample.frame.orientation):
                sample = sample._replace(
                    frame=replace(sample.frame, orientation=[given[i] for i in quaternion])
                )
            replayed = replayer.tick(sample)
            if expected and expected.rows is not None:
                if (error := deviation(expected, replayed)) is not None:
                    errors[row] = error[:3].clip(-_WRONG, _WRONG)
                row += 1
        return errors

    def _likely_orders(self, errors: Array) -> dict[str, Sequence[str]]:
        """Pairs among the joints that differ most, and the order in which the curves match best."""
        ours, names = variants.policy_order(self._policy), list(self._source.joint_names)
        worst = sorted(ours, key=lambda name: -_size(errors[..., names.index(name)]))[:_WORST_JOINTS]
        orders: dict[str, Sequence[str]] = {
            f"{a} and {b} exchanged": [{a: b, b: a}.get(name, name) for name in ours]
            for a, b in combinations(worst, 2)
        }
        columns = [names.index(name) for name in ours]
        recorded = [e.rows[0, columns] for _, e in self._evidence.ticks if e and e.rows is not None]
        expected = np.nan_to_num(recorded)
        replayed = expected + errors[:, 0, columns]
        expected, replayed = expected - expected.mean(axis=0), replayed - replayed.mean(axis=0)
        distance = np.abs(replayed[:, :, None] - expected[:, None, :]).sum(axis=0)
        matched = list(ours)
        for _ in ours:
            slot, joint = np.unravel_index(distance.argmin(), distance.shape)
            matched[slot] = ours[joint]
            distance[slot, :] = distance[:, joint] = math.inf
        return {**orders, "another order": matched}

    def _scale_variants(self) -> Iterator[variants.Variant]:
        contract = self._contract
        for number, action in enumerate(contract.actions):

            def with_action(scale: Numbers, number: int = number) -> Contract:
                actions = [
                    replace(a, scale=scale) if i == number else a for i, a in enumerate(contract.actions)
                ]
                return replace(contract, actions=actions)

            yield from self._fit(f"the {action.target} action", action.scale, 1, with_action)
        observers = [observer for model in self._policy.models for observer in model.observers.values()]
        terms = [(o, index, term) for o in observers for index, term in enumerate(o.terms)]
        short = [
            (o, index, term.size) for o, index, term in terms if 1 < term.size <= 4 and not term.per_joint
        ]
        for observer, index, count in [*((o, index, 1) for o, index, _ in terms), *short]:
            spec, build = observer.specs[index], partial(self._with_term_scale, (observer, index))
            yield from self._fit(f"the term {spec.term}", spec.scale, count, build)

    def _with_term_scale(self, place: tuple[Observer, int], scale: Numbers) -> Contract:
        def change(observer: Observer, index: int, term: Term) -> Term:
            return replace(term, scale=scale) if (observer, index) == place else term

        return variants.change_terms(self._policy, change)

    def _fit(
        self, what: str, scale: Numbers, count: int, build: Callable[[Numbers], Contract]
    ) -> Iterator[variants.Variant]:
        """The `count` factors on one scale that fit best, if they come near."""

        def residual(factors: Array, ticks: int) -> Array:
            return self._errors(build(variants.scaled(scale, factors)), ticks).ravel()

        starts = [np.full(count, factor) for factor in (_COMMON_FACTORS if count == 1 else (1.0,))]
        factors = min(starts, key=lambda start: _size(residual(start, self._short)))
        factors, size = _descend(lambda x: residual(x, self._short), factors)
        if size < _MOSTLY * self._baseline:
            fitted = variants.scaled(
                scale, factors := _descend(lambda x: residual(x, self._whole), factors)[0]
            )
            if isinstance(fitted, dict) or np.size(fitted) > 4:
                text = f"{factors[0]:.4g} times the bundle's scale"
            else:
                text = f"scale {_numbers(fitted)}, where the bundle has {_numbers(scale)}"
            yield "scale", f"the targets come from {what} at {text}", build(fitted)


def _descend(residual: Callable[[Array], Array], point: Array) -> tuple[Array, float]:
    """Gauss-Newton, until it stops gaining. Gives the best point, and the size of its residual."""
    errors = residual(point)
    for _ in range(10):
        steps = np.diag(1e-2 * np.maximum(np.abs(point), 1e-2))
        slopes = np.column_stack([(residual(point + step) - errors) / step.sum() for step in steps])
        trial = point - np.linalg.lstsq(slopes, errors, rcond=1e-4)[0].clip(-1e3, 1e3)
        before, after = _size(errors), residual(trial)
        if _size(after) < before:
            point, errors = trial, after
        if _size(after) >= 0.9 * before:
            break
    return point, _size(errors)


def _size(errors: Array) -> float:
    return float(np.linalg.norm(errors.ravel()))


def _numbers(value: Numbers) -> str:
    return f"[{', '.join(f'{v:.4g}' for v in value)}]" if isinstance(value, list) else f"{value:.4g}"
