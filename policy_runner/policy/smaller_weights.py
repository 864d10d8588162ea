"""How long a policy would take on this machine with each form of smaller weights."""

import logging
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from policy_runner.bundle.selftest import SELFTEST_FILE
from policy_runner.core.errors import InputError
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.timing import time_policy

log = logging.getLogger(__name__)


def time_smaller_weights(policy: LoadedPolicy, seconds: float) -> dict[str, list[float]]:
    """Seconds for each step, by form, the more exact first. Empty for a model with no large float32 layers."""
    from policy_runner.policy.inference.weights import FORMS, LARGE, write_weights  # imports onnx

    bundle, timings = policy.bundle, {}
    files = [model.file for model in bundle.contract.models if not model.quantised]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "bundle")
        shutil.copytree(
            bundle.folder, folder, ignore=shutil.ignore_patterns(SELFTEST_FILE), copy_function=shutil.copyfile
        )
        for form in FORMS:
            try:
                if sum(write_weights(bundle.folder / file, folder / file, form) for file in files) >= LARGE:
                    timings[form] = time_policy(
                        LoadedPolicy(replace(bundle, folder=folder), policy.runtime), seconds
                    )
            except InputError as error:
                log.warning("--weights %s cannot be tried: %s", form, error)
    return timings
