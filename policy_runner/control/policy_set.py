"""Loading the policies that one Supervisor switches between."""

from collections.abc import Callable, Sequence
from pathlib import Path

from policy_runner.bundle.folder import CONTRACT_FILE
from policy_runner.core.errors import InputError
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.loading import load_policy


def load_policies(
    paths: Sequence[str | Path], load: Callable[[Path], LoadedPolicy] = load_policy
) -> dict[str, LoadedPolicy]:
    """Each policy under the name of its folder, in the order given."""
    policies: dict[str, LoadedPolicy] = {}
    for path in map(Path, paths):
        name = (path.parent if path.name == CONTRACT_FILE else path).expanduser().absolute().name
        if name in policies:
            raise InputError(
                f"{path}: a second policy named '{name}'. Give each bundle's folder its own name."
            )
        policies[name] = load(path)
    return policies
