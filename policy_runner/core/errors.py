"""The errors that users see. Each message names the file, the key, the cause and the fix."""

import importlib
import re
from collections.abc import Iterable
from types import ModuleType

# Control characters, those that reorder or break a line, and the bytes of a file name that are not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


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
    import difflib  # not at the top: a node imports this module before it has its signal handlers

    names = list(known)
    close = difflib.get_close_matches(name, names, n=1)
    if close:
        return f"Did you mean '{close[0]}'?"
    return f"Known: {', '.join(names) or 'none'}."


def one_line(error: object) -> str:
    """Another library's message, flattened to fit into one of ours."""
    return " ".join(str(error).split())


def printable(text: str, keep: str = "") -> str:
    """For a terminal: what it would obey is spelt out, as in `\\x1b`, but for the characters in `keep`."""
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InstallError(
            f"{module} cannot be imported ({one_line(error)}). "
            f"Install it from the policy_runner checkout: pip install '.[{extra}]'"
        ) from None
