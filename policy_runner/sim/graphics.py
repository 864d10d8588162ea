"""What this machine can draw on. MuJoCo fixes its OpenGL backend on import, so this must not import it."""

import ctypes.util
import os
import sys


def has_display() -> bool:
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def choose_offscreen_backend() -> None:
    """Let a machine without a display render video, unless MUJOCO_GL already says how."""
    if sys.platform == "linux" and not has_display() and "MUJOCO_GL" not in os.environ:
        for backend, library in (("osmesa", "OSMesa"), ("egl", "EGL")):
            if ctypes.util.find_library(library):
                os.environ["MUJOCO_GL"] = backend
                return
