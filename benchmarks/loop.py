"""Our node against textbook and minimal nodes, measured in one run and from outside their processes."""

import argparse
import random
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from harness import G1, g1_bundle, open_harness, our_node

SENSOR_RATE, POLICY_RATE = 500, 50
BASELINE, MINIMAL = "textbook, one thread", "minimal Python"
OURS, REPEATING = "policy_node", "policy_node, `command_rate: 500`"


def measure_nodes(bundle, seconds, rounds, only):
    rival = [sys.executable, Path(__file__).with_name("rivals.py")]
    commands = {
        "textbook": [*rival, "textbook", bundle],
        BASELINE: [*rival, "one-thread", bundle],
        OURS: our_node(bundle),
        REPEATING: our_node(bundle, "command_rate:=500"),
        "policy_node, `trigger: clock`": our_node(bundle, "trigger:=clock"),
        "policy_node, `loop: executor`": our_node(bundle, "loop:=executor"),
        MINIMAL: [*rival, "minimal", bundle],
        "floor": [*rival, "floor", bundle],
    }
    results = {name: [] for name in commands if not only or name in (BASELINE, OURS, REPEATING, MINIMAL)}
    with open_harness() as harness:
        for _ in range(rounds):  # taking turns spreads the machine's noise over all of them
            for name, runs in random.sample(list(results.items()), len(results)):
                with harness.running(commands[name], SENSOR_RATE) as process:
                    runs.append(harness.send_samples(process, seconds, SENSOR_RATE))
                    if harness.mode not in ("", "run"):
                        sys.exit(f"{name} left `run`: this machine is too busy to measure on.")
                    if len(runs[-1].latencies) < 0.8 * POLICY_RATE * seconds:
                        sys.exit(f"{name} answered too few samples: this machine is too busy to measure on.")
                    if name.startswith(OURS) and not any(runs[-1].watchdog):
                        sys.exit(f"{name} has no watchdog, so its cost would be missing from the figures.")
    return results


def step_ratio(bundle):
    """Medians in microseconds of `Policy.step`, and of `session.run` on one thread, taking turns."""
    import onnxruntime

    from policy_runner import Policy, RobotState

    policy, golden = Policy.load(bundle), np.load(G1 / "golden.npz")
    order = [golden["joint_names"].tolist().index(name) for name in policy.joint_names]
    state = RobotState(
        joint_pos=golden["joint_pos"][50, order],
        joint_vel=golden["joint_vel"][50, order],
        orientation_xyzw=np.roll(golden["imu_quat_wxyz"][50], -1),
        angular_velocity=golden["imu_gyro"][50],
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, inputs = (
        onnxruntime.InferenceSession(str(bundle / "policy.onnx"), options),
        {"obs": golden["obs"][50:51]},
    )
    calls = {lambda: policy.step(state, (0.5, 0.0, 0.0)): [], lambda: session.run(None, inputs): []}
    for _ in range(20):
        for call, times in calls.items():
            for _ in range(500):
                start = time.perf_counter()
                call()
                times.append(time.perf_counter() - start)
    return [1e6 * statistics.median(times) for times in calls.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5.0, help="of each node, in each round")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--brief", action="store_true", help="only the nodes that the ratios need")
    options = parser.parse_args()
    with g1_bundle() as bundle:
        results = measure_nodes(bundle, options.seconds, options.rounds, options.brief)
        step, bare = step_ratio(bundle)

    print(
        "| node | latency p50, ms | p99, ms | period jitter p99, ms | CPU, % | memory, MB |\n"
        + "|---" * 6
        + "|"
    )
    latency = {
        name: np.array([1e3 * np.median(run.latencies) for run in runs]) for name, runs in results.items()
    }
    cpu = {name: np.array([100 * run.cpu for run in runs]) for name, runs in results.items()}
    for name, runs in results.items():
        p99 = 1e3 * np.percentile(np.concatenate([run.latencies for run in runs]), 99)
        jitter = 1e3 * np.percentile(
            np.abs(np.concatenate([np.diff(run.arrivals) for run in runs]) - 0.02), 99
        )
        memory = max(run.resident for run in runs)
        print(
            f"| {name} | {spread(latency[name])} | {p99:.2f} | {jitter:.2f} | {spread(cpu[name], 1)} | {memory:.0f} |"
        )

    watchdog_cpu, watchdog_memory = np.array([run.watchdog for run in results[OURS]]).T
    checks = [  # each ratio is taken within a round
        ("median latency against the one-thread textbook node", latency[OURS] / latency[BASELINE], 0.40),
        ("median latency against minimal Python", latency[OURS] / latency[MINIMAL], 1.15),
        ("CPU against the one-thread textbook node", cpu[OURS] / cpu[BASELINE], 0.30),
        (f"`Policy.step` ({step:.0f} µs) against a bare `session.run` ({bare:.0f} µs)", [step / bare], 1.4),
        ("memory of all our processes, MB", [run.resident for run in results[OURS]], 220),
        ("the watchdog's memory, MB", watchdog_memory, 80),
        ("the watchdog's CPU, %", 100 * watchdog_cpu, 1.5),
        ("CPU that `command_rate: 500` adds, points", cpu[REPEATING] - cpu[OURS], 7),
        ("median latency with `command_rate: 500` against without", latency[REPEATING] / latency[OURS], 1.05),
    ]
    print("\n| | measured | limit |\n|---|---|---|")
    missed = [name for name, values, limit in checks if not np.median(values) <= limit]
    for name, values, limit in checks:
        print(f"| {name} | {spread(values)} | {limit:g}{': MISSED' * (name in missed)} |")
    sys.exit(bool(missed))


def spread(values, digits=2):
    """The median over the rounds, with the lowest and the highest."""
    low, median, high = (f"{value:.{digits}f}" for value in np.percentile(values, [0, 50, 100]))
    return median if low == high else f"{median} ({low} to {high})"


if __name__ == "__main__":
    main()
