"""What the `env.yaml` of Isaac Lab and of mjlab have in common: their managers' groups, terms and actions."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from policy_runner.core.errors import suggest
from policy_runner.core.typed import Finite
from policy_runner.export.configs import tracking
from policy_runner.export.configs.config import Context, Section
from policy_runner.export.configs.draft import SOURCE_KEY, Data, Draft, Unknown
from policy_runner.export.configs.isaac_patterns import JointPatterns
from policy_runner.export.configs.terms import ENTITY_SELECTIONS, allow_latency, history
from policy_runner.export.configs.tidy import records

LEFT_OPEN = "what they belong to is left to supply"
_TRAINING_ONLY = (
    "events rewards terminations curriculum episode_length_s is_finite_horizon seed viewer recorders"
)
_MOTION_SAMPLING = (
    "motion_file body_names pose_range velocity_range joint_position_range sampling_mode adaptive_kernel_size "
    "adaptive_lambda adaptive_uniform_ratio adaptive_alpha anchor_visualizer_cfg body_visualizer_cfg"
)


@dataclass
class TrainingTask:
    """One `env.yaml` while it is read into its draft."""

    root: Section
    robot: Section
    context: Context
    patterns: JointPatterns
    draft: Draft
    robot_name: str = "robot"  # what the scene calls it
    operator_command: str | None = None  # the name of the one that becomes the contract's `command`

    def __post_init__(self) -> None:
        self.root.ignore(*_TRAINING_ONLY.split(), because="only training reads them")
        self.start = self.robot.child("init_state", optional=True)
        self.start.ignore("pos", "rot", "lin_vel", "ang_vel", because="they place the robot at a reset")
        self.start.get("joint_vel", dict, None)  # an offset of the terms and actions that have one

    def input_term(self, name: str, size: int, meaning: str) -> Data:
        """A term that the robot's own sensors do not give, so it comes from a topic."""
        return input_term(self.draft, name, size, meaning)

    def observed_joints(self, params: Section) -> Data:
        """A joint term's `joints`."""
        asset = params.child("asset_cfg", optional=True)
        if not self.patterns.joints:
            return {}
        if "joint_names" in asset:
            return {"joints": self.patterns.select(asset, "joint_names")}
        self.patterns.used_order = True
        return {"joints": asset.pick("joint_ids", self.patterns.joints)}

    def robot_term(self, term: str, params: Section, label: str) -> Data:
        """A built-in term, unless `asset_cfg` points it at something else than the robot."""
        asset = params.child("asset_cfg", optional=True)
        asset.ignore_listed(ENTITY_SELECTIONS)
        asset.ignore("joint_names", "joint_ids", "preserve_order", because="only joint terms read them")
        if asset.get("name", str, "robot") != self.robot_name:
            need = f"'{label}' observes another asset than the robot. Feed it with the `input` term."
            return {"term": Unknown(need, firm=True)}
        return {"term": term, **(self.observed_joints(params) if term.startswith("joint_") else {})}

    def relative_velocities(self, params: Section, label: str) -> Data:
        term = self.robot_term("joint_vel", params, label)
        if "joints" in term:
            term["offset"] = self.patterns.values(self.start, "joint_vel", term["joints"], Finite, 0.0)
        return term

    def last_action(self, params: Section) -> Data:
        """All of the model's output, or the part of one action term."""
        name, names = params.get("action_name", str, None), list(self.root.child("actions").children())
        if name is None or names == [name]:
            return {"term": "last_action"}
        if name not in names:
            raise params.error("action_name", f"there is no action '{name}'. {suggest(name, names)}")
        sizes = [
            len(action.get("joints", ())) for action in self.draft.data["actions"][: names.index(name) + 1]
        ]
        if not all(sizes):
            return {
                "term": Unknown(f"it is the part of `last_action` that drives '{name}'. Give its `select`.")
            }
        return {"term": "last_action", "select": list(range(sum(sizes[:-1]), sum(sizes)))}

    def motion_command(self, command: Section) -> Data:
        """BeyondMimic's command, which mjlab and Unitree have taken over."""
        command.ignore(*_MOTION_SAMPLING.split(), because="they say how training plays the clip")
        body, joints = command.get("anchor_body_name", str), self.patterns.joints
        anchor = tracking.anchor_by_name(body, joints, command.where("anchor_body_name"))
        self.draft.data["reference"] = {"anchor": anchor}
        self.patterns.used_order = True
        return {"term": tracking.COMMAND}

    def joint_action(self, entry: Section, target: str | Unknown, joints: list[str]) -> Data:
        """clip(offset + scale x action)."""
        values = self.patterns.values
        offset = values(entry, "offset", joints, Finite, 0.0)
        if target == "relative_position" and entry.get("use_zero_offset", bool, True):
            offset = [0.0] * len(joints)
        elif target in ("position", "velocity") and entry.get("use_default_offset", bool, True):
            if target == "position":
                offset = [self.draft.data.get("joints", {}).get(name, {}).get("default") for name in joints]
            else:
                offset = values(self.start, "joint_vel", joints, Finite, 0.0)
        pairs = values(entry, "clip", joints, tuple[float, float], None)
        return {
            "target": target,
            "joints": joints,
            "scale": values(entry, "scale", joints, Finite, 1.0),
            # Where the file has no pose, the offset is left to its default, which is the pose.
            **({"offset": offset} if all(isinstance(value, float) for value in offset) else {}),
            "clip": {name: list(pair) for name, pair in zip(joints, pairs, strict=True) if pair} or None,
        }

    def models(self, read_term: Callable[["TrainingTask", str, Section], Data]) -> list[Data]:
        """The contract's `models`. `read_term` turns a term's function and its `params` into ours."""
        terms = actor_terms(
            self.root.child("observations"),
            self.context,
            lambda groups, name: self._group(groups.child(name).strict(), read_term),
        )
        self.root.child("commands", optional=True).ignore_rest("the actor does not see them")
        return self.context.models(terms)

    def _group(
        self, group: Section, read_term: Callable[["TrainingTask", str, Section], Data]
    ) -> list[Data] | Unknown:
        group.ignore("enable_corruption", "nan_policy", "nan_check_per_term", because="they are for training")
        if not group.get("concatenate_terms", bool, True):
            group.ignore_rest(LEFT_OPEN)
            return Unknown(
                f"{group.where('concatenate_terms')} is off, so the input is no flat vector. List the terms."
            )
        shared = group_history(group)
        holder = (
            group.child("terms") if isinstance(group.data.get("terms"), dict) else group
        )  # mjlab's has them apart
        terms = []
        for key in [key for key, value in holder.data.items() if isinstance(value, dict) and "func" in value]:
            entry = holder.child(key)
            entry.ignore("noise", because="only training adds noise")
            term = read_term(self, str(key), entry) | {SOURCE_KEY: key}
            if isinstance(term["term"], Unknown):
                entry.ignore("params", because=LEFT_OPEN)
            term_settings(term, entry, shared)
            terms.append(term)
        if len(terms) > 1 and all(map(_is_sorted, (self.root, holder, entry))):
            need = f"{group.origin} was saved with sorted keys, which loses the order of its terms."
            return Unknown(f"{need} Use the file as training wrote it, or list the terms.")
        if group.get("concatenate_dim", int, -1) != -1 and any(map(_keeps_time_axis, terms)):
            return Unknown(
                f"{group.where('concatenate_dim')} joins the terms on another axis. List the terms."
            )
        return tracking.expand_commands(terms, self.patterns.joints)


def _is_sorted(section: Section) -> bool:
    return list(section.data) == sorted(section.data, key=str)


def driven_asset(root: Section) -> str:
    """What the scene calls the robot: the asset of the first action."""
    actions = records(root.data.get("actions"))
    names = (action.get(key) for action in actions for key in ("asset_name", "entity_name"))
    return next((name for name in names if isinstance(name, str)), "robot")


def input_term(draft: Draft, name: str, size: int, meaning: str) -> Data:
    """Declare an extra input in the draft, and say what to publish."""
    inputs, name = draft.data.setdefault("inputs", {}), re.sub(r"\W", "_", name)
    while name in inputs:  # two groups may each have a term of this name
        name += "_2"
    inputs[name] = {"size": size}
    draft.notes.append(f"Publish `{name}`, of size {size}, before any clip or scale: {meaning}.")
    return {"term": "input", "params": {"name": name}}


def short_name(path: str) -> str:
    """A function or class without its module."""
    return re.split(r"[:.]", path)[-1]


def own_function(label: str, function: str, like: str) -> Unknown:
    return Unknown(
        f"'{label}' is the task's own {function}. If it does what the stock one does, write {like}."
    )


def open_action(entry: Section, target: str | Unknown) -> Data:
    """An action whose joints are not known."""
    scale = entry.data.get("scale")
    entry.ignore_rest(LEFT_OPEN)
    return {"target": target, "scale": scale if isinstance(scale, float) else Unknown("the action's scale.")}


def group_history(group: Section) -> Data | None:
    """The `history` that a group gives each of its terms in place of their own; None if it gives none."""
    by_time = group.get("history_order", Literal["term", "time"], "term") == "time"
    own = _history(group, by_time)
    return {"history": own} if "history_length" in group else None


def _history(entry: Section, by_time: bool = False) -> Data | None:
    # Terms that keep their time axis are joined on the last axis of [time, values].
    is_flat = entry.get("flatten_history_dim", bool, True)
    return history(entry.count("history_length", 0), "term" if is_flat and not by_time else "frame")


def _keeps_time_axis(term: Data) -> bool:
    return isinstance(term["history"], dict) and term["history"]["layout"] == "frame"


def term_settings(term: Data, entry: Section, shared: Data | None = None) -> None:
    """Add clip, scale, delay and history. A `scale` that the term has already is part of its function."""
    clip, scale = entry.bounds("clip"), entry.get("scale", Finite | list[Finite], 1.0)
    own = term.get("scale")
    term.update(clip=clip, scale=scale, scale_first=False, history=_history(entry))
    if own is not None:
        _scale_before(term, own, entry)
    if shared and shared["history"]:
        term["history"] = dict(shared["history"])
    elif shared:
        term["history"] = None
    allow_latency(term, entry)


def _scale_before(term: Data, factors: Sequence[float], entry: Section) -> None:
    """Put a factor for each value ahead of the term's clip and scale."""
    clip, scale = term["clip"], term["scale"]
    scales = scale if isinstance(scale, list) else [scale] * len(factors)
    if len(scales) != len(factors):
        raise entry.error(
            "scale", f"has {len(scales)} values where {len(factors)} are needed. Correct the list."
        )
    term["scale"] = [a * b for a, b in zip(factors, scales, strict=True)]
    if clip and len(set(scales)) == 1:
        term.update(clip=sorted(bound * scales[0] for bound in clip), scale_first=True)
    elif clip:
        term["term"] = Unknown(
            f"{entry.where('clip')} lies between two uneven scales. Name a plug-in term.", True
        )


def actor_terms(
    observations: Section, context: Context, read_group: Callable[[Section, str], list[Data] | Unknown]
) -> list[Data] | Unknown:
    """The terms of the groups that the actor reads."""
    present = [name for name in observations.data if name in observations]
    names = context.groups or [next((name for name in ("policy", "actor") if name in present), "")]
    others = [
        name for name in present if name not in names and isinstance(observations.data[name], dict | list)
    ]
    observations.ignore(*others, because="the actor does not read these groups")
    if names == [""]:
        return Unknown(
            f"none of the groups {', '.join(map(str, present))} is named `policy`, and no agent config has "
            "`obs_groups` to say which the actor reads. List the terms."
        )
    if missing := [name for name in names if name not in present]:
        hint = suggest(missing[0], map(str, present))
        raise observations.error(missing[0], f"the actor reads this group, and it is missing. {hint}")
    terms: list[Data] = []
    for group in [read_group(observations, name) for name in names]:
        if isinstance(group, Unknown):
            return group
        if terms and group and _keeps_time_axis(terms[-1]) and _keeps_time_axis(group[0]):
            return Unknown(
                "several groups each stack their own frames, so the layout is open. List the terms."
            )
        terms += group
    return terms
