"""The task, as an rsl_rl environment: trot at the commanded velocity, and stand still at zero."""

import numpy as np
import torch
from contract import ACTION_SCALE, COMMAND_LIMITS, DEFAULT_POSE, GAIT_PERIOD, HISTORY, TICK
from robots import MAX_DELAY, Robots
from rsl_rl.env import VecEnv
from tensordict import TensorDict
from trot import foot_lift

NOISE = {"angular_velocity": 0.2, "projected_gravity": 0.04, "joint_pos_rel": 0.015, "joint_vel": 1.0}
MAX_PUSH = 1.5  # m/s
RECOVERY_TICKS = 40  # How long a robot that should stand may step after a hard push.
BASE_HEIGHT = 0.31


def squared(values: np.ndarray) -> np.ndarray:
    return np.square(values).sum(axis=-1)


class Walk(VecEnv):
    num_actions = 12
    max_episode_length = 750
    device = "cpu"
    cfg = {}

    def __init__(self, count: int, seed: int) -> None:
        self.num_envs = count
        self.rng = np.random.default_rng(seed)
        self.robots = Robots(count, self.rng)
        self.ticks = np.zeros(count, int)
        self.recovery = np.zeros(count, int)
        self.noise_level = np.zeros((count, 1))
        self.command = np.zeros((count, 3))
        self.action = np.zeros((count, 12))
        self.history: dict[str, np.ndarray] = {}
        self.reset(np.arange(count))
        self.ticks[:] = self.rng.integers(0, self.max_episode_length, count)
        self.sense()
        self.observe(fresh=np.arange(count))

    def get_observations(self) -> TensorDict:
        return self.observations

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict]:
        last_action, last_feet = self.action, self.robots.feet
        self.action = actions.numpy().astype(float)
        self.robots.step(DEFAULT_POSE + ACTION_SCALE * self.action)
        self.ticks += 1
        self.recovery -= 1
        self.sense()

        terms = self.rewards(last_action, last_feet)
        fallen = (self.gravity[:, 2] > -0.6) | (self.robots.position[:, 2] < 0.16)
        # Never negative while upright, or falling early would pay.
        reward = TICK * np.maximum(3 + sum(terms.values()), 0) - fallen
        timed_out = self.ticks >= self.max_episode_length
        done = fallen | timed_out

        self.push(self.about_every(4.0))
        self.new_command(self.about_every(3.0))
        self.reset(np.flatnonzero(done))
        self.sense()
        self.observe(fresh=np.flatnonzero(done))
        log = {f"Reward/{name}": value.mean() for name, value in terms.items()}
        extras = {"time_outs": torch.from_numpy(timed_out), "log": log}
        return self.observations, torch.from_numpy(reward).float(), torch.from_numpy(done), extras

    def rewards(self, last_action: np.ndarray, last_feet: np.ndarray) -> dict[str, np.ndarray]:
        robots, error, standing = self.robots, self.twist - self.command, ~self.stepping
        height = np.maximum(robots.feet[..., 2], 0)
        lift = foot_lift(self.phase) * self.stepping[:, None]
        touching = (height < 0.002) & (self.ticks > 1)[:, None]
        foot_speed = np.linalg.norm((robots.feet - last_feet)[..., :2], axis=-1) / TICK
        miss = np.linalg.norm(error[:, :2], axis=1)
        offset = robots.joint_pos - DEFAULT_POSE
        return {
            "velocity": 3 * np.exp(-miss / 0.4) + np.exp(-((miss / 0.2) ** 2)) - miss,
            "turn": np.exp(-(error[:, 2] ** 2) / 0.05) - 0.3 * np.abs(error[:, 2]),
            "gait": 1.5 * np.exp(-squared(height - lift) / 0.002),
            "feet_down": -0.2 * ((lift == 0) & ~touching).sum(axis=1),
            "slip": -0.3 * (foot_speed * touching).sum(axis=1),
            "level": -10 * squared(self.gravity[:, :2]),
            "height": -200 * (robots.position[:, 2] - BASE_HEIGHT) ** 2,
            "bounce": -2 * robots.world_velocity[:, 2] ** 2 - 0.1 * squared(robots.gyro[:, :2]),
            "posture": -squared(offset[:, ::3]) - (0.1 + standing) * squared(offset),
            "still": -0.01 * standing * squared(robots.joint_vel),
            "smooth": -0.03 * squared(self.action - last_action),
        }

    def about_every(self, seconds: float) -> np.ndarray:
        return np.flatnonzero(self.rng.random(self.num_envs) < TICK / seconds)

    def push(self, rows: np.ndarray) -> None:
        speed, angle = self.rng.uniform((0, 0), (MAX_PUSH, 2 * np.pi), (len(rows), 2)).T
        self.robots.world_velocity[rows, :2] += (speed * [np.cos(angle), np.sin(angle)]).T
        self.recovery[rows[speed > 0.5]] = RECOVERY_TICKS

    def new_command(self, rows: np.ndarray) -> None:
        command = self.rng.uniform(*COMMAND_LIMITS.T, (len(rows), 3))
        command *= self.rng.random((len(rows), 3)) < 0.65
        stand = (self.rng.random(len(rows)) < 0.15) | (squared(command) < 0.1**2)
        self.command[rows] = command * ~stand[:, None]

    def reset(self, rows: np.ndarray) -> None:
        self.robots.reset(rows)
        self.ticks[rows] = self.recovery[rows] = self.action[rows] = 0
        self.noise_level[rows] = self.rng.random((len(rows), 1))
        self.new_command(rows)

    def sense(self) -> None:
        """The true state, for the teacher, the critic and the rewards."""
        velocity = self.robots.in_body_frame(self.robots.world_velocity)
        self.twist = np.column_stack([velocity[:, :2], self.robots.gyro[:, 2]])
        self.gravity = self.robots.in_body_frame(np.array([0.0, 0.0, -1.0]))
        self.phase = self.ticks * TICK / GAIT_PERIOD % 1
        self.stepping = self.command.any(axis=1) | (self.recovery > 0)

    def observe(self, fresh: np.ndarray) -> None:
        """Stack each term's frames, oldest first. For the rows in `fresh`, this frame is also the past."""
        robots, angle = self.robots, 2 * np.pi * self.phase
        frame = {
            "angular_velocity": robots.gyro,
            "projected_gravity": self.gravity,
            "joint_pos_rel": robots.joint_pos - DEFAULT_POSE,
            "joint_vel": robots.joint_vel,
            "last_action": self.action,
            "velocity_command": self.command,
            "gait_clock": np.column_stack([np.sin(angle), np.cos(angle)]),
        }
        for name, length in HISTORY.items():
            noise = NOISE.get(name, 0) * self.noise_level * self.rng.uniform(-1, 1, frame[name].shape)
            value = (frame[name] + noise)[:, None]
            past = self.history.get(name, value.repeat(length, axis=1))
            self.history[name] = np.concatenate([past[:, 1:], value], axis=1)
            self.history[name][fresh] = value[fresh]
        groups = {
            "policy": [frames.reshape(self.num_envs, -1) for frames in self.history.values()],
            "truth": [*frame.values(), self.twist - self.command, robots.feet[..., 2]],
            "situation": [
                robots.position[:, 2],
                robots.world_velocity[:, 2],
                robots.delay / MAX_DELAY,
                np.maximum(self.recovery, 0),
                self.stepping,
            ],
        }
        tensors = {name: torch.from_numpy(np.column_stack(parts)).float() for name, parts in groups.items()}
        self.observations = TensorDict(tensors, batch_size=[self.num_envs])
