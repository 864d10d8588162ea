"""Left and right swapped. A policy that must act alike on both sides does not limp."""

import torch
from contract import HISTORY
from rsl_rl.env import VecEnv
from tensordict import TensorDict

# How a vector mirrors from left to right: where each value comes from, and its sign.
JOINTS = ([3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8], [-1, 1, 1] * 4)
TWIST = ([0, 1, 2], [1, -1, -1])
FEET = ([1, 0, 3, 2], [1, 1, 1, 1])
TERMS = {
    "angular_velocity": ([0, 1, 2], [-1, 1, -1]),
    "projected_gravity": ([0, 1, 2], [1, -1, 1]),
    "joint_pos_rel": JOINTS,
    "joint_vel": JOINTS,
    "last_action": JOINTS,
    "velocity_command": TWIST,
    "gait_clock": ([0, 1], [-1, -1]),  # Half a period on, the other pair of legs swings.
}
GROUPS = {
    "policy": [TERMS[name] for name, length in HISTORY.items() for _ in range(length)],
    "truth": [*TERMS.values(), TWIST, FEET],
}


def mirrored(values: torch.Tensor, blocks: list[tuple[list[int], list[int]]]) -> torch.Tensor:
    order: list[int] = []
    for sources, _ in blocks:
        order += [len(order) + source for source in sources]
    return values[:, order] * torch.tensor([sign for _, signs in blocks for sign in signs])


def with_mirror_images(
    env: VecEnv, obs: TensorDict | None, actions: torch.Tensor | None
) -> tuple[TensorDict | None, torch.Tensor | None]:
    """Each batch followed by its mirror image, as rsl_rl's `data_augmentation_func`."""
    if obs is not None:
        image = obs.clone(recurse=False)
        for name, blocks in GROUPS.items():
            image[name] = mirrored(obs[name], blocks)
        # Standing looks the same at any time. Saying so keeps the robot from swaying to its clock.
        standing = obs["situation"][:, -1] == 0
        angle = 2 * torch.pi * torch.rand(int(standing.sum()))
        image["policy"][standing, -2:] = torch.stack([angle.sin(), angle.cos()], dim=1)
        obs = torch.cat([obs, image])
    if actions is not None:
        actions = torch.cat([actions, mirrored(actions, [JOINTS])])
    return obs, actions
