"""Train the demo policy on one CPU core: imitate a trot generator, improve on it with PPO, then settle."""

import argparse
import copy
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import yaml
from environment import Walk
from rsl_rl.models import MLPModel
from rsl_rl.runners import OnPolicyRunner
from symmetry import with_mirror_images
from trot import teacher

AGENT = Path(__file__).with_name("agent.yaml")
ROBOTS = 192
ROUNDS = 8


def trot(env: Walk) -> torch.Tensor:
    return torch.from_numpy(teacher(env.phase, env.command, env.twist, env.stepping)).float()


def imitate(
    actor: MLPModel,
    env: Walk,
    advise: Callable[[Walk], torch.Tensor],
    *,
    noise: float,
    fits: int,
    rate: float,
) -> None:
    """DAgger: after the first round the actor drives, and `advise` says what it should have done."""
    optimizer = torch.optim.Adam(actor.parameters(), lr=rate)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.05, ROUNDS - 1)
    seen, advised = [], []
    for number in range(ROUNDS):
        with torch.no_grad():
            for _ in range(100):
                seen.append(env.get_observations())
                advised.append(advise(env))
                action = actor(seen[-1]) if number else advised[-1]
                env.step(action + noise * torch.randn_like(action))
        obs, labels = with_mirror_images(env, torch.cat(seen), torch.cat(advised))
        actor.update_normalization(obs)
        for batch in torch.randint(len(labels), (fits, 256)):
            loss = torch.nn.functional.smooth_l1_loss(actor(obs[batch]), labels[batch], beta=0.05)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        decay.step()
        print(f"Imitation round {number + 1}/{ROUNDS}: loss {loss.item():.4f}")


def improve(runner: OnPolicyRunner, iterations: int) -> None:
    """PPO. The critic starts from nothing, so it learns faster than the actor, which has a gait to lose."""
    ppo = runner.alg
    groups = [{"params": ppo.actor.parameters()}, {"params": ppo.critic.parameters(), "lr": 2e-3}]
    ppo.optimizer = torch.optim.Adam(groups, lr=ppo.learning_rate)
    decay = torch.optim.lr_scheduler.LinearLR(ppo.optimizer, 1.0, 0.1, iterations)
    runner.iteration_callbacks.append(lambda *_: decay.step())
    runner.learn(iterations)


def settle(actor: MLPModel, env: Walk) -> None:
    """A slight sway at rest is lost in PPO's exploration noise. Keep its gait, and relearn standing."""
    actor.eval()  # Freezes the normaliser, which the two networks share.
    walker = copy.deepcopy(actor.mlp)

    def advise(env: Walk) -> torch.Tensor:
        at_rest = ~env.stepping & (np.linalg.norm(env.twist[:, :2], axis=1) < 0.25)
        walking = walker(actor.get_latent(env.get_observations()))
        return torch.where(torch.from_numpy(at_rest)[:, None], trot(env), walking)

    imitate(actor, env, advise, noise=0.03, fits=2000, rate=7e-4)


def main() -> None:
    config = yaml.safe_load(AGENT.read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a new folder for the checkpoints")
    parser.add_argument("--iterations", type=int, default=config["max_iterations"], help="of PPO")
    args = parser.parse_args()
    if args.iterations < 1:
        parser.error("--iterations must be at least 1.")
    if args.run.exists():
        parser.error(f"{args.run} exists. Name a new folder.")
    (args.run / "params").mkdir(parents=True)
    shutil.copy(AGENT, args.run / "params")

    torch.set_num_threads(1)
    torch.manual_seed(config["seed"])
    env = Walk(ROBOTS, config["seed"])
    runner = OnPolicyRunner(env, config, log_dir=str(args.run))
    imitate(runner.alg.actor, env, trot, noise=0.25, fits=500, rate=2e-3)
    improve(runner, args.iterations)
    settle(runner.alg.actor, env)
    runner.save(str(args.run / f"model_{args.iterations}.pt"))


if __name__ == "__main__":
    main()
