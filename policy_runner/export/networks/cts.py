"""Concurrent teacher-student policies: an encoder reads the history, an actor its latent and the frame."""

import torch
from torch import Tensor, nn

from policy_runner.export.networks.blocks import describe, describe_parts, linears
from policy_runner.export.networks.experts import GaussianProduct, Mixture
from policy_runner.export.networks.network import Network, RecurrentState, locomotion_terms


def sizes(part: nn.Module) -> tuple[int, int]:
    """The input and output width of an MLP or a mixture."""
    if isinstance(part, Mixture):
        return part.input_size, part.size // 2 if isinstance(part, GaussianProduct) else part.size
    return linears(part)[0].in_features, linears(part)[-1].out_features


def frame_and_length(encoder: nn.Module, actor: nn.Module) -> tuple[int, int]:
    history_size, latent_size = sizes(encoder)
    frame_size = sizes(actor)[0] - latent_size
    if frame_size <= 0 or history_size % frame_size:
        raise ValueError(f"the encoder's {history_size} inputs are not whole frames of {frame_size}")
    return frame_size, history_size // frame_size


class Cts(Network):
    """The history is [B, K, D], oldest first, and takes the new frame before the encoder runs."""

    def __init__(self, encoder: nn.Module, latent_norm: nn.Module, actor: nn.Module) -> None:
        frame_size, length = frame_and_length(encoder, actor)
        super().__init__(frame_size)
        self.normalizer: nn.Module | None = None
        self.encoder, self.latent_norm, self.actor = encoder, latent_norm, actor
        self.length = length
        self.up_to = torch.ones(length, length).triu()
        self.states = (RecurrentState("history", (1, length, frame_size), 0),)
        self.stacked = locomotion_terms(length, frame_size, sizes(actor)[1])
        self.output_names = cts_output_names(sum(isinstance(part, Mixture) for part in (encoder, actor)))

    def forward(self, obs: Tensor, history: Tensor) -> tuple[Tensor, ...]:
        frame = obs if self.normalizer is None else self.normalizer(obs)
        history = torch.cat([history[:, 1:], frame.unsqueeze(1)], dim=1)
        return (*self._act(history), history)

    def from_frames(self, frames: Tensor) -> tuple[Tensor, ...]:
        if self.normalizer is None:
            return self._act(frames)
        # The slots that are still empty after a start hold zeros behind the normaliser, not before it.
        filled = (frames.abs().sum(dim=2) @ self.up_to + self.up_to[-1]).sign().unsqueeze(2)
        normalized = self.normalizer(frames.reshape(-1, self.obs_size))
        return self._act(normalized.reshape(-1, self.length, self.obs_size) * filled)

    def _act(self, history: Tensor) -> tuple[Tensor, ...]:
        gates: list[Tensor] = []

        def run(part: nn.Module, x: Tensor) -> Tensor:
            if not isinstance(part, Mixture):
                return part(x)
            result, weights = part(x)
            gates.append(weights)
            return result

        latent = self.latent_norm(run(self.encoder, history.flatten(1)))
        actions = run(self.actor, torch.cat([latent, history[:, self.length - 1]], dim=1))
        return cts_outputs(actions, gates, latent)

    def describe(self) -> list[str]:
        encoder, actor = (
            part.describe() if isinstance(part, Mixture) else describe(part)
            for part in (self.encoder, self.actor)
        )
        return [
            *describe_parts({"normaliser": self.normalizer}),
            f"history: {self.length} frames of {self.obs_size}",
            f"encoder: {encoder}, {describe(self.latent_norm)}",
            f"actor: {actor}",
        ]


def cts_output_names(gates: int) -> tuple[str, ...]:
    """With two gates, `weights` repeats the student's, so that every mixture has an output of that name."""
    both = ("student_weights", "actor_weights") if gates == 2 else ()
    return ("actions", *(("weights",) if gates else ()), "latent", *both)


def cts_outputs(actions: Tensor, gates: list[Tensor], latent: Tensor) -> tuple[Tensor, ...]:
    """In the order of `cts_output_names`."""
    return (actions, *gates[:1], latent, *(gates if len(gates) == 2 else ()))
