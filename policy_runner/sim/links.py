"""The robot's side of each way to talk to it, by the name that `sim_node`'s `interface` parameter takes."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Protocol

from policy_runner.control.supervisor import Supervisor
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.state import Array
from policy_runner.core.typed import Record, doc
from policy_runner.sim.standard_links import ForwardCommandLink, JointTargetsLink, JointTrajectoryLink
from policy_runner.sim.unitree_link import UnitreeLink
from policy_runner.wire.interfaces import OutputArrays
from policy_runner.wire.outputs import Channel

if TYPE_CHECKING:  # sim_node declares LinkSettings before it may import mujoco
    from policy_runner.sim.robot import Reading


class Link(Protocol):
    @property
    def sends(self) -> Sequence[Channel]: ...

    @property
    def hears(self) -> Sequence[Channel]: ...

    def encode(self, reading: "Reading", stamp: int) -> Sequence[bytes]:
        """One message for each of `sends`, in that order."""

    def decode(self, channel: int, data: bytes) -> tuple[Array | None, int | None]:
        """For a message on one of `hears`: the [5, J] command now in force, if there is one yet, and the
        stamp of the sample that this message answers: None if it is no answer, 0 if it does not say.
        """


class LinkSettings(Record, frozen=True):
    output_joints: Annotated[list[str], doc("For `forward_command`: the controller's joint order.")] = []
    output_arrays: OutputArrays = []
    preset: Annotated[str, doc("For `unitree`: a preset's name or file. Default: the bundle's.")] = ""


LINKS: dict[str, Callable[[Supervisor, LinkSettings], Link]] = {
    "joint_targets": lambda supervisor, _: JointTargetsLink(supervisor),
    "forward_command": lambda supervisor, settings: ForwardCommandLink(
        supervisor, settings.output_joints, settings.output_arrays
    ),
    "joint_trajectory": lambda supervisor, _: JointTrajectoryLink(supervisor),
    "unitree": lambda supervisor, settings: UnitreeLink(supervisor, settings.preset),
}


def build_link(name: str, supervisor: Supervisor, settings: LinkSettings | None = None) -> Link:
    if name not in LINKS:
        raise InputError(f"interface: '{name}' is not a choice. {suggest(name, LINKS)}")
    return LINKS[name](supervisor, settings or LinkSettings())
