"""What the Supervisor remembers between ticks. Recordings store the names: a new field needs a default."""

import math
from collections.abc import Sequence

import msgspec

from policy_runner.core.state import Array, EventKind, Mode


class SupervisorState(msgspec.Struct):
    """The mode and all that goes with it. Values are replaced, so a shallow copy is a snapshot."""

    policy: str
    hold: Array  # the last believable position of each joint
    measured: Array  # the last tick's positions, unchecked
    mode: Mode = "passive"
    fault: str = ""
    after_ramp: Mode = "stand"
    command: Array | None = None
    commanded_in: Mode = "passive"  # the mode that made `command`
    time: float = -math.inf
    autostart: bool | None = None  # None: not armed yet. False: overtaken, for good
    estop: bool = False
    blocks: dict[str, str] = {}
    missed: int = 0
    deferred: tuple[EventKind, str] | None = None  # a request that waits for the clip's end
    # For the guard on frozen positions.
    sample: Sequence[Array] | None = None  # the newest sample's positions and velocities
    sampled: float = -math.inf  # when it was received
    unmoved: Array | None = None
