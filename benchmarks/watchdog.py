"""How long after a signal to the node the robot hears damping, with the default timeout of 0.1 s."""

import argparse
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from harness import g1_bundle, open_harness, our_node

from policy_runner.interfaces import messages

SENSOR_RATE = 500
LIMIT_MS = 150
CASES = {  # the signal, and whether `policy_watchdog` runs in place of the node's own
    "SIGKILL": (signal.SIGKILL, False),
    "SIGSTOP": (signal.SIGSTOP, False),
    "SIGSTOP, `policy_watchdog` alone": (signal.SIGSTOP, True),
}


def time_damping(harness, bundle, damped, number, standalone):
    with ExitStack() as stack:
        if standalone:
            command = [Path(sys.executable).parent / "policy_watchdog"]
            watchdog = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(watchdog.terminate)
        node = stack.enter_context(
            harness.running(our_node(bundle, f"watchdog.enabled:={not standalone}"), SENSOR_RATE)
        )
        harness.send_samples(node, 1.0 + 0.02 * np.random.default_rng().random(), SENSOR_RATE)
        damped.clear()
        sent = time.monotonic()
        node.send_signal(number)
        while not damped and time.monotonic() < sent + 2.0:
            harness.executor.idle(0.001)
        delay = damped[0] - sent if damped else np.inf
        node.send_signal(signal.SIGCONT)
    time.sleep(1.2)  # the damping ends before the next node starts
    return 1e3 * delay


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds, damped, slowest = parser.parse_args().rounds, [], 0.0

    def hear(data):
        if not messages.decode_gains(data)[1][0].any():
            damped.append(time.monotonic())

    print("| signal | median, ms | longest, ms |\n|---|---|---|")
    with g1_bundle() as bundle, open_harness() as harness:
        from std_msgs.msg import Float64MultiArray

        harness.node.create_subscription(Float64MultiArray, "joint_gains", hear, 10, raw=True)
        harness.executor.refresh()
        for name, case in CASES.items():
            delays = [time_damping(harness, bundle, damped, *case) for _ in range(rounds)]
            print(f"| {name} | {np.median(delays):.0f} | {max(delays):.0f} |", flush=True)
            slowest = max(slowest, *delays)
    sys.exit(bool(slowest > LIMIT_MS))


if __name__ == "__main__":
    main()
