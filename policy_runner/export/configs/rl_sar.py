"""rl_sar: a robot's `base.yaml`, and a policy's `config.yaml`, whose keys replace the robot's."""

from itertools import groupby
from pathlib import Path
from typing import Literal

from policy_runner.core.errors import InputError
from policy_runner.core.typed import Positive
from policy_runner.export.configs import tracking
from policy_runner.export.configs.config import Config, Context, Section, rate_of
from policy_runner.export.configs.draft import Data, Draft, Unknown
from policy_runner.export.configs.robot import RobotDescription
from policy_runner.export.configs.terms import joint_table, new_term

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
}
_SCALED = ("lin_vel", "ang_vel", "commands", "dof_pos", "dof_vel")  # each by `<name>_scale`
_OPTIONAL = ("clip_obs", "wheel_indices", "joint_mapping", "joint_names")
_BASE_FILE = "base.yaml"


def _body(data: Data) -> Data:
    """Each file has one top-level key, its folder's path."""
    body = next(iter(data.values()), None)
    return body if len(data) == 1 and isinstance(body, dict) else {}


def recognise(data: Data) -> bool:
    return bool(_body(data).keys() & {"rl_kp", "observations_history", "num_observations"})


def recognise_base(data: Data) -> bool:
    return {"joint_names", "decimation"} <= _body(data).keys() and not recognise(data)


def base_places(config: Config) -> list[Path]:
    """Where its `base.yaml` may lie: beside it, or as many folders up as its key is deep."""
    depth = str(next(iter(config.root.data))).count("/")
    return [folder / _BASE_FILE for folder in config.path.resolve().parents[: depth + 1]]


def robot_name(config: Config) -> str:
    return str(next(iter(config.root.data))).partition("/")[0]


def _sections(config: Config) -> tuple[Section, Section | None]:
    (own,) = config.root.children().values()
    if config.base is None:
        return own, None
    ((name, base),) = config.base.children().items()
    if name != robot_name(config):
        raise InputError(
            f"{base.origin} is for the robot '{name}', but {own.origin} is for '{robot_name(config)}'. "
            "Give the base.yaml of the same robot."
        )
    return own, base


def _holder(key: str, own: Section, base: Section | None) -> Section:
    return base if base is not None and key not in own and key in base else own


def joint_order(config: Config, robot: RobotDescription) -> list[str] | None:
    own, base = _sections(config)
    names = _holder("joint_names", own, base).distinct("joint_names", str, None)
    mapping = _holder("joint_mapping", own, base)
    if names is None:
        # Its indices count through `joint_names`, which need not be the vendor's motor order.
        return None
    return [names[i] for i in mapping.indices("joint_mapping", len(names))]


def read(config: Config, context: Context) -> Draft:
    own, base = _sections(config)
    own.check_spelling(*_OPTIONAL)
    count = len(_holder("default_dof_pos", own, base).get("default_dof_pos", list))

    def column(key: str, *fallback: None) -> list[float]:
        return _holder(key, own, base).numbers(key, count, *fallback)

    joints = context.joints(count, own, "default_dof_pos")
    wheels = [joints[i] for i in _holder("wheel_indices", own, base).indices("wheel_indices", count, [])]
    stiffness = dict(zip(joints, column("rl_kp"), strict=True))
    timing = _holder("dt", own, base), _holder("decimation", own, base)
    data = {
        "rate": Unknown(f"it is in rl_sar's {_BASE_FILE}. Pass that with --config, or pass --rate."),
        "joints": joint_table(
            joints,
            default=column("default_dof_pos"),
            kp=[0.0 if name in wheels else kp for name, kp in stiffness.items()],
            kd=column("rl_kd"),
            stand_kp=column("fixed_kp", None),
            stand_kd=column("fixed_kd", None),
        ),
        "models": context.models(_terms(own, joints, wheels)),
        "actions": _actions(own, joints, wheels),
    }
    if "dt" in timing[0]:
        data["rate"] = rate_of(timing[0].get("dt", Positive) * timing[1].get("decimation", Positive))
    _add_reference(data, config, joints)
    draft = Draft(own.origin if base is None else f"{own.origin} with {base.origin}", data)
    if stiff := [name for name in wheels if stiffness[name]]:
        draft.notes.append(
            f"rl_kp is not used for {', '.join(stiff)}: a wheel follows a velocity, with kp 0."
        )
    if context.order is None:
        draft.todo.append(
            f"joint names: they are in rl_sar's {_BASE_FILE}. Export again with that as --config, or with --joints."
        )
    return draft


def _add_reference(data: Data, config: Config, joints: list[str]) -> None:
    """Its clip and its waist count joints in motor order."""
    own, base = _sections(config)
    mapping = _holder("joint_mapping", own, base).indices("joint_mapping", None, [])
    motors = dict(sorted(zip(mapping, joints, strict=False)))
    waist = own.indices("waist_joint_indices", None, [])
    known = len(waist) == 3 and motors.keys() >= set(waist)
    anchor = (
        {motors[i]: axis for i, axis in zip(waist, "zxy", strict=True)} if known else tracking.UNKNOWN_ANCHOR
    )
    data |= tracking.reference_section(data, anchor)
    if (file := own.get("motion_file", str, None)) and (path := config.path.parent / file).is_file():
        clip = {"file": str(path.absolute()), "rate": data["rate"], "joints": list(motors.values())}
        data.setdefault("reference", {})["clips"] = {path.stem: clip}


def _terms(own: Section, joints: list[str], wheels: list[str]) -> list[Data]:
    limit = own.get("clip_obs", Positive, None)
    terms = []
    for name in own.get("observations", list[str]):
        term = new_term(TERMS, name, joints)
        if name in _SCALED:
            term["scale"] = own.numbers(f"{name}_scale", len(term.get("joints", "xyz")))
        if name == "dof_pos":  # a wheel's angle grows without bound
            term["scale"] = [0.0 if j in wheels else s for j, s in zip(joints, term["scale"], strict=True)]
        if limit is not None:
            term.update(clip=[-limit, limit], scale_first=True)
        terms.append(term | {"history": _history(own)})
    return tracking.expand_commands(terms, joints)


def _history(own: Section) -> Data | None:
    ages = own.get("observations_history", list[int], [])
    if ages in ([], [0]):
        return None
    priority = own.get("observations_history_priority", Literal["time", "term"])
    shape = {"layout": "frame" if priority == "time" else "term", "fill": "zeros"}
    if ages == list(range(len(ages))):
        return {"length": len(ages), "order": "newest_first", **shape}
    if ages[::-1] == list(range(len(ages))):
        return {"length": len(ages), "order": "oldest_first", **shape}
    return {"ages": ages, **shape}


def _actions(own: Section, joints: list[str], wheels: list[str]) -> list[Data]:
    """One action for each run of legs or of wheels."""
    scales = dict(zip(joints, own.numbers("action_scale", len(joints)), strict=True))
    keys = ("clip_actions_lower", "clip_actions_upper")
    clips = None
    if any(own.data.get(key) for key in keys):
        lows, highs = (own.numbers(key, len(joints)) for key in keys)
        clips = {name: [low, high] for name, low, high in zip(joints, lows, highs, strict=True)}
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
