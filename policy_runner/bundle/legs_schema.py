"""The `legs` section of `policy.yaml`: what the base-velocity estimate needs to know of the robot's build."""

import math
from typing import Annotated, Literal

from policy_runner.core.typed import Finite, NonNegative, Positive, Record, doc

Triple = tuple[Finite, Finite, Finite]
SolePoint = tuple[Finite, Finite, Finite, NonNegative]
Feet = dict[str, Annotated[list[SolePoint], doc("points", min_length=1, max_length=64)]]
ZERO = (0.0, 0.0, 0.0)


class Hinge(Record, frozen=True):
    """A joint between the base and a foot or the IMU."""

    axis: Annotated[Triple, doc("The direction that the joint turns about.")]
    parent: Annotated[str | None, doc("The previous joint in the chain. Default: the base.")] = None
    xyz: Annotated[Triple, doc("The joint's position from its parent or the base's origin.")] = ZERO

    def __post_init__(self) -> None:
        if not 1e-6 < math.hypot(*self.axis) < math.inf:
            raise ValueError(f"axis {list(self.axis)} is no direction. Write one such as [0, 1, 0].")


class ImuPlace(Record, frozen=True):
    """Where the accelerometer is."""

    joint: Annotated[str | None, doc("The joint whose link carries the IMU. Default: the base.")] = None
    xyz: Annotated[Triple, doc("The IMU's position from `joint` or the base's origin.")] = ZERO
    axes: Annotated[
        Literal["link", "base"],
        doc("Whose axes the readings have. Use `base` if they arrive turned through the waist."),
    ] = "link"


class Legs(Record, frozen=True):
    """The robot's build, for `base_velocity:=estimate`. The export takes it from an MJCF or URDF.

    Every vector is in metres and has the base's axes, with all joints at zero.
    """

    mass: Annotated[Positive, doc("The whole robot's mass, in kg.")]
    joints: Annotated[
        dict[str, Hinge],
        doc(
            "The joints that lead to the feet and the IMU, each after its parent.",
            min_length=1,
            max_length=256,
        ),
    ]
    feet: Annotated[
        Feet,
        doc(
            "Each sole as spheres [x, y, z, radius], measured from the "
            "leg's last joint and listed under its name.",
            min_length=1,
        ),
    ]
    imu: Annotated[ImuPlace, doc("Where the IMU is. Default: the base's origin.")] = ImuPlace()
    velocity_at: Annotated[
        Triple | None,
        doc(
            "The point whose velocity the policy gets, measured like `imu.xyz`. Default: the IMU. With "
            "`imu.axes: base` beyond a waist, it is measured from, and defaults to, the base's origin."
        ),
    ] = None

    def __post_init__(self) -> None:
        earlier: set[str | None] = {None}
        for name, hinge in self.joints.items():
            if hinge.parent not in earlier:
                raise ValueError(
                    f"the parent of '{name}', '{hinge.parent}', is not listed before it. Add it."
                )
            earlier.add(name)
        for end in (*self.feet, self.imu.joint):
            if end not in earlier:
                raise ValueError(f"'{end}' carries a foot or the IMU, but is not in its `joints`. Add it.")

    @property
    def velocity_place(self) -> tuple[str | None, Triple]:
        """The joint whose link's velocity is estimated (None for the base), and the point on it."""
        if self.imu.joint and self.imu.axes == "base":
            return None, self.velocity_at or ZERO
        return self.imu.joint, self.velocity_at or self.imu.xyz

    def chain(self, end: str | None) -> list[str]:
        """The joints from the base up to and with `end`."""
        return [] if end is None else [*self.chain(self.joints[end].parent), end]
