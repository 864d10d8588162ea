"""`--out`: the replayed commands as an .npz, written in flat memory and read back for `--against`."""

import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from policy_runner.core.errors import InputError
from policy_runner.core.npz import read_npz
from policy_runner.core.state import Array
from policy_runner.interfaces.interface import ROWS
from policy_runner.replay.replayers import TickResult

_BATCH = 1024
_MAX_BYTES = 4 << 30


class NpzWriter:
    """Each array is spooled to a file beside `path`. The archive holds no dates, so its bytes repeat."""

    def __init__(self, path: Path, names: Sequence[str], origin_ns: int, stack: ExitStack) -> None:
        self._path, self._names, self._origin = path, names, origin_ns
        self._spools = {
            key: stack.enter_context(tempfile.TemporaryFile(dir=path.parent))  # noqa: SIM115
            for key in ("t", "time_ns", *ROWS)
        }
        self._rows = np.zeros((5, _BATCH, len(names)), "<f8")
        self._times: list[int] = []
        self._count = 0

    def add(self, time_ns: int, rows: Array) -> None:
        self._rows[:, len(self._times)] = rows
        self._times.append(time_ns)
        if len(self._times) == _BATCH:
            self._spill()

    def finish(self) -> None:
        self._spill()
        with zipfile.ZipFile(self._path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            with archive.open("joint_names.npy", "w") as entry:
                npy.write_array(entry, np.array(self._names))
            for key, spool in self._spools.items():
                shape = (self._count, len(self._names)) if key in ROWS else (self._count,)
                header = {
                    "descr": "<i8" if key == "time_ns" else "<f8",
                    "fortran_order": False,
                    "shape": shape,
                }
                with archive.open(f"{key}.npy", "w", force_zip64=True) as entry:
                    npy.write_array_header_1_0(entry, header)
                    spool.seek(0)
                    shutil.copyfileobj(spool, entry)

    def _spill(self) -> None:
        times = np.array(self._times, "<i8")
        arrays = [((times - self._origin) / 1e9).astype("<f8"), times, *self._rows[:, : len(times)]]
        for spool, array in zip(self._spools.values(), arrays, strict=True):
            spool.write(array.tobytes())
        self._count, self._times = self._count + len(times), []


class EarlierOutput:
    """The rows of an earlier `--out`, in the order of `names`. Only `position` need be there."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        arrays = read_npz(path, _MAX_BYTES)
        if "position" not in arrays or "joint_names" not in arrays:
            raise InputError(f"{path}: it lacks `position` or `joint_names`. Give a file that --out wrote.")
        theirs = [str(name) for name in arrays["joint_names"].ravel()]
        if odd := sorted(set(theirs) ^ set(names)):
            raise InputError(
                f"{path}: it and the bundle differ in the joints {', '.join(odd)}. Write it again."
            )
        self._order = [theirs.index(name) for name in names]
        self._arrays = {row: arrays[key] for row, key in enumerate(ROWS) if key in arrays}
        self.count = len(np.atleast_1d(arrays["position"]))
        for row, array in self._arrays.items():
            if array.shape != (self.count, len(theirs)) or array.dtype.kind not in "fiu":
                raise InputError(f"{path}: {ROWS[row]} is not [ticks, joints] of numbers. Write it again.")
        self._known = np.zeros((5, len(names)), bool)
        self._known[list(self._arrays)] = True

    def row(self, tick: int) -> TickResult | None:
        if tick >= self.count:
            return None
        rows = np.full(self._known.shape, np.nan)
        for row, array in self._arrays.items():
            rows[row] = array[tick, self._order]
        return TickResult(rows, known=self._known)
