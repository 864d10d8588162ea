"""What a check says."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

# fail: the policy would not drive the robot, or would on wrong numbers. warn: it would, with less margin.
Status = Literal["fail", "warn", "undecided", "pass", "unused"]
_WORST_FIRST: tuple[Status, ...] = ("fail", "warn", "undecided", "pass", "unused")
_MOST_NAMES = 6


@dataclass(frozen=True)
class Finding:
    """One check's verdict, with what it saw and what to do about it."""

    status: Status
    detail: str
    fix: str = ""


def combine(findings: Iterable[Finding]) -> Finding:
    """One finding for a check that looks at several things: all of those with the worst status."""
    given = list(findings)
    status = min((finding.status for finding in given), key=_WORST_FIRST.index)
    worst = [finding for finding in given if finding.status == status]
    fixes = dict.fromkeys(finding.fix for finding in worst if finding.fix)
    return Finding(status, "; ".join(finding.detail for finding in worst), " ".join(fixes))


def some(names: Iterable[str]) -> str:
    listed = list(names)
    more = len(listed) - _MOST_NAMES
    return ", ".join(listed[:_MOST_NAMES]) + f" and {more} more" * (more > 0)
