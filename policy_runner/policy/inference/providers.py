"""Execution providers: what each choice tries, with which options, and why one does not start."""

import hashlib
import os
from pathlib import Path
from typing import Any

from policy_runner.core.errors import InputError, suggest
from policy_runner.policy.inference import cuda_libraries

NAMES = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}
CPU = NAMES["cpu"]
# In order of preference. `auto` leaves out TensorRT, whose first start can take minutes.
_CANDIDATES = {
    "cpu": ("cpu",),
    "cuda": ("cuda", "cpu"),
    "tensorrt": ("tensorrt", "cuda", "cpu"),
    "auto": ("cuda", "cpu"),
}


def candidates(choice: str, allow_fallback: bool) -> tuple[str, ...]:
    if choice not in _CANDIDATES:
        raise InputError(f"provider: '{choice}' is not one of the choices. {suggest(choice, _CANDIDATES)}")
    return _CANDIDATES[choice] if allow_fallback or choice == "auto" else (choice,)


def prepare(ort: Any, provider: str) -> str:
    """Load a GPU provider's libraries. Returns why it cannot start, or "" if it is worth a try."""
    if NAMES[provider] not in ort.get_available_providers():
        return (
            f"this onnxruntime {ort.__version__} was built without it. "
            "Uninstall onnxruntime, then install onnxruntime-gpu (on a Jetson, NVIDIA's wheel)"
        )
    if tuple(map(int, ort.__version__.split(".")[:2])) < (1, 18):
        return (
            f"onnxruntime {ort.__version__} cannot turn TF32 off, which rounds products to three digits. "
            "Install onnxruntime-gpu 1.18 or later"
        )
    folder = Path(ort.__file__).parent / "capi"
    missing = {
        name: None
        for part in dict.fromkeys(("cuda", provider))
        for name in cuda_libraries.preload(folder / f"libonnxruntime_providers_{part}.so")
    }
    if not missing:
        return ""
    fixes = ["NVIDIA's driver"] if cuda_libraries.DRIVER in missing else []
    if missing.keys() - {cuda_libraries.DRIVER}:
        tensorrt = " and the TensorRT that it was built for" if provider == "tensorrt" else ""
        fixes.append(f"the libraries (pip install 'onnxruntime-gpu[cuda,cudnn]'){tensorrt}")
    return f"{', '.join(missing)} cannot be loaded. Install {', and '.join(fixes)}"


def provider_list(version: str, provider: str, model: Path | bytes, graphs: bool) -> list[Any]:
    """For `InferenceSession`. With `graphs`, the first runs are recorded as a CUDA graph, and later ones replay it."""
    # TF32's 10-bit mantissa would fail every self-test.
    cuda = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}
    if provider == "cuda":
        return [(NAMES["cuda"], {**cuda, "enable_cuda_graph": str(int(graphs))}), CPU]
    tensorrt = {"trt_fp16_enable": "False", "trt_cuda_graph_enable": str(graphs)}
    if cache := engine_cache(version, model):
        tensorrt |= {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(cache)}
    return [(NAMES["tensorrt"], tensorrt), (NAMES["cuda"], cuda), CPU]


def engine_cache(version: str, model: Path | bytes) -> Path | None:
    """A folder for this model alone, or None where none can be made.

    onnxruntime names an engine after the graph, not the weights, so a shared folder could serve an old policy.
    """
    digest = hashlib.sha256()
    if isinstance(model, bytes):
        digest.update(model)
    else:
        for path in sorted(model.parent.iterdir()):
            if path.name.startswith(model.stem) and path.is_file():  # with its external weights
                digest.update(path.read_bytes())
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    folder = home / "policy_runner" / "tensorrt" / f"{version}-{digest.hexdigest()[:24]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder
