"""Trained policies to bundles. No other package imports torch, and this one only when it is needed."""

from typing import TYPE_CHECKING, Any

from policy_runner.core.errors import require

if TYPE_CHECKING:
    from policy_runner.export.live import export_policy_as_jit, export_policy_as_onnx, export_policy_as_pkl

__all__ = ["export_policy_as_jit", "export_policy_as_onnx", "export_policy_as_pkl"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require("torch", "export")
    from policy_runner.export import live

    return getattr(live, name)
