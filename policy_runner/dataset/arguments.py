"""Checks on the arguments of the public functions."""

from numbers import Integral, Real

from policy_runner.core.errors import InputError


def count(name: str, value: object, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Give a whole number from {least}.")
    return int(value)


def share(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0.0 <= float(value) <= 1.0:
        raise InputError(f"{name} is {value!r}. Give a number from 0 to 1.")
    return float(value)
