"""rl_sar: a robot's `base.yaml`, and a policy's `config.yaml`, whose keys replace the robot's.

Its files have had several forms. Each is read as the runtime of its own time reads it:

- Until March 2025, told by `rows` or `hip_scale_reduction`: `framework: isaacsim` transposes each list, and the
  history list runs backwards. Hips and wheels have their own action scale, which the last action does not show.
- Until June 2025, with no `joint_mapping`: the order is from `state_mapping`, or else `joint_controller_names`.
- Until July 2025, with `joint_names` in the policy's own file: those are already in the policy's order.
"""

from itertools import groupby
from pathlib import Path
from typing import Any, Literal

from policy_runner.core.errors import InputError
from policy_runner.core.typed import Finite, Positive
from policy_runner.export.configs import tracking
from policy_runner.export.configs.config import Config, Context, Section, rate_of
from policy_runner.export.configs.draft import Data, Draft, Unknown
from policy_runner.export.configs.robot import RobotDescription
from policy_runner.export.configs.terms import effort_limit, joint_table, new_term

TERMS = {
    "lin_vel": "linear_velocity",
    "ang_vel": "angular_velocity",
    "gravity_vec": "projected_gravity",
    "commands": "velocity_command",
    "dof_pos": "joint_pos_rel",
    "dof_vel": "joint_vel",
    "actions": "last_action",
    **{f"whole_body_tracking/{name}": term for name, term in tracking.TERMS.items()},
    "RoboMimic_Deploy/phase": "reference_phase",
    "g1_mimic_phase": "reference_phase",
}
_SCALED = ("lin_vel", "ang_vel", "commands", "dof_pos", "dof_vel")  # each by `<name>_scale`
_RENAMED = {"ang_vel_body": "ang_vel", "ang_vel_world": "ang_vel"}  # both end up in the body frame
_CLOCKS = {"g1_phase": (0.8,), "phase": (4.0, 8.0, 16.0)}  # periods in s, fixed in the runtime of mid-2025
_OPTIONAL = ("clip_obs", "wheel_indices", "joint_mapping", "joint_names", "observations_history_priority")
_MOTOR_ORDER_KEYS = ("torque_limits", "state_mapping", "command_mapping")
_NO_EFFECT = {
    "the model is the export's source": "model_name",
    "the lists and the model have their own sizes": "num_of_dofs num_observations",
    "they are for Gazebo": "joint_controller_names",
    "a scale acts only through its term": " ".join(f"{name}_scale" for name in _SCALED),
}
_BASE_FILE = "base.yaml"


def _body(data: Data) -> Data:
    """Each file has one top-level key, its folder's path."""
    body = next(iter(data.values()), None)
    return body if len(data) == 1 and isinstance(body, dict) else {}


def recognise(data: Data) -> bool:
    return bool(_body(data).keys() & {"rl_kp", "observations_history", "num_observations"})


def recognise_base(data: Data) -> bool:
    keys = _body(data).keys()
    return (
        "decimation" in keys
        and bool(keys & {"joint_names", "joint_controller_names"})
        and not recognise(data)
    )


def base_places(config: Config) -> list[Path]:
    """Where its `base.yaml` may lie: beside it, or as many folders up as its key is deep."""
    depth = str(next(iter(config.root.data))).count("/")
    return [folder / _BASE_FILE for folder in config.path.resolve().parents[: depth + 1]]


def robot_name(config: Config) -> str:
    return str(next(iter(config.root.data))).partition("/")[0]


class _Keys:
    """A policy's keys over those of its robot, as the runtime of the file's own time reads them."""

    def __init__(self, config: Config) -> None:
        (self.own,) = config.root.children().values()
        self.base: Section | None = None
        if config.base is not None:
            ((name, self.base),) = config.base.children().items()
            if name != robot_name(config):
                raise InputError(
                    f"{self.base.origin} is for the robot '{name}', but {self.own.origin} is for "
                    f"'{robot_name(config)}'. Give the base.yaml of the same robot."
                )
        self.count = len(self.get("default_dof_pos", list))
        # Until March 2025, a policy had one file, with these keys.
        self.is_early = bool(self.own.data.keys() & {"rows", "hip_scale_reduction"})

    def holder(self, key: str) -> Section:
        return self.base if self.base is not None and key not in self.own and key in self.base else self.own

    def get(self, key: str, kind: Any, *default: Any) -> Any:
        return self.holder(key).get(key, kind, *default)

    def column(self, key: str, *default: None) -> Any:
        """One number a joint, in the policy's order."""
        return self.in_policy_order(self.holder(key).numbers(key, self.count, *default))

    def in_policy_order(self, values: list[Any] | None) -> Any:
        """The early form lists an Isaac Sim policy's joints leg by leg, and transposes each list as it reads it."""
        own = self.own
        if own.get("framework", Literal["isaacgym", "isaacsim"], None) != "isaacsim" or "rows" not in own:
            own.ignore("rows", "cols", because="only the framework isaacsim transposes")
            return values
        rows, cols = own.count("rows"), own.count("cols")
        if values is not None and rows * cols != len(values):
            raise own.error("rows", f"{rows} x {cols} is not the {len(values)} joints. Correct rows or cols.")
        return values and [values[row * cols + col] for col in range(cols) for row in range(rows)]

    def controllers(self) -> list[str] | None:
        """Before `joint_mapping`, a policy's file named its Gazebo controllers in the policy's order."""
        if "joint_mapping" in self.holder("joint_mapping"):
            return None
        names = self.in_policy_order(self.own.distinct("joint_controller_names", str, None))
        return names and [name.removesuffix("_controller") for name in names]


def joint_order(config: Config, robot: RobotDescription) -> list[str] | None:
    keys = _Keys(config)
    if "state_mapping" in keys.own:  # the spring of 2025: the vendor's motor index of each joint
        return robot.motors(keys.own.indices("state_mapping"), keys.own.where("state_mapping"))
    names = keys.holder("joint_names").distinct("joint_names", str, None)
    if names is None:
        # Its indices count through `joint_names`, which need not be the vendor's motor order.
        return None
    if keys.is_early:
        return keys.in_policy_order(names)
    mapping = keys.holder("joint_mapping").indices("joint_mapping", len(names))
    mapped = [names[i] for i in mapping]
    if not {"joint_names", "joint_controller_names"} <= keys.own.data.keys() or mapped == names:
        return mapped
    # In June and July 2025 a policy's file had both lists, already in the policy's order. Later ones are by motor.
    motors = keys.base and keys.base.distinct("joint_names", str, None)
    if not motors and robot.preset:
        motors = list(robot.preset.joints)
    if motors and max(mapping) < len(motors) and names == [motors[i] for i in mapping]:
        return names
    return mapped if names == motors else None


def fallback_order(config: Config, robot: RobotDescription) -> list[str] | None:
    """rl_sar's robots name a joint and its controller alike."""
    stems = _Keys(config).controllers()
    return stems and [stem if stem in robot.joint_names else f"{stem}_joint" for stem in stems]


def read(config: Config, context: Context) -> Draft:
    keys = _Keys(config)
    own, base = keys.own, keys.base
    own.check_spelling(
        *_OPTIONAL, known=("observations_history", "joint_controller_names", *_MOTOR_ORDER_KEYS)
    )
    own.ignore_listed(_NO_EFFECT)
    if base is not None:
        base.ignore_listed(_NO_EFFECT)
        base.ignore(*own.data, *_MOTOR_ORDER_KEYS, because="the policy's file has its own, in its own order")
    joints = context.joints(keys.count, own, "default_dof_pos")
    _check_order(keys, joints)
    wheels = [joints[i] for i in keys.holder("wheel_indices").indices("wheel_indices", keys.count, [])]
    stiffness = dict(zip(joints, keys.column("rl_kp"), strict=True))
    data: Data = {
        "rate": Unknown(f"it is in rl_sar's {_BASE_FILE}. Put that in its place, or pass --rate."),
        "joints": joint_table(
            joints,
            default=keys.column("default_dof_pos"),
            kp=[0.0 if name in wheels else kp for name, kp in stiffness.items()],
            kd=keys.column("rl_kd"),
            stand_kp=keys.column("fixed_kp", None),
            stand_kd=keys.column("fixed_kd", None),
        ),
        "models": context.models(_terms(keys, joints, wheels)),
        "actions": _actions(keys, joints, wheels),
    }
    if "torque_limits" in own:
        for name, limit in zip(joints, keys.column("torque_limits"), strict=True):
            data["joints"][name] |= effort_limit(limit)
    if "dt" in keys.holder("dt"):
        data["rate"] = rate_of(keys.get("dt", Positive) * keys.get("decimation", Positive))
    _add_reference(data, keys, config.path, joints)
    draft = Draft(own.origin if base is None else f"{own.origin} with {base.origin}", data)
    if stiff := [name for name in wheels if stiffness[name]]:
        draft.notes.append(
            f"rl_kp is not used for {', '.join(stiff)}: a wheel follows a velocity, with kp 0."
        )
    if context.order is None and "joint_names" in own:
        draft.todo.append(
            f"joint names: {own.where('joint_names')} may be in the policy's order, as in mid-2025, or in the "
            "motors'. Export again with --joints A,B,... in the policy's order."
        )
    elif context.order is None:
        place = (
            f"{base.origin} has none" if base else f"they are in rl_sar's {_BASE_FILE}, which was not found"
        )
        draft.todo.append(f"joint names: {place}. Export again with --joints A,B,... in the policy's order.")
    return draft


def _check_order(keys: _Keys, joints: list[str]) -> None:
    """The older files say the order more than once."""
    own, stems = keys.own, [name.removesuffix("_joint") for name in joints]
    controllers = keys.controllers()
    if controllers and sorted(controllers) == sorted(stems) and controllers != stems:
        i = next(i for i, stem in enumerate(stems) if stem != controllers[i])
        raise own.error(
            "joint_controller_names",
            f"makes joint {i} {controllers[i]}, but the joint order has {joints[i]} there. Correct one.",
        )
    states, commands = (own.indices(key, None, None) for key in ("state_mapping", "command_mapping"))
    if states and commands and [commands[i] for i in states if i < len(commands)] != list(range(len(states))):
        raise own.error(
            "command_mapping", "does not undo state_mapping, so targets reach other joints. Correct one."
        )


def _add_reference(data: Data, keys: _Keys, config: Path, joints: list[str]) -> None:
    """Its clip and its waist count joints in motor order."""
    mapping = keys.holder("joint_mapping").indices("joint_mapping", None, [])
    motors = dict(sorted(zip(mapping, joints, strict=False)))
    waist = keys.holder("waist_joint_indices").indices("waist_joint_indices", None, [])
    known = len(waist) == 3 and motors.keys() >= set(waist)
    anchor = (
        {motors[i]: axis for i, axis in zip(waist, "zxy", strict=True)} if known else tracking.UNKNOWN_ANCHOR
    )
    data |= tracking.reference_section(data, anchor)
    if (file := keys.get("motion_file", str, None)) and (path := config.parent / file).is_file():
        clip = {"file": str(path.absolute()), "rate": data["rate"], "joints": list(motors.values())}
        data.setdefault("reference", {})["clips"] = {path.stem: clip}


def _terms(keys: _Keys, joints: list[str], wheels: list[str]) -> list[Data] | Unknown:
    limit, history, names = (
        keys.get("clip_obs", Positive, None),
        _history(keys),
        keys.get("observations", list[str], None),
    )
    if names is None:
        return Unknown(f"{keys.own.origin} has no `observations`, as before August 2024. List the terms.")
    terms = []
    for name in (_RENAMED.get(name, name) for name in names):
        parts = [new_term(TERMS, name, joints)]
        if name in _CLOCKS:  # the runtime counts the step before it observes
            parts = [
                {"term": "gait_clock", "params": {"period": period, "start": 1}} for period in _CLOCKS[name]
            ]
        for term in parts:
            if name in _SCALED:
                term["scale"] = keys.holder(f"{name}_scale").numbers(
                    f"{name}_scale", len(term.get("joints", "xyz"))
                )
            if name == "dof_pos":  # a wheel's angle grows without bound
                term["scale"] = [
                    0.0 if j in wheels else s for j, s in zip(joints, term["scale"], strict=True)
                ]
            if limit is not None:
                term.update(clip=[-limit, limit], scale_first=True)
            terms.append(term | {"history": history and dict(history)})
    return tracking.expand_commands(terms, joints)


def _history(keys: _Keys) -> Data | None:
    ages = keys.get(
        "observations_history", list[int], list(range(6)) if keys.get("use_history", bool, False) else []
    )
    # Until the key came in July 2025, there was only `time`.
    priority = keys.get("observations_history_priority", Literal["time", "term"], "time")
    if keys.is_early:  # that runtime walks the list from its end
        ages = ages[::-1]
    if ages in ([], [0]):
        return None
    shape = {"layout": "frame" if priority == "time" else "term", "fill": "zeros"}
    if ages == list(range(len(ages))):
        return {"length": len(ages), "order": "newest_first", **shape}
    if ages[::-1] == list(range(len(ages))):
        return {"length": len(ages), "order": "oldest_first", **shape}
    return {"ages": ages, **shape}


def _action_scales(keys: _Keys, joints: list[str], wheels: list[str]) -> dict[str, float]:
    """The early form has one scale, a second for wheels and a factor for hips. Its indices are the policy's."""
    scales, own = dict(zip(joints, keys.column("action_scale"), strict=True)), keys.own
    if (wheel_scale := own.get("action_scale_wheel", Finite, None)) is not None:
        scales |= dict.fromkeys(wheels, wheel_scale)
    factor = own.get("hip_scale_reduction", Finite, 1.0)
    hips = own.indices("hip_scale_reduction_indices", len(joints), *([[]] if factor == 1 else []))
    return scales | {joints[i]: scales[joints[i]] * factor for i in hips}


def _actions(keys: _Keys, joints: list[str], wheels: list[str]) -> list[Data]:
    """One action for each run of legs or of wheels."""
    scales = _action_scales(keys, joints, wheels)
    limit = keys.get("clip_actions", Positive, None)  # the first files have one for all
    clips = limit and {name: [-limit, limit] for name in joints}
    bounds = ("clip_actions_lower", "clip_actions_upper")
    if [key for key in bounds if keys.get(key, Any, None)]:
        clips = {name: list(pair) for name, *pair in zip(joints, *map(keys.column, bounds), strict=True)}
    runs = [(is_wheel, list(run)) for is_wheel, run in groupby(joints, key=wheels.__contains__)]
    return [
        {
            "target": "velocity" if is_wheel else "position",
            "joints": run,
            "scale": [scales[name] for name in run],
            "raw_clip": clips and {name: clips[name] for name in run},
        }
        for is_wheel, run in runs
    ]
