"""The user's own word, which wins over every other file: our `policy.yaml`, whole or in part, and `--set`."""

import re
from collections.abc import Sequence
from typing import Any

from policy_runner.bundle.schema import FORMAT, Contract
from policy_runner.bundle.writer import PLACEHOLDER
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.yaml_reader import parse_yaml
from policy_runner.export.configs.config import Section
from policy_runner.export.configs.draft import Data, Unknown, map_leaves, walk
from policy_runner.export.configs.robot import RobotDescription
from policy_runner.export.configs.tidy import all_terms, records

_KEYS = set(Contract.__struct_fields__)
_BY_JOINT = ("joints", "scale", "offset", "clip", "raw_clip", "standing", "low_pass", "rate_limit")


def is_ours(data: Data) -> bool:
    """Most of its keys are ours. The others are then reported as misspelt."""
    return "format" in data or 2 * len(data.keys() & _KEYS) >= len(data) > 0


def is_whole(ours: Section) -> bool:
    """It describes joints, observation and action, so no other config is needed."""
    return "joints" in ours and "actions" in ours and bool(all_terms(ours.data))


def named_keys(ours: list[Section], settings: Sequence[str]) -> set[Any]:
    """Every key that the user has given a value, at whatever depth."""
    in_files = {key for section in ours for path, _ in walk(section.data) for key in path}
    return in_files | {key for setting in settings for key in setting.partition("=")[0].strip().split(".")}


def prepare(ours: Section, robot: RobotDescription) -> Data:
    """The file's data with the bundle's joint names, and with its placeholders still open."""
    if ours.get("format", int, FORMAT) != FORMAT:
        raise ours.error("format", f"this release reads format {FORMAT}. Update policy_runner.")
    if len(ours.get("models", list[dict], [])) > 1:
        raise ours.error("models", "an export has one model. Put a bundle of several together by hand.")
    data = map_leaves(
        ours.data,
        lambda _, value: Unknown(f"still {PLACEHOLDER} in {ours.origin}.") if value == PLACEHOLDER else value,
    )
    # Lines that begin with a key were written for placeholders, which speak for themselves.
    data["todo"] = [
        need for need in ours.get("todo", list[str], []) if re.split("[.:]", need)[0] not in _KEYS
    ]
    for model in records(data.get("models")):
        model.pop("file", None)  # the export names it
    if isinstance(data.get("joints"), dict):
        names = {name: robot.name(str(name), ours.where("joints")) for name in data["joints"]}
        if len(set(names.values())) < len(names):
            raise ours.error("joints", "one joint is listed under two names. Remove one.")
        for holder in (data, *all_terms(data), *records(data.get("actions"))):
            for key in _BY_JOINT:
                if isinstance(value := holder.get(key), dict):
                    holder[key] = {names.get(name, name): item for name, item in value.items()}
                elif key == "joints" and isinstance(value, list):
                    holder[key] = [names.get(str(name), name) for name in value]
    return data


def overlay(base: Any, patch: Any, key: Any = None) -> Any:
    """Mappings merge key by key, as does the one entry of `models`. Any other list replaces the old one."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {name: overlay(base.get(name), value, name) for name, value in patch.items()}
    if key == "models" and isinstance(base, list) and isinstance(patch, list) and len(base) == len(patch):
        return [overlay(old, new) for old, new in zip(base, patch, strict=True)]
    return base if isinstance(patch, Unknown) and base is not None else patch


def apply_setting(data: Data, setting: str) -> None:
    """`dotted.key=VALUE`. A number indexes a list, `*` stands for every entry, and VALUE is YAML."""
    key, equals, text = setting.partition("=")
    if not equals or not text.strip() or not all(key.strip().split(".")):
        raise InputError(f"--set {setting}: expected KEY=VALUE, such as --set actions.0.scale=0.25")
    origin = f"--set {key.strip()}"
    _set(data, key.strip().split("."), parse_yaml(text, origin), origin)


def _set(holder: Any, path: list[str], value: Any, origin: str, above: Any = None) -> None:
    if isinstance(holder, dict):
        # Tensor and joint names may hold dots.
        size = next((n for n in range(len(path), 1, -1) if ".".join(path[:n]) in holder), 1)
        name, rest = ".".join(path[:size]), path[size:]
        keys: list[Any] = list(holder) if name == "*" else [name]
        if above == "joints" and rest and name not in (*holder, "*"):
            raise InputError(f"{origin}: there is no joint '{name}'. {suggest(name, holder)}")
    elif isinstance(holder, list):
        name, rest = path[0], path[1:]
        if name != "*" and not (name.isdecimal() and int(name) < len(holder)):
            raise InputError(f"{origin}: '{name}' is no index into a list of {len(holder)}. Count from 0.")
        keys = list(range(len(holder))) if name == "*" else [int(name)]
    else:
        raise InputError(f"{origin}: the value above '{path[0]}' has no parts. Set it as a whole.")
    if not keys:
        raise InputError(f"{origin}: `*` matches nothing. Set the value as a whole.")
    for key in keys:
        if not rest:
            holder[key] = map_leaves(value, lambda _, leaf: leaf)
            continue
        if isinstance(holder, dict) and holder.get(key) is None:
            holder[key] = {}
        _set(holder[key], rest, value, origin, key)
