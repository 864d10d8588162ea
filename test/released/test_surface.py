"""A program written against a release keeps working."""

import json
from pathlib import Path

import pytest
from support import message_packages, surface

RELEASED = json.loads((Path(__file__).parent / "data" / "surface.json").read_text())


def lost(part, present):
    return sorted(set(RELEASED[part]) - set(present))


def test_python_names_and_arguments():
    pytest.importorskip("torch")
    assert lost("python", surface.python_names()) == []


def test_commands_and_flags():
    assert lost("flags", surface.flags()) == []


def test_launch_arguments():
    assert lost("launch", surface.launch_words()) == []


@pytest.mark.parametrize("setup", surface.NODES)
def test_topics_services_and_parameters(setup, tmp_path):
    if setup == "sim_node":
        pytest.importorskip("mujoco")
    with message_packages.installed():
        from support import rig

        with rig.open_graph(tmp_path) as graph:
            names = surface.node_names(graph, tmp_path, setup)
            for _ in range(100):  # discovery takes a moment
                if lost(setup, names()):
                    graph.spin(0.1)
            assert lost(setup, names()) == []
