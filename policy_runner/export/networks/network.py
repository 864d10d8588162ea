"""What the writers need from a policy, wherever it came from."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from policy_runner.export.converted import StackedInput

Episode = Callable[[Tensor], dict[str, Tensor]]
"""Frames [T, D] from the start of an episode, to arrays [T, 1, ...] by tensor name."""


@dataclass(frozen=True)
class RecurrentState:
    """A tensor that is carried from step to step as `<name>_in` and `<name>_out`. It starts at zero."""

    name: str
    shape: tuple[int, ...]  # for a batch of one
    batch_axis: int | None

    def zeros(self, batch: int = 1) -> Tensor:
        return torch.zeros([batch if axis == self.batch_axis else n for axis, n in enumerate(self.shape)])


class Network(nn.Module):
    """One control step as a pure function: `forward(obs [B, D], *state)` gives `(*outputs, *new state)`."""

    def __init__(self, obs_size: int) -> None:
        super().__init__()
        self.obs_size = obs_size
        self.output_names: tuple[str, ...] = ("actions",)
        self.states: tuple[RecurrentState, ...] = ()
        self.stacked: StackedInput | None = None  # set where the only state is a history of known terms

    def describe(self) -> list[str]:
        """One line for each part, for people."""
        raise NotImplementedError

    def from_frames(self, frames: Tensor) -> tuple[Tensor, ...]:
        """The outputs for a whole history [B, K, D], oldest first. Only where `stacked` is set."""
        raise NotImplementedError

    @torch.no_grad()
    def episode(self, frames: Tensor) -> dict[str, Tensor]:
        names = [*self.output_names, *(f"{state.name}_out" for state in self.states)]
        state = [state.zeros() for state in self.states]
        steps = []
        for frame in frames:
            steps.append(self(frame[None], *state))
            state = steps[-1][len(self.output_names) :]
        return {name: torch.stack([step[i] for step in steps]) for i, name in enumerate(names)}


@dataclass
class SourcePolicy:
    """A policy that was read, with the way to ask the original what it would do."""

    kind: str
    network: Network
    episode: Episode
    state_dict: Mapping[str, Tensor]
    facts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    todo: list[str] = field(default_factory=list)  # what the user must confirm before a robot runs it


@contextmanager
def one_thread() -> Iterator[None]:
    """On one row at a time, torch's threads only wait for each other: seconds, on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def locomotion_terms(length: int, frame_size: int, action_size: int) -> StackedInput | None:
    """Gyro, gravity, command, then position, velocity and last action of each joint, if that fits."""
    widths = (3, 3, 3, action_size, action_size, action_size)
    return StackedInput(length, widths) if sum(widths) == frame_size else None
