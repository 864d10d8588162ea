"""The features of the policy node."""

import importlib
import pkgutil

from policy_runner.ros import features
from policy_runner.ros.feature import Feature

for _module in pkgutil.iter_modules(features.__path__):
    importlib.import_module(f"{features.__name__}.{_module.name}")

FEATURES: list[type[Feature]] = Feature.__subclasses__()
