"""What the Policy and the Supervisor ask of a reference motion."""

from collections.abc import Sequence
from typing import Protocol

from numpy.typing import ArrayLike

from policy_runner.core.state import Event, Snapshot
from policy_runner.policy.observation.signals import Signals


class ReferencePlayer(Protocol):
    """The source of the motion that a tracking policy follows, such as `tracking.player.ClipPlayer`."""

    streams: Sequence[str]  # the names that `take_stream` takes

    @property
    def mid_clip(self) -> bool:
        """Leaving now could drop the robot."""

    @property
    def finished(self) -> bool:
        """A clip has played to its end since the start."""

    def update(self, signals: Signals) -> None:
        """Move to this tick. Called once a tick, before any term is computed."""

    def request(self, event: Event) -> str:
        """Answer an event that the Supervisor does not know, or raise InputError to refuse it."""

    def take_stream(self, name: str, values: ArrayLike) -> None:
        """Queue rows of a live reference, or raise InputError to refuse them."""

    def take_warnings(self) -> list[str]: ...

    def reset(self) -> None: ...

    def save_state(self) -> Snapshot: ...

    def restore_state(self, state: Snapshot) -> None: ...
