"""Where recordings go, what they are called, and which old ones make room."""

import contextlib
import os
import re
from datetime import datetime
from pathlib import Path

from policy_runner.bags.locate import METADATA_FILE

_FLIGHT_NAME = re.compile(r"flight-\d{8}-\d{6}-\d{6}-(fault|save|exit|crash)")


def default_folder() -> Path:
    return Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser() / "policy_runner"


def flight_name(reason: str) -> str:
    return f"flight-{_now()}-{reason}"


def run_folder(given: Path) -> Path:
    """The folder itself if it is new or empty, and otherwise a new one in it."""
    with contextlib.suppress(OSError):
        if any(given.iterdir()):
            return given / f"run-{_now()}"
    return given


def prune(newest: Path, keep: int, max_bytes: float) -> None:
    """Delete the oldest flight recordings beside `newest`. One that was renamed or added to stays."""
    count = size = 0
    # The newest by name need not be `newest`: a robot's clock may start in the past.
    for folder in sorted(newest.parent.iterdir(), key=lambda path: (path == newest, path.name), reverse=True):
        with contextlib.suppress(OSError):  # another node may be pruning too
            files = [folder / f"{folder.name}_0.mcap", folder / METADATA_FILE]
            ours = _FLIGHT_NAME.fullmatch(folder.name) and not folder.is_symlink()
            if not ours or set(folder.iterdir()) != set(files):
                continue
            count, size = count + 1, size + sum(file.stat().st_size for file in files)
            if folder != newest and (count > keep or size > max_bytes):
                for file in files:
                    file.unlink()
                folder.rmdir()


def _now() -> str:
    return datetime.now().strftime("%Y%m%d-%H%M%S-%f")
