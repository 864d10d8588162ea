"""What `policy-export` is asked for, and what it reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from policy_runner.export.configs.assemble import ContractOptions
from policy_runner.export.configs.statistics import StatisticsOptions
from policy_runner.export.converted import ModelOptions


@dataclass(frozen=True)
class ExportRequest:
    """What `policy-export` was asked to do: the source, the output and every option."""

    source: Path  # a file or a run folder
    output: Path | None  # None only for a SONIC release's batch files, which go beside its models
    configs: Sequence[Path] = ()
    robot: Sequence[str] = ()
    contract: ContractOptions = field(default_factory=ContractOptions)
    model: ModelOptions = field(default_factory=ModelOptions)
    input_name: str | None = None  # None: `obs`, or a foreign model's own
    search: bool = True  # also read the configs beside the source, and its metadata
    force: bool = False
    statistics: StatisticsOptions = field(default_factory=StatisticsOptions)
    weights: str | None = None  # "int12" or "int8"
    runs: Sequence[Path] = ()  # run files, which fill the contract and which it must reproduce


@dataclass(frozen=True)
class ExportReport:
    """What the command prints, and its JSON."""

    bundle: Path
    files: list[str]
    source: Path
    source_kind: str
    architecture: list[str]
    max_error: float
    facts: dict[str, str]
    sensors: list[str]
    notes: list[str]
    todo: list[str]
    complete: bool
    warnings: list[str] = field(default_factory=list)  # why a complete bundle may still be wrong
    checked_against_run: bool = False  # the bundle reproduces every run of --run
    not_shown_by_runs: list[str] = field(default_factory=list)  # what even that leaves unchecked
