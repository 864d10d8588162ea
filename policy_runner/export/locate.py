"""Which file of a run folder to export. No torch here."""

import re
from pathlib import Path

from policy_runner.core.errors import InputError
from policy_runner.core.yaml_reader import read_yaml
from policy_runner.export.checkpoints.file_kind import file_kind

_FOLDERS = (".", "checkpoints", "nn", "exported", "exported/policies")
_SUFFIXES = (".pt", ".pth", ".zip", ".onnx", ".jit", ".pkl", ".ckpt")
# Best first. Within one pattern the highest number wins. Training checkpoints go by name, so that
# a damaged newest one is reported and not passed over.
_CONVENTIONS = (
    r"(?:checkpoints/)?best_(?:agent|policy)\.pt",  # skrl
    r"(?:checkpoints/)?agent_(\d+)\.pt",
    r"checkpoints/policy_(\d+)\.pt",
    r"(?:checkpoints/)?model_(\d+)\.pth?",  # rsl_rl
    r"(?:nn/)?(?!last_)[^/]*\.pth",  # rl_games keeps its best under the run's name
    r"(?:nn/)?last_.*_ep_?(\d+).*\.pth",
    r"best_model\.zip",  # Stable-Baselines3
    r"(?:final_)?model\.zip",
    r"(?:checkpoints/)?[^/]*_(\d+)_steps\.zip",
)
_RLLIB_STATES = (
    "policy_state.pkl",
    "policies/*/policy_state.pkl",
    "learner_group/learner/rl_module/*/module_state.pkl",
    "*/module_state.pkl",
    "module_state.pkl",
)


def pick_source(path: Path) -> Path:
    """A file itself, or the checkpoint or deployed model in a run folder."""
    if path.name in ("rllib_checkpoint.json", "algorithm_state.pkl") and path.is_file():
        return _rllib_state(path.parent) or path
    if not path.is_dir():
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
        return path
    try:
        files = [file for name in _FOLDERS for file in sorted((path / name).glob("*")) if _may_be_model(file)]
        found = _rllib(path) or _by_convention(path, files) or _by_content(path, files)
        if found:
            return found
        runs = sorted({file.parent.name for file in path.glob("*/*") if _may_be_model(file)})
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check its permissions.") from None
    hint = f"Name one of its folders: {_listed(runs)}." if runs else "Name the run folder or the file itself."
    raise InputError(f"{path}: holds no checkpoint, TorchScript or ONNX file. {hint}")


def _may_be_model(file: Path) -> bool:
    return file.suffix.lower() in _SUFFIXES and not file.name.startswith(".") and file.is_file()


def _rllib(folder: Path) -> Path | None:
    saves = [
        save for save in folder.iterdir() if re.fullmatch(r"checkpoint(_\d+)?", save.name) and save.is_dir()
    ]
    newest = max(saves, key=lambda save: int(save.name.partition("_")[2] or -1), default=None)
    return _rllib_state(folder) or (_rllib_state(newest) if newest else None)


def _rllib_state(folder: Path) -> Path | None:
    for pattern in _RLLIB_STATES:
        if states := sorted(folder.glob(pattern)):
            return _only(folder, states)
    return None


def _by_convention(folder: Path, files: list[Path]) -> Path | None:
    for pattern in _CONVENTIONS:
        matches = {file: re.fullmatch(pattern, file.relative_to(folder).as_posix()) for file in files}
        steps = {file: int(match[1]) if match.groups() else 0 for file, match in matches.items() if match}
        if steps:
            return _only(folder, [file for file, step in steps.items() if step == max(steps.values())])
    return None


def _by_content(folder: Path, files: list[Path]) -> Path | None:
    kinds = {file: file_kind(file) for file in files}
    # An export often stands in several forms under one name.
    models: dict[Path, Path] = {}
    for wanted in ("onnx", "torchscript", "sb3", "torch", "damaged zip"):
        for file in files:
            if kinds[file] == wanted:
                models.setdefault(file.with_suffix(""), file)
    # With no model among them, the reader says what is wrong with the file.
    candidates = sorted(models.values()) or [file for file in files if file.suffix != ".pkl"]
    if len(candidates) > 1 and (named := _named_by_rl_sar(folder)) in files:
        return named
    return _only(folder, candidates) if candidates else None


def _named_by_rl_sar(folder: Path) -> Path | None:
    try:
        (body,) = read_yaml(folder / "config.yaml").values()
        return folder / body["model_name"]
    except (InputError, LookupError, TypeError, ValueError):
        return None


def _only(folder: Path, candidates: list[Path]) -> Path:
    if len(candidates) > 1:
        names = _listed([str(file.relative_to(folder)) for file in candidates])
        raise InputError(f"{folder}: holds several policies ({names}). Name the file to export.")
    return candidates[0]


def _listed(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
