"""Train the demo policy on one CPU core: imitate a trot generator, then improve on it with PPO."""

import argparse
import shutil
from pathlib import Path

import torch
import yaml
from environment import Walk
from rsl_rl.models import MLPModel
from rsl_rl.runners import OnPolicyRunner
from symmetry import with_mirror_images
from trot import teacher

AGENT = Path(__file__).with_name("agent.yaml")
ROBOTS = 192


def imitate(actor: MLPModel, env: Walk, rounds: int = 8) -> None:
    """DAgger: after the first round the student drives, and the teacher says what it should have done."""
    optimizer = torch.optim.Adam(actor.parameters(), lr=2e-3)
    seen, advised = [], []
    for number in range(rounds):
        for _ in range(60):
            seen.append(env.get_observations())
            advised.append(torch.from_numpy(teacher(env.phase, env.command, env.twist, env.stepping)).float())
            with torch.no_grad():
                action = actor(seen[-1]) if number else advised[-1]
            env.step(action + 0.25 * torch.randn_like(action))
        obs, labels = with_mirror_images(env, torch.cat(seen), torch.cat(advised))
        actor.update_normalization(obs)
        for batch in torch.randint(len(labels), (400, 256)):
            loss = torch.nn.functional.mse_loss(actor(obs[batch]), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"Imitation round {number + 1}/{rounds}: loss {loss.item():.4f}")


def improve(runner: OnPolicyRunner, iterations: int) -> None:
    """PPO. The critic starts from nothing, so it learns faster than the actor, which has a gait to lose."""
    ppo = runner.alg
    groups = [{"params": ppo.actor.parameters()}, {"params": ppo.critic.parameters(), "lr": 2e-3}]
    ppo.optimizer = torch.optim.Adam(groups, lr=ppo.learning_rate)
    decay = torch.optim.lr_scheduler.LinearLR(ppo.optimizer, 1.0, 0.1, iterations)
    runner.iteration_callbacks.append(lambda *_: decay.step())
    runner.learn(iterations)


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
    imitate(runner.alg.actor, env)
    improve(runner, args.iterations)


if __name__ == "__main__":
    main()
