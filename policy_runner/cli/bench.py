"""`policy-runner bench`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from policy_runner.cli.reporting import JsonFlag, console, print_json
from policy_runner.core.errors import CheckError
from policy_runner.policy.inference.providers import CPU
from policy_runner.policy.loading import load_policy
from policy_runner.policy.smaller_weights import time_smaller_weights
from policy_runner.policy.timing import time_budget, time_policy


def bench(
    bundle: Annotated[Path, typer.Argument(help="The bundle's folder.")],
    seconds: Annotated[float, typer.Option(min=0.1, max=3600, help="How long to measure.")] = 3.0,
    threads: Annotated[str, typer.Option(help="A count, 0 to go by the model's size, or auto.")] = "0",
    provider: Annotated[str, typer.Option(help="cpu, cuda, tensorrt or auto.")] = "cpu",
    as_json: JsonFlag = False,
) -> None:
    """Time a policy at its control rate on this machine. Exits with 1 if it does not fit its period.

    A large model that does not fit is also timed with each form of `policy-export --weights`.
    """
    policy = load_policy(bundle, threads, provider)
    p50, p99, worst = (1e3 * np.percentile(time_policy(policy, seconds), [50, 99, 100])).tolist()
    period, budget = 1e3 * policy.period, 1e3 * time_budget(policy)
    fits, count = p99 <= budget, policy.runtime.threads
    forms = {} if fits or policy.provider != CPU else time_smaller_weights(policy, seconds, threads == "0")
    forms_p99 = {form: 1e3 * float(np.percentile(times, 99)) for form, times in forms.items()}
    needed = next((form for form, time in forms_p99.items() if time <= budget), None)
    if as_json:
        timing = {"period_ms": period, "budget_ms": budget, "p50_ms": p50, "p99_ms": p99, "max_ms": worst}
        weights = {"weights_needed": needed, "weights_p99_ms": forms_p99}
        print_json({"fits": fits, **timing, "provider": policy.provider, "threads": count, **weights})
    else:
        console.print(
            f"A step takes {p50:.3f} ms (p99 {p99:.3f}, worst {worst:.3f}) on {policy.provider}, threads: {count}."
        )
        if fits:
            console.print(f"It fits as it is: p99 is {p99 / budget:.1%} of the {budget:g} ms that it has.")
        else:
            console.print(f"It does not fit the {budget:g} ms that it has.")
            for form, time in forms_p99.items():
                console.print(f"With --weights {form}, p99 is {time:.3f} ms.")
            console.print(
                f"Export it again with --weights {needed}, which prints what that changes."
                if needed
                else "Try --threads auto, a GPU, or a smaller model."
            )
    if not fits:
        raise typer.Exit(CheckError.exit_code)
