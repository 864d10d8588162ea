"""YAML as training tools and people write it, read as plain data. Nothing in a file is ever run."""

import re
from pathlib import Path
from typing import Any

import yaml

from policy_runner.core.errors import InputError, one_line
from policy_runner.core.files import read_text

MAX_BYTES = 2 << 20
MAX_DEPTH = 40
MAX_VALUES = 500_000  # with aliases expanded

_TAG = "tag:yaml.org,2002:"
# YAML 1.1 reads 1e-3 as text, 010 as eight and 1:30 as ninety. These are the rules of YAML 1.2.
_NUMBERS = {
    "int": r"[-+]?[0-9][0-9_]*|0x[0-9a-fA-F]+",
    "float": r"[-+]?([0-9][0-9_]*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
}


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        # PyYAML lets the last of two equal keys win, silently.
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode) and key.tag != _TAG + "merge":
                if key.value in seen and not hasattr(node, "merged"):
                    raise yaml.MarkedYAMLError(None, None, f"key '{key.value}' appears twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def flatten_mapping(self, node: Any) -> None:
        if any(key.tag == _TAG + "merge" for key, _ in node.value):
            node.merged = True  # its own keys may now repeat merged ones, and win
        super().flatten_mapping(node)


def _python_tag(loader: _Loader, suffix: str, node: yaml.Node) -> Any:
    """Tuples become lists, slices `slice`, objects their fields, names their dotted text."""
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node, deep=True)
    if isinstance(node, yaml.SequenceNode):
        items = loader.construct_sequence(node, deep=True)
        return slice(*items) if suffix.endswith("builtins.slice") and len(items) == 3 else items
    return node.value or suffix.partition(":")[2]


def _integer(loader: _Loader, node: yaml.ScalarNode) -> int:
    return int(node.value.replace("_", ""), 16 if node.value.startswith("0x") else 10)


_Loader.yaml_implicit_resolvers = {
    first: [rule for rule in rules if rule[0].removeprefix(_TAG) not in (*_NUMBERS, "timestamp", "value")]
    for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _kind, _pattern in _NUMBERS.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(f"^(?:{_pattern})$"), list("-+0123456789."))
_Loader.add_constructor(_TAG + "int", _integer)
_Loader.add_multi_constructor(_TAG + "python/", _python_tag)


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML (or JSON) file whose top level is a mapping."""
    data = parse_yaml(read_text(path, MAX_BYTES), str(path))
    if not isinstance(data, dict):
        raise InputError(f"{path}: expected `key: value` lines at the top level. Is it the right file?")
    return data


def parse_yaml(text: str, origin: str) -> Any:
    """Any YAML value. `origin` names the text in errors."""
    try:
        _check_size(text, origin)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{origin}: {line}{one_line(error.problem)}. {_likely_fix(text)}") from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, KeyError) as error:
        raise InputError(f"{origin}: not valid YAML ({one_line(error)}). Is it the right file?") from None


def _likely_fix(text: str) -> str:
    """Names the causes that an editor does not show."""
    if re.search(r"(?m)^ *\t", text):
        return "Indent with spaces, not tabs."
    if found := re.search(r"(?m)^[^#\n]*\xa0", text):
        line = text.count("\n", 0, found.start()) + 1
        return f"Line {line} has a no-break space, as web pages do. Type a plain one."
    return "Correct the YAML there."


def _check_size(text: str, origin: str) -> None:
    """Walk the parser's events, so that deep nesting and alias bombs are refused before they are built."""
    anchored: dict[str | None, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    values = 0
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(event, yaml.CollectionStartEvent):
            anchored[event.anchor] = MAX_VALUES  # an alias inside its own anchor never ends
            open_nodes.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_nodes.pop()
            anchored[anchor] = values - start
        elif isinstance(event, yaml.AliasEvent):
            values += anchored.get(event.anchor, 0)
        values += 1
        if len(open_nodes) > MAX_DEPTH:
            raise InputError(f"{origin}: nested deeper than the limit of {MAX_DEPTH}. Is it the right file?")
        if values > MAX_VALUES:
            raise InputError(f"{origin}: more values than the limit of {MAX_VALUES}. Is it the right file?")
