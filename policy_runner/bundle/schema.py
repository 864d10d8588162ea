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

    default: Annotated[
        Finite, doc("Default position, rad or m. A joint that no action drives is held there.")
    ]
    kp: Annotated[NonNegative, doc("Stiffness under the policy, N m/rad.")]
    kd: Annotated[NonNegative, doc("Damping under the policy, N m s/rad.")]
    range: Annotated[Bounds | None, doc("Mechanical [low, high], for the guards. Wheels have none.")] = None
    stand_kp: Annotated[NonNegative | None, doc("Stiffness in `ramp` and `stand`. Default: `kp`.")] = None
    stand_kd: Annotated[NonNegative | None, doc("Damping in `ramp` and `stand`. Default: `kd`.")] = None
    damping_kd: Annotated[Positive | None, doc("Damping in `damp`. Default: the larger kd above.")] = None
    lie: Annotated[Finite | None, doc("Position when lying down, for `~/lie_down`.")] = None
    observation_offset: Annotated[
        Finite | None, doc("What the `_rel` terms subtract, where that is not `default`.")
    ] = None
    effort_limit: Annotated[
        Positive | None,
        doc(
            "Largest torque in training, N m or N. For the simulator and the velocity estimate: "
            "neither the node nor `Policy.step` limits a torque."
        ),
    ] = None

    def __post_init__(self) -> None:
        check_bounds("range", self.range)


class History(Record, frozen=True):
    """Which past values of a term the model sees. A term's keys override those of its input."""

    length: Annotated[
        Annotated[int, doc("frames", ge=1, le=MAX_HISTORY)] | None,
        doc("Frames, with this tick's. Default: 1."),
    ] = None
    stride: Annotated[
        Annotated[int, doc("ticks", ge=1, le=MAX_HISTORY)] | None, doc("Ticks between frames. Default: 1.")
    ] = None
    order: Annotated[Literal["oldest_first", "newest_first"] | None, doc("Default: `oldest_first`.")] = None
    ages: Annotated[
        list[Age] | None, doc("In place of the three above: each frame's age in ticks, 0 being this tick.")
    ] = None
    layout: Annotated[
        Literal["term", "frame"] | None,
        doc("`term` (default): a0 a1 b0 b1. `frame` interleaves neighbouring terms: a0 b0 a1 b1."),
    ] = None
    fill: Annotated[
        Literal["first_frame", "zeros"] | None,
        doc("What stands for the time before a start. Default: `first_frame`."),
    ] = None

    def __post_init__(self) -> None:
        if self.ages is not None and (not self.ages or self.length or self.stride or self.order):
            raise ValueError("give either a non-empty `ages`, or `length`, `stride` and `order`.")


class Term(Record, frozen=True):
    """One block of a model input: select, subtract offset, clip, then scale."""

    term: Annotated[str, doc("The term's name, built in or from a plug-in.")]
    joints: Annotated[
        list[str] | None, doc("For joint terms: which, in order. Default: all of `joints`.")
    ] = None
    params: Annotated[dict[str, Any], doc("The term's own settings.")] = {}
    select: Annotated[
        Annotated[list[Index], doc("indices", min_length=1)] | None,
        doc("Which of the term's values to keep, in order, counted from 0. The keys below apply to these."),
    ] = None
    offset: Annotated[Numbers, doc("Subtracted first: one number, one per value, or one per joint name.")] = (
        0.0
    )
    scale: Annotated[Numbers, doc("Factor, in the same forms as `offset`.")] = 1.0
    clip: Annotated[Bounds | None, doc("[low, high].")] = None
    scale_first: Annotated[bool, doc("Scale before clipping.")] = False
    standing: Annotated[
        Numbers | None,
        doc(
            "What the model sees in place of the result while the command is under `command.standing_below`."
        ),
    ] = None
    history: Annotated[History | None, doc("This term's history.")] = None

    def __post_init__(self) -> None:
        check_bounds("clip", self.clip)


class ModelInput(Record, frozen=True):
    """One input tensor of a model."""

    terms: Annotated[list[Term], doc("Its blocks, in order.", min_length=1)]
    history: Annotated[History | None, doc("History for all of its terms.")] = None


class Model(Record, frozen=True):
    """One ONNX file. Models run in order, and the last one gives the action."""

    file: Annotated[str, doc("File name inside the bundle.")]
    inputs: Annotated[dict[str, ModelInput], doc("By tensor name: each input that is not recurrent state.")]
    state: Annotated[
        dict[str, str],
        doc("Recurrent state, as input name: output name. `X_in`/`X_out` and `state_in_N` need no entry."),
    ] = {}
    quantised: Annotated[
        dict[str, Positive],
        doc("Outputs that come in steps, as name: step. The checks at load allow a rare flip by one step."),
    ] = {}


class Action(Record, frozen=True):
    """Consecutive values of the model's output: clip(offset + scale * raw_clip(action)), then the filters."""

    target: Annotated[
        Literal["position", "relative_position", "accumulated_position", "velocity", "effort"],
        doc(
            "What it sets. `relative_position` is added to the measured position after `clip`, "
            "and `accumulated_position` to the previous target before `clip`."
        ),
    ]
    scale: Annotated[Numbers, doc("One number, one per joint, or one per joint name.")]
    joints: Annotated[list[str] | None, doc("The joints it drives, in order. Default: all of `joints`.")] = (
        None
    )
    offset: Annotated[Numbers | None, doc("Default: the default pose for `position`, otherwise 0.")] = None
    raw_clip: Annotated[
        Bounds | dict[str, Bounds] | None,
        doc("On the model's output, for all or by joint. `last_action` sees it."),
    ] = None
    clip: Annotated[Bounds | dict[str, Bounds] | None, doc("On the target, for all or by joint.")] = None
    low_pass: Annotated[
        Numbers | None,
        doc(
            "The share of the way from the previous target to the new one that a step goes: above 0, up to 1."
        ),
    ] = None
    rate_limit: Annotated[
        Numbers | None, doc("The most that the target changes in a second. It acts after `low_pass`.")
    ] = None
    start: Annotated[
        Literal["default", "measured"],
        doc("The position that stands for the previous target at a start. A velocity or effort starts at 0."),
    ] = "default"

    def __post_init__(self) -> None:
        check_bounds("raw_clip", self.raw_clip)
        check_bounds("clip", self.clip)


class Chunk(Record, frozen=True):
    """How the rows of a model that returns [C, A] actions are played."""

    horizon: Annotated[
        Annotated[int, doc("ticks", ge=1)] | None,
        doc("Ticks until the model is asked again. Default: C, or C/2 when it runs in the background."),
    ] = None
    max_repeat: Annotated[int, doc("Ticks that the last row may be repeated; one more is a fault.", ge=0)] = (
        10
    )
    blend: Annotated[int, doc("Ticks over which a new chunk takes over from an overlapping one.", ge=0)] = 0
    relative_to: Annotated[
        Literal["measured", "observed"],
        doc(
            "What a `relative_position` row is added to: the position on its own tick, or the one the model saw."
        ),
    ] = "measured"


class Command(Record, frozen=True):
    """What the operator sends: `cmd_vel` for the term `velocity_command`, any vector for `command`."""

    size: Annotated[int, doc("Number of values.", ge=1, le=MAX_WIDTH)] = 3
    limits: Annotated[
        list[Bounds] | None, doc("Trained [low, high] of each value. The node clamps to it.")
    ] = None
    idle: Annotated[
        list[Finite] | None,
        doc(
            "Used while none arrives. Zero for a velocity; a free-form command without it must keep arriving."
        ),
    ] = None
    rate_limit: Annotated[
        Positive | list[Positive] | None,
        doc("The most that each value changes in a second, as the terms see it. It starts from `idle`."),
    ] = None
    standing_below: Annotated[
        Positive | None, doc("The robot counts as standing while the command's norm is under this.")
    ] = None
    norm_groups: Annotated[
        Annotated[list[Annotated[list[Index], doc("indices", min_length=1)]], doc("groups", min_length=1)]
        | None,
        doc(
            "The command's norm is the largest norm of these groups of its values. Default: one group of all."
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

    size: Annotated[int, doc("Number of values.", ge=1, le=MAX_WIDTH)]
    timeout: Annotated[Positive, doc("Seconds of silence that are a fault.")] = 0.5


class Contract(Record, frozen=True):
    """Everything about a policy but its weights."""

    format: Annotated[int, doc("Version of this format: 1.")]
    rate: Annotated[float, doc("Policy steps per second.", gt=0, le=10_000)]
    joints: Annotated[dict[str, Joint], doc("By name, in the order of `Policy.joint_names`.", min_length=1)]
    models: Annotated[list[Model], doc("The models, in the order they run.", min_length=1)]
    actions: Annotated[list[Action], doc("What the action's values drive, in order.", min_length=1)]
    robot: Annotated[str | None, doc("The robot preset, which gives a vendor's motor order.")] = None
    action_output: Annotated[
        str | None, doc("The last model's output that is the action. Default: `actions`, or its only one.")
    ] = None
    chunk: Annotated[Chunk, doc("For models that predict several steps.")] = Chunk()
    command: Annotated[Command, doc("The operator's command, if a term reads it.")] = Command()
    inputs: Annotated[dict[str, ExtraInput], doc("Extra vectors by name, for the term `input`.")] = {}
    imu_rpy: Annotated[
        tuple[Finite, Finite, Finite] | None,
        doc("How the IMU is mounted in the base: roll, pitch, yaw, as in URDF."),
    ] = None
    reference: Annotated[Reference | None, doc("The motion that a tracking policy follows.")] = None
    legs: Annotated[Legs | None, doc("The legs' geometry, for `base_velocity:=estimate`.")] = None
    todo: Annotated[
        list[str], doc("What is left to supply. The bundle refuses to run until it is empty.")
    ] = []
