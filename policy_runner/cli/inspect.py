"""`policy-runner inspect`."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from policy_runner.cli.reporting import JsonFlag, console, new_table, print_json
from policy_runner.core.state import SENSORS
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.loading import load_policy
from policy_runner.policy.observation.layout import input_blocks
from policy_runner.policy.observation.observer import Observer

_MOST_NUMBERS = 6


def inspect(
    bundle: Annotated[Path, typer.Argument(help="The bundle's folder.")], as_json: JsonFlag = False
) -> None:
    """Check a bundle, and show which slots hold what."""
    policy = load_policy(bundle)
    summary = _summarise(policy)
    if as_json:
        return print_json(summary)
    tested = "self-test passed" if summary["self_tested"] else "no self-test"
    console.print(f"{bundle}: {summary['rate']:g} Hz, {len(summary['joints'])} joints, {tested}")
    console.print(run_check_line(summary["checked_against_run"]))
    console.print(f"Reads: {', '.join(summary['reads'])}")
    if summary["command_limits"]:
        console.print(f"Command limits: {', '.join(map(_cell, summary['command_limits']))}")
    if rules := {key: value for key, value in summary["command_rules"].items() if value is not None}:
        console.print(f"Command: {', '.join(f'{key} {_cell(value)}' for key, value in rules.items())}")
    for model, loaded in zip(summary["models"], policy.models, strict=True):
        for name, observer in loaded.observers.items():
            _print_table(f"{model['file']}: input '{name}'", _one_row_a_term(observer))
        console.print()
        console.print(f"Outputs: {', '.join(f'{name} {shape}' for name, shape in model['outputs'].items())}")
        if model["state"]:
            console.print(
                f"Fed back: {', '.join(f'{out} to {name}' for name, out in model['state'].items())}"
            )
    _print_table(f"Action '{summary['action_output']}'", summary["actions"])
    _print_table("Joints", summary["joints"])


def run_check_line(checked: bool) -> str:
    if checked:
        return "The contract was checked against a recorded run, and still agrees with it."
    return "The contract was not checked against a recorded run (policy-export --run)."


def _summarise(policy: LoadedPolicy) -> dict[str, Any]:
    contract, needs, actions = policy.bundle.contract, policy.needs, policy.actions
    driven = {joint for _, joint in actions.targets}
    return {
        "format": contract.format,
        "rate": contract.rate,
        "robot": contract.robot,
        "self_tested": policy.self_tested,
        "checked_against_run": policy.checked_against_run,
        "joint_names": policy.joint_names,
        "reads": [
            "joint_position",
            *(sensor for sensor in SENSORS if getattr(needs, sensor)),
            *([f"{needs.command} command"] if needs.command else []),
            *needs.inputs,
        ],
        "command_limits": contract.command.limits,
        "command_rules": {
            key: getattr(contract.command, key) for key in ("rate_limit", "standing_below", "norm_groups")
        },
        "models": [
            {
                "file": model.file,
                "inputs": {name: _slots(observer) for name, observer in model.observers.items()},
                "outputs": {name: list(array.shape) for name, array in model.onnx.outputs.items()},
                "state": model.onnx.state,
            }
            for model in policy.models
        ],
        "action_output": policy.action_output,
        "chunk_length": policy.chunk_length,
        "actions": [
            {
                "slot": slot,
                "joint": joint,
                "target": kind,
                "scale": actions.scale[slot],
                "offset": actions.offset[slot],
                **actions.filter.filters(slot),
            }
            for slot, (kind, joint) in enumerate(actions.targets)
        ],
        "joints": [
            {"joint": name, "role": "driven" if name in driven else "held", **msgspec.to_builtins(joint)}
            for name, joint in contract.joints.items()
        ],
    }


def _slots(observer: Observer) -> list[dict[str, Any]]:
    rows = []
    for block in input_blocks(observer):
        spec, history = observer.specs[block.term], observer.histories[block.term]
        rows.append(
            {
                "slots": f"{block.start}:{block.stop}",
                "term": spec.term,
                "width": observer.terms[block.term].size,
                "ages": block.ages,
                "fill": ("zeros" if history.zero_filled else "first_frame") if any(history.ages) else None,
                "select": spec.select,
                "offset": spec.offset or None,
                "scale": spec.scale,
                "clip": spec.clip,
                "standing": spec.standing,
                "params": spec.params or None,
                "joints": spec.joints,
            }
        )
    return rows


def _one_row_a_term(observer: Observer) -> list[dict[str, Any]]:
    """A frame-stacked term recurs at even steps, so its first slots and the step say it all."""
    rows: dict[int, dict[str, Any]] = {}
    blocks = input_blocks(observer)
    for block, row in zip(blocks, _slots(observer), strict=True):
        if block.term not in rows:
            starts = [other.start for other in blocks if other.term == block.term]
            step = f" every {starts[1] - starts[0]}" if len(starts) > 1 else ""
            rows[block.term] = row | {
                "slots": row["slots"] + step,
                "ages": observer.histories[block.term].ages,
            }
    return list(rows.values())


def _print_table(title: str, rows: list[dict[str, Any]]) -> None:
    columns = list(dict.fromkeys(key for row in rows for key, value in row.items() if value is not None))
    table = new_table(title, *columns)
    for row in rows:
        table.add_row(*(_cell(row.get(column)) for column in columns))
    console.print()
    # At its natural width: a name broken over two lines cannot be checked.
    table.width = console.measure(table, options=console.options.update_width(1000)).maximum
    console.print(table)


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        return _cell([f"{key}={_cell(item)}" for key, item in value.items()])
    if isinstance(value, list | tuple):
        cells = [_cell(item) for item in value]
        return f"[{' '.join(cells if len(cells) <= _MOST_NUMBERS else [*cells[:2], '...', cells[-1]])}]"
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
