"""`selftest.npz`: for each model, a short input sequence and the outputs that its source gave."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy_runner.core.errors import InputError
from policy_runner.core.npz import read_npz

SELFTEST_FILE = "selftest.npz"
_MAX_BYTES = 256 << 20


@dataclass(frozen=True)
class SelfTest:
    """Arrays by tensor name, one row a step. Recurrent state starts at zero and is fed back, not stored.

    An output passes where |got - expected| <= tolerance * (1 + |expected|).
    """

    inputs: dict[str, NDArray[Any]] = field(default_factory=dict)
    outputs: dict[str, NDArray[Any]] = field(default_factory=dict)
    tolerances: dict[str, float] = field(default_factory=dict)


def save_selftests(folder: Path, tests: Mapping[str, SelfTest]) -> None:
    """Write the tests, given by model file name. The same tests give the same bytes."""
    arrays: dict[str, Any] = {
        f"{model}:{part}:{name}": array
        for model, test in tests.items()
        for part, values in (("input", test.inputs), ("output", test.outputs), ("tolerance", test.tolerances))
        for name, array in values.items()
    }
    np.savez(folder / SELFTEST_FILE, **arrays)


def load_selftests(folder: Path) -> dict[str, SelfTest]:
    """The tests by model file name; none if the bundle has no such file."""
    path = folder / SELFTEST_FILE
    if not path.exists():
        return {}
    damaged = InputError(f"{path}: not a complete self-test. Copy the bundle again, or export it again.")
    tests: dict[str, SelfTest] = {}
    for key, array in read_npz(path, _MAX_BYTES).items():
        if key.count(":") < 2 or array.dtype.kind not in "fiub":
            raise damaged
        model, part, name = key.split(":", 2)
        test = tests.setdefault(model, SelfTest())
        if part == "tolerance" and array.size == 1 and np.isfinite(array).all():
            test.tolerances[name] = float(array.item())
        elif part in ("input", "output") and array.ndim > 0:
            (test.inputs if part == "input" else test.outputs)[name] = array
        else:
            raise damaged
    for test in tests.values():
        steps = {len(array) for array in (*test.inputs.values(), *test.outputs.values())}
        if not test.outputs or test.outputs.keys() != test.tolerances.keys() or len(steps) != 1 or 0 in steps:
            raise damaged
    if not tests:
        raise damaged
    return tests
