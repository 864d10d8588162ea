"""What a contract that agrees with its runs may still have wrong, because no run could show it."""

from collections.abc import Sequence

import numpy as np

from policy_runner.bundle.run_file import RecordedRun
from policy_runner.export.configs.draft import Data
from policy_runner.export.configs.tidy import all_terms, records
from policy_runner.export.from_run.commands import has_stop


def not_shown(data: Data, runs: Sequence[RecordedRun]) -> list[str]:
    """One sentence for each blind spot that concerns this contract."""
    terms, actions, command = all_terms(data), records(data.get("actions")), data.get("command") or {}
    names = {term["term"] for term in terms}
    largest_obs, largest_action = (
        max(np.abs(getattr(run, key)).max() for run in runs) for key in ("obs", "action")
    )
    lines = [
        f"Whether training clips values at bounds that the run never reached: observations stayed within "
        f"{largest_obs:.3g}, and actions within {largest_action:.3g}.",
        "What training does between two policy steps, such as a torque limit, a filter or a motor model.",
    ]
    if any(
        isinstance(action.get("clip"), dict) and np.isinf([*action["clip"].values()]).any()
        for action in actions
    ):
        lines.append(
            "Most of `actions.clip`: training limits the targets, and only the bounds that were reached are "
            "written. Add the others, which are usually the joint ranges."
        )
    sent = [run.command for run in runs if run.command is not None]
    if sent and len({each.shape[1] for each in sent}) == 1 and names & {"velocity_command", "command"}:
        commands = np.vstack(sent)
        norm = np.linalg.norm(commands, axis=1)
        if not command.get("limits"):
            lines.append(
                "The range of commands in training. Nothing limits them until you set `command.limits`."
            )
        if isinstance(threshold := command.get("standing_below"), int | float):
            slowest = norm[norm >= threshold].min(initial=np.inf)
            lines.append(
                f"The exact `command.standing_below`, here {threshold:g}, and which norm it applies to: the runs "
                f"have no command between {norm[norm < threshold].max(initial=0.0):.3g} and {slowest:.3g}."
            )
        elif not has_stop(commands):
            lines.append("What changes while the robot stands: no run has a command of zero.")
        if any((term.get("params") or {}).get("frequency_gain") for term in terms):
            lines.append(
                f"The gait clock's frequency for commands above {norm.max():.3g}, where it may level off."
            )
    if any(run.kp is None or run.kd is None for run in runs):
        lines.append("The gains: a run has no `kp` or `kd`.")
    if "constant" in names:
        lines.append("Whether a `constant` is a setting that an operator can change, such as a height.")
    if "time" in names:
        lines.append(f"What the term `time` does after {max(len(run) * run.period for run in runs):.3g} s.")
    if "orientation" in names or any(
        "y" in (t.get("params") or {}).get("axes", "y") for t in terms if t["term"] == "euler_angles"
    ):
        lines.append(
            "Whether the heading counts from the start, and how it wraps, unless the runs turned that far."
        )
    has_memory = any(
        a.get("low_pass") or a.get("rate_limit") or a["target"] == "accumulated_position" for a in actions
    )
    if has_memory or names & {"previous_target", "previous_target_rel", "target_error"}:
        lines.append(
            "Whether targets `start` from the default or the measured pose, if every run began at the default."
        )
    return lines
