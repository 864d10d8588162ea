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
    summary = _summarise(load_policy(bundle))
    if as_json:
        return print_json(summary)
    tested = "self-test passed" if summary["self_tested"] else "no self-test"
    console.print(f"{bundle}: {summary['rate']:g} Hz, {len(summary['joints'])} joints, {tested}")
    console.print(f"Reads: {', '.join(summary['reads'])}")
    if summary["command_limits"]:
        console.print(f"Command limits: {', '.join(map(_cell, summary['command_limits']))}")
    for model in summary["models"]:
        for name, blocks in model["inputs"].items():
            _print_table(f"{model['file']}: input '{name}'", blocks)
        console.print(
            f"\nOutputs: {', '.join(f'{name} {shape}' for name, shape in model['outputs'].items())}"
        )
        if model["state"]:
            console.print(
                f"Fed back: {', '.join(f'{out} to {name}' for name, out in model['state'].items())}"
            )
    _print_table(f"Action '{summary['action_output']}'", summary["actions"])
    _print_table("Joints", summary["joints"])


def _summarise(policy: LoadedPolicy) -> dict[str, Any]:
    contract, needs, actions = policy.bundle.contract, policy.needs, policy.actions
    driven = {joint for _, joint in actions.targets}
    return {
        "format": contract.format,
        "rate": contract.rate,
        "robot": contract.robot,
        "self_tested": policy.self_tested,
        "joint_names": policy.joint_names,
        "reads": [
            "joint_position",
            *(sensor for sensor in SENSORS if getattr(needs, sensor)),
            *([f"{needs.command} command"] if needs.command else []),
            *needs.inputs,
        ],
        "command_limits": contract.command.limits,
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
                "offset": spec.offset or None,
                "scale": spec.scale,
                "clip": spec.clip,
                "params": spec.params or None,
                "joints": spec.joints,
            }
        )
    return rows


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
