"""The ways a network can face the caller of its ONNX file."""

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from policy_runner.core.errors import InputError
from policy_runner.export.converted import ModelOptions, StackedInput
from policy_runner.export.networks.actor import Actor
from policy_runner.export.networks.network import Network, RecurrentState


class Form(nn.Module):
    """One frame in, with the network's own state."""

    def __init__(self, network: Network, options: ModelOptions) -> None:
        super().__init__()
        self.network = network
        self.input_name = options.input_name
        self.input_size = network.obs_size
        self.dynamic = options.dynamic_batch
        self.rows = "batch"  # the name of the first axis of the input and the outputs
        self.carried: list[tuple[str, str, RecurrentState]] = [
            (f"{state.name}_in", f"{state.name}_out", state) for state in network.states
        ]

    def forward(self, obs: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        return self.network(obs, *state)

    def inputs(self, frames: NDArray[np.float32]) -> NDArray[np.float32]:
        """Episodes [B, T, D] as the values of the input at each step, [B, T, input_size]."""
        return frames

    def finish(self, graph: onnx.GraphProto) -> None:
        """Add what torch cannot express."""


class StackedForm(Form):
    """Stateless: the whole history in, stacked by term.

    Two frames of the terms a (two values) and b: [a0 a0' a1 a1' b0 b1].
    """

    def __init__(self, network: Network, options: ModelOptions, stacked: StackedInput) -> None:
        super().__init__(network, options)
        self.stacked = stacked
        self.input_size = stacked.length * network.obs_size
        self.carried = []
        terms = torch.arange(self.input_size).split([stacked.length * width for width in stacked.term_widths])
        self.by_frame = torch.cat([term.reshape(stacked.length, -1) for term in terms], dim=1).flatten()

    def forward(self, obs: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        frames = obs.index_select(1, self.by_frame).reshape(-1, self.stacked.length, self.network.obs_size)
        return self.network.from_frames(frames)

    def inputs(self, frames: NDArray[np.float32]) -> NDArray[np.float32]:
        batch, steps, _ = frames.shape
        padded = np.pad(frames, ((0, 0), (self.stacked.length - 1, 0), (0, 0)))
        windows = np.stack([padded[:, step : step + self.stacked.length] for step in range(steps)], axis=1)
        terms = np.split(windows, np.cumsum(self.stacked.term_widths)[:-1], axis=3)
        return np.concatenate([term.reshape(batch, steps, -1) for term in terms], axis=2)


class SequenceForm(Form):
    """RLlib's own: obs [B * T, D] with each sequence's rows together, state [B, H], `seq_lens` [B]."""

    LENGTHS = "seq_lens"

    def __init__(self, network: Network, options: ModelOptions) -> None:
        super().__init__(network, options)
        is_plain = isinstance(network, Actor) and not (network.obs_into_memory or network.obs_past_memory)
        if not is_plain or len(network.states) != 2 or network.states[0].shape[0] != 1:
            raise InputError(
                "RLlib's sequence form is for checkpoints with a one-layer LSTM. Drop that option."
            )
        self.dynamic, self.rows = True, "batch_x_time"
        self.carried = [
            (f"state_in_{index}", f"state_out_{index}", RecurrentState(state.name, state.shape[1:], 0))
            for index, state in enumerate(network.states)
        ]

    def forward(self, obs: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        actor = self.network
        assert isinstance(actor, Actor) and actor.memory is not None
        x = actor.encoder(actor.normalizer(obs)).reshape(state[0].shape[0], -1, actor.memory.input_size)
        x, (h, c) = actor.memory(x.transpose(0, 1), (state[0].unsqueeze(0), state[1].unsqueeze(0)))
        x = actor.memory_norm(x.transpose(0, 1).reshape(-1, actor.memory.hidden_size))
        return actor.head(actor.body(x)), h[0], c[0]

    def finish(self, graph: onnx.GraphProto) -> None:
        """The state that comes out is the one after `seq_lens` rows, so padding does not reach it."""
        graph.input.append(
            onnx.helper.make_tensor_value_info(self.LENGTHS, onnx.TensorProto.INT32, ["batch"])
        )
        (lstm,) = (node for node in graph.node if node.op_type == "LSTM")
        lstm.input[4] = self.LENGTHS


def choose_form(network: Network, options: ModelOptions) -> Form:
    if options.rllib_sequences:
        return SequenceForm(network, options)
    return StackedForm(network, options, network.stacked) if network.stacked else Form(network, options)
