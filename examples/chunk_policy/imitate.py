"""Record the demo robot, clone its gait as a chunk policy, and run the clone on the node.

    python examples/chunk_policy/imitate.py FOLDER

Needs the extras cpu, ros, sim, export and dataset. Exits with 1 unless the node's targets are the torch model's.
"""

import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import torch
import yaml

from policy_runner.dataset import EpisodeDataset
from policy_runner.ros.pair import run_pair
from policy_runner.sim.scenario import DEMO_POLICY

CONTRACT = Path(__file__).with_name("policy.yaml")
ROWS = 8
TOLERANCE = 1e-4  # rad


def command(name, *arguments):
    subprocess.run([Path(sys.executable).with_name(name), *arguments], check=True, timeout=300)


def record(bundle, folder, seconds, velocity=()):
    """The real node and the simulator, in lock step on a ROS graph of their own."""
    node = {"policy": str(bundle), "record": str(folder), "blend_time": 0.0, "ramp_time": 0.2}
    robot = {
        "policy": str(bundle),
        "lock_step": True,
        "paced": False,
        "seconds": seconds,
        "command": list(velocity),
    }
    return run_pair(node, robot)[0]


def fit(folder):
    data = EpisodeDataset(folder, chunk_size=ROWS, scaling="min_max")
    (batch,) = torch.utils.data.DataLoader(data, batch_size=len(data))  # so little that it is one batch
    joints, nn = batch["proprio"].shape[1], torch.nn
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = nn.Sequential(
        nn.Linear(joints, 64), nn.Tanh(), nn.Linear(64, ROWS * joints), nn.Unflatten(1, (ROWS, joints))
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(400):
        # With noise on its input, it learns to come back to the gait.
        predicted = model(batch["proprio"] + 0.3 * torch.randn_like(batch["proprio"]))
        loss = (predicted - batch["actions"])[batch["mask"]].square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model.eval()


def largest_error(model, dataset, episode):
    """Between the targets that the node sent, and the torch model's for the positions that the node saw."""
    statistics = {
        k: np.array(v) for k, v in json.loads((dataset / "dataset_statistics.json").read_text()).items()
    }
    horizon = yaml.safe_load(CONTRACT.read_text())["chunk"]["horizon"]
    with h5py.File(episode) as file:
        sent, seen = file["actions"][()], file["proprio"][::horizon]
    low, high = statistics["proprio_min"], statistics["proprio_max"]
    with torch.no_grad():
        rows = (
            model(torch.tensor(2 * (seen - low) / (high - low) - 1).float())[:, :horizon]
            .flatten(0, 1)
            .numpy()
        )
    low, high = statistics["actions_min"], statistics["actions_max"]
    return len(sent), float(np.abs((low + (rows + 1) * (high - low) / 2)[: len(sent)] - sent).max())


def main(folder, seconds=6.0):
    dataset, bundle = folder / "dataset", folder / "bundle"
    record(DEMO_POLICY, folder / "demonstration", seconds, (0.5, 0.0, 0.0))
    command("policy-runner", "dataset", folder / "demonstration", "-o", dataset, "--demo", "--task", "walk")

    model = fit(dataset)
    torch.jit.script(model).save(str(folder / "clone.pt"))
    configs = ["--config", DEMO_POLICY / "policy.yaml", "--config", CONTRACT]
    scaling = ["--statistics", dataset / "dataset_statistics.json", "--scaling", "min_max"]
    command("policy-export", folder / "clone.pt", *configs, *scaling, "-o", bundle)

    outcome = record(bundle, folder / "rollout", seconds)
    label = "--success" if outcome.upright else "--failure"  # with no IMU, the node cannot see a fall
    command("policy-runner", "dataset", folder / "rollout", "-o", dataset, label, "--task", "walk")
    ticks, error = largest_error(model, dataset, dataset / "episode_000001.h5")
    print(f"\nOver {ticks} ticks, the node's targets are within {error:.1e} rad of the torch model's.")
    print(
        f"The clone walked at {outcome.mean_velocity[0]:.2f} m/s." if outcome.upright else "The clone fell."
    )
    return ticks, error


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit(f"{__doc__}\nFOLDER must not exist yet.")
    sys.exit(main(Path(sys.argv[1]).absolute())[1] > TOLERANCE)
