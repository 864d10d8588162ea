"""Loading the policies that one Supervisor switches between."""

from collections.abc import Callable, Sequence
from pathlib import Path

from policy_runner.bundle.folder import CONTRACT_FILE
from policy_runner.control.engine import Engine
from policy_runner.control.loading import load_engine
from policy_runner.core.errors import InputError


def load_engines(
    paths: Sequence[str | Path], load: Callable[[Path], Engine] = load_engine
) -> dict[str, Engine]:
    """Each policy under the name of its folder, in the order given."""
    engines: dict[str, Engine] = {}
    for path in map(Path, paths):
        name = (path.parent if path.name == CONTRACT_FILE else path).expanduser().absolute().name
        if name in engines:
            raise InputError(
                f"{path}: a second policy named '{name}'. Give each bundle's folder its own name."
            )
        engines[name] = load(path)
    return engines
