"""What keeps the source easy to find one's way in. import-linter checks the layers."""

import ast
import graphlib
import re
from collections import Counter

import pytest
from support.environment import ROOT

SOURCE = ROOT / "policy_runner"
CLASSES = [
    node
    for path in SOURCE.rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text()))
    if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
]


def test_every_public_class_says_what_it_is():
    assert [each.name for each in CLASSES if not ast.get_docstring(each)] == []


def test_no_two_public_classes_share_a_name():
    assert [name for name, count in Counter(each.name for each in CLASSES).items() if count > 1] == []


def test_no_file_imports_itself_by_way_of_others():
    graph = pytest.importorskip("grimp").build_graph("policy_runner", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()  # raises, and names the circle
    assert imports["policy_runner.ros.node"]


def test_the_architecture_page_names_files_that_exist():
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs" / "architecture.md").read_text())
    assert paths and [path for path in paths if not (SOURCE / path).exists()] == []
