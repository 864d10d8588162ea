"""Record a run for `policy-export --run`: what the training environment sensed, observed and commanded."""

import argparse
from pathlib import Path

import numpy as np
import torch
from contract import JOINTS, KD, KP, TICK
from environment import Walk

from policy_runner.policy.inference.runtime import Runtime, open_session

# One command a step. Each axis moves, and the stops show what the gait clock does while the robot stands.
COMMANDS = np.repeat([(0.5, 0, 0), (0, 0, 0), (0.3, 0.2, -0.15), (0, 0, 0), (-0.2, -0.1, 0.4)], 60, axis=0)


class QuietWalk(Walk):
    """One robot, just reset, without observation noise, pushes or random commands."""

    def __init__(self) -> None:
        super().__init__(count=1, seed=0)
        self.reset(np.arange(1))
        self.noise_level[:], self.command[:] = 0, COMMANDS[0]
        self.sense()
        self.observe(fresh=np.arange(1))

    def about_every(self, seconds: float) -> np.ndarray:
        return np.arange(0)


def record(model: str) -> dict[str, np.ndarray]:
    session, env, rows = open_session(Path(model), Runtime()), QuietWalk(), []
    for next_command in COMMANDS[1:]:
        obs = env.get_observations()["policy"].numpy()
        action = session.run(None, {"obs": obs})[0]
        row = {
            "joint_pos": env.robots.joint_pos,
            "joint_vel": env.robots.joint_vel,
            "imu_quat_wxyz": env.robots.quat_wxyz,
            "imu_gyro": env.robots.gyro,
            "command": env.command,
            "obs": obs,
            "action": action,
        }
        rows.append({key: values[0].copy() for key, values in row.items()})
        env.command[:] = next_command  # the step ends by computing the next observation
        env.step(torch.from_numpy(action))
        rows[-1]["joint_target"] = env.robots.targets[0, -1].copy()
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the policy's ONNX file")
    parser.add_argument("out", help="the .npz file to write, which must be new")
    arguments = parser.parse_args()
    run = record(arguments.model)
    with open(arguments.out, "xb") as file:
        np.savez(file, joint_names=list(JOINTS), t=TICK * np.arange(len(run["obs"])), kp=KP, kd=KD, **run)
