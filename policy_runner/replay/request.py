"""What a replay is asked to do, and what it found."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from policy_runner.core.errors import InputError, suggest
from policy_runner.policy.run_check import Disagreement

DEFAULT_TOLERANCE = 1e-4
_BASE_VELOCITIES = ("odom", "estimate")


@dataclass(frozen=True)
class ReplayRequest:
    """The options of `policy-runner replay`, for one bag."""

    bundles: Sequence[Path]  # more than one only for a recording made with several policies
    check: bool = False
    against: Path | None = None  # a bundle or an earlier `out`, in place of the bag's targets
    tolerance: float = DEFAULT_TOLERANCE
    out: Path | None = None
    overwrite: bool = False
    report: bool = False
    topics: Mapping[str, str] = field(default_factory=dict)
    robot: str = ""
    output_joints: Sequence[str] = ()
    start: float = 0.0  # s from the bag's first message
    end: float | None = None
    base_velocity: str = "odom"  # or "estimate", for a bag that is not a recording

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance < math.inf:
            raise InputError(
                f"--tolerance: {self.tolerance} is no distance. Give 0 or more; 0 is bit for bit."
            )
        if self.base_velocity not in _BASE_VELOCITIES:
            raise InputError(
                f"--base-velocity: '{self.base_velocity}' is not one of the choices. "
                f"{suggest(self.base_velocity, _BASE_VELOCITIES)}"
            )
        if not 0 <= self.start < 1e9 or not (self.end is None or self.start < self.end < 1e9):
            raise InputError("--start, --end: give seconds from the bag's beginning, the start first.")


@dataclass(frozen=True)
class Difference:
    """Of a command's value, or, without a `joint`, of the mode or the number of commands."""

    tick: int  # counts commands from 0, as the rows of `out` do
    time: float  # s from the bag's first message
    joint: str
    quantity: str
    expected: float | str
    replayed: float | str

    def __str__(self) -> str:
        digits = 7
        values = [self.replayed, self.expected]
        while len(set(shown := [v if isinstance(v, str) else f"{v:.{digits}g}" for v in values])) < 2:
            if (digits := digits + 5) > 17:
                break
        what = f"the {self.quantity} of {self.joint}" if self.joint else f"the {self.quantity}"
        return f"tick {self.tick} ({self.time:.3f} s): {what} is {shown[0]}, expected {shown[1]}"


@dataclass(frozen=True)
class Suspect:
    """A usual mistake that explains a difference."""

    kind: str
    description: str
    max_error: float  # that is left, around the first difference
    exact: bool

    def __str__(self) -> str:
        lead = "explained by" if self.exact else "mostly explained by"
        return f"{lead} the {self.kind}: {self.description} (error then {self.max_error:.2g})"


@dataclass(frozen=True)
class Change:
    """A new mode, policy or fault; in a bag that is not a recording, a guard that would have fired."""

    time: float
    mode: str
    policy: str
    fault: str


@dataclass
class ReplayResult:
    """What the replay of one bag found."""

    bag: Path
    error: str = ""  # why it could not be replayed
    exit_code: int = 0
    recording: bool = False
    run_file: bool = False
    topics: dict[str, str] = field(default_factory=dict)
    ticks: int = 0
    seconds: float = 0.0  # of bag time
    compared_with: str = ""
    compared: int = 0
    differing: int = 0
    tolerance: float = DEFAULT_TOLERANCE
    max_error: float = 0.0
    difference: Difference | None = None
    disagreement: Disagreement | None = None  # with a run file: the first, which may precede the targets
    suspect: Suspect | None = None
    changes: list[Change] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    html: str = ""  # its section of the report

    @property
    def passed(self) -> bool | None:
        """None where nothing was compared."""
        if self.error or self.difference or self.disagreement:
            return False
        return True if self.compared else None

    @property
    def verdict(self) -> str:
        if self.error:
            return self.error
        if self.disagreement:
            return f"differs from the run: {self.disagreement}"
        if self.difference:
            return f"differs from {self.compared_with}, first at {self.difference}"
        if not self.compared:
            return f"replayed {self.ticks} ticks over {self.seconds:.2f} s"
        within = (
            f"within {self.max_error:.2g} (tolerance {self.tolerance:g})" if self.max_error else "bit for bit"
        )
        return f"{self.compared} ticks match {self.compared_with} {within}"

    def findings(self) -> list[str]:
        lines = []
        if self.disagreement and self.disagreement.kind in ("observation", "action") and self.difference:
            lines.append(f"the targets differ from {self.difference}")
        if self.differing:
            lines.append(
                f"{self.differing} of {self.compared} ticks differ, by up to {self.max_error:.3g} "
                f"(tolerance {self.tolerance:g})"
            )
        if self.suspect:
            lines.append(str(self.suspect))
        return lines
