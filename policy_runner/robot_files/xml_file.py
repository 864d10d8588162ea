"""Opening an MJCF or URDF file, with an MJCF's includes and default classes."""

import math
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from policy_runner.core.errors import InputError
from policy_runner.core.files import read_text

MAX_BYTES = 16 << 20
MAX_INCLUDES = 100
MAX_DEPTH = 200


def read_xml(path: Path) -> Element:
    """The root, which is <mujoco> or <robot>."""
    root = _parse(path)
    if root.tag not in ("mujoco", "robot"):
        raise InputError(f"{path}: neither MJCF nor URDF (its root is <{root.tag}>). Is it the right file?")
    if root.tag == "robot":
        if any("xacro" in element.tag for element in root.iter()):
            raise InputError(f"{path}: holds xacro macros. Expand it first: xacro {path} > robot.urdf")
        return root
    _inline_includes(root, [path.parent], [path.resolve()])
    for tag in ("attach", "replicate"):
        if any(element.find(".//joint") is not None or tag == "attach" for element in root.iter(tag)):
            raise InputError(f"{path}: uses <{tag}>. Give the robot's own file, or one saved by MuJoCo.")
    return root


class MjcfDefaults:
    """An MJCF's compiler settings and default classes."""

    def __init__(self, root: Element, path: Path) -> None:
        self._path = path
        self.compiler = {key: value for element in root.findall("compiler") for key, value in element.items()}
        self.to_radians = 1.0 if self.compiler.get("angle") == "radian" else math.pi / 180
        self._classes: dict[str, dict[str, dict[str, str]]] = {"main": {}}  # by class, then by tag
        for default in root.findall("default"):
            self._read_class(default, self._classes["main"])

    def of(self, element: Element, active: str) -> dict[str, str]:
        """Its attributes, over those of its own class, or else of the `active` one."""
        if (name := element.get("class", active)) not in self._classes:
            raise InputError(
                f"{self._path}: the default class '{name}' is not defined. Give the whole model."
            )
        return _override(self._classes[name].get(element.tag, {}), element.attrib)

    def _read_class(self, default: Element, inherited: dict[str, dict[str, str]]) -> None:
        settings = self._classes[default.get("class", "main")] = dict(inherited)
        for element in default:
            settings[element.tag] = _override(settings.get(element.tag, {}), element.attrib)
        for child in default.findall("default"):
            self._read_class(child, settings)


def _override(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    """A `size` with fewer numbers keeps the rest of the old one."""
    merged = old | new
    if "size" in old and "size" in new:
        given = new["size"].split()
        merged["size"] = " ".join(given + old["size"].split()[len(given) :])
    return merged


def _parse(path: Path) -> Element:
    text = read_text(path, MAX_BYTES).lstrip()
    if "<!ENTITY" in text:
        raise InputError(f"{path}: declares XML entities, which are not expanded. Write them out.")
    try:
        return ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML ({error}). Give an MJCF, a URDF or a preset.") from None


def _inline_includes(element: Element, folders: list[Path], seen: list[Path], depth: int = 0) -> None:
    """Replace each <include> by its file's content. `folders` are the main file's and the current one's."""
    if depth > MAX_DEPTH:
        raise InputError(f"{seen[0]}: nested deeper than the limit of {MAX_DEPTH}. Is it the right file?")
    children = []
    for child in element:
        if child.tag != "include":
            _inline_includes(child, folders, seen, depth + 1)
            children.append(child)
            continue
        places = [folder / child.get("file", "") for folder in folders]
        file = next((place for place in places if place.is_file()), places[0]).resolve()
        if file in seen or len(seen) > MAX_INCLUDES:
            raise InputError(
                f"{seen[0]}: includes {file.name} twice, or more than {MAX_INCLUDES} files. Remove the repeat."
            )
        seen.append(file)
        included = _parse(file)
        _inline_includes(included, [folders[0], file.parent], seen, depth + 1)
        children.extend(included)
    element[:] = children
