"""Mixtures of experts. Every expert runs at every step."""

import torch
from torch import Tensor, nn

from policy_runner.export.networks.blocks import describe, linears


class Mixture(nn.Module):
    """A softmax-weighted sum of experts: [B, in] to the result [B, size] and the weights [B, E].

    The gate sees the whole input; the experts see the columns in `kept`, or all. `head_weight` is
    [E * O, W, 1]: expert e maps its own W columns of the backbone's output to O values.
    """

    def __init__(self, gate: nn.Module, backbone: nn.Module, head_weight: Tensor, head_bias: Tensor) -> None:
        super().__init__()
        self.gate, self.backbone = gate, backbone
        self.input_size, self.count = linears(gate)[0].in_features, linears(gate)[-1].out_features
        self.width, self.size = head_weight.shape[1], len(head_weight) // self.count
        if linears(backbone)[-1].out_features != self.count * self.width:
            raise ValueError(f"the backbone does not feed {self.count} experts of width {self.width}")
        by_expert = head_weight.reshape(self.count, self.size, self.width)
        self.weight = nn.Buffer(by_expert.transpose(1, 2).contiguous())
        self.bias = nn.Buffer(head_bias.reshape(self.count, self.size))
        self.kept: Tensor | None = None

    def experts(self, x: Tensor) -> Tensor:
        """[B, E, O]"""
        hidden = self.backbone(x if self.kept is None else x.index_select(1, self.kept))
        by_expert = hidden.reshape(-1, self.count, self.width).transpose(0, 1)
        return (by_expert @ self.weight).transpose(0, 1) + self.bias

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.gate(x).softmax(dim=1)
        return (weights.unsqueeze(2) * self.experts(x)).sum(dim=1), weights

    def describe(self) -> str:
        return f"{self.count} experts ({describe(self.backbone)}), gate ({describe(self.gate)})"


class GaussianProduct(Mixture):
    """Multiplicative composition: each expert is a Gaussian, and counts by its gate over its variance."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.gate(x).sigmoid()
        both, half = self.experts(x), self.size // 2
        variance = torch.exp(2 * both[:, :, half:].clamp(-5.0, 2.0)) + 1e-9
        precision = weights.unsqueeze(2) / variance
        return (precision * both[:, :, :half]).sum(dim=1) / (precision.sum(dim=1) + 1e-9), weights
