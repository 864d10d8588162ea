"""SONIC v1.1 at its real size and a real 50 Hz cadence, against two plain onnxruntime sessions.

The models are stand-ins with seeded weights. The variants take turns, so that a busy machine slows all alike.
Exits with 1 if a target is missed.
"""

import argparse
import itertools
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

from policy_runner import Policy
from policy_runner.export.configs.assemble import ContractOptions
from policy_runner.export.sonic.writing import write_bundle
from policy_runner.policy.inference.threads import usable_cpus
from policy_runner.policy.timing import time_at_cadence

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
from support import sonic
from support.bundles import random_states

PERIOD = 0.02
PLAIN, OURS, INT8 = "two plain sessions", "`Policy.step`", "`Policy.step`, `--weights int8`"
TARGETS = {OURS: (0.7, 0.5), INT8: (0.4, 0.5)}  # the most that median and CPU may be, against plain


def plain_tick(folder):
    """Inference alone, with a thread for each core and onnxruntime's default spinning."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cpus()
    encoder, decoder = (
        onnxruntime.InferenceSession(
            str(folder / f"model_{name}.onnx"), options, providers=["CPUExecutionProvider"]
        )
        for name in ("encoder", "decoder")
    )
    encoder_obs, decoder_obs = sonic.encoder_rows(1), np.ones((1, 994), np.float32)

    def tick():
        decoder_obs[:, :64] = encoder.run(None, {"obs_dict": encoder_obs})[0]
        decoder.run(None, {"obs_dict": decoder_obs})

    return tick


def policy_tick(policy):
    states = itertools.cycle(list(random_states(50, 29)))
    return lambda: policy.step(next(states))


def identical_tokens(policy, folder):
    encoder, rows = policy._loaded.models[0].onnx, sonic.encoder_rows(60)
    expected = sonic.run_plain(folder / "model_encoder.onnx", rows)
    same = 0
    for row, token in zip(rows, expected, strict=True):
        encoder.inputs["obs_dict"][0] = row
        encoder.run()
        same += np.array_equal(encoder.outputs["encoded_tokens"][0], token)
    return same, len(rows)


def measure(ticks, rounds, count):
    seconds, cpu = {name: [] for name in ticks}, dict.fromkeys(ticks, 0.0)
    for _ in range(rounds):
        for name, tick in ticks.items():
            time_at_cadence(tick, PERIOD, 3)
            before = time.process_time()
            seconds[name] += time_at_cadence(tick, PERIOD, count)
            cpu[name] += (time.process_time() - before) / (rounds * count)
            time.sleep(0.3)  # spinning threads must not be charged to the next variant
    return seconds, cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--ticks", type=int, default=50, help="of each variant in a round")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        release, small = (
            sonic.write_release(Path(scratch, "release"), sizes=sonic.FULL),
            Path(scratch, "int8"),
        )
        small.mkdir()
        notes = write_bundle(release, small, ContractOptions(), int8=True).notes
        policy = Policy.load(release)
        same, tokens = identical_tokens(policy, release)
        ticks = {PLAIN: plain_tick(release), OURS: policy_tick(policy), INT8: policy_tick(Policy.load(small))}
        os.sync()  # or writing the models out would compete with the timing
        seconds, cpu = measure(ticks, arguments.rounds, arguments.ticks)

    print(
        "| | median | p99 | CPU a tick | median against plain | CPU against plain |\n|---|---|---|---|---|---|"
    )
    misses = [] if same == tokens else ["tokens differ"]
    for name, times in seconds.items():
        median, p99 = np.percentile(times, [50, 99]) * 1e3
        ratios = np.median(times) / np.median(seconds[PLAIN]), cpu[name] / cpu[PLAIN]
        print(
            f"| {name} | {median:.1f} ms | {p99:.1f} ms "
            f"| {cpu[name] * 1e3:.1f} ms | {ratios[0]:.2f} | {ratios[1]:.2f} |"
        )
        for what, ratio, most in zip(("median", "CPU"), ratios, TARGETS.get(name, ()), strict=False):
            misses += [f"{name}: {what} {ratio:.2f} is above {most}"] if ratio > most else []
    print(f"\n{same} of {tokens} tokens are identical to the whole graph's, over all three modes.", *notes)
    print(f"{usable_cpus()} cores, onnxruntime {onnxruntime.__version__}, {len(seconds[PLAIN])} ticks each.")
    for miss in misses:
        print(f"Missed: {miss}")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
