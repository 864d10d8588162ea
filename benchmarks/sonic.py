"""SONIC v1.1 at its real size and a real 50 Hz cadence, against two plain onnxruntime sessions.

The models are stand-ins with seeded weights. The variants take shuffled turns, so that a busy machine slows all alike.
Exits with 1 if a target is missed.
"""

import argparse
import itertools
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from policy_runner import Policy
from policy_runner.export.configs.assemble import ContractOptions
from policy_runner.export.sonic.writing import write_bundle
from policy_runner.policy.inference.runtime import import_onnxruntime
from policy_runner.policy.inference.threads import usable_cpus
from policy_runner.policy.timing import time_at_cadence

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
from support import sonic
from support.bundles import random_states

PERIOD = 0.02
PLAIN, OURS = "two plain sessions", "`Policy.step`"
INT12, INT8 = (f"{OURS}, `--weights {form}`" for form in ("int12", "int8"))
# The most that the median and the CPU may be against plain, and the action's error.
TARGETS = {OURS: (0.7, 0.5, 1e-5), INT12: (0.4, 0.5, 0.003), INT8: (0.4, 0.5, 0.03)}

onnxruntime = import_onnxruntime()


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


def action_error(policy, folder):
    """RMS, relative to the release's own decoder in a plain session."""
    rows = np.random.default_rng(2).normal(0, 0.5, (200, 994)).astype(np.float32)
    expected = sonic.run_plain(folder / "model_decoder.onnx", rows)
    decoder = policy._loaded.models[-1].onnx
    got = np.vstack([decoder.evaluate({"obs_dict": row[None]})["action"] for row in rows])
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def measure(ticks, turns, count):
    """Seconds as [turn, tick], and CPU seconds a tick, for each variant."""
    seconds, cpu = {name: [] for name in ticks}, dict.fromkeys(ticks, 0.0)
    for turn in range(turns):
        for name in random.Random(turn).sample(list(ticks), len(ticks)):
            time_at_cadence(ticks[name], PERIOD, 3)
            before = time.process_time()
            seconds[name].append(time_at_cadence(ticks[name], PERIOD, count))
            cpu[name] += (time.process_time() - before) / (turns * count)
            time.sleep(0.3)  # spinning threads must not be charged to the next variant
    return seconds, cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="turns of each variant")
    parser.add_argument("--ticks", type=int, default=50, help="in a turn")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        release = sonic.write_release(Path(scratch, "release"), sizes=sonic.FULL)
        policies, notes = {OURS: Policy.load(release)}, []
        for name, form in ((INT12, "int12"), (INT8, "int8")):
            (folder := Path(scratch, form)).mkdir()
            notes += write_bundle(release, folder, ContractOptions(), form).notes
            policies[name] = Policy.load(folder)
        same, tokens = identical_tokens(policies[OURS], release)
        errors = {PLAIN: 0.0} | {name: action_error(policy, release) for name, policy in policies.items()}
        ticks = {PLAIN: plain_tick(release)} | {
            name: policy_tick(policy) for name, policy in policies.items()
        }
        os.sync()  # or writing the models out would compete with the timing
        seconds, cpu = measure(ticks, arguments.rounds, arguments.ticks)

    print(
        "| | median | p99 | CPU a tick | median against plain (range of turns) | CPU against plain | action's error |"
    )
    print("|---" * 7 + "|")
    misses = [] if same == tokens else ["tokens differ"]
    for name, times in seconds.items():
        median, p99 = np.percentile(times, [50, 99]) * 1e3
        turns = np.median(times, axis=1) / np.median(seconds[PLAIN], axis=1)
        figures = np.median(times) / np.median(seconds[PLAIN]), cpu[name] / cpu[PLAIN], errors[name]
        print(
            f"| {name} | {median:.1f} ms | {p99:.1f} ms | {cpu[name] * 1e3:.1f} ms "
            f"| {figures[0]:.2f} ({turns.min():.2f} to {turns.max():.2f}) | {figures[1]:.2f} | {figures[2]:.2%} |"
        )
        for what, figure, most in zip(
            ("median", "CPU", "error"), figures, TARGETS.get(name, ()), strict=False
        ):
            misses += [f"{name}: {what} {figure:.2g} is above {most}"] if not figure <= most else []
    print(
        f"\n{same} of {tokens} tokens are identical to the whole graph's, over all three modes.",
        *notes,
        sep="\n",
    )
    print(
        f"{usable_cpus()} cores, onnxruntime {onnxruntime.__version__}, "
        f"{arguments.rounds} shuffled turns of {arguments.ticks} ticks each."
    )
    for miss in misses:
        print(f"Missed: {miss}")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
