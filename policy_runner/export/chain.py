"""A `policy.yaml` with several models. The last is exported as any policy is, and the earlier ones here."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from policy_runner.bundle.folder import CONTRACT_FILE, MODEL_FILE
from policy_runner.bundle.schema import Model
from policy_runner.bundle.selftest import SelfTest
from policy_runner.core.errors import InputError
from policy_runner.core.files import check_readable
from policy_runner.core.typed import convert
from policy_runner.core.yaml_reader import read_yaml
from policy_runner.export.checkpoints.file_kind import file_kind
from policy_runner.export.configs import overrides
from policy_runner.export.configs.config import Section
from policy_runner.export.configs.discovery import Configs
from policy_runner.export.configs.draft import Data
from policy_runner.export.configs.robot import RobotDescription
from policy_runner.export.configs.tidy import all_terms
from policy_runner.export.convert import convert_network
from policy_runner.export.converted import ConvertedModel, ModelOptions
from policy_runner.export.onnx_source import copy_onnx
from policy_runner.export.request import ExportRequest


@dataclass
class EarlierModels:
    """The models before the last one, written into the bundle and verified. Most policies have none."""

    entries: list[Data] = field(default_factory=list)  # of the contract's `models`
    converted: dict[str, ConvertedModel] = field(default_factory=dict)  # by file name in the bundle
    names: dict[str, str] = field(default_factory=dict)  # the config's file name: the bundle's

    @property
    def selftests(self) -> dict[str, SelfTest]:
        return {file: model.selftest for file, model in self.converted.items()}

    def join(self, data: Data, last: ConvertedModel) -> ConvertedModel:
        """Put them into the contract of the last model. Returns that model, with their part in its report."""
        if not self.entries:
            return last
        data["models"] = [*self.entries, *data["models"]]
        for term in all_terms(data):
            params = term.get("params") or {}
            if term["term"] == "model_output" and isinstance(params.get("model"), str):
                term["params"] = params | {"model": self.names.get(params["model"], params["model"])}
        models = {**self.converted, MODEL_FILE: last}
        data["todo"] += [f"{file}: {need}" for file, model in self.converted.items() for need in model.todo]
        return replace(
            last,
            architecture=[f"{file}: {line}" for file, model in models.items() for line in model.architecture],
            max_error=max(model.max_error for model in models.values()),
            notes=[note for model in models.values() for note in model.notes],
            warnings=[warning for model in models.values() for warning in model.warnings],
        )


def last_of_chain(source: Path, configs: Sequence[Path]) -> Path:
    """Where `source` is the folder of a chain or one of its earlier files, its last file; otherwise `source`."""
    folder = source if source.is_dir() else source.parent
    for path in configs or [folder / CONTRACT_FILE]:
        try:
            *earlier, last = (Path(model["file"]) for model in read_yaml(path)["models"])
        except (InputError, LookupError, TypeError, ValueError):  # not a chain, or reported when it is read
            continue
        if earlier and (source == folder or source in [folder / file for file in earlier]):
            return folder / last
    return source


def export_earlier(
    request: ExportRequest, source: Path, configs: Configs, robot: RobotDescription, folder: Path
) -> EarlierModels:
    """Write the models that lie beside `source` into `folder`, and leave only the last one in `configs`."""
    result = EarlierModels()
    for number, ours in enumerate(configs.ours):
        *earlier, last = ours.get("models", list[dict], []) or [{}]
        if not earlier:
            continue
        _check_options(request, ours, bool(result.entries))
        for index, entry in enumerate(earlier):
            spec = convert(entry, Model, ours.origin, f"models.{index}")
            name = f"{Path(spec.file).stem}.onnx"
            if name in (MODEL_FILE, *result.converted):
                raise ours.error(
                    f"models.{index}.file", f"another model of the bundle becomes {name}. Rename the file."
                )
            if not (source.parent / spec.file).is_file():
                raise ours.error(
                    f"models.{index}.file", f"'{spec.file}' is not beside {source}. Put it there."
                )
            result.converted[name] = _write_model(source.parent / spec.file, spec, request, folder / name)
            result.names[spec.file] = name
            (named,) = overrides.prepare(replace(ours, data=ours.data | {"models": [entry]}), robot)["models"]
            result.entries.append({"file": name, **named})
        configs.ours[number] = replace(ours, data=ours.data | {"models": [last]})
    return result


def _check_options(request: ExportRequest, ours: Section, is_second: bool) -> None:
    if is_second:
        raise ours.error("models", "an earlier config lists several models too. List them in one file.")
    if request.contract.scaled_later or any(
        s.strip().startswith("models.") for s in request.contract.settings
    ):
        raise ours.error(
            "models",
            "--set and --statistics cannot change the terms of several models. Write the values in this file.",
        )


def _write_model(source: Path, spec: Model, request: ExportRequest, path: Path) -> ConvertedModel:
    check_readable(source)
    options = ModelOptions(activation=request.model.activation, opset=request.model.opset)
    with tempfile.TemporaryDirectory(dir=path.parent) as name:
        if file_kind(source) == "onnx":
            model = copy_onnx(source, options, None, Path(name)).verify(spec.state)
        else:
            model = convert_network(source, [], options, Path(name))
        (Path(name) / MODEL_FILE).rename(path)
    return model
