"""The `reference` section of `policy.yaml`."""

from typing import Annotated, Literal

from policy_runner.core.typed import Finite, Record, doc

Vector = tuple[Finite, Finite, Finite]


class ClipFile(Record, frozen=True):
    """A clip, with what its file does not say."""

    file: Annotated[
        str, doc("A SONIC clip folder, an .npz, a .csv of poses or a tracking .onnx, in the bundle.")
    ]
    rate: Annotated[
        Annotated[float, doc("Hz", gt=0, le=10_000)] | None,
        doc(
            "Frames per second. A .csv of poses needs it. A SONIC folder has 50, an .onnx the policy's rate."
        ),
    ] = None
    joints: Annotated[
        list[str] | None,
        doc("Its columns. Default: the names in the file, else `joints`; for a .csv of poses, motor order."),
    ] = None


class Point(Record, frozen=True):
    """A point on the body that a teleoperator steers, such as a hand."""

    joint: Annotated[str, doc("The joint that moves the link it is on.")]
    offset: Annotated[Vector, doc("Where it lies on that link, m.")]
    position: Annotated[Vector, doc("Where a reference that lacks it has it, in the base frame, m.")]
    orientation: Annotated[tuple[Finite, Finite, Finite, Finite], doc("Likewise, as x, y, z, w.")]


class Reference(Record, frozen=True):
    """The motion that a tracking policy follows."""

    clips: Annotated[dict[str, str | ClipFile], doc("By name. The first is selected to begin with.")] = {}
    standing: Annotated[
        bool,
        doc("The policy can follow any motion: between clips it gets the default pose, and takes streams."),
    ] = False
    autoplay: Annotated[
        bool | None, doc("Play the selected clip at each start. Default: with one clip and no `standing`.")
    ] = None
    anchor: Annotated[
        dict[str, Literal["x", "y", "z"]],
        doc(
            "Joints from the base to the body whose orientation is tracked, with their axes. Default: the base."
        ),
    ] = {}
    height: Annotated[Finite, doc("Of the base when standing, m.")] = 0.0
    modes: Annotated[
        dict[str, int], doc("An encoder's modes, as name: number. The first is the default.")
    ] = {}
    points: Annotated[
        list[Point], doc("For the terms `reference_points` and `reference_point_rotations`.")
    ] = []
    blend_time: Annotated[float, doc("Seconds from one reference to the next.", ge=0, le=10)] = 1.0
    stream_timeout: Annotated[
        float, doc("Seconds without a frame or token until the reference returns to standing.", gt=0, le=60)
    ] = 0.25

    def __post_init__(self) -> None:
        if not self.clips and (self.autoplay or not self.standing):
            raise ValueError("there is no clip to follow. Name one under `clips`.")
        if len(set(self.modes.values())) < len(self.modes):
            raise ValueError("two modes have the same number. Give each its own.")
