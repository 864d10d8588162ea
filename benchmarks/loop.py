"""Our node against a textbook node and the floor, measured in one run and from outside their processes."""

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from harness import G1, g1_bundle, open_harness, our_node

SENSOR_RATE = 500
BASELINE, OURS = "textbook, one thread", "policy_node"


def measure_nodes(bundle, seconds, rounds, only):
    rival = [sys.executable, Path(__file__).with_name("rivals.py")]
    commands = {
        "textbook": [*rival, "textbook", bundle],
        BASELINE: [*rival, "one-thread", bundle],
        OURS: our_node(bundle),
        "policy_node, `trigger: clock`": our_node(bundle, "trigger:=clock"),
        "policy_node, `loop: executor`": our_node(bundle, "loop:=executor"),
        "floor": [*rival, "floor", bundle],
    }
    results = {name: [] for name in commands if not only or name in (BASELINE, OURS, "floor")}
    with open_harness() as harness:
        for _ in range(rounds):  # taking turns spreads the machine's noise over all of them
            for name, runs in results.items():
                with harness.running(commands[name], SENSOR_RATE) as process:
                    runs.append(harness.send_samples(process, seconds, SENSOR_RATE))
                    if harness.mode not in ("", "run"):
                        sys.exit(f"{name} left `run`: this machine is too busy to measure on.")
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
    parser.add_argument("--seconds", type=float, default=8.0, help="of each node, in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--brief", action="store_true", help="only the baseline, our node and the floor")
    options = parser.parse_args()
    with g1_bundle() as bundle:
        results = measure_nodes(bundle, options.seconds, options.rounds, options.brief)
        step, bare = step_ratio(bundle)

    print(
        "| node | latency p50, ms | p99, ms | period jitter p99, ms | CPU, % | memory, MB |\n"
        + "|---" * 6
        + "|"
    )
    rows = {}
    for name, runs in results.items():
        p50, p99 = 1e3 * np.percentile(np.concatenate([run.latencies for run in runs]), [50, 99])
        jitter = 1e3 * np.percentile(
            np.abs(np.concatenate([np.diff(run.arrivals) for run in runs]) - 0.02), 99
        )
        cpu, memory = 100 * statistics.mean(run.cpu for run in runs), max(run.resident for run in runs)
        rows[name] = p50, cpu, memory
        print(f"| {name} | {p50:.2f} | {p99:.2f} | {jitter:.2f} | {cpu:.1f} | {memory:.0f} |")

    checks = [
        ("median latency against the one-thread textbook node", rows[OURS][0] / rows[BASELINE][0], 0.40, "x"),
        ("CPU against the same", rows[OURS][1] / rows[BASELINE][1], 0.30, "x"),
        (
            f"`Policy.step` ({step:.0f} µs) against a bare `session.run` ({bare:.0f} µs)",
            step / bare,
            1.6,
            "x",
        ),
        ("resident memory", rows[OURS][2], 150, " MB"),
    ]
    print("\n| | measured | limit |\n|---|---|---|")
    for name, value, limit, unit in checks:
        shown, verdict = (
            f"{value:.2f}" if unit == "x" else f"{value:.0f}",
            "" if value <= limit else ": MISSED",
        )
        print(f"| {name} | {shown}{unit} | {limit:g}{unit}{verdict} |")
    sys.exit(any(value > limit for _, value, limit, _ in checks))


if __name__ == "__main__":
    main()
