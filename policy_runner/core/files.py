"""Reading users' files with limits, and writing outputs whole or not at all."""

import fcntl
import logging
import os
import shutil
import tempfile
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from policy_runner.core.errors import InputError
from policy_runner.core.signals import signals_held

log = logging.getLogger(__name__)

DATA_DIR = Path(__file__).parent.parent / "data"
_LFS_POINTER = b"version https://git-lfs"
_claims: set[tuple[int, Path]] = set()  # the lock files that each thread holds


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
    check_writable(path, overwrite)
    with scratch_beside(path) as scratch:
        yield scratch / path.name
        _check_room(path, scratch)  # a writer in another process, such as ffmpeg, can fail unnoticed
        check_writable(path, overwrite)
        os.replace(scratch / path.name, path)


@contextmanager
def atomic_folder(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch folder to fill; it becomes `path` when the block ends without an error."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path}: is a file. Give the name of a folder.")
    check_writable(path, overwrite)
    with scratch_beside(path) as scratch:
        new, old = scratch / "new", scratch / "old"
        new.mkdir()
        yield new
        check_writable(path, overwrite)
        target = path.resolve()
        with signals_held():
            if target.exists():
                target.rename(old)
            try:
                new.rename(target)
            except OSError:
                if old.exists():
                    old.rename(target)
                raise


@contextmanager
def scratch_beside(path: Path, *, wait: bool = False) -> Iterator[Path]:
    """Claim `path`, and yield a hidden folder beside it: a rename is atomic only within one file system."""
    with claim(path, wait=wait), ExitStack() as stack:
        try:
            with signals_held():
                lock = _lock_file(path)
                scratch = Path(tempfile.mkdtemp(prefix=f"{lock.stem}-", dir=lock.parent))
                stack.callback(_remove, scratch)
            try:
                yield scratch
            except Exception:
                _check_room(path, scratch)  # each library has its own way to fail on a full disk
                raise
        except OSError as error:
            raise _unwritable(path, error.strerror or error) from None


@contextmanager
def claim(path: Path, *, wait: bool = False) -> Iterator[None]:
    """Be the only writer of `path`. If there is another, refuse or wait. A thread may claim a path again."""
    lock = _lock_file(path)
    if (mine := (threading.get_ident(), lock)) in _claims:
        yield
        return
    with ExitStack() as stack:
        try:
            for folder in reversed([folder for folder in lock.parents if not folder.exists()]):
                stack.callback(_remove_if_empty, folder)
            while not _take(lock, stack):
                if not wait:
                    raise InputError(
                        f"{path}: another command is writing it. Wait for that one, or choose another path."
                    )
                log.warning("%s: another command is writing it, so this one waits", path)
                with suppress(FileNotFoundError), lock.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_SH)
        except OSError as error:
            raise _unwritable(path, error.strerror or error) from None
        _claims.add(mine)
        stack.callback(_claims.discard, mine)
        yield


def _lock_file(path: Path) -> Path:
    target = path.resolve()
    return target.parent / f".partial-{zlib.crc32(os.fsencode(target.name)):08x}.lock"


def _take(lock: Path, stack: ExitStack) -> bool:
    """False if another writer has the lock. The kernel frees it however that one ends."""
    while True:
        with signals_held(), ExitStack() as attempt:
            lock.parent.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            attempt.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not os.path.samestat(os.fstat(descriptor), lock.stat()):
                    continue
            except BlockingIOError:
                return False
            except FileNotFoundError:  # its last holder removed it after we had opened it
                continue
            except OSError:  # some network file systems have no locks
                pass
            else:
                for stale in lock.parent.glob(f"{lock.stem}-*"):  # of a writer that was killed
                    _remove(stale)
            attempt.callback(lock.unlink, missing_ok=True)
            stack.push(attempt.pop_all())
            return True


def _check_room(path: Path, scratch: Path) -> None:
    disk = os.statvfs(scratch)
    if disk.f_blocks and not (disk.f_bavail if os.geteuid() else disk.f_bfree):
        raise _unwritable(path, "No space left on device") from None


def _unwritable(path: Path, cause: object) -> InputError:
    return InputError(f"{path}: cannot be written ({cause}). Check permissions and free space.")


def _remove(folder: Path) -> None:
    with signals_held():
        shutil.rmtree(folder, ignore_errors=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
