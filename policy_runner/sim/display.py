"""Watching a simulation: the MuJoCo viewer with keyboard driving, or a video file."""

import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import mujoco

from policy_runner.core import rotations
from policy_runner.core.errors import InputError, InstallError, one_line, require
from policy_runner.core.files import atomic_file
from policy_runner.sim.graphics import has_display
from policy_runner.sim.robot import SimRobot
from policy_runner.sim.scenario import Scenario

# GLFW key: the change of (vx, vy, wz). Letters are taken by the viewer itself.
_KEYS = {
    265: (0.1, 0, 0),
    264: (-0.1, 0, 0),
    263: (0, 0, 0.1),
    262: (0, 0, -0.1),
    266: (0, 0.1, 0),
    267: (0, -0.1, 0),
}
_STOP_KEY = 32
_VIDEO_SIZES = {".mp4": (1280, 720), ".gif": (480, 270)}


class Display:
    """Something that shows the simulation, at its own frame rate."""

    closed = False
    command: Sequence[float] | None = None  # once somebody drives
    frames_per_second = 50.0
    _next_frame = 0.0

    def show(self, now: float, mode: str) -> None:
        if now >= self._next_frame - 1e-9:
            self._next_frame += 1.0 / self.frames_per_second
            self.draw(mode)

    def draw(self, mode: str) -> None:
        raise NotImplementedError


class Viewer(Display):
    """MuJoCo's window, whose keys set the command."""

    def __init__(self, robot: SimRobot, stack: ExitStack) -> None:
        if sys.platform == "linux" and not has_display():
            raise InputError("viewer: there is no display. Leave it out, or write a video.")
        import mujoco.viewer

        self._window = mujoco.viewer.launch_passive(
            robot.model, robot.data, key_callback=self._press, show_left_ui=False, show_right_ui=False
        )
        stack.callback(time.sleep, 0.3)  # its thread must let go of the window before Python exits
        stack.callback(self._window.close)
        _follow(self._window.cam, robot)

    def draw(self, mode: str) -> None:
        self.closed = not self._window.is_running()
        if not self.closed:
            self._window.sync()

    def _press(self, key: int) -> None:
        if key == _STOP_KEY:
            self.command = (0.0, 0.0, 0.0)
        elif key in _KEYS:
            self.command = [
                round(a + b, 3) for a, b in zip(self.command or (0, 0, 0), _KEYS[key], strict=True)
            ]


class Video(Display):
    """A video file of the run."""

    def __init__(self, robot: SimRobot, path: Path, stack: ExitStack) -> None:
        width, height = _VIDEO_SIZES[check_video_name(path)]
        gif = path.suffix.lower() == ".gif"
        self.frames_per_second = 12.5 if gif else 25.0
        view = robot.model.vis.global_
        view.offwidth, view.offheight = max(view.offwidth, width), max(view.offheight, height)
        try:
            self._renderer = mujoco.Renderer(robot.model, height, width)
        except Exception as error:
            raise InstallError(
                f"video: MuJoCo cannot render here ({one_line(error)}). On Debian or Ubuntu: apt install libosmesa6"
            ) from None
        stack.callback(self._renderer.close)
        # The commands have refused an existing file by now, or were told to replace it.
        scratch = stack.enter_context(atomic_file(path, overwrite=True))
        timing = (
            {"duration": 1000 / self.frames_per_second, "loop": 0} if gif else {"fps": self.frames_per_second}
        )
        self._writer = stack.enter_context(require("imageio.v2", "sim").get_writer(scratch, **timing))
        self._robot = robot
        self._camera = mujoco.MjvCamera()
        _follow(self._camera, robot)

    def draw(self, mode: str) -> None:
        if mode != "passive":
            self._renderer.update_scene(self._robot.data, self._camera)
            self._writer.append_data(self._renderer.render())


def check_video_name(path: Path) -> str:
    if path.suffix.lower() not in _VIDEO_SIZES:
        raise InputError(f"{path}: a video's name must end in {' or '.join(_VIDEO_SIZES)}.")
    return path.suffix.lower()


def open_displays(scenario: Scenario, robot: SimRobot, stack: ExitStack) -> list[Display]:
    displays: list[Display] = []
    if scenario.video:
        displays.append(Video(robot, Path(scenario.video).expanduser(), stack))
    if scenario.viewer:
        displays.append(Viewer(robot, stack))
    return displays


def _follow(camera: Any, robot: SimRobot) -> None:
    camera.type, camera.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, robot.base.body
    camera.distance, camera.elevation = max(1.35, 3.4 * robot.standing_height), -16.0
    camera.azimuth = 130.0 + 57.3 * rotations.to_euler(robot.orientation)[2]
