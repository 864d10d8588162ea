"""The `reference` section of `policy.yaml`."""

from typing import Annotated, Literal

from policy_runner.core.typed import Finite, Record, doc

Vector = tuple[Finite, Finite, Finite]


class ClipFile(Record, frozen=True):
    """A clip whose file does not state its rate or joints."""

    file: Annotated[str, doc("The clip's path inside the bundle.")]
    rate: Annotated[
        Annotated[float, doc("Hz", gt=0, le=10_000)] | None,
        doc("The clip's frames per second. A .csv of poses needs it."),
    ] = None
    joints: Annotated[
        list[str] | None,
        doc("The joint of each column. Default: the file's names, or its format's usual order."),
    ] = None


class Point(Record, frozen=True):
    """A point on the body that a teleoperator steers, such as a hand."""

    joint: Annotated[str, doc("The joint that moves the point's link.")]
    offset: Annotated[Vector, doc("The point's place on its link, in m.")]
    position: Annotated[
        Vector, doc("The point's position in the base frame, in m, when a reference lacks it.")
    ]
    orientation: Annotated[
        tuple[Finite, Finite, Finite, Finite],
        doc("The point's quaternion (x, y, z, w) when a reference lacks it."),
    ]


class Reference(Record, frozen=True):
    """The motion that a tracking policy follows."""

    clips: Annotated[
        dict[str, str | ClipFile], doc("The clips by name. The first is selected at launch.")
    ] = {}
    standing: Annotated[
        bool,
        doc("Whether the policy can follow any motion. If so, it stands between clips and accepts streams."),
    ] = False
    autoplay: Annotated[
        bool | None,
        doc("Whether each start plays the selected clip. Default: true with one clip and no `standing`."),
    ] = None
    anchor: Annotated[
        dict[str, Literal["x", "y", "z"]],
        doc("The joints from the base to the tracked body, with their axes. Default: the base is tracked."),
    ] = {}
    height: Annotated[Finite, doc("The base's height when standing, in m.")] = 0.0
    modes: Annotated[
        dict[str, int], doc("The number of each encoder mode, by name. The first is the default.")
    ] = {}
    points: Annotated[
        list[Point], doc("The points that `reference_points` and `reference_point_rotations` observe.")
    ] = []
    blend_time: Annotated[
        float, doc("Seconds over which one reference blends into the next.", ge=0, le=10)
    ] = 1.0
    stream_timeout: Annotated[
        float, doc("Seconds of silence after which a stream gives way to standing.", gt=0, le=60)
    ] = 0.25

    def __post_init__(self) -> None:
        if not self.clips and (self.autoplay or not self.standing):
            raise ValueError("there is no clip to follow. Name one under `clips`.")
        if len(set(self.modes.values())) < len(self.modes):
            raise ValueError("two modes have the same number. Give each its own.")
