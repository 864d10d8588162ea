"""The shape of most policies: normaliser, encoder, memory, network, head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from policy_runner.export.networks.blocks import describe_parts, linears
from policy_runner.export.networks.network import Network, RecurrentState


class Actor(Network):
    """A chain of parts, of which all but `body` are optional. Recurrent state is [layers, B, hidden].

    `obs_into_memory` and `obs_past_memory` append the normalised observation to the memory's input and output.
    """

    def __init__(
        self,
        body: nn.Module,
        *,
        normalizer: nn.Module | None = None,
        encoder: nn.Module | None = None,
        memory: nn.RNNBase | None = None,
        memory_norm: nn.Module | None = None,
        head: Sequence[nn.Module] = (),
        obs_into_memory: bool = False,
        obs_past_memory: bool = False,
        obs_size: int | None = None,
    ) -> None:
        if obs_size is None and encoder is not None:
            obs_size = linears(encoder)[0].in_features
        if obs_size is None:
            obs_size = linears(body)[0].in_features if memory is None else memory.input_size
        super().__init__(obs_size)
        self.normalizer = nn.Identity() if normalizer is None else normalizer
        self.encoder = nn.Identity() if encoder is None else encoder
        self.memory = memory
        self.memory_norm = nn.Identity() if memory_norm is None else memory_norm
        self.body = body
        self.head = nn.Sequential(*head)
        self.obs_into_memory = obs_into_memory
        self.obs_past_memory = obs_past_memory
        if memory is not None:
            shape = (memory.num_layers, 1, memory.hidden_size)
            self.states = tuple(
                RecurrentState(name, shape, 1) for name in ("hc" if memory.mode == "LSTM" else "h")
            )

    def forward(self, obs: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        obs = self.normalizer(obs)
        x = self.encoder(obs)
        if self.memory is not None:
            if self.obs_into_memory:
                x = torch.cat([x, obs], dim=1)
            x, new = self.memory(x.unsqueeze(0), state if len(state) == 2 else state[0])
            state = new if len(state) == 2 else (new,)
            x = self.memory_norm(x[0])
            if self.obs_past_memory:
                x = torch.cat([x, obs], dim=1)
        return (self.head(self.body(x)), *state)

    def describe(self) -> list[str]:
        return describe_parts(
            {
                "normaliser": self.normalizer,
                "encoder": self.encoder,
                "memory": self.memory,
                "memory norm": self.memory_norm,
                "network": self.body,
                "head": self.head,
            }
        )
