"""Keeps Fast DDS 3 from crashing a robot that is on Cyclone DDS. Imports nothing slow.

From Kilted on, Fast DDS announces each endpoint's type in a form that segfaults Cyclone 0.10, which Unitree's
SDK uses, or at best keeps Cyclone from matching. ROS does not need it, but only an XML profile turns it off.
"""

import atexit
import os
import tempfile
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from policy_runner.core.errors import InputError, one_line

PROFILE = Path(__file__).parents[1] / "data" / "fastdds.xml"
_PROPERTY = "fastdds.type_propagation"
# Fast DDS loads these three in this order, and the last default participant wins whole.
_OLD_VARIABLE, _VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
_DEFAULT_FILE = "DEFAULT_FASTDDS_PROFILES.xml"
_SKIP_DEFAULT_FILE = "SKIP_DEFAULT_XML_FILE"


def disable_type_propagation() -> None:
    """Call it before `rclpy.init`. It changes this process's environment, and only where Fast DDS 3 is used.

    The user's own profiles stay in force: Fast DDS gets a copy of them with the one property added.
    """
    if not _uses_fastdds_3():
        return
    if not (files := _user_files()):
        os.environ[_VARIABLE] = str(PROFILE)
        return
    document = _merge(files)
    if not (participants := _lacking_property(document)):
        return
    for participant in participants:
        _add_property(participant)
    try:
        with tempfile.NamedTemporaryFile(
            prefix="policy_runner-fastdds-", suffix=".xml", delete=False
        ) as copy:
            copy.write(ElementTree.tostring(document, encoding="utf-8"))
    except OSError as error:
        raise InputError(
            f"{files[-1]}: a copy of this Fast DDS profile cannot be written ({one_line(error)}). Set TMPDIR to "
            f"a writable folder, or give its default participant the property {_PROPERTY} = disabled."
        ) from None
    atexit.register(Path(copy.name).unlink, missing_ok=True)
    # Fast DDS drops a whole file for one tag that it does not know. Ours, loaded first, then still holds.
    os.environ.update({_OLD_VARIABLE: str(PROFILE), _VARIABLE: copy.name, _SKIP_DEFAULT_FILE: "1"})


def _uses_fastdds_3() -> bool:
    """Version 2 is harmless, reads other files, and calls its library libfastrtps."""
    import rclpy

    rclpy.get_rmw_implementation_identifier()  # loads the middleware
    maps = Path("/proc/self/maps")
    return not maps.exists() or b"/libfastdds.so" in maps.read_bytes()


def _user_files() -> list[Path]:
    """Without those that are missing: Fast DDS goes on without them too."""
    names = [os.environ.get(_OLD_VARIABLE, ""), os.environ.get(_VARIABLE, "")]
    if not os.environ.get(_SKIP_DEFAULT_FILE, "").startswith("1"):
        names.append(_DEFAULT_FILE)
    paths = dict.fromkeys(Path(name).resolve() for name in names if os.path.isfile(name))
    return [path for path in paths if path != PROFILE.resolve()]


def _merge(files: list[Path]) -> Element:
    """One document that says what the files do. Fast DDS takes only the first <profiles> of a file."""
    document = Element("dds")
    profiles = SubElement(document, "profiles")
    for file in map(_read, files):
        if _transports(file) & _transports(document):  # Fast DDS would drop this file, and keep the others
            continue
        profiles.extend(file.findall("profiles[1]/*"))
        document.extend(section for section in file if section.tag != "profiles")
    return document


def _transports(document: Element) -> set[str | None]:
    return {each.text for each in document.iterfind(".//transport_descriptor/transport_id")}


def _read(path: Path) -> Element:
    """A profile file under a <dds> root, and without namespaces, which Fast DDS ignores."""
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except (OSError, ElementTree.ParseError) as error:
        raise InputError(
            f"{path}: this Fast DDS profile cannot be read ({one_line(error)}). Correct it."
        ) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag == "dds":
        return root
    document = Element("dds")
    document.append(root)
    return document


def _lacking_property(document: Element) -> list[Element]:
    """The default participants, made if there is none, without those where the user's own choice stands."""
    participants = document.findall("profiles/participant[@is_default_profile='true']") or [
        SubElement(document[0], "participant", profile_name="policy_runner_copy", is_default_profile="true")
    ]
    return [each for each in participants if each.find(f".//property[name='{_PROPERTY}']") is None]


def _add_property(participant: Element) -> None:
    parent = participant
    for tag in ("rtps", "propertiesPolicy", "properties"):
        child = parent.find(tag)
        parent = SubElement(parent, tag) if child is None else child
    added = SubElement(parent, "property")
    SubElement(added, "name").text = _PROPERTY
    SubElement(added, "value").text = "disabled"
