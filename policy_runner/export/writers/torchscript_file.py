"""TorchScript for other runtimes: one frame in, the state inside, and `reset()`."""

import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from policy_runner.export.networks.network import Network
from policy_runner.export.writers.verify import Probe


class _Step(nn.Module):
    """Tracing needs a signature that is the same for every network, and no empty list."""

    def __init__(self, network: Network, names: list[str]) -> None:
        super().__init__()
        self.network = network
        self.picked = [network.output_names.index(name) for name in names]

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        results = self.network(*inputs)
        return [*(results[index] for index in self.picked), *results[len(self.network.output_names) :]]


class _Stateful(nn.Module):
    state: list[Tensor]
    shapes: list[list[int]]  # with -1 for the batch

    def __init__(self, network: Network, names: list[str]) -> None:
        super().__init__()
        self.state = [state.zeros() for state in network.states]
        self.shapes = [
            [-1 if axis == state.batch_axis else size for axis, size in enumerate(state.shape)]
            for state in network.states
        ]
        self.batch = 1
        self.outputs = len(names)
        example = [torch.ones(1, network.obs_size), *self.state]
        self.step = torch.jit.trace(_Step(network, names), (example,), check_trace=False, strict=False)

    @torch.jit.export
    def reset(self) -> None:
        self.state = [
            torch.zeros([self.batch if size < 0 else size for size in shape]) for shape in self.shapes
        ]

    def advance(self, obs: Tensor) -> list[Tensor]:
        if obs.size(0) != self.batch:
            self.batch = obs.size(0)
            self.reset()
        results: list[Tensor] = self.step([obs] + self.state)  # noqa: RUF005 (TorchScript has no star)
        self.state = [tensor.detach() for tensor in results[self.outputs :]]
        return results


class ScriptPolicy(_Stateful):
    """A TorchScript policy that keeps its state inside and returns the action."""

    def forward(self, obs: Tensor) -> Tensor:
        return self.advance(obs)[0]


class CtsPolicy(_Stateful):
    """A TorchScript CTS policy, which returns `(action, (None, latent))`."""

    def forward(self, obs: Tensor) -> tuple[Tensor, tuple[None, Tensor]]:
        results = self.advance(obs)
        return results[0], (None, results[1])


class MixturePolicy(_Stateful):
    """A TorchScript CTS policy with experts, which returns `(action, (weights, latent))`."""

    def forward(self, obs: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        results = self.advance(obs)
        return results[0], (results[1], results[2])


def write_torchscript(network: Network, probe: Probe, path: Path) -> float:
    """Write the file, read it back and compare it with the source. Gives the largest error."""
    names: list[str] = [name for name in ("actions", "weights", "latent") if name in network.output_names]
    wrapper = (ScriptPolicy, CtsPolicy, MixturePolicy)[len(names) - 1]
    with warnings.catch_warnings(), torch.no_grad(), torch.jit.optimized_execution(False):
        warnings.simplefilter("ignore")
        torch.jit.script(wrapper(network, names).eval()).save(str(path))
        module = torch.jit.load(str(path))
        episodes = []
        for frames in torch.tensor(probe.frames[:2]):  # the second shows that reset() works
            results = [module(frame[None]) for frame in frames]
            episodes.append([[r] if len(names) == 1 else [r[0], *r[1][3 - len(names) :]] for r in results])
            module.reset()
    got = {
        name: np.array([[step[index][0].numpy() for step in episode] for episode in episodes])
        for index, name in enumerate(names)
    }
    return probe.compare(got, "the TorchScript form")
