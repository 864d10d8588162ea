"""Opening a model in onnxruntime, tuned for one small call each control period."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from policy_runner.core.errors import InputError, InstallError, one_line
from policy_runner.core.files import check_readable
from policy_runner.policy.inference import providers

log = logging.getLogger(__name__)

MAX_VALUES = 10_000_000  # in all of a model's inputs, and again in its outputs


@dataclass(frozen=True)
class Runtime:
    """How onnxruntime is to run a model."""

    threads: int = 1
    provider: str = "cpu"
    allow_fallback: bool = False  # take a slower provider where the one asked for does not start


def import_onnxruntime() -> Any:
    try:
        import onnxruntime
    except ImportError as error:
        raise InstallError(
            f"onnxruntime cannot be imported ({one_line(error)}). Install exactly one build of it: "
            "`pip install onnxruntime` for the CPU, `onnxruntime-gpu` for CUDA, or NVIDIA's wheel on a Jetson."
        ) from None
    return onnxruntime


def open_session(path: Path, runtime: Runtime, content: bytes | None = None) -> Any:
    """An `onnxruntime.InferenceSession`, or one line on why there is none. `content` stands in for the file."""
    ort = import_onnxruntime()
    check_readable(path)
    model = content or path
    choices = providers.candidates(runtime.provider, runtime.allow_fallback)
    refusals = []
    for provider in (choice for choice in choices if choice != "cpu"):
        try:
            session = open_gpu_session(model, runtime, provider)
            break
        except InstallError as error:
            refusals.append(str(error))
    else:
        try:  # also before a refusal: a broken model is not the GPU's fault
            session = _create(ort, model, runtime, [providers.CPU])
        except Exception as error:
            raise InputError(f"{path}: {_explain(ort, path, error)}") from None
        if "cpu" not in choices:
            raise InstallError(f"{refusals[0]} Or choose the provider `cpu` or `auto`, or allow a fallback.")
    if refusals:
        level = logging.INFO if runtime.provider == "auto" else logging.WARNING
        log.log(level, "%s %s runs on %s.", refusals[0], path.name, session.get_providers()[0])
    _check_sizes(path, "inputs", session.get_inputs())
    _check_sizes(path, "outputs", session.get_outputs())
    return session


def _check_sizes(path: Path, side: str, tensors: list[Any]) -> None:
    """A file of a hundred bytes can declare tensors that fill the memory."""
    sizes = [math.prod(n for n in each.shape if isinstance(n, int) and n > 0) for each in tensors]
    if sum(sizes) > MAX_VALUES:
        largest = tensors[sizes.index(max(sizes))]
        raise InputError(
            f"{path}: its {side} hold {sum(sizes):,} values ('{largest.name}' is {largest.shape}), which is past "
            f"the limit of {MAX_VALUES:,}. Export it for a batch of one. Is it the right file?"
        )


def open_gpu_session(model: Path | bytes, runtime: Runtime, provider: str, graphs: bool = False) -> Any:
    """Raises InstallError unless the session really got `provider`: onnxruntime alone would take the CPU."""
    ort = import_onnxruntime()
    if not (cause := providers.prepare(ort, provider)):
        try:
            session = _create(
                ort, model, runtime, providers.provider_list(ort.__version__, provider, model, graphs)
            )
        except Exception as error:
            cause = f"{one_line(error)[-300:]} Check that `nvidia-smi` lists a GPU"
        else:
            if (got := session.get_providers()[0]) == providers.NAMES[provider]:
                return session
            cause = f"onnxruntime gave {got} in its place. Check that `nvidia-smi` lists a GPU"
    raise InstallError(f"provider: {provider} does not start: {cause}.")


def _create(ort: Any, model: Path | bytes, runtime: Runtime, provider_list: list[Any]) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = runtime.threads
    options.inter_op_num_threads = 1
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 4  # failures arrive as exceptions, which we word ourselves
    # Spinning threads would burn a core between ticks.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.inter_op.allow_spinning", "0")
    source = model if isinstance(model, bytes) else str(model)
    session = ort.InferenceSession(source, options, providers=provider_list, enable_fallback=0)
    session.disable_fallback()  # or a failed run would move the model to the CPU unasked
    return session


def _explain(ort: Any, path: Path, error: Exception) -> str:
    import onnx  # tens of megabytes that a healthy node does without

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except Exception:  # protobuf's error class differs between its implementations
        return "not an ONNX model, or cut short. Copy it again; for a checkpoint, run policy-export on it."
    entries = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
    files = {entry.value for entry in entries if entry.key == "location"}
    if missing := sorted(name for name in files if not (path.parent / name).is_file()):
        return f"its weights are in {', '.join(missing)}, which is missing. Copy that file next to the model."
    return (
        f"onnxruntime {ort.__version__} cannot load it ({one_line(error)}). If its IR version {model.ir_version} "
        "or its opset is too new, update onnxruntime or export with an older opset. Otherwise, export it again."
    )
