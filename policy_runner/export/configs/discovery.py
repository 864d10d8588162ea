"""Which config files belong to a model: those that the user names, and those that lie beside it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import onnx

from policy_runner.bundle.folder import CONTRACT_FILE
from policy_runner.core.errors import InputError
from policy_runner.core.yaml_reader import read_yaml
from policy_runner.export.checkpoints.file_kind import file_kind
from policy_runner.export.configs import agent, holosoma, isaac_env, leapp, onnx_metadata, rl_sar
from policy_runner.export.configs.config import Config, Section
from policy_runner.export.configs.draft import Data
from policy_runner.export.configs.formats import FORMATS, RL_SAR, TASK_FORMATS
from policy_runner.export.configs.normaliser import missing_normaliser
from policy_runner.export.configs.overrides import is_ours, is_whole
from policy_runner.export.onnx_file import read_graph

MAX_FILES = 50  # a folder with more is not one policy's
OURS, AGENT, BASE = "policy.yaml", "agent config", "rl_sar base.yaml"

_MODEL_FOLDERS = ("exported", "policies", "checkpoints", "nn")  # their configs lie one level up
_CONFIG_FOLDERS = (".", "params", "io_descriptors")
_USUAL_NAMES = ("deploy", "env", "agent", "config", "base", "policy")


@dataclass
class Configs:
    """The config files of one model: deployment configs, agent configs and `policy.yaml` files."""

    deployment: list[Config] = field(default_factory=list)
    agents: list[Section] = field(default_factory=list)
    ours: list[Section] = field(default_factory=list)
    orders: dict[str, list[str]] = field(default_factory=dict)  # joint orders that other files state
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def find_configs(
    source: Path, named: Sequence[Path], is_agent: Callable[[Data], bool], search: bool = True
) -> Configs:
    """A named file takes the place of those of its format that lie beside the source."""
    result = Configs()
    files = []
    for path in dict.fromkeys(named):
        if (config := _recognise(path, is_agent)) is None:
            known = ", ".join([*FORMATS, AGENT, OURS])
            raise InputError(f"{path}: not a config that policy-export reads. It reads: {known}.")
        files.append(config)
    if search:
        files += _search(source, files, is_agent, result.notes)
        if not any(config.kind == AGENT for config in files):
            files += _agents_beside(files, is_agent)
    result.ours = [config.root for config in files if config.kind == OURS]
    result.agents = [config.root for config in files if config.kind == AGENT]
    result.deployment = [_with_base(config, files, search) for config in files if config.kind in FORMATS]
    if not any(config.base for config in result.deployment):
        result.notes += [
            f"Not read: {c.path}, without a policy's config.yaml." for c in files if c.kind == BASE
        ]
    if search and any(config.kind == isaac_env.KIND for config in result.deployment):
        for home in _homes(source):
            result.orders |= leapp.joint_orders(home)
    result.warnings += agent.unknown_keys(result.agents)
    _add_models(source, result, search)
    return result


def _add_models(source: Path, result: Configs, search: bool) -> None:
    """What ONNX files say: the source itself, or for a checkpoint those that its training run exported."""
    if file_kind(source) == "onnx":
        model = read_graph(source)
        result.warnings += missing_normaliser(model, str(source), result.agents)
        if search and (config := holosoma.metadata_config(source, _metadata(model))):
            result.deployment.append(config)
    elif search and any(config.kind in TASK_FORMATS for config in result.deployment):
        paths = [
            path
            for home in _homes(source)
            for name in (".", "exported")
            for path in (home / name).glob("*.onnx")
        ]
        for path in sorted(set(paths))[:MAX_FILES]:
            try:
                config = onnx_metadata.metadata_config(path, _metadata(read_graph(path)))
            except InputError as error:
                result.notes.append(f"Not read: {error}")
            else:
                result.deployment += [config] if config else []


def _metadata(model: onnx.ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}


def _search(
    source: Path, named: list[Config], is_agent: Callable[[Data], bool], notes: list[str]
) -> list[Config]:
    replaced = {config.kind for config in named}
    if any(config.kind == OURS and is_whole(config.root) for config in named):
        replaced |= {*FORMATS, BASE}
    found = []
    for path in _beside(source, notes):
        if any(path.samefile(config.path) for config in named):
            continue
        try:
            config = _recognise(path, is_agent)
        except InputError as error:
            if path.stem in _USUAL_NAMES and not named:
                raise
            notes.append(f"Not read: {error}")
            continue
        if config is None:
            notes.append(f"Not read: {path}, which is in no format that policy-export knows.")
        elif config.kind == OURS and (named or path != source.parent / CONTRACT_FILE):
            notes.append(f"Not read: {path}. It would override the other files, so name it with --config.")
        elif config.kind not in replaced:
            found.append(config)
    return found


def _agents_beside(files: list[Config], is_agent: Callable[[Data], bool]) -> list[Config]:
    """Training writes `env.yaml` and `agent.yaml` as a pair, and only the second has the clip on raw actions."""
    paths = {config.path.parent / "agent.yaml" for config in files if config.kind in TASK_FORMATS}
    found = (_recognise(path, is_agent) for path in sorted(paths) if path.is_file())
    return [config for config in found if config and config.kind == AGENT]


def _with_base(config: Config, files: list[Config], search: bool) -> Config:
    """An rl_sar policy's file, joined with its robot's."""
    if config.kind != RL_SAR:
        return config
    bases = [file.root for file in files if file.kind == BASE]
    if len(bases) > 1:
        raise InputError(
            f"{bases[0].origin} and {bases[1].origin} are both a base.yaml. Name one with --config."
        )
    if not bases and search:
        found = (Section(read_yaml(path), str(path)) for path in rl_sar.base_places(config) if path.is_file())
        bases = [base for base in found if rl_sar.recognise_base(base.data)]
    return replace(config, base=bases[0]) if bases else config


def _recognise(path: Path, is_agent: Callable[[Data], bool]) -> Config | None:
    data = read_yaml(path)
    kind = next((name for name, entry in FORMATS.items() if entry.recognise(data)), None)
    kind = kind or (BASE if rl_sar.recognise_base(data) else None)
    kind = kind or (AGENT if is_agent(data) else OURS if is_ours(data) else None)
    return Config(kind, path, Section(data, str(path))) if kind else None


def _homes(source: Path) -> list[Path]:
    """The model's folder, and the run's if that lies above it."""
    homes = [source.parent]
    while homes[-1].resolve().name in _MODEL_FOLDERS:
        here = homes[-1]
        homes.append(here / ".." if here.name in ("", "..") or here.is_symlink() else here.parent)
    return homes


def _beside(source: Path, notes: list[str]) -> list[Path]:
    found = []
    for folder in (home / name for home in _homes(source) for name in _CONFIG_FOLDERS):
        paths = sorted(path for path in folder.glob("[!.]*.y*ml") if path.is_file())
        if len(paths) > MAX_FILES:
            notes.append(f"Not searched: {folder} has more than {MAX_FILES} YAML files. Use --config.")
        else:
            found += paths
    return found
