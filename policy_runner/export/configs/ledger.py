"""Which keys of a config file its reader has accounted for. No reader can pass over a key in silence.

Every `Section` of a file writes to the file's one `Ledger`. A key is accounted for when a getter has read it, or
when the reader has ignored it with a reason. Whatever is left in the mappings that the reader opened is unknown.
"""

from dataclasses import dataclass, field
from typing import Any

_MAX_LISTED = 12


@dataclass
class Ledger:
    """Keys go by their dotted paths, and a mapping by the prefix of its keys."""

    opened: dict[str, dict[Any, Any]] = field(default_factory=dict)
    read: set[str] = field(default_factory=set)
    ignored: dict[str, str] = field(default_factory=dict)  # path: why it has no effect on a robot
    strict: set[str] = field(default_factory=set)  # mappings that are a term, a group or an action

    def unknown(self) -> list[str]:
        """The keys that hold a value, and were neither read nor ignored."""
        return [
            path
            for prefix, mapping in self.opened.items()
            if not self._is_inside_ignored(prefix)
            for key, value in mapping.items()
            if value is not None and (path := f"{prefix}{key}") not in self.read and path not in self.ignored
        ]

    def _is_inside_ignored(self, prefix: str) -> bool:
        return any(prefix[:end] in self.ignored for end, letter in enumerate(prefix) if letter == ".")

    def report(self, origin: str) -> tuple[list[str], list[str]]:
        """The todo for the unknown keys inside terms, groups and actions, and the warning for the others."""
        unknown, strict = self.unknown(), tuple(self.strict)
        inside = [path for path in unknown if path.startswith(strict)]
        outside = [path for path in unknown if not path.startswith(strict)]
        todo = (
            f"unknown keys: {origin} has {_listed(inside)}, which may change what the policy sees or does. "
            "Look up what each does in the code that reads it. If it changes nothing on a robot, delete this "
            "entry from `todo` in the bundle's policy.yaml, or delete the key from the config and export again. "
            "Otherwise write its effect into policy.yaml first."
        )
        warning = (
            f"{origin} has unknown keys, which are not used: {_listed(outside)}. "
            "If your own code reads them, only a recorded run can show whether the bundle is right."
        )
        return [todo] * bool(inside), [warning] * bool(outside)


def _listed(paths: list[str]) -> str:
    more = f" and {len(paths) - _MAX_LISTED} more" if len(paths) > _MAX_LISTED else ""
    return ", ".join(paths[:_MAX_LISTED]) + more
