"""The memory that a dataset's index takes, at 1 and at 10 million steps."""

import random
import tempfile
import time
import tracemalloc
from pathlib import Path

import h5py

from policy_runner.dataset import EpisodeDataset, index_steps

CASES = [(1_000, 1_000), (1_000, 10_000), (10_000, 1_000)]  # episodes, and the steps of each
JOINTS = 29


def held_bytes(build, *arguments, **options):
    tracemalloc.start()
    result = build(*arguments, **options)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return result, size


def write_episodes(folder, episodes, steps):
    """HDF5 stores nothing for an array that is never written, so these take no room."""
    for number in range(episodes):
        with h5py.File(folder / f"episode_{number:06d}.h5", "w") as file:
            for key, shape in (
                ("actions", (steps, JOINTS)),
                ("proprio", (steps, JOINTS)),
                ("returns", (steps,)),
            ):
                file.create_dataset(key, shape, "f4")
            file.attrs.update(success=number % 2 == 0, task_description="walk")


def one_entry_a_step(episodes, steps):
    return dict(enumerate((episode, step) for episode in range(episodes) for step in range(steps)))


def main():
    print("| episodes | steps | `index_steps` | `EpisodeDataset` | one sample |\n|---|---|---|---|---|")
    for episodes, steps in CASES:
        _, index_size = held_bytes(index_steps, dict.fromkeys(range(episodes), steps))
        with tempfile.TemporaryDirectory() as folder:
            write_episodes(Path(folder), episodes, steps)
            data, size = held_bytes(EpisodeDataset, folder, 16, scaling=None)
            started = time.process_time()
            for index in random.Random(0).sample(range(len(data)), 500):
                data[index]
            sample = (time.process_time() - started) / 500
        sizes = f"{index_size / 1e3:.0f} kB | {size / 1e3:.0f} kB"
        print(f"| {episodes:,} | {len(data):,} | {sizes} | {sample * 1e3:.2f} ms |", flush=True)
    print(
        f"\nA map with one entry a step, at 1,000,000 steps: {held_bytes(one_entry_a_step, *CASES[0])[1] / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    main()
