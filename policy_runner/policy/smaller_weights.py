"""How long a policy would take on this machine with each form of smaller weights."""

import logging
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from policy_runner.bundle.selftest import SELFTEST_FILE
from policy_runner.core.errors import InputError
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.loading import threads_by_size
from policy_runner.policy.timing import time_policy

log = logging.getLogger(__name__)


def time_smaller_weights(policy: LoadedPolicy, seconds: float, by_size: bool) -> dict[str, list[float]]:
    """Seconds for each step, by form, the more exact first. Empty for a model with no large float32 layers.

    With `by_size`, each form gets the threads that it would get by default, which may be fewer than `policy` has.
    """
    from policy_runner.policy.inference.weights import FORMS, LARGE, write_weights  # imports onnx

    source, timings = policy.bundle.folder, {}
    files = [model.file for model in policy.bundle.contract.models if not model.quantised]
    with tempfile.TemporaryDirectory() as scratch:
        copy = replace(policy.bundle, folder=Path(scratch, "bundle"))
        shutil.copytree(source, copy.folder, ignore=_not_copied, copy_function=shutil.copyfile)
        for form in FORMS:
            try:
                if sum(write_weights(source / file, copy.folder / file, form) for file in files) >= LARGE:
                    threads = threads_by_size(copy) if by_size else policy.runtime.threads
                    smaller = LoadedPolicy(copy, replace(policy.runtime, threads=threads))
                    timings[form] = time_policy(smaller, seconds)
            except InputError as error:
                log.warning("--weights %s cannot be tried: %s", form, error)
    return timings


def _not_copied(folder: str, names: list[str]) -> list[str]:
    """The self-test, which the smaller weights would fail, and links that lead nowhere."""
    return [name for name in names if name == SELFTEST_FILE or not Path(folder, name).exists()]
