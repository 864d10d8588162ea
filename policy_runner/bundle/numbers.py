"""Values that the contract gives as one number, a list, or by joint name."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from policy_runner.bundle.folder import Bundle
from policy_runner.bundle.schema import Bounds, Numbers
from policy_runner.core.errors import suggest
from policy_runner.core.state import Array

UNBOUNDED = (-np.inf, np.inf)


def expand_numbers(
    bundle: Bundle, key: str, value: Numbers, size: int, joints: Sequence[str] | None
) -> Array:
    """[size]. A mapping must name every joint: a forgotten one would get a number that nobody chose."""
    if isinstance(value, dict):
        if joints is None:
            raise bundle.error(key, "only joint terms take values by name. Give one number or a list.")
        _check_names(bundle, key, value, joints)
        if missing := [name for name in joints if name not in value]:
            raise bundle.error(key, f"no value for {', '.join(missing)}. Give one for every joint.")
        return np.array([value[name] for name in joints], dtype=float)
    if isinstance(value, list) and len(value) != size:
        raise bundle.error(key, f"{len(value)} values for {size} slots. Give {size}, or one number for all.")
    return np.full(size, value, dtype=float)


def expand_bounds(
    bundle: Bundle, key: str, value: Bounds | dict[str, Bounds] | None, joints: Sequence[str]
) -> Array:
    """[len(joints), 2]. A joint that a mapping leaves out is not clipped."""
    if isinstance(value, dict):
        _check_names(bundle, key, value, joints)
        return np.array([value.get(name, UNBOUNDED) for name in joints], dtype=float)
    return np.array([value or UNBOUNDED] * len(joints), dtype=float)


def _check_names(bundle: Bundle, key: str, value: dict[str, Any], joints: Sequence[str]) -> None:
    for name in value:
        if name not in joints:
            raise bundle.error(key, f"'{name}' is not one of the joints here. {suggest(name, joints)}")
