"""Policies in the style of rsl_rl 1 to 3 and its forks, with inference of their own to compare with."""

from itertools import pairwise

import torch
from torch import nn

from support.networks import random_frames


def mlp(*sizes):
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ELU())]
    return nn.Sequential(*layers[:-1])


class Normalizer(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.register_buffer("_mean", torch.randn(1, size))
        self.register_buffer("_std", torch.rand(1, size) + 0.2)

    def forward(self, x):
        if self.training:
            self._mean += 1
        return (x - self._mean) / (self._std + 0.01)


class Memory(nn.Module):
    def __init__(self, rnn):
        super().__init__()
        self.rnn, self.hidden_states = rnn, None

    def forward(self, x):
        out, self.hidden_states = self.rnn(x[None], self.hidden_states)
        return out[0]


class ActorCritic(nn.Module):
    def __init__(self, size, rnn=None, hidden=16, student=False):
        super().__init__()
        self.size, self.is_recurrent = size, rnn is not None
        self.parts = ["memory_s" if student else "memory_a"] * self.is_recurrent
        if rnn:
            self.add_module(self.parts[0], Memory(rnn(size, hidden, 2)))
        self.parts.append("student" if student else "actor")
        self.add_module(self.parts[-1], mlp(hidden if rnn else size, 16, 5))
        self.add_module("teacher" if student else "critic", mlp(size, 8, 1))
        self.std = nn.Parameter(torch.ones(5))

    def act_inference(self, obs):
        for name in self.parts:
            obs = getattr(self, name)(obs)
        return obs


class SimNorm(nn.Module):
    def forward(self, x):
        return torch.cat([group.softmax(-1) for group in x.split(8, -1)], -1)


class Mixture(nn.Module):
    """Three experts, with the grouped convolution and the key names of go2_rl_gym."""

    def __init__(self, inputs, outputs):
        super().__init__()
        gate = nn.ModuleDict({"network": mlp(inputs, 8, 3)})
        backbone = nn.ModuleDict({"network": mlp(inputs, 12).append(nn.ELU())})
        self.gating_network = nn.ModuleList([gate])
        self.experts = nn.ModuleDict(
            {"backbone": backbone, "experts": nn.Conv1d(12, 3 * outputs, 1, groups=3)}
        )

    def forward(self, x):
        each = self.experts.experts(self.experts.backbone.network(x)[:, :, None]).reshape(len(x), 3, -1)
        return torch.einsum("be,beo->bo", self.gating_network[0].network(x).softmax(1), each)


class ActorCriticCts(nn.Module):
    def __init__(self, size, actions, length, mixture=False):
        super().__init__()
        self.size, self.head = size, "actor_moe" if mixture else "actor"
        self.student_encoder = mlp(size * length, 12, 16).append(SimNorm())
        self.teacher_encoder = mlp(size, 16)
        self.add_module(self.head, Mixture(16 + size, actions) if mixture else mlp(16 + size, 12, actions))
        self.history = torch.zeros(1, length, size)

    def act_inference(self, obs):
        self.history = torch.cat([self.history[:, 1:], obs[:, None]], 1)
        return getattr(self, self.head)(torch.cat([self.student_encoder(self.history.flatten(1)), obs], 1))


@torch.no_grad()
def play(act, size):
    """Frames [T, D], and the actions [T, A] that a function of one row gives for them."""
    frames = random_frames(size)
    results = (act(torch.tensor(frame[None])) for frame in frames)
    actions = [(result[0] if isinstance(result, tuple) else result).flatten().clone() for result in results]
    return frames, torch.stack(actions).numpy()
