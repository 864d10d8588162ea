"""`policy-runner bench`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from policy_runner.cli.reporting import JsonFlag, console, print_json
from policy_runner.core.errors import CheckError
from policy_runner.policy.loading import load_policy
from policy_runner.policy.timing import time_budget, time_policy


def bench(
    bundle: Annotated[Path, typer.Argument(help="The bundle's folder.")],
    seconds: Annotated[float, typer.Option(min=0.1, max=3600, help="How long to measure.")] = 3.0,
    threads: Annotated[str, typer.Option(help="A count, 0 to go by the model's size, or auto.")] = "0",
    provider: Annotated[str, typer.Option(help="cpu, cuda, tensorrt or auto.")] = "cpu",
    as_json: JsonFlag = False,
) -> None:
    """Time a policy at its control rate on this machine. Exits with 1 if it does not fit its period."""
    policy = load_policy(bundle, threads, provider)
    p50, p99, worst = (1e3 * np.percentile(time_policy(policy, seconds), [50, 99, 100])).tolist()
    period, budget = 1e3 * policy.period, 1e3 * time_budget(policy)
    fits, provider, count = p99 <= budget, policy.provider, policy.runtime.threads
    if as_json:
        timing = {"period_ms": period, "budget_ms": budget, "p50_ms": p50, "p99_ms": p99, "max_ms": worst}
        print_json({"fits": fits, **timing, "provider": provider, "threads": count})
    else:
        console.print(
            f"A step takes {p50:.3f} ms (p99 {p99:.3f}, worst {worst:.3f}) on {provider}, threads: {count}."
        )
        console.print(
            f"It fits: p99 is {p99 / budget:.1%} of the {budget:g} ms that it has."
            if fits
            else f"It does not fit the {budget:g} ms that it has. Try --threads auto, a GPU, or a smaller model."
        )
    if not fits:
        raise typer.Exit(CheckError.exit_code)
