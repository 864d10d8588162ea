"""The node for ten minutes with 2 kHz sensors and a busy neighbour core: missed ticks and memory."""

import argparse
import os
import subprocess
import sys

import numpy as np
from harness import g1_bundle, open_harness, our_node

SENSOR_RATE = 2000
PERIOD = 0.02
NEIGHBOUR = "import os, signal; os.sched_setaffinity(0, [{cpu}]); signal.alarm({seconds})\nwhile True: pass"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--priority", type=int, default=0, help="the node's realtime.priority")
    options = parser.parse_args()
    minutes = options.minutes
    busy = NEIGHBOUR.format(cpu=max(os.sched_getaffinity(0)), seconds=60 * minutes + 120)
    print(
        "| minute | ticks | missed | longest gap, ms | latency p50, ms | p99, ms | CPU, % | memory, MB | mode |"
    )
    print("|---" * 9 + "|")
    with (
        g1_bundle() as bundle,
        open_harness() as harness,
        harness.running(our_node(bundle, f"realtime.priority:={options.priority}"), SENSOR_RATE) as process,
        subprocess.Popen([sys.executable, "-c", busy]) as neighbour,
    ):
        try:
            for minute in range(1, minutes + 1):
                run = harness.send_samples(process, 60.0, SENSOR_RATE)
                gaps = np.diff(run.arrivals)
                missed = int(np.maximum(np.round(gaps / PERIOD) - 1, 0).sum())
                p50, p99 = 1e3 * np.percentile(run.latencies, [50, 99])
                print(
                    f"| {minute} | {len(run.arrivals)} | {missed} | {1e3 * gaps.max():.1f} | {p50:.2f} | {p99:.2f} "
                    f"| {100 * run.cpu:.1f} | {run.resident:.1f} | {harness.mode} |",
                    flush=True,
                )
        finally:
            neighbour.kill()
        sys.exit(harness.mode != "run")


if __name__ == "__main__":
    main()
