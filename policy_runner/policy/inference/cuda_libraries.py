"""Loading the CUDA libraries that pip installed, so that onnxruntime finds them without LD_LIBRARY_PATH.

Only the exact versions that the provider was linked against are loaded, and their symbols stay local. A torch
built for another CUDA so keeps its own. `onnxruntime.preload_dlls` cannot stand in: it came with 1.21, looks only
beside onnxruntime, loads no TensorRT, checks no driver, and prints what is missing instead of returning it.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Sequence
from pathlib import Path

DRIVER = "libcuda.so.1"
# CUDA 12 has a folder for each library (nvidia/cublas/lib), CUDA 13 one for all (nvidia/cu13/lib).
_PIP_FOLDERS = ("nvidia/*/lib", "tensorrt_libs")
# Newer providers open these by name when a model needs them.
_OPENED_LATER = ("libcudnn.so.9", "libnvrtc.so.{cuda}")
_DYNAMIC_SECTION, _NEEDED = 6, 1

_loaded: dict[str, ctypes.CDLL] = {}


def preload(provider_library: Path) -> list[str]:
    """Load what that library needs. Returns the names that are nowhere to be had."""
    needed = [name for name in needed_libraries(provider_library) if name.startswith(("libcu", "libnv"))]
    cuda = next((name.rpartition(".")[2] for name in needed if name.startswith("libcudart.so.")), "")
    # One of them may need another that comes later in the list, so repeat while that helps.
    waiting = [*needed, *(name.format(cuda=cuda) for name in _OPENED_LATER)] if needed else []
    while len(failed := [name for name in waiting if not _load(name, _pip_copies(name, cuda))]) < len(
        waiting
    ):
        waiting = failed
    return [name for name in needed if name in waiting and not _open(name, os.RTLD_LOCAL)]


def _pip_copies(name: str, cuda: str) -> list[Path]:
    """A few libraries have one name in every CUDA, so the folder of the provider's own comes first."""
    roots = [Path(entry) for entry in sys.path if entry]
    copies = [path for root in roots for folder in _PIP_FOLDERS for path in root.glob(f"{folder}/{name}")]
    return sorted(copies, key=lambda path: (path.parts[-3] != f"cu{cuda}", path.parts[-3][2:].isdigit()))


def _load(name: str, copies: Sequence[Path]) -> bool:
    """A copy that the process already has, such as torch's, wins."""
    return _open(name, os.RTLD_NOLOAD) or any(_open(str(path), os.RTLD_LOCAL) for path in copies)


def _open(name: str, mode: int) -> bool:
    try:
        _loaded[name] = ctypes.CDLL(name, mode)
    except OSError:
        return False
    return True


def needed_libraries(path: Path) -> list[str]:
    """The names that a 64-bit ELF library is linked against; none for any other file."""
    try:
        with path.open("rb") as file:

            def read(offset: int, size: int) -> bytes:
                file.seek(offset)
                return file.read(size)

            header = read(0, 64)
            if header[:6] != b"\x7fELF\x02\x01":
                return []
            table, entry_size, count = struct.unpack_from("<Q10xHH", header, 40)
            # (type, offset, size, the section that holds its text)
            sections = [struct.unpack("<4xI16xQQI", read(table + i * entry_size, 44)) for i in range(count)]
            _, offset, size, link = next(section for section in sections if section[0] == _DYNAMIC_SECTION)
            return [
                read(sections[link][1] + value, 256).partition(b"\0")[0].decode()
                for tag, value in struct.iter_unpack("<qQ", read(offset, size))
                if tag == _NEEDED
            ]
    except (OSError, struct.error, StopIteration):
        return []
