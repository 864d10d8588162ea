"""The base-velocity estimate against MuJoCo's truth, on the corpus's policies: `estimation.py [POLICY]...`."""

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.policy.loading import load_policies

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
from support.environment import CORPUS
from support.estimating import bundle_with_legs, robot_file, walk

POLICIES = [
    *("go1_playground", "h1_isaaclab", "playground_g1", "playground_apollo"),
    *("go2_cts", "g1_velocity", "g1_lstm", "booster_gym_t1", "tron1_pointfoot", "go2w_robot_lab"),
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


def measure(name, seconds, seed):
    """One row of the table."""
    bundle, file = bundle_with_legs(name), robot_file(name)
    policies = load_policies([bundle])
    closed = policies[name].needs.linear_velocity
    cases = {case: (command, {}) for case, command in COMMANDS.items()}
    cases |= {case: (FORWARD, options) for case, options in HARD.items()}
    runs, falls, gaps = {}, [], []
    for number, (case, (command, options)) in enumerate(cases.items(), seed):
        run = on_truth = walk(bundle, file, command, seconds, closed=closed, seed=number, **options)
        if closed and (case in COMMANDS or not run.upright):
            on_truth = walk(bundle, file, command, seconds, closed=False, seed=number, **options)
        if not run.upright:
            falls.append(case + ("" if on_truth.upright else " (on true velocity too)"))
            continue
        runs[case] = run
        if closed and case in COMMANDS and on_truth.upright:
            gaps.append(np.linalg.norm((run.true.mean(axis=0) - on_truth.true.mean(axis=0))[:2]))
    hanging = walk(bundle, file, FORWARD, 3 * seconds, closed=closed, seed=seed, rope=True)
    peaks = [np.linalg.norm(speeds, axis=1).max() for speeds in (hanging.estimated, hanging.true)]

    def worst(group):
        errors = [run.error for case, run in runs.items() if case in group]
        return " / ".join(f"{value:.3f}" for value in np.max(errors, axis=0)) if errors else ""

    robot = RobotSpec(policies, base_velocity="estimate")
    return [
        f"`{name}`",
        "closed" if closed else "open",
        worst(COMMANDS),
        worst(HARD),
        f"{max(gaps):.3f}" if gaps else "",
        f"{peaks[0]:.1f} ({peaks[1]:.1f})" if hanging.upright else hanging.cause,
        ", ".join(falls) or "none",
        f"{cost(robot, hanging.ticks):.0f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", default=POLICIES)
    parser.add_argument(
        "--seconds", type=float, default=20.0, help="of each run; hanging takes three times that"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not CORPUS.is_dir():
        sys.exit(f"This benchmark needs the corpus {CORPUS}.")
    heads = ["policy", "loop", "flat", "hard", "speed off", "hanging peak (true)", "falls", "µs a tick"]
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for name in options.policies:
        print(f"| {' | '.join(measure(name, options.seconds, options.seed))} |", flush=True)


if __name__ == "__main__":
    main()
