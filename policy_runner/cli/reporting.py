"""What every command shares: exit codes, errors without tracebacks, and `--json`."""

import errno
import json
import logging
import math
import os
import signal
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, NoReturn

import typer
from rich.console import Console
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from policy_runner.core.errors import InputError, PolicyRunnerError, one_line, printable
from policy_runner.core.signals import Interruption, let_signals_in

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]
ForceFlag = Annotated[bool, typer.Option("--force", help="Replace existing output.")]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_READER_LEFT = 128 + signal.SIGPIPE  # as a shell reports `cat file | head`


class _PlainConsole(Console):
    """Names from users' files stay text: it reads no markup, and spells out control characters."""

    def __init__(self, stderr: bool) -> None:
        super().__init__(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def render_str(self, text: str, **options: Any) -> Text:
        # Before the text is measured, so that tables stay aligned. Only styled text may break its line.
        return super().render_str(printable(text), **options)

    def render(self, *arguments: Any, **options: Any) -> Iterable[Segment]:
        # For what came as styled text.
        for segment in super().render(*arguments, **options):
            yield segment if segment.control else segment._replace(text=printable(segment.text, keep="\n"))


class _PlainFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


console, error_console = _PlainConsole(stderr=False), _PlainConsole(stderr=True)


def new_app(**settings: Any) -> typer.Typer:
    return typer.Typer(
        add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, **settings
    )


def new_table(title: str, *columns: str) -> Table:
    table = Table(title=title, title_justify="left", title_style="bold", box=None, header_style="dim")
    for column in columns:
        table.add_column(column, overflow="fold")
    return table


def print_json(result: Mapping[str, Any]) -> None:
    """Strict JSON: numbers that are not finite become null."""
    print(json.dumps(_plain(result), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def run(app: typer.Typer) -> NoReturn:
    """Run a command and exit: 0, 1 for a failed check, 2 for bad input, 3 for a fault of ours, 130 on Ctrl-C."""
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter("%(levelname)s: %(message)s"))
    logging.addLevelName(logging.WARNING, "warning")
    logging.basicConfig(handlers=[handler])
    interruption, message, exit_code = Interruption(), "", 0
    try:
        try:
            let_signals_in()
            exit_code = app(standalone_mode=False) or 0
            print(end="", flush=True)  # which also copes with a closed standard output
        finally:
            interruption.close()
    except (KeyboardInterrupt, typer.Abort):
        interruption.number = interruption.number or signal.SIGINT
    except BrokenPipeError:
        exit_code = _READER_LEFT
    except SystemExit as error:  # typer and rich answer a broken pipe with 1, which here is a failed check
        if not isinstance(error.__context__, BrokenPipeError):
            raise
        exit_code = _READER_LEFT
    except Exception as error:
        sys.unraisablehook = lambda _: None  # a library's finaliser may repeat the write that failed
        if not interruption.number:  # else it is what the signal did to a library or a child process
            message, exit_code = _explain(error)
    if number := interruption.number:
        message = f"stopped by {signal.Signals(number).name}"
        exit_code = 128 + number if number == signal.SIGINT else InputError.exit_code
    if message:
        _report(message, exit_code, quiet=number == signal.SIGINT)
    _flush_or_drop()
    sys.exit(exit_code)


def _explain(error: Exception) -> tuple[str, int]:
    if isinstance(error, PolicyRunnerError):
        return str(error), error.exit_code
    if hasattr(error, "format_message"):  # a usage error; typer has moved their classes between releases
        return f"{error.format_message()} (see --help)", InputError.exit_code
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        what = error.filename or "standard output or a file in TMPDIR"
        return f"{what}: cannot be written ({error.strerror}). Free some space.", InputError.exit_code
    if os.environ.get("POLICY_RUNNER_DEBUG"):
        raise error
    return (
        f"internal fault ({type(error).__name__}: {one_line(error)}). "
        "Please report it; POLICY_RUNNER_DEBUG=1 prints the traceback.",
        PolicyRunnerError.exit_code,
    )


def _report(message: str, exit_code: int, quiet: bool) -> None:
    """Either stream may be on the full disk, or on a terminal that has hung up."""
    with suppress(OSError):
        if "--json" in sys.argv[1:]:
            print_json({"error": message, "exit_code": exit_code})
    with suppress(OSError):
        if not quiet:
            error_console.print(f"error: {message}")


def _flush_or_drop() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try again on its way out, complain, and change the exit code
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
