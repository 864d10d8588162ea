"""A TorchScript module as a network whose state goes in and comes out."""

import re
from typing import Any

import torch
from torch import Tensor

from policy_runner.export.networks.cts import cts_output_names, cts_outputs
from policy_runner.export.networks.network import Network, RecurrentState, locomotion_terms
from policy_runner.export.torchscript.operators import UnsupportedError
from policy_runner.export.torchscript.program import Attributes, Program
from policy_runner.export.torchscript.variables import any_batch, leaves, mapped, shape_of


def named_outputs(result: Any, *, batched: bool) -> dict[str, Tensor]:
    """What `forward` returned, by tensor name, each [1, ...]. The action comes first."""
    if isinstance(result, dict):
        key = next((key for key in ("actions", "action") if key in result), None)
        if key is None:
            raise UnsupportedError("returns a dict without the key 'actions'")
        result = result[key]
    tensors = [tensor if batched and tensor.ndim > 1 else tensor[None] for tensor in leaves(result)]
    if not tensors:
        raise UnsupportedError("returns no tensor")
    actions, *others = tensors
    if actions.ndim == 3 and shape_of(actions)[:2] == [1, 1]:  # a recurrent layer's time axis
        actions = actions.squeeze(0)
    if isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], tuple):
        slots = len(result[1])
        if slots in (2, 3) and 1 <= len(others) <= slots and all(tensor.ndim == 2 for tensor in others):
            *gates, latent = others
            return dict(zip(cts_output_names(len(gates)), cts_outputs(actions, gates, latent), strict=True))
    # Others without a leading batch axis are copies of the state, which has its own outputs.
    extras = {f"output_{index}": tensor for index, tensor in enumerate(others, 1) if tensor.ndim == 2}
    return {"actions": actions, **extras}


class ExplicitState(Network):
    """`running` shows the shape of each attribute that changes, and `start` its value in a new episode.

    State inputs start at zero, so they carry the difference from a start that is not zero.
    """

    def __init__(
        self, program: Program, obs_shape: list[int], start: Attributes, running: Attributes
    ) -> None:
        super().__init__(obs_shape[-1])
        self.program, self.batched = program, len(obs_shape) == 2
        self.fixed = {path: value for path, value in start.items() if path not in running}
        self.running = running
        self.offsets: list[Tensor | None] = []
        states: list[RecurrentState] = []
        for path, value in running.items():
            tensors, initial = list(leaves(value)), list(leaves(start[path]))
            for index, tensor in enumerate(tensors):
                self.offsets.append(initial[index].float() if initial and initial[index].any() else None)
                role = program.roles.get((path, index))
                name = role or re.sub(r"\W", "_", path, flags=re.ASCII) + f"_{index}" * (len(tensors) > 1)
                while name in (state.name for state in states):
                    name += "2"
                batch_axis = 1 if role and tensor.ndim == 3 else 0 if shape_of(tensor)[:1] == [1] else None
                states.append(RecurrentState(name, tuple(tensor.shape), batch_axis))
        self.states = tuple(states)
        outputs, _ = self._step(torch.ones(1, self.obs_size), [state.zeros() for state in states])
        self.output_names = tuple(outputs)
        self.action_size = outputs["actions"].shape[-1]
        self._find_history()

    def forward(self, obs: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        outputs, new = self._step(obs, list(state))
        return (*outputs.values(), *new)

    def _step(self, obs: Tensor, state: list[Tensor]) -> tuple[dict[str, Tensor], list[Tensor]]:
        given = (t if offset is None else t + offset for t, offset in zip(state, self.offsets, strict=True))
        attributes = mapped(self.running, Tensor, lambda like: _cast(next(given), like.dtype))
        result, after = self.program.run(
            "forward", [obs if self.batched else obs[0]], self.fixed | attributes
        )
        new = (_cast(tensor, torch.float32) for tensor in leaves([after[path] for path in self.running]))
        state = [t if offset is None else t - offset for t, offset in zip(new, self.offsets, strict=True)]
        return named_outputs(result, batched=self.batched), state

    def from_frames(self, frames: Tensor) -> tuple[Tensor, ...]:
        # The module drops the oldest frame of its history before it reads it, so that one can be anything.
        before = torch.cat([frames[:, :1], frames[:, :-1]], dim=1)
        return self(frames[:, -1], before.reshape(any_batch(list(self.states[0].shape))))[:-1]

    def _find_history(self) -> None:
        """Go stateless where the state is seen to be just the last frames, oldest first."""
        if len(self.states) != 1 or self.offsets[0] is not None:
            return
        length, rest = divmod(self.states[0].zeros().numel(), self.obs_size)
        if rest or not length:
            return
        generator = torch.Generator().manual_seed(0)
        frames = torch.randn(length + 2, self.obs_size, generator=generator)
        frames[-2] *= 1e6  # shows a clip on the way into the history
        run = self.episode(frames)
        if not torch.equal(run[f"{self.states[0].name}_out"][-1].flatten(), frames[2:].flatten()):
            return
        self.states = (RecurrentState("history", self.states[0].shape, self.states[0].batch_axis),)
        frames[-2] /= 1e6
        if torch.allclose(self.from_frames(frames[None, 2:])[0], self.episode(frames)["actions"][-1]):
            self.stacked = locomotion_terms(length, self.obs_size, self.action_size)

    def describe(self) -> list[str]:
        lines = [
            f"{name}: {text}"
            for name, child in self.program.module.named_children()
            if (text := ", ".join(filter(None, map(_layer, child.modules()))))
        ]
        if self.stacked:
            return [f"history: {self.stacked.length} frames of {self.obs_size}", *lines]
        lines += [f"state: {state.name} {list(state.shape)}" for state in self.states]
        return lines or [f"network: {self.obs_size}-{self.action_size}"]


def _cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def _layer(module: Any) -> str:
    name = module.original_name
    if name == "Identity" or next(module.children(), None) is not None:
        return ""
    weight = dict(module.named_parameters()).get("weight")
    return f"{name} {weight.shape[1]}-{weight.shape[0]}" if weight is not None and weight.ndim == 2 else name
