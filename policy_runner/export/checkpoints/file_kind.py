"""What a model file is, by its content. No torch here."""

import zipfile
import zlib
from pathlib import Path
from typing import Literal

from policy_runner.core.errors import InputError, one_line

FileKind = Literal["torch", "torchscript", "sb3", "pickle", "onnx", "damaged zip", "other"]

MAX_BYTES = 2 << 30  # also the most that one ONNX file can hold
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)
_OLD_TORCH_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")


def is_torch_data(head: bytes) -> bool:
    """Whether these first bytes are those of torch.save, in its zip or its older form."""
    return head.startswith(b"PK") or (head.startswith(b"\x80") and _OLD_TORCH_MAGIC in head[:32])


def file_kind(path: Path) -> FileKind:
    try:
        with path.open("rb") as file:
            head = file.read(32)
    except OSError:
        return "other"
    if head.startswith(b"PK"):
        try:
            with zipfile.ZipFile(path) as archive:
                names = archive.namelist()
        except ZIP_ERRORS:
            return "damaged zip"
        inner = {name.partition("/")[2] for name in names}
        if "data.pkl" in inner:
            return "torchscript" if "constants.pkl" in inner else "torch"
        return "sb3" if {"policy.pth", "data"} <= set(names) else "other"
    if is_torch_data(head):
        return "torch"
    if head.startswith(b"\x80"):
        return "pickle"
    return "onnx" if head.startswith(b"\x08") else "other"  # the tag of ir_version


def check_archive(path: Path) -> None:
    """torch skips the checksums, so a flipped bit would load as a wrong weight."""
    try:
        with zipfile.ZipFile(path) as opened:
            if sum(entry.file_size for entry in opened.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES} bytes")
            for entry in opened.infolist():
                if entry.CRC:  # torch can be told to write none
                    with opened.open(entry) as member:
                        while member.read(1 << 20):
                            pass
    except ZIP_ERRORS as error:
        raise damaged(path, error) from None


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path}: truncated or damaged ({one_line(cause)[:200]}). Copy or save it again.")
