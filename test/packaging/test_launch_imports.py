"""apt's `ros2` runs outside the virtual environment. This needs no `launch`, so it runs everywhere."""

import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support.environment import ROOT

MODULES = {"python3-yaml": "yaml", "python3-numpy": "numpy"}
# What `launch` does is not at issue here: only which of our imports run, at the top of a file or later.
PROGRAM = """
import collections, json, runpy, sys
from unittest.mock import MagicMock

path, declared, arguments = sys.argv[1], *map(json.loads, sys.argv[2:])

class OnlyDeclared:
    def find_spec(name, *_):
        if name.partition(".")[0] not in (*declared, *sys.stdlib_module_names, "policy_runner"):
            raise ModuleNotFoundError(f"package.xml does not declare {name}")

sys.meta_path.insert(0, OnlyDeclared)
for name in ("launch", "launch.actions", "launch.event_handlers", "launch_ros.actions",
             "launch_ros.parameter_descriptions"):
    sys.modules[name] = MagicMock()
file = runpy.run_path(path)
file["generate_launch_description"]()
file["start"](MagicMock(launch_configurations=collections.defaultdict(str, arguments)))
assert sys.modules["launch_ros.actions"].Node.called
print(*(call.args[0] for call in sys.modules["launch.actions"].DeclareLaunchArgument.call_args_list))
"""


def declared_arguments(path):
    package = ElementTree.parse(ROOT / "package.xml")
    declared = [MODULES.get(each.text, each.text) for each in package.iter("exec_depend")]
    arguments = {
        "policy": "walk",
        "policies": "[kick]",
        "interface": "lo",
        "controllers_file": str(ROOT / "config" / "ros2_controllers.yaml"),
        "position_controller": "position_controller",
    }
    command = [sys.executable, "-c", PROGRAM, path, json.dumps(declared), json.dumps(arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


@pytest.mark.parametrize("path", sorted(ROOT.glob("launch/*.launch.py")), ids=lambda path: path.name)
def test_a_launch_file_imports_only_what_package_xml_declares(path):
    assert "policy" in declared_arguments(path)


@pytest.mark.parametrize(
    ("name", "guide"),
    [("unitree", "guides/unitree"), ("ros2_control", "guides/ros2-control"), ("policy", "troubleshooting")],
)
def test_a_launch_file_takes_the_arguments_that_the_manual_advises(name, guide):
    """Launch ignores any other without a word."""
    advised = re.findall(r"(?<!-[pr])[ `](\w+):=", (ROOT / "docs" / f"{guide}.md").read_text())
    from_the_doctor = ("threads", "provider", "base_velocity")
    assert {*advised, *from_the_doctor} <= declared_arguments(ROOT / "launch" / f"{name}.launch.py")
