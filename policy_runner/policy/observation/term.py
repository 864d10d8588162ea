"""The base of every observation term, built in or from a plug-in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from numpy.typing import ArrayLike

from policy_runner.bundle.folder import Bundle
from policy_runner.bundle.schema import Term
from policy_runner.core.errors import InputError
from policy_runner.core.state import Array, Snapshot
from policy_runner.core.typed import convert
from policy_runner.policy.observation.reference_player import ReferencePlayer
from policy_runner.policy.observation.signals import Signals

T = TypeVar("T")


@dataclass(frozen=True)
class TermSetup:
    """What a term may look at while it is being built. `key` is its place in `policy.yaml`."""

    bundle: Bundle
    spec: Term
    key: str
    signals: Signals
    reference: ReferencePlayer | None

    def params(self, kind: type[T]) -> T:
        """The term's `params`, checked against a dataclass or Record."""
        return convert(self.spec.params, kind, self.bundle.origin, f"{self.key}.params")

    def joint_indices(self) -> list[int]:
        """The term's `joints`, as indices into `Signals.joint_pos`."""
        return self.bundle.joint_indices(self.spec.joints, f"{self.key}.joints")

    def require_standing_rule(self, what: str) -> None:
        if self.bundle.contract.command.standing_below is None:
            raise self.error(f"{what} depends on when the robot stands. Set `command.standing_below`.")

    def error(self, problem: str) -> InputError:
        return self.bundle.error(self.key, problem)


class ObservationTerm:
    """One block of a model's input. Set `size`, declare `needs`, and return `size` numbers from `compute`.

    `needs` holds any of `joint_velocity`, `orientation`, `angular_velocity`, `linear_velocity`,
    `linear_acceleration`, `previous_target`, `inputs.NAME` and the three below. Only what is declared gets
    subscribed to, computed and guarded.

        velocity_command    `signals.command` is (vx, vy, wz) from cmd_vel
        command             `signals.command` is a free-form vector from the topic `command`, not from cmd_vel
        command_norm        `signals.command_norm` and `signals.standing`, of whichever command the bundle has

    A term that remembers anything between ticks also overrides the three methods on state.
    """

    size: int
    needs: Sequence[str] = ()
    per_joint = False  # one value for each of the term's `joints`, in each of its frames
    branch_values: Sequence[float] = ()  # if its first slot picks a branch of the model: all that it can hold

    def __init__(self, setup: TermSetup) -> None:
        pass

    def compute(self, signals: Signals) -> ArrayLike:
        raise NotImplementedError

    def reset(self) -> None:
        pass

    def save_state(self) -> Snapshot:
        return {}

    def restore_state(self, state: Snapshot) -> None:
        pass


class SignalTerm(ObservationTerm):
    """Slots of `Signals.values`, less `origin`. All such terms of an input are read in one gather."""

    origin: Array | float = 0.0

    def __init__(self, slots: Sequence[int], needs: Sequence[str] = ()) -> None:
        self.slots = slots
        self.size = len(slots)
        self.needs = needs
