"""What a LEAPP export's YAML says: its models, their tensors, and what feeds each input."""

import hashlib
import math
from dataclasses import dataclass, field
from pathlib import Path

from policy_runner.core.errors import suggest
from policy_runner.core.files import check_readable
from policy_runner.core.typed import Positive
from policy_runner.export.checkpoints.file_kind import MAX_BYTES
from policy_runner.export.configs.config import Section
from policy_runner.export.configs.leapp import element_names

MAX_MODELS = 32


@dataclass(frozen=True, eq=False)
class LeappTensor:
    """An input or output of one of the export's models."""

    model: str
    name: str
    dtype: str
    shape: list[int]
    kind: str  # such as `state/joint/position`, or empty
    connection: str  # such as `state:robot:joint_pos`, or empty where Isaac Lab did not write the export
    elements: list[str] | None
    entry: Section

    @property
    def key(self) -> str:
        return f"{self.model}/{self.name}"

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class LeappModel:
    """One ONNX file of the export."""

    name: str
    path: Path
    inputs: list[LeappTensor]
    outputs: list[LeappTensor]


@dataclass
class LeappExport:
    """The models in the order they run. `flow` and `feedback` give the output that feeds an input."""

    root: Section
    models: list[LeappModel] = field(default_factory=list)
    inputs: list[LeappTensor] = field(default_factory=list)  # from the robot
    outputs: list[LeappTensor] = field(default_factory=list)  # to the robot
    flow: dict[LeappTensor, LeappTensor] = field(default_factory=dict)  # within a tick
    feedback: dict[LeappTensor, LeappTensor] = field(default_factory=dict)  # from the tick before
    initial_values: Path | None = None
    rate: float | None = None
    todo: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_export(root: Section) -> LeappExport:
    export, folder = LeappExport(root), Path(root.origin).parent
    models, pipeline = root.child("models"), root.child("pipeline")
    settings = pipeline.child("configs", optional=True)
    if not 0 < len(models.data) <= MAX_MODELS:
        raise root.error("models", f"has {len(models.data)} entries. An export may have 1 to {MAX_MODELS}.")
    root.ignore("system information", because="LEAPP's runtime reads none of it")
    version = root.child("system information", optional=True).data.get("leapp config version", 1)
    if str(version).partition(".")[0] != "1":
        export.todo.append(
            f"{root.origin} has the config version {version}, and only 1.x is known. Check it."
        )
    export.models = [_model(str(name), models.child(name), folder) for name in models.data]
    export.rate = settings.get("frequency", Positive, None)
    if file := pipeline.get("initial_values", str, None):
        export.initial_values = folder / file
    _connect(pipeline, export)
    todo, export.warnings = root.ledger.report(root.origin)
    export.todo += todo
    return export


def _model(name: str, entry: Section, folder: Path) -> LeappModel:
    parameters = entry.child("parameters")
    parameters.ignore("opset_version", "torch_version", because="the model's file has its own")
    if (backend := parameters.get("backend", str)) != "onnx":
        raise parameters.error("backend", f"is {backend}. Export it again with one of LEAPP's ONNX backends.")
    if parameters.count("warp_segments", 0):
        raise parameters.error("warp_segments", "it needs Warp's runtime. Write those parts in torch.")
    path = folder / parameters.get("model_path", str)
    check_readable(path, MAX_BYTES)
    content = path.read_bytes()
    for algorithm in ("sha256", "md5"):
        digest = hashlib.new(algorithm, content, usedforsecurity=False).hexdigest()
        if parameters.get(f"{algorithm}sum", str).lower() != digest:
            raise parameters.error(
                f"{algorithm}sum", f"{path} is not the file that it describes. Copy the whole export again."
            )
    inputs, outputs = ([_tensor(name, each) for each in entry.items(side)] for side in ("inputs", "outputs"))
    return LeappModel(name, path, inputs, outputs)


def _tensor(model: str, entry: Section) -> LeappTensor:
    if "temporal_period_ms" in entry:
        raise entry.error(
            "temporal_period_ms",
            "a tensor with a time axis is not read. Export the bare model, and give `chunk`.",
        )
    entry.strict().ignore("type", because="LEAPP's runtime takes everything for a tensor")
    return LeappTensor(
        model,
        entry.get("name", str),
        entry.get("dtype", str),
        entry.get("shape", list[int]),
        entry.get("kind", str, ""),
        entry.get("isaaclab_connection", str, ""),
        element_names(entry),
        entry,
    )


def _connect(pipeline: Section, export: LeappExport) -> None:
    inputs = {tensor.key: tensor for model in export.models for tensor in model.inputs}
    outputs = {tensor.key: tensor for model in export.models for tensor in model.outputs}
    place = {model.name: number for number, model in enumerate(export.models)}

    def find(key: str, name: str, tensors: dict[str, LeappTensor]) -> LeappTensor:
        if name not in tensors:
            raise pipeline.error(key, f"no model has the tensor '{name}'. {suggest(name, tensors)}")
        return tensors[name]

    def lists(key: str) -> list[tuple[str, str]]:
        return [
            (head, item)
            for head, items in pipeline.get(key, dict[str, list[str]], {}).items()
            for item in items
        ]

    export.inputs = [find("inputs", f"{model}/{name}", inputs) for model, name in lists("inputs")]
    export.outputs = [find("outputs", f"{model}/{name}", outputs) for model, name in lists("outputs")]
    fed = list(export.inputs)
    for key, edges in (("data_flow", export.flow), ("feedback_flow", export.feedback)):
        for start, end in lists(key):
            source, target = find(key, start, outputs), find(key, end, inputs)
            # LEAPP's runtime reads both lists alike, and the models' order alone decides the tick.
            if (place[source.model] < place[target.model]) != (edges is export.flow):
                raise pipeline.error(
                    key, f"{start} to {end} contradicts the order of `models`. Export again."
                )
            if (source.shape, source.dtype) != (target.shape, target.dtype):
                raise pipeline.error(key, f"{start} and {end} differ in shape or type. Export again.")
            edges[target] = source
            fed.append(target)
    for tensor in inputs.values():
        if fed.count(tensor) != 1:
            raise pipeline.error(
                "inputs", f"{tensor.key} has {fed.count(tensor)} sources. Give it exactly one."
            )
