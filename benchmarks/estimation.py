"""The base-velocity estimate against MuJoCo's truth, on the corpus's policies: `estimation.py [POLICY]...`."""

import argparse
import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.policy.loading import load_policies

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
from support.environment import CORPUS
from support.estimating import bundle_with_legs, robot_file, walk

POLICIES = [
    *("go1_playground", "h1_isaaclab", "playground_g1"),
    *("go2_cts", "g1_velocity", "g1_lstm", "tron1_pointfoot"),
]
FORWARD = (0.5, 0.0, 0.0)
COMMANDS = {
    "forward": FORWARD,
    "fast": (1.0, 0.0, 0.0),
    "sideways": (0.0, 0.3, 0.0),
    "turning": (0.3, 0.0, 0.5),
    "standing": (0.0, 0.0, 0.0),
}
HARD = {"uphill": {"slope": 10.0}, "downhill": {"slope": -10.0}, "slippery": {"friction": 0.4}}


def cost(robot, ticks):
    """The median of one update, in microseconds."""
    estimator, seconds = robot.make_estimator(), []
    for frame, command in ticks:
        started = time.perf_counter()
        estimator.update(frame, command)
        seconds.append(time.perf_counter() - started)
    return 1e6 * statistics.median(seconds)


def simulate(*arguments, **options):
    """One run, in a worker. Its last ticks are enough for the cost."""
    run = walk(*arguments, **options)
    run.ticks = run.ticks[-500:]
    return run


def submit(pool, name, seconds, seed):
    """Starts a policy's runs. Returns its spec, and the futures of its own runs and of those on true velocity."""
    bundle, file = bundle_with_legs(name), robot_file(name)
    policies = load_policies([bundle])
    closed = policies[name].needs.linear_velocity
    cases = {case: (command, {}) for case, command in COMMANDS.items()}
    cases |= {case: (FORWARD, options) for case, options in HARD.items()}
    own, on_truth = {}, {}
    own["hanging"] = pool.submit(
        simulate, bundle, file, FORWARD, 3 * seconds, closed=closed, seed=seed, rope=True
    )
    for number, (case, (command, options)) in enumerate(cases.items(), seed):
        start = partial(pool.submit, simulate, bundle, file, command, seconds, seed=number, **options)
        own[case] = start(closed=closed)
        if closed:
            on_truth[case] = start(closed=False)
    return RobotSpec(policies, base_velocity="estimate"), own, on_truth


def row(name, robot, own, on_truth):
    """One row of the table."""
    runs, falls, gaps = {}, [], []
    for case in (*COMMANDS, *HARD):
        run, true_run = own[case].result(), on_truth.get(case, own[case]).result()
        if not run.upright:
            falls.append(case + ("" if true_run.upright else " (on true velocity too)"))
            continue
        runs[case] = run
        if on_truth and case in COMMANDS and true_run.upright:
            gaps.append(np.linalg.norm((run.true.mean(axis=0) - true_run.true.mean(axis=0))[:2]))
    hanging = own["hanging"].result()
    peaks = [np.linalg.norm(speeds, axis=1).max() for speeds in (hanging.estimated, hanging.true)]

    def worst(group):
        errors = [run.error for case, run in runs.items() if case in group]
        return " / ".join(f"{value:.3f}" for value in np.max(errors, axis=0)) if errors else ""

    return [
        f"`{name}`",
        "closed" if on_truth else "open",
        worst(COMMANDS),
        worst(HARD),
        f"{max(gaps):.3f}" if gaps else "",
        f"{peaks[0]:.1f} ({peaks[1]:.1f})" if hanging.upright else hanging.cause,
        ", ".join(falls) or "none",
        f"{cost(robot, own['forward'].result().ticks):.0f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", default=POLICIES)
    parser.add_argument(
        "--seconds", type=float, default=20.0, help="of each run; hanging takes three times that"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, help="runs at a time; by default one for each core")
    options = parser.parse_args()
    if not CORPUS.is_dir():
        sys.exit(f"This benchmark needs the corpus {CORPUS}.")
    heads = ["policy", "loop", "flat", "hard", "speed off", "hanging peak (true)", "falls", "µs a tick"]
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        started = {name: submit(pool, name, options.seconds, options.seed) for name in options.policies}
    # The workers have ended, so the cost is timed on an idle machine.
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for name, runs in started.items():
        print(f"| {' | '.join(row(name, *runs))} |")


if __name__ == "__main__":
    main()
