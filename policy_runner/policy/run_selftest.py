"""The part of the self-test that covers the whole way from sensors to targets."""

from collections.abc import Sequence
from dataclasses import replace

from policy_runner.bundle.kept_runs import KEPT_RUNS_FILE, KeptRuns, load_kept_runs, save_kept_runs
from policy_runner.bundle.run_file import RecordedRun
from policy_runner.core.errors import CheckError, InputError
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.run_check import TOLERANCE, first_disagreement, recorded_inputs

# Enough for a stop and a turn in a run of a few seconds, and still a fraction of a second at load.
KEPT_ROWS = 250
KEPT_RUNS = 4


def keep_runs(policy: LoadedPolicy, runs: Sequence[RecordedRun], tolerance: float = TOLERANCE) -> None:
    """Write the first rows of runs that the policy agrees with into its bundle, for every later load to replay."""
    pieces = []
    for run in runs[:KEPT_RUNS]:
        used = {*policy.needs.inputs, *(each.key for each in recorded_inputs(policy, run))}
        extras = {key: array for key, array in run.extras.items() if key in used}
        pieces.append(replace(run, extras=extras).head(KEPT_ROWS))
    save_kept_runs(policy.bundle.folder, KeptRuns(pieces, tolerance))


def check_kept_runs(policy: LoadedPolicy) -> None:
    """Refuse a contract that no longer gives the runs in its bundle, and set `policy.checked_against_run`."""
    kept = load_kept_runs(policy.bundle.folder)
    if kept is None:
        return
    for run in kept.runs:
        try:
            problem: object = first_disagreement(policy, run, kept.tolerance, kept.model_tolerance)
        except (InputError, CheckError) as error:
            problem = str(error).removeprefix(f"{run.path}: ")
        if problem:
            raise InputError(
                f"{policy.bundle.origin}: self-test failed: the contract no longer agrees with the run that it "
                f"was checked against: {str(problem).rstrip('.')}. If it was edited, undo that. To accept the "
                f"edit, export again with a --run recorded that way, or delete {KEPT_RUNS_FILE} from the "
                "bundle, which then counts as not checked against a run."
            )
    policy.checked_against_run = True
