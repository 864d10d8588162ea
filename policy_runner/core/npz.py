"""NumPy archives from outside: no pickles, and a limit on the unpacked size."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy_runner.core.errors import InputError, one_line
from policy_runner.core.files import check_readable


def read_npz(path: Path, max_bytes: int) -> dict[str, NDArray[Any]]:
    check_readable(path, max_bytes)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > max_bytes:
                raise ValueError(f"it unpacks to more than the limit of {max_bytes} bytes")
        with np.load(path, allow_pickle=False) as arrays:
            return {name: np.asarray(arrays[name]) for name in arrays.files}
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, OSError, MemoryError) as error:
        raise InputError(
            f"{path}: not a readable .npz ({one_line(error)}). Copy or write it again."
        ) from None
