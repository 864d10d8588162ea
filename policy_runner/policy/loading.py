"""From a path to a checked, warmed-up LoadedPolicy."""

import logging
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name

from policy_runner.bundle.folder import CONTRACT_FILE, Bundle, load_bundle
from policy_runner.core.errors import InputError
from policy_runner.policy.inference.runtime import Runtime
from policy_runner.policy.inference.threads import candidate_threads, default_threads, fastest, usable_cpus
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.plugins import RELEASE_READER
from policy_runner.policy.run_selftest import check_kept_runs
from policy_runner.policy.timing import time_policy

log = logging.getLogger(__name__)

_TIMING_SECONDS = 0.4


def open_bundle(path: str | Path) -> Bundle:
    """A bundle, or a SONIC release folder as one."""
    folder = Path(path).expanduser()
    if folder.exists() and folder.name != CONTRACT_FILE and not (folder / CONTRACT_FILE).exists():
        return resolve_name(RELEASE_READER)(folder) or load_bundle(path)
    return load_bundle(path)


def threads_by_size(bundle: Bundle) -> int:
    files = [file for model in bundle.contract.models for file in bundle.folder.glob(f"{model.file}*")]
    return default_threads(sum(file.stat().st_size for file in files if file.is_file()))


def load_policy(
    path: str | Path,
    threads: int | str = 0,
    provider: str = "cpu",
    *,
    allow_fallback: bool = False,
    replay_runs: bool = True,
) -> LoadedPolicy:
    """`threads` is a count, 0 to go by the models' size, or "auto" to time the candidates.

    Without `replay_runs`, the contract is not checked against the runs that the bundle keeps.
    """
    bundle = open_bundle(path)

    def load(count: int) -> LoadedPolicy:
        return LoadedPolicy(bundle, Runtime(count, provider, allow_fallback))

    if threads == "auto":
        timings = {n: time_policy(load(n), _TIMING_SECONDS, models_only=True) for n in candidate_threads()}
        count = fastest(timings)
        medians = ", ".join(f"{n}: {statistics.median(times) * 1e3:.2f} ms" for n, times in timings.items())
        log.info("threads: auto chose %d (%s)", count, medians)
    elif not str(threads).isdecimal():
        raise InputError(
            f"threads: {threads!r} is not a count. Give a whole number, 0 for the default, or auto."
        )
    elif int(threads) == 0:
        count = threads_by_size(bundle)
    else:
        count = min(int(threads), usable_cpus())
        if count < int(threads):
            log.warning(
                "threads: %s asked for, but this process has %d CPUs; using %d", threads, count, count
            )
    policy = load(count)
    if replay_runs:
        check_kept_runs(policy)
    return policy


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
