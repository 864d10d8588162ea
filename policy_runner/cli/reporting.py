"""What every command shares: exit codes, errors without tracebacks, and `--json`."""

import json
import logging
import math
import os
import sys
from collections.abc import Mapping
from typing import Annotated, Any, NoReturn

import typer
from rich.console import Console
from rich.table import Table

from policy_runner.core.errors import InputError, PolicyRunnerError, one_line

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]
ForceFlag = Annotated[bool, typer.Option("--force", help="Replace existing output.")]

# No markup: names from users' files stay text.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
error_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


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
    """Run a command and exit: 0, 1 for a failed check, 2 for bad input, 3 for a fault of ours."""
    logging.addLevelName(logging.WARNING, "warning")
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        sys.exit(app(standalone_mode=False) or 0)
    except PolicyRunnerError as error:
        _fail(str(error), error.exit_code)
    except (KeyboardInterrupt, typer.Abort):
        _fail("interrupted", 130)
    except Exception as error:
        if hasattr(error, "format_message"):  # a usage error; typer has moved their classes between releases
            _fail(f"{error.format_message()} (see --help)", InputError.exit_code)
        if os.environ.get("POLICY_RUNNER_DEBUG"):
            raise
        _fail(
            f"internal fault ({type(error).__name__}: {one_line(error)}). "
            "Please report it; POLICY_RUNNER_DEBUG=1 prints the traceback.",
            PolicyRunnerError.exit_code,
        )


def _fail(message: str, exit_code: int) -> NoReturn:
    if "--json" in sys.argv[1:]:
        print_json({"error": message, "exit_code": exit_code})
    error_console.print(f"error: {message}")
    sys.exit(exit_code)
