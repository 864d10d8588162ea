"""The entry point of `policy-runner`. It loads the rest only once Ctrl-C can no longer break an import."""

from typing import NoReturn

from policy_runner.core.signals import hold_signals


def main() -> NoReturn:
    hold_signals()
    from policy_runner.cli.commands import app
    from policy_runner.cli.reporting import run

    run(app)
