"""The errors that users see. Each message names the file, the key, the cause and the fix."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class PolicyRunnerError(Exception):
    """Root of all our errors. The commands print it without a traceback and exit with `exit_code`."""

    exit_code = 3


class CheckError(PolicyRunnerError):
    """The input was understood, and a check on it failed."""

    exit_code = 1


class InputError(PolicyRunnerError, ValueError):
    """A file, option or argument is wrong."""

    exit_code = 2


class InstallError(PolicyRunnerError):
    """This machine lacks something that the job needs."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a wrong one, or else lists them."""
    names = list(known)
    close = difflib.get_close_matches(name, names, n=1)
    if close:
        return f"Did you mean '{close[0]}'?"
    return f"Known: {', '.join(names) or 'none'}."


def one_line(error: object) -> str:
    """Another library's message, flattened to fit into one of ours."""
    return " ".join(str(error).split())


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InstallError(
            f"{module} cannot be imported ({one_line(error)}). "
            f"Install it from the policy_runner checkout: pip install '.[{extra}]'"
        ) from None
