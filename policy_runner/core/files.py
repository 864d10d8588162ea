"""Reading users' files with limits, and writing outputs whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from policy_runner.core.errors import InputError

DATA_DIR = Path(__file__).parent.parent / "data"
_LFS_POINTER = b"version https://git-lfs"


def check_readable(path: Path, max_bytes: int | None = None) -> None:
    """Refuse a file that is missing, empty, too large or only a Git LFS pointer."""
    if not path.is_file():
        cause = "is not a regular file" if path.exists() else "no such file"
        raise InputError(f"{path}: {cause}. Check the path.")
    try:
        with path.open("rb") as file:
            head = file.read(len(_LFS_POINTER))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check its permissions.") from None
    if not head:
        raise InputError(f"{path}: the file is empty. Copy or save it again.")
    if head == _LFS_POINTER:
        raise InputError(f"{path}: a Git LFS pointer in row 1, not the file itself. Run `git lfs pull`.")
    size = path.stat().st_size
    if max_bytes is not None and size > max_bytes:
        raise InputError(f"{path}: {size} bytes is past the limit of {max_bytes}. Is it the right file?")


def read_text(path: Path, max_bytes: int) -> str:
    """A text file as editors save it: what its BOM says, else UTF-8, else Windows-1252; any line ending."""
    from bs4.dammit import UnicodeDammit  # not at the top: launch files import this module without it

    check_readable(path, max_bytes)
    # Mac Roman takes any byte, so the library never gets as far as a statistical guess.
    text = (
        UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252", "mac_roman"]).unicode_markup or ""
    )
    if "\0" in text:
        raise InputError(f"{path}: a binary file, where text was expected. Is it the right file?")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def check_writable(path: Path, overwrite: bool) -> None:
    """Refuse to replace anything unasked. An empty folder holds nothing to lose."""
    if not overwrite and path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path}: already exists. Choose another path, or pass --force to replace it.")


@contextmanager
def atomic_file(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path to write; it becomes `path` when the block ends without an error."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Give the name of a file.")
    with _scratch(path, overwrite) as scratch:
        yield scratch / path.name
        check_writable(path, overwrite)
        os.replace(scratch / path.name, path)


@contextmanager
def atomic_folder(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch folder to fill; it becomes `path` when the block ends without an error."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path}: is a file. Give the name of a folder.")
    with _scratch(path, overwrite) as scratch:
        new, old = scratch / "new", scratch / "old"
        new.mkdir()
        yield new
        check_writable(path, overwrite)
        target = path.resolve()
        if target.exists():
            target.rename(old)
        try:
            new.rename(target)
        except OSError:
            if old.exists():
                old.rename(target)
            raise


@contextmanager
def _scratch(path: Path, overwrite: bool) -> Iterator[Path]:
    """A hidden folder beside `path`: a rename is atomic only within one file system."""
    check_writable(path, overwrite)
    parent = path.resolve().parent
    scratch = None
    try:
        parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=parent))
        yield scratch
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror or error}). Check permissions and free space."
        ) from None
    finally:
        if scratch is not None:
            shutil.rmtree(scratch, ignore_errors=True)
