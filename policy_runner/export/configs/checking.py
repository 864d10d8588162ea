"""Checking a contract that may still have open values, and listing those."""

from typing import Any

from policy_runner.bundle.folder import MODEL_FILE
from policy_runner.bundle.schema import Contract
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.typed import convert
from policy_runner.export.configs.config import ModelShapes
from policy_runner.export.configs.draft import Conflict, Data, Unknown, dotted, map_leaves, walk
from policy_runner.export.configs.tidy import records

_JOINT_NEEDS = {
    "default": Unknown("the default position, rad."),
    "kp": Unknown("the stiffness that the policy was trained with."),
    "kd": Unknown("the damping that the policy was trained with."),
}
# What stands in for an open value while the rest is checked against the schema.
_STAND_INS = {
    "joints": {"joint": {"default": 0, "kp": 0, "kd": 0}},
    "terms": [{"term": ""}],
    "term": "",
    "actions": [{"target": "position", "scale": 1}],
    "target": "position",
    "action_output": "",
    "clips": {"clip": ""},
    "anchor": {},
    "history": {},
}


def check_draft(data: Data, network: ModelShapes, origin: str) -> None:
    """Refuse conflicts and anything that the schema refuses, also in a contract that is still open."""
    for path, value in walk(data):
        if isinstance(value, Conflict):
            raise InputError(
                f"the configs disagree on {dotted(path)}: {value.sides}. "
                "Correct one, leave out the file that is not this model's, or override the value."
            )
    if isinstance(data["joints"], dict):
        for name, joint in data["joints"].items():
            if isinstance(joint, dict):
                data["joints"][name] = _JOINT_NEEDS | joint
    stand_in = map_leaves(
        data, lambda key, value: _STAND_INS.get(key, 1) if isinstance(value, Unknown) else value
    )
    for action in records(stand_in["actions"]):
        if action.get("joints") == _STAND_INS["joints"]:  # here it is a list
            del action["joints"]
    contract = convert(
        stand_in,
        Contract,
        origin,
    )
    if [model.file for model in contract.models] != [MODEL_FILE]:
        raise InputError(f"{origin}: models: an export has one model, {MODEL_FILE}. Leave `file` as it is.")
    for name in contract.models[0].inputs.keys() - network.inputs.keys():
        raise InputError(f"{origin}: the model has no input '{name}'. {suggest(name, network.inputs)}")
    for name in contract.models[0].state.keys() & data["models"][0]["inputs"].keys():
        del data["models"][0]["inputs"][name]


def open_values(data: Data) -> list[str]:
    """One line for each `Unknown`; a key that all joints lack is listed once."""
    places: dict[tuple[tuple[Any, ...], str], list[str]] = {}
    for path, value in walk(data):
        if isinstance(value, Unknown):
            general = ("joints", "*", *path[2:]) if path[0] == "joints" and len(path) > 2 else path
            places.setdefault((general, value.need), []).append(dotted(path))
    return [
        f"{dotted(general) if len(keys) > 1 and len(keys) == len(data['joints']) else ', '.join(keys)}: {need}"
        for (general, need), keys in places.items()
    ]
