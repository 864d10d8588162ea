"""Isaac Lab's joint patterns: regular expressions that must match a whole name."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from policy_runner.core.typed import Finite
from policy_runner.export.configs.config import Context, Section
from policy_runner.export.configs.robot import RobotDescription

MAX_PATTERN = 500


def _compile(pattern: str) -> re.Pattern[str] | None:
    # A repeat inside a repeat can take for ever to fail.
    if len(pattern) > MAX_PATTERN or re.search(r"\([^()]*[*+][^()]*\)[*+{]", pattern):
        return None
    try:
        return re.compile(pattern)
    except re.error:
        return None


def prefer_spellings(robot: RobotDescription, patterns: list[str]) -> RobotDescription:
    """Of a preset's names for a joint, prefer the first that one of the patterns matches."""
    expressions = [expression for expression in map(_compile, patterns) if expression]
    spellings = [spelling for name in robot.joint_names for spelling in robot.spellings(name)]
    return replace(
        robot, preferred=frozenset(s for s in spellings if any(e.fullmatch(s) for e in expressions))
    )


class JointPatterns:
    """Matches against every spelling of a joint, since Isaac Lab's models name some differently."""

    def __init__(self, context: Context, fallback: list[str]) -> None:
        self._robot = robot = context.robot
        self.joints = context.order or robot.joint_names or fallback
        self.used_order = False  # a result has depended on the order of `joints`
        self._elsewhere = [*robot.joint_names, *(robot.presets[0].joints if robot.presets else ())]

    def matches(
        self, pattern: str, section: Section, key: str, among: Sequence[str] | None = None
    ) -> list[str]:
        if (expression := _compile(pattern)) is None:
            raise section.error(
                key, f"'{pattern[:60]}' is no pattern, is too long or nests repeats. Correct it."
            )
        names = self.joints if among is None else among
        return [name for name in names if any(map(expression.fullmatch, self._robot.spellings(name)))]

    def members(self, section: Section, key: str, required: bool = False) -> list[str]:
        """The joints that any of a list of patterns matches; with `required`, at least one."""
        patterns = section.get(key, list[str])
        found = {name for pattern in patterns for name in self.matches(pattern, section, key)}
        if required and not found:
            raise self._unmatched("|".join(patterns), section, key)
        return [name for name in self.joints if name in found]

    def first_values(self, section: Section, key: str, joints: Sequence[str]) -> list[Any]:
        """mjlab's rule for a pose: the first pattern that matches the start of a name wins, and 0 is the default."""
        found: dict[str, float] = {}
        for pattern, value in section.get(key, dict[str, Finite]).items():
            for name in self.matches(f"(?:{pattern}).*", section, key, joints):
                found.setdefault(name, value)
        return [found.get(name, 0.0) for name in joints]

    def select(self, section: Section, key: str) -> list[str]:
        """The joints that a list of patterns picks, in the order that Isaac Lab gives them."""
        patterns = section.get(key, str | list[str])
        groups = [
            self.matches(pattern, section, key)
            for pattern in ([patterns] if isinstance(patterns, str) else patterns)
        ]
        if not all(groups):
            raise self._unmatched(
                patterns if isinstance(patterns, str) else patterns[groups.index([])], section, key
            )
        chosen = list(dict.fromkeys(name for group in groups for name in group))
        if section.get("preserve_order", bool, False):
            self.used_order |= any(len(group) > 1 for group in groups)
            return chosen
        self.used_order |= len(chosen) > 1
        return [name for name in self.joints if name in chosen]

    def values(self, section: Section, key: str, joints: Sequence[str], kind: Any, default: Any) -> list[Any]:
        """One value a joint, from a single value or a map of patterns. Unmatched joints get `default`."""
        if not isinstance(section.data.get(key), dict):
            return [section.get(key, kind, default)] * len(joints)
        found: dict[str, Any] = {}
        for pattern, value in section.get(key, dict[str, kind]).items():
            if not self.matches(pattern, section, key, [*self.joints, *self._elsewhere]):
                raise self._unmatched(pattern, section, key)
            for name in self.matches(pattern, section, key, joints):
                if found.setdefault(name, value) != value:
                    raise section.error(key, f"two patterns give {name} different values. Remove one.")
        return [found.get(name, default) for name in joints]

    def _unmatched(self, pattern: str, section: Section, key: str) -> Exception:
        return section.error(
            key,
            f"'{pattern}' matches none of the joints ({', '.join(self.joints[:3])}, ...). "
            "Is it the right robot, and does the joint order have every joint of the simulated one?",
        )
