"""Small stateless layers. All take and give [B, width]."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "celu": nn.CELU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "identity": nn.Identity,
    "leaky_relu": nn.LeakyReLU,
    "mish": nn.Mish,
    "relu": nn.ReLU,
    "selu": nn.SELU,
    "sigmoid": nn.Sigmoid,
    "silu": nn.SiLU,
    "softmax": lambda: nn.Softmax(dim=-1),
    "softplus": nn.Softplus,
    "softsign": nn.Softsign,
    "tanh": nn.Tanh,
}


class Standardize(nn.Module):
    """(x - mean) / std. `std` already holds the framework's epsilon."""

    def __init__(self, mean: Tensor, std: Tensor) -> None:
        super().__init__()
        self.mean = nn.Buffer(mean.float().flatten())
        self.std = nn.Buffer(std.float().flatten())

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std


class Clamp(nn.Module):
    """Clips its input. Bounds are numbers or [width], and may be infinite."""

    def __init__(self, low: Tensor | float, high: Tensor | float) -> None:
        super().__init__()
        self.low = nn.Buffer(torch.as_tensor(low).float())
        self.high = nn.Buffer(torch.as_tensor(high).float())
        self.uniform = self.low.unique().numel() == self.high.unique().numel() == 1
        self.extent = float(self.low.min()), float(self.high.max())

    def forward(self, x: Tensor) -> Tensor:
        return x.clamp(*self.extent) if self.uniform else torch.min(torch.max(x, self.low), self.high)

    def extra_repr(self) -> str:
        return "{:g} to {:g}".format(*self.extent)


class Rescale(nn.Module):
    """Maps [-1, 1] onto [low, high]."""

    def __init__(self, low: Tensor | float, high: Tensor | float) -> None:
        super().__init__()
        low, high = torch.as_tensor(low).double(), torch.as_tensor(high).double()
        self.scale = nn.Buffer(((high - low) / 2).float())
        self.offset = nn.Buffer(((high + low) / 2).float())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale + self.offset

    def extra_repr(self) -> str:
        return f"{(self.offset - self.scale).min():g} to {(self.offset + self.scale).max():g}"


class Mean(nn.Module):
    """The first `size` values of a head that gives means and then spreads."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(1)[:, : self.size]

    def extra_repr(self) -> str:
        return f"of {self.size} actions"


class BetaMean(Mean):
    """The mean of a Beta distribution over [-1, 1], from its two raw parameter vectors."""

    def forward(self, x: Tensor) -> Tensor:
        both = functional.softplus(x) + 1
        alpha, beta = both[:, : self.size], both[:, self.size :]
        return (alpha - beta) / (alpha + beta)


class ArgMax(nn.Module):
    """The index of the best choice, as int64 [B, 1]."""

    def __init__(self, first: int = 0) -> None:
        super().__init__()
        self.first = first

    def forward(self, x: Tensor) -> Tensor:
        return x.argmax(dim=1, keepdim=True) + self.first


class Residual(nn.Sequential):
    """Layers whose input is added to their output."""

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class L2Norm(nn.Module):
    """Scales each row to unit length."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.normalize(x, dim=1)


class SimNorm(nn.Module):
    """A softmax over each group of consecutive values."""

    GROUP = 8

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(-1, self.GROUP).softmax(dim=1).reshape(-1, self.size)


def normalizer(mean: Tensor, std: Tensor, clip: float | None = None) -> nn.Sequential:
    return nn.Sequential(Standardize(mean, std), *([] if clip is None else [Clamp(-clip, clip)]))


def linears(module: nn.Module) -> list[nn.Linear]:
    return [layer for layer in module.modules() if isinstance(layer, nn.Linear)]


def describe(module: nn.Module) -> str:
    """For example `Linear 48-128, ELU, Linear 128-12`."""
    if isinstance(module, nn.Linear):
        return f"Linear {module.in_features}-{module.out_features}"
    if isinstance(module, nn.RNNBase):
        return f"{module.mode} {module.input_size}-{module.hidden_size}, {module.num_layers} layer(s)"
    name = "Clip" if isinstance(module, Clamp) else type(module).__name__  # as ONNX calls it
    if isinstance(module, Clamp | Rescale | Mean):
        return f"{name} {module.extra_repr()}"
    if isinstance(module, nn.Sequential):
        inner = ", ".join(filter(None, map(describe, module)))
        return f"{name}({inner})" if isinstance(module, Residual) else inner
    return "" if isinstance(module, nn.Identity) else name


def describe_parts(parts: dict[str, nn.Module | None]) -> list[str]:
    texts = {name: describe(part) for name, part in parts.items() if part is not None}
    return [f"{name}: {text}" for name, text in texts.items() if text]
