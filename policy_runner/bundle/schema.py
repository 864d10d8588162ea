"""`policy.yaml`, format 1. The bundle reference in the manual is generated from these declarations."""

from typing import Annotated, Any, Literal

from policy_runner.bundle.legs_schema import Legs
from policy_runner.bundle.reference_schema import Reference
from policy_runner.core.typed import Finite, NonNegative, Positive, Record, doc

FORMAT = 1
MAX_HISTORY = 10_000
MAX_WIDTH = 1_000_000

Bounds = tuple[float, float]
Numbers = Finite | list[Finite] | dict[str, Finite]
Index = Annotated[int, doc("index", ge=0, le=MAX_WIDTH)]
Age = Annotated[int, doc("ticks", ge=0, le=MAX_HISTORY)]


def check_bounds(key: str, bounds: Bounds | list[Bounds] | dict[str, Bounds] | None) -> None:
    pairs = bounds.values() if isinstance(bounds, dict) else bounds if isinstance(bounds, list) else [bounds]
    for pair in pairs:
        if pair is not None and not pair[0] <= pair[1]:
            raise ValueError(f"{key} {list(pair)} is not a range. Write [low, high].")


class Joint(Record, frozen=True):
    """One joint that the policy observes, drives or holds."""

    default: Annotated[Finite, doc("The default position, in rad or m. An undriven joint is held there.")]
    kp: Annotated[NonNegative, doc("Stiffness while the policy runs, in N m/rad.")]
    kd: Annotated[NonNegative, doc("Damping while the policy runs, in N m s/rad.")]
    range: Annotated[
        Bounds | None, doc("The mechanical [low, high], for the guards. Targets are not clamped to it.")
    ] = None
    stand_kp: Annotated[
        NonNegative | None, doc("Stiffness in the modes `ramp` and `stand`. Default: `kp`.")
    ] = None
    stand_kd: Annotated[
        NonNegative | None, doc("Damping in the modes `ramp` and `stand`. Default: `kd`.")
    ] = None
    damping_kd: Annotated[
        Positive | None, doc("Damping after a stop. Default: the larger of `kd` and `stand_kd`.")
    ] = None
    lie: Annotated[Finite | None, doc("The position that `~/lie_down` moves the joint to.")] = None
    observation_offset: Annotated[
        Finite | None, doc("What the `_rel` terms subtract instead of `default`.")
    ] = None
    effort_limit: Annotated[
        Positive | None,
        doc(
            "Training's torque limit, in N m or N, for the simulator, guards and "
            "velocity estimate. The node limits no torque."
        ),
    ] = None

    def __post_init__(self) -> None:
        check_bounds("range", self.range)


class History(Record, frozen=True):
    """Which past values of a term the model sees. A term's keys override those of its input."""

    length: Annotated[
        Annotated[int, doc("frames", ge=1, le=MAX_HISTORY)] | None,
        doc("The number of frames, including the current one. Default: 1."),
    ] = None
    stride: Annotated[
        Annotated[int, doc("ticks", ge=1, le=MAX_HISTORY)] | None,
        doc("Steps between two frames. Default: 1."),
    ] = None
    order: Annotated[
        Literal["oldest_first", "newest_first"] | None,
        doc("The order of the frames. Default: `oldest_first`."),
    ] = None
    ages: Annotated[
        list[Age] | None,
        doc("Each frame's age in steps, instead of `length`, `stride` and `order`. The current frame is 0."),
    ] = None
    layout: Annotated[
        Literal["term", "frame"] | None,
        doc("Whether values are grouped by term (the default) or by frame."),
    ] = None
    fill: Annotated[
        Literal["first_frame", "zeros"] | None,
        doc("What fills the history at a start. Default: `first_frame`."),
    ] = None

    def __post_init__(self) -> None:
        if self.ages is not None and (not self.ages or self.length or self.stride or self.order):
            raise ValueError("give either a non-empty `ages`, or `length`, `stride` and `order`.")


class Term(Record, frozen=True):
    """One block of a model's input. Its values are selected, offset, clipped and scaled, in that order."""

    term: Annotated[str, doc("The name of a built-in or plug-in term.")]
    joints: Annotated[
        list[str] | None, doc("The joints that a joint term reads, in order. Default: all.")
    ] = None
    params: Annotated[dict[str, Any], doc("The term's own settings.")] = {}
    select: Annotated[
        Annotated[list[Index], doc("indices", min_length=1)] | None,
        doc("The indices of the values to keep, in order, counted from 0."),
    ] = None
    offset: Annotated[Numbers, doc("What is subtracted from the selected values.")] = 0.0
    scale: Annotated[Numbers, doc("The factor that multiplies the values.")] = 1.0
    clip: Annotated[Bounds | None, doc("The [low, high] that the values are clipped to.")] = None
    scale_first: Annotated[bool, doc("Whether to scale the values before clipping them.")] = False
    standing: Annotated[
        Numbers | None,
        doc("What the model sees instead, unscaled, while the command is under `command.standing_below`."),
    ] = None
    history: Annotated[History | None, doc("The history of this term alone.")] = None

    def __post_init__(self) -> None:
        check_bounds("clip", self.clip)


class ModelInput(Record, frozen=True):
    """One input tensor of a model."""

    terms: Annotated[list[Term], doc("The terms that fill the tensor, in order.", min_length=1)]
    history: Annotated[History | None, doc("The history of all these terms.")] = None


class Model(Record, frozen=True):
    """One ONNX file. Recurrent state is zero at each start, and an open axis that no term fills has size 1."""

    file: Annotated[str, doc("The model's file name inside the bundle.")]
    inputs: Annotated[dict[str, ModelInput], doc("Each input that is not recurrent state, by tensor name.")]
    state: Annotated[
        dict[str, str],
        doc(
            "The output that feeds each state input. Pairs named `X_in` and `X_out`, "
            "or `state_in_N` and `state_out_N`, need no entry."
        ),
    ] = {}
    quantised: Annotated[
        dict[str, Positive],
        doc("The step size of each quantised output. The self-test allows a rare error of one step."),
    ] = {}


class Action(Record, frozen=True):
    """Consecutive values of the model's output, and the joint targets that they set."""

    target: Annotated[
        Literal["position", "relative_position", "accumulated_position", "velocity", "effort"],
        doc("The kind of target that these values set."),
    ]
    scale: Annotated[Numbers, doc("The factor that multiplies the model's output.")]
    joints: Annotated[list[str] | None, doc("The driven joints, in order. Default: all.")] = None
    offset: Annotated[
        Numbers | None,
        doc("What is added after scaling. Default: the default pose for `position`, otherwise 0."),
    ] = None
    raw_clip: Annotated[
        Bounds | dict[str, Bounds] | None,
        doc("The [low, high] of the model's output, for all joints or by joint."),
    ] = None
    clip: Annotated[
        Bounds | dict[str, Bounds] | None, doc("The [low, high] of the target, for all joints or by joint.")
    ] = None
    low_pass: Annotated[
        Numbers | None,
        doc("The fraction of the way from the previous target to the new one that each policy step moves."),
    ] = None
    rate_limit: Annotated[
        Numbers | None, doc("The target's largest change per second, applied after `low_pass`.")
    ] = None
    start: Annotated[
        Literal["default", "measured"],
        doc("Which position counts as the previous target at a start."),
    ] = "default"

    def __post_init__(self) -> None:
        check_bounds("raw_clip", self.raw_clip)
        check_bounds("clip", self.clip)


class Chunk(Record, frozen=True):
    """How to play a model that returns C rows of actions at once."""

    horizon: Annotated[
        Annotated[int, doc("ticks", ge=1)] | None,
        doc("Ticks between two runs of the model. Default: C, or C/2 on its own thread."),
    ] = None
    max_repeat: Annotated[int, doc("How often the last row may repeat before the robot damps.", ge=0)] = 10
    blend: Annotated[int, doc("Ticks over which a new chunk fades in.", ge=0)] = 0
    relative_to: Annotated[
        Literal["measured", "observed"],
        doc(
            "Whether a `relative_position` row is added to the current position or to the one the model saw."
        ),
    ] = "measured"


class Command(Record, frozen=True):
    """What the operator sends: `cmd_vel` for the term `velocity_command`, any vector for `command`."""

    size: Annotated[int, doc("The number of values in the command.", ge=1, le=MAX_WIDTH)] = 3
    limits: Annotated[
        list[Bounds] | None, doc("The trained [low, high] of each value, which the node clamps to.")
    ] = None
    idle: Annotated[
        list[Finite] | None,
        doc(
            "The command while none arrives. Default: zero for a velocity; "
            "any other command must keep arriving."
        ),
    ] = None
    rate_limit: Annotated[
        Positive | list[Positive] | None,
        doc("Each value's largest change per second, starting from `idle`. It also delays a zero command."),
    ] = None
    standing_below: Annotated[
        Positive | None, doc("The robot counts as standing while the command's norm is under this.")
    ] = None
    norm_groups: Annotated[
        Annotated[list[Annotated[list[Index], doc("indices", min_length=1)]], doc("groups", min_length=1)]
        | None,
        doc(
            "Groups of indices, such as `[[0, 1], [2]]`, whose largest norm is "
            "the command's. Default: one group of all."
        ),
    ] = None

    def __post_init__(self) -> None:
        check_bounds("limits", self.limits)
        if any(index >= self.size for group in self.norm_groups or () for index in group):
            raise ValueError(
                f"norm_groups counts the command's values from 0 to {self.size - 1}. Correct it."
            )
        for key, values in (("limits", self.limits), ("idle", self.idle), ("rate_limit", self.rate_limit)):
            if isinstance(values, list) and len(values) != self.size:
                raise ValueError(f"{key} has {len(values)} entries, but size is {self.size}. Give one each.")


class ExtraInput(Record, frozen=True):
    """A vector from a Float32MultiArray or Float64MultiArray topic of the same name."""

    size: Annotated[int, doc("The number of values in a message.", ge=1, le=MAX_WIDTH)]
    timeout: Annotated[Positive, doc("Seconds of silence after which the robot damps.")] = 0.5


class Contract(Record, frozen=True):
    """The top level of `policy.yaml`."""

    format: Annotated[int, doc("The file format's version, which is 1.")]
    rate: Annotated[float, doc("Policy steps per second.", gt=0, le=10_000)]
    joints: Annotated[
        dict[str, Joint], doc("The joints by name, in the order of `Policy.joint_names`.", min_length=1)
    ]
    models: Annotated[
        list[Model], doc("The models in running order. The last one gives the action.", min_length=1)
    ]
    actions: Annotated[list[Action], doc("What the action's values drive, in order.", min_length=1)]
    robot: Annotated[str | None, doc("The robot preset that gives the vendor's motor order.")] = None
    action_output: Annotated[
        str | None,
        doc("The last model's output to use as the action. Default: `actions`, or its only output."),
    ] = None
    chunk: Annotated[Chunk, doc("How to play a model that predicts several steps.")] = Chunk()
    command: Annotated[Command, doc("The operator's command, if a term reads it.")] = Command()
    inputs: Annotated[
        dict[str, ExtraInput], doc("Your own vectors by topic name, for the term `input`.")
    ] = {}
    imu_rpy: Annotated[
        tuple[Finite, Finite, Finite] | None,
        doc("The IMU's mounting in the base, as URDF roll, pitch and yaw."),
    ] = None
    reference: Annotated[Reference | None, doc("The motion that a tracking policy follows.")] = None
    legs: Annotated[Legs | None, doc("The legs' geometry, for estimating the base's velocity.")] = None
    todo: Annotated[
        list[str], doc("What you must still supply. The bundle does not run until this is empty.")
    ] = []
