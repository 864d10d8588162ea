"""From what each term declares to what the whole policy reads."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from policy_runner.bundle.folder import Bundle
from policy_runner.core.errors import suggest
from policy_runner.core.state import SENSORS, Needs
from policy_runner.policy.observation.observer import Observer

log = logging.getLogger(__name__)

_COMMANDS = ("velocity_command", "command", "command_norm")
_RIGHT_NAME = "To read cmd_vel, a plug-in declares the need 'velocity_command'."


def declared_needs(observers: Iterable[Observer]) -> dict[str, list[str]]:
    """Each need, with the names of the terms that have it."""
    declared: dict[str, list[str]] = {}
    for observer in observers:
        for spec, term in zip(observer.specs, observer.terms, strict=True):
            for need in (*term.needs, *(() if spec.standing is None else ("command_norm",))):
                declared.setdefault(need, []).append(spec.term)
    return declared


def collect_needs(bundle: Bundle, declared: Mapping[str, list[str]]) -> Needs:
    contract = bundle.contract
    known = [*SENSORS, *_COMMANDS, "previous_target", *(f"inputs.{name}" for name in contract.inputs)]
    for need in sorted(declared.keys() - known):
        raise bundle.error(
            "models",
            f"the term '{declared[need][0]}' needs '{need}', which has no source. {suggest(need, known)}",
        )
    _check_command(bundle, declared)
    commanded = not declared.keys().isdisjoint(_COMMANDS)
    free = "command" in declared or contract.command.size != 3
    sensors: dict[str, Any] = {sensor: sensor in declared for sensor in SENSORS}
    return Needs(
        **sensors,
        command=("free" if free else "velocity") if commanded else None,
        command_size=contract.command.size if commanded else 0,
        inputs={name: extra.size for name, extra in contract.inputs.items() if f"inputs.{name}" in declared},
    )


def _check_command(bundle: Bundle, declared: Mapping[str, list[str]]) -> None:
    """`signals.command` holds either kind, so a plug-in's author easily declares the wrong one."""
    readers, size = declared.get("command", []), bundle.contract.command.size
    by_plug_in = ""
    if readers and "command" not in readers and size == 3:
        by_plug_in = f"the term '{readers[0]}' needs 'command', a free-form vector from the topic `command`"
    if "velocity_command" in declared and by_plug_in:
        raise bundle.error("command", f"{by_plug_in}, but other terms read cmd_vel. {_RIGHT_NAME}")
    if "velocity_command" in declared and (readers or size != 3):
        raise bundle.error(
            "command", "`velocity_command` is (vx, vy, wz) alone. For any other, use only the term `command`."
        )
    if by_plug_in:
        log.warning("%s: %s, so this policy ignores cmd_vel. %s", bundle.origin, by_plug_in, _RIGHT_NAME)
