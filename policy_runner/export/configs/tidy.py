"""A merged draft in its shortest form: per-joint values by name, and nothing that a default already says."""

from typing import Any

from policy_runner.export.configs.draft import SOURCE_KEY, Conflict, Data, agree

_TERM_DEFAULTS = {
    "offset": 0.0,
    "scale": 1.0,
    "clip": None,
    "scale_first": False,
    "history": None,
    "standing": None,
}
_HISTORY_DEFAULTS = {"order": "oldest_first", "layout": "term", "fill": "first_frame"}


def records(value: Any) -> list[Data]:
    """The mappings in a list or a mapping. Anything else, such as an `Unknown`, has none."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [item for item in items if isinstance(item, dict)]


def model_inputs(data: Data) -> list[Data]:
    return [entry for model in records(data.get("models")) for entry in records(model.get("inputs"))]


def all_terms(data: Data) -> list[Data]:
    return [term for entry in model_inputs(data) for term in records(entry.get("terms"))]


def tidy(data: Data) -> None:
    joints = data["joints"] if isinstance(data.get("joints"), dict) else {}
    for action in records(data.get("actions")):
        driven = action.get("joints")
        if isinstance(driven, list):
            pose = [joints.get(name, {}).get("default") for name in driven]
            _drop(action, {"offset": pose if action.get("target") == "position" else 0.0})
        _drop(action, {"clip": None, "raw_clip": None})
        _by_name(action)
        for key in ("clip", "raw_clip"):
            pairs = action.get(key)
            if isinstance(pairs, dict) and list(pairs) == driven and _is_uniform(list(pairs.values())):
                action[key] = next(iter(pairs.values()))
    for entry in model_inputs(data):
        terms = records(entry.get("terms"))
        for term in terms:
            if isinstance(key := term.pop(SOURCE_KEY, None), Conflict):
                term["term"] = key
            _drop(term, _TERM_DEFAULTS)
            _by_name(term)
        histories = [term.get("history") for term in terms]
        if "history" not in entry and _is_uniform(histories) and isinstance(histories[0], dict):
            entry["history"] = histories[0]
            for term in terms:
                del term["history"]
        for history in records(
            [holder.get("history") for holder in ([entry] if "history" in entry else terms)]
        ):
            _drop(history, _HISTORY_DEFAULTS)


def drop_whole_joint_lists(data: Data) -> None:
    """Comes last, once no joint can be added."""
    if isinstance(data.get("joints"), dict):
        for holder in (*all_terms(data), *records(data.get("actions"))):
            _drop(holder, {"joints": list(data["joints"])})


def _drop(record: Data, defaults: Data) -> None:
    for key, default in defaults.items():
        if key in record and agree(record[key], default):
            del record[key]


def _is_uniform(values: list[Any]) -> bool:
    return bool(values) and all(value == values[0] for value in values)


def _by_name(record: Data) -> None:
    for key in ("scale", "offset"):
        values, joints = record.get(key), record.get("joints")
        if isinstance(values, list) and _is_uniform(values):
            record[key] = values[0]
        elif isinstance(values, list) and isinstance(joints, list) and len(values) == len(joints):
            record[key] = dict(zip(joints, values, strict=True))
