"""What every reader of a config format works with: the file's values, checked, and the export's context."""

import difflib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from policy_runner.core.errors import InputError
from policy_runner.core.typed import Finite, Positive, convert
from policy_runner.export.configs.draft import Data, Unknown
from policy_runner.export.configs.ledger import Ledger
from policy_runner.export.configs.robot import RobotDescription

MAX_JOINTS = 1000
NAMELESS = "unnamed_{}"  # a joint that is known only by its place in a list

_REQUIRED: Any = object()
_Count = Annotated[int, Meta(ge=0, le=1_000_000)]


def rate_of(period: float) -> float:
    """Steps per second, without the noise of the division."""
    return float(f"{1 / max(period, 1e-30):.12g}")


@dataclass(frozen=True)
class Section:
    """A mapping in a user's file. Each getter checks its value; an error names the file and the key.

    A getter also enters its key in the file's ledger. Looking into `data` does not.
    """

    data: Data
    origin: str
    prefix: str = ""
    ledger: Ledger = field(default_factory=Ledger, compare=False, repr=False)

    def __post_init__(self) -> None:
        self.ledger.opened[self.prefix] = self.data

    def __contains__(self, key: str) -> bool:
        return self.data.get(key) is not None

    def where(self, key: str) -> str:
        return f"{self.origin}: {self.prefix}{key}"

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.where(key)}: {problem}")

    def get(self, key: str, kind: Any, default: Any = _REQUIRED) -> Any:
        """The value as `kind`. A null counts as absent."""
        self.ledger.read.add(f"{self.prefix}{key}")
        if key in self:
            return convert(self.data[key], kind, self.origin, f"{self.prefix}{key}")
        if default is _REQUIRED:
            raise self.error(key, "the key is missing. Add it.")
        return default

    def ignore(self, *keys: str, because: str) -> None:
        """Account for keys, and all that they hold, that have no effect on a robot."""
        self.ledger.ignored |= {f"{self.prefix}{key}": because for key in keys}

    def ignore_listed(self, keys_by_reason: Mapping[str, str]) -> None:
        """`ignore` for a table of reasons, each with its keys between spaces."""
        for reason, keys in keys_by_reason.items():
            self.ignore(*keys.split(), because=reason)

    def ignore_rest(self, because: str) -> None:
        """For a mapping whose other keys cannot have an effect, whatever they are called."""
        rest = [key for key in self.data if f"{self.prefix}{key}" not in self.ledger.read]
        self.ignore(*rest, because=because)

    def strict(self) -> "Section":
        """Mark it as a term, a group or an action, where an unknown key keeps the bundle from running."""
        self.ledger.strict.add(self.prefix)
        return self

    def strict_key(self, key: str) -> None:
        """`strict` for one key of a flat file."""
        self.ledger.strict.add(f"{self.prefix}{key}")

    def check_spelling(self, *optional: str, known: Sequence[str] = ()) -> None:
        """A misspelt optional key would silently get its default. `known` keys only look like one."""
        others = [str(key) for key in self.data if key not in (*optional, *known)]
        for key in optional:
            if key not in self.data and (near := difflib.get_close_matches(key, others, 1, 0.75)):
                raise self.error(near[0], f"unknown key. Did you mean '{key}'?")

    def section(self, path: str, optional: bool = False) -> "Section":
        """The mapping at a dotted path."""
        found = self
        for key in path.split("."):
            found = found.child(key, optional)
        return found

    def child(self, key: str, optional: bool = False) -> "Section":
        data = self.get(key, dict, {} if optional else _REQUIRED)
        return replace(self, data=data, prefix=f"{self.prefix}{key}.")

    def children(self) -> dict[str, "Section"]:
        """The values that are mappings, in the file's order."""
        return {key: self.child(key) for key, value in self.data.items() if isinstance(value, dict)}

    def items(self, key: str) -> list["Section"]:
        """A list of mappings."""
        entries = self.get(key, list[dict])
        return [
            replace(self, data=entry, prefix=f"{self.prefix}{key}.{i}.") for i, entry in enumerate(entries)
        ]

    def count(self, key: str, default: Any = _REQUIRED) -> Any:
        return self.get(key, _Count, default)

    def rate(self, *keys: str) -> float:
        """Steps per second, where the product of the keys is the period."""
        return rate_of(math.prod(self.get(key, Positive) for key in keys))

    def numbers(self, key: str, count: int, default: Any = _REQUIRED) -> Any:
        """`count` numbers; a single one stands for all."""
        values = self.get(key, Finite | list[Finite], default)
        if isinstance(values, int | float):
            return [values] * count
        if isinstance(values, list) and len(values) != count:
            raise self.error(key, f"has {len(values)} values where {count} are needed. Correct the list.")
        return values

    def bounds(self, key: str) -> list[float] | None:
        pair = self.get(key, tuple[float, float], None)
        if pair is not None and not pair[0] <= pair[1]:
            raise self.error(key, f"{list(pair)} is not a range. Write [low, high].")
        return None if pair is None else list(pair)

    def bounds_by_joint(self, key: str, joints: Sequence[str]) -> dict[str, list[float]] | None:
        pairs = self.get(key, list[tuple[float, float]], None)
        if pairs and len(pairs) != len(joints):
            raise self.error(key, f"has {len(pairs)} pairs for {len(joints)} joints. Give one each.")
        return dict(zip(joints, map(list, pairs), strict=True)) if pairs else None

    def distinct(self, key: str, kind: Any, default: Any = _REQUIRED) -> Any:
        """A list that stands for joints: names, or indices."""
        values = self.get(key, Annotated[list[kind], Meta(max_length=MAX_JOINTS)], default)
        for value in values or ():
            if values.count(value) > 1:
                raise self.error(key, f"{value} is listed twice. Correct the list.")
        return values

    def indices(self, key: str, size: int | None = None, default: Any = _REQUIRED) -> Any:
        """Distinct indices, into a list of `size` if that is known."""
        values = self.distinct(key, _Count, default)
        if values and size is not None and max(values) >= size:
            raise self.error(key, f"the index {max(values)} is past the {size} joints. Correct the list.")
        return values

    def pick(self, key: str, joints: Sequence[str]) -> list[str]:
        """The joints that a list of indices or a slice selects; all of them without the key."""
        chosen = self.get(key, Any, None)
        if isinstance(chosen, slice):
            parts = (chosen.start, chosen.stop, chosen.step)
            if chosen.step == 0 or not all(part is None or isinstance(part, int) for part in parts):
                raise self.error(key, f"{chosen} selects no joints. Give a list of indices.")
            return list(joints[chosen])
        return [joints[i] for i in self.indices(key, len(joints), None) or range(len(joints))]


@dataclass(frozen=True)
class Config:
    """One recognised file. `base` is a second file that it overrides."""

    kind: str
    path: Path
    root: Section
    base: Section | None = None


@dataclass(frozen=True)
class ModelShapes:
    """The model that a contract must fit."""

    inputs: dict[str, int]  # the values in each tensor that is not recurrent state
    outputs: list[str]  # without recurrent state
    is_foreign: bool = True  # an ONNX file that another tool wrote
    history: Data | None = None  # how the main input stacks the frame that a config describes

    @property
    def main_input(self) -> str:
        return max(self.inputs, key=lambda name: (name == "obs", self.inputs[name]))


@dataclass(frozen=True)
class Context:
    """What a reader may know beyond its own file."""

    robot: RobotDescription
    network: ModelShapes
    order: list[str] | None = None  # the policy's joints, by their bundle names
    groups: list[str] | None = None  # the observation groups that the actor reads
    task: Data | None = None  # an `env.yaml` with terms, if one is among the files

    def joints(self, count: int, section: Section, key: str) -> list[str]:
        """Names for a file's lists of `count` values; placeholders while the order is unknown."""
        if self.order is None:
            return [NAMELESS.format(i) for i in range(count)]
        if len(self.order) != count:
            raise section.error(
                key, f"is for {count} joints, but the joint order has {len(self.order)}. Check both."
            )
        return self.order

    def models(self, terms: list[Data] | Unknown) -> list[Data]:
        """The contract's `models`, for one observation vector."""
        return [{"inputs": {self.network.main_input: {"terms": terms}}}]
