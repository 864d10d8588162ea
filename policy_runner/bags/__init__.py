"""Reading and writing bags, without ROS."""

import importlib
from typing import Any

__all__ = ["assert_replays"]


def __getattr__(name: str) -> Any:
    """`assert_replays` is public under this name. Replay builds on this package, so it loads on first use."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module("policy_runner.replay.testing").assert_replays
