"""`policy-runner`. Each command imports its heavy dependencies only when it runs."""

import importlib
import importlib.util
from typing import NoReturn

from policy_runner.cli.reporting import new_app, run

app = new_app(help="Run, check and time trained policies.")
for _name in ("demo", "inspect", "sim", "bench", "replay", "doctor", "dataset"):
    if importlib.util.find_spec(f"policy_runner.cli.{_name}"):
        app.command()(getattr(importlib.import_module(f"policy_runner.cli.{_name}"), _name))


def main() -> NoReturn:
    run(app)
