"""No reader passes over a key: one planted in any mapping of any real config is reported."""

import copy
import re
from dataclasses import replace
from pathlib import Path

import pytest
from support.exporting import GO2_MODEL_ORDER, Run, go2_deploy

from policy_runner.core.errors import InputError
from policy_runner.export.checkpoints.agent_config import is_agent_config
from policy_runner.export.configs import holosoma, onnx_metadata
from policy_runner.export.configs.assemble import ContractOptions, assemble
from policy_runner.export.configs.config import ModelShapes, Section
from policy_runner.export.configs.discovery import Configs, find_configs
from policy_runner.export.configs.robot import load_robot
from policy_runner.export.onnx_file import read_graph

KEY = "planted_key"
GO2 = ",".join(GO2_MODEL_ORDER)
# Files, with the robot and the joint order that they need.
CORPUS = {
    "configs/deploy_g1_mimic.yaml": ("g1", None),
    "configs/deploy_go2_velocity.yaml": ("go2", None),
    "configs/io_descriptors_*.yaml": (None, None),
    "policies/g1_velocity/params/deploy.yaml": ("g1", None),
    "policies/h1_isaaclab/h1_env.yaml": ("h1", "isaaclab"),
    "policies/go2*/config.yaml": (None, None),
    "policies/go2_cts/*.yaml": ("go2", GO2),
    "policies/g1_lstm/g1_real.yaml": ("g1", None),
    "policies/g1_lstm/g1_mujoco.yaml": (None, ",".join("abcdefghijkl")),
    "policies/g1_spinkick/*.onnx": (None, None),
    "policies/holosoma_g1/*.onnx": (None, None),
    "checkpoints/go2_*/config.yaml": ("go2", GO2),
    "runs/mjlab_*/params/env.yaml": (None, GO2),
    "runs/mjlab_*/*.onnx": (None, None),
    "runs/isaaclab3_*/params/env.yaml": ("h1", None),
}
# The parts of a training dump that shape neither observations, actions, gains nor timing.
TRAINING_ONLY = re.compile(
    r"(events|rewards|terminations|curriculum|metrics|teleop_devices|recorders|viewer|sim|train_cfg|observations\.critic)\b"
    r"|env_cfg\.(asset|init_member_classes|commands|domain_rand|noise|rewards|sim|terrain|viewer|init_state\.turn_over_init_heights)\b"
    r"|scene(\.entities)?$|scene\.(?!robot|entities)|articulations$|commands$"
    r"|.*\.(noise|spawn|collisions|viz|\w+_visualizer_cfg)\b"
)
TERM_GROUP_OR_ACTION = re.compile(r"observations\.|actions\b|env_cfg\.(control|normalization)\b")
# Here a key is a pattern or a part of a joint's name, and one that fits no joint does nothing upstream.
MATCHED_BY_NAME = re.compile(r"env_cfg\.control\.(stiffness|damping)|.*init_state\.joint_(pos|vel)$")


def mappings(value, path=()):
    if isinstance(value, dict):
        yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from mappings(item, (*path, str(key)))


def load(path):
    if path.suffix != ".onnx":
        (config,) = (c for c in find_configs(path, [path], is_agent_config).deployment if c.path == path)
        return config
    metadata = {entry.key: entry.value for entry in read_graph(path).metadata_props}
    return onnx_metadata.metadata_config(path, metadata) or holosoma.metadata_config(path, metadata)


def outcome(config, robot, joints):
    """The todo and the warnings. An error stands for both."""
    fresh = [root and Section(root.data, root.origin) for root in (config.root, config.base)]
    configs = Configs([replace(config, root=fresh[0], base=fresh[1])])
    try:
        result = assemble(configs, robot, ModelShapes({"obs": 1}, ["actions"]), ContractOptions(joints))
    except InputError as error:
        return str(error), ""
    return " ".join(result.todo), " ".join(result.warnings)


@pytest.mark.parametrize("pattern", CORPUS)
def test_a_key_planted_at_any_level_of_a_real_config_is_reported(corpus, pattern):
    preset, joints = CORPUS[pattern]
    robot, paths, seen = load_robot([preset] if preset else []), sorted(corpus.glob(pattern)), set()
    assert paths
    for path in paths:
        config = load(path)
        assert "unknown key" not in " ".join(outcome(config, robot, joints)), path
        for root in filter(None, (config.root, config.base)):
            for place, mapping in list(mappings(root.data)):
                where = ".".join(place)
                is_wrapper = not place and len(mapping) == 1  # with a second key it is no rl_sar file
                if TRAINING_ONLY.match(where) or MATCHED_BY_NAME.match(where) or is_wrapper or where in seen:
                    continue
                seen |= {where} if len(paths) > 2 else set()  # a level once, where many files are alike
                for value in (1.5, {"inner": 1}):
                    mapping[KEY] = copy.copy(value)
                    todo, warnings = outcome(config, robot, joints)
                    del mapping[KEY]
                    assert KEY in (todo if TERM_GROUP_OR_ACTION.match(where) else todo + warnings) or (
                        where == "observations"
                        and isinstance(value, dict)  # a group that the actor does not read
                    ), f"{path}: {where}: {value}"


def test_an_unknown_key_in_a_term_is_a_todo_and_one_at_the_top_a_warning(tmp_path):
    deploy = go2_deploy(action_filter=0.8)
    run = Run(tmp_path, 45, 12, deploy=deploy)
    report = run.export("go2")
    assert report.complete and "action_filter" in report.warnings[0]
    deploy["observations"]["base_ang_vel"]["params"]["frame"] = "torso"
    run.write("deploy.yaml", deploy)
    (need,) = run.export("go2").todo
    assert "observations.base_ang_vel.params.frame" in need


def test_looking_into_a_section_does_not_account_for_a_key():
    root = Section({"a": 1, "b": {"c": 2, "d": 3, "off": None}, "e": {"f": 4}, "g": 5}, str(Path("x.yaml")))
    assert "a" in root and root.data["a"] == root.child("b").get("c", int) - 1
    root.child("e")
    root.ignore("e", because="it is a test")
    assert root.ledger.unknown() == ["a", "g", "b.d"]
