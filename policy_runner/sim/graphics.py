"""What this machine can draw on. MuJoCo fixes its OpenGL backend on import, so choose that first."""

import ctypes.util
import os
import sys

from policy_runner.core.errors import require
from policy_runner.core.signals import signals_held


def has_display() -> bool:
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def choose_offscreen_backend() -> None:
    """Let a machine without a display render video, unless MUJOCO_GL already says how."""
    if sys.platform == "linux" and not has_display() and "MUJOCO_GL" not in os.environ:
        for backend, library in (("osmesa", "OSMesa"), ("egl", "EGL")):
            if ctypes.util.find_library(library):
                os.environ["MUJOCO_GL"] = backend
                return


def import_mujoco() -> None:
    """glfw, which comes with it, starts a second Python, where a Ctrl-C would print a traceback."""
    with signals_held():
        require("mujoco", "sim")
