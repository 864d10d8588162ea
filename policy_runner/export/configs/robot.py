"""The robot that `--robot` names: a model file, a preset, or a model file matched to a preset."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from policy_runner.core.errors import InputError, suggest
from policy_runner.core.presets import Preset, load_preset, preset_names
from policy_runner.export.configs.robot_model import RobotModel, read_robot_model

_SHARED_NAMES = 0.9  # of the smaller joint list: models add hands, or weld joints
_SAME_RANGE = 0.05  # rad


@dataclass(frozen=True)
class RobotDescription:
    """`presets` are all that fit equally well, the best first. Joint names follow the model file."""

    model: RobotModel | None = None
    presets: tuple[Preset, ...] = ()
    confirmed: bool = False  # more than the names fit: a Go1 has the names of a Go2
    preferred: frozenset[str] = frozenset()  # the aliases that the policy's own files use

    @property
    def preset(self) -> Preset | None:
        """The preset whose gains, poses and ranges hold for this robot."""
        return self.presets[0] if self.confirmed else None

    @property
    def joint_names(self) -> list[str]:
        if self.model:
            return list(self.model.joints)
        return [self.spell(name) for preset in self.presets[:1] for name in preset.joints]

    @property
    def preset_hint(self) -> str:
        """How to get a preset, which turns a vendor's motor indices into names."""
        if self.model:
            return f"{self.model.path} fits no preset, so write one that numbers its motors (docs/robots.md)."
        return "Export again with the --robot whose preset numbers its motors."

    def spell(self, name: str) -> str:
        """A preset's joint as the policy's own files spell it."""
        return next((spelling for spelling in self.spellings(name) if spelling in self.preferred), name)

    def spellings(self, name: str) -> list[str]:
        return self.presets[0].spellings(name) if self.presets else [name]

    def range_of(self, name: str) -> tuple[float, float] | None:
        """A joint's mechanical range, from the model file or else the preset."""
        if self.model and name in self.model.joints:
            return self.model.joints[name].range
        return self.preset.joint(name).range if self.preset and self.preset.find(name) else None

    def find(self, name: str) -> str | None:
        """The bundle's name for a joint; None if the model file lacks it."""
        if self.model is None:
            return name
        return next((s for s in (name, *self.spellings(name)) if s in self.model.joints), None)

    def name(self, name: str, origin: str) -> str:
        """The bundle's name for a joint that the robot must have."""
        found = self.find(name)
        if found is None or (self.model is None and self.presets and not self.presets[0].find(name)):
            robot = self.model.path if self.model else f"the preset {self.presets[0].name}"
            raise InputError(
                f"{origin}: {robot} has no joint '{name}'. Is it the right robot? "
                + suggest(name, self.joint_names)
            )
        return found

    def motors(self, slots: Sequence[int], origin: str) -> list[str] | None:
        """The preset's names for a vendor's motor indices; None without a preset."""
        if not self.presets:
            return None
        tables = [{joint.slot: name for name, joint in preset.joints.items()} for preset in self.presets]
        answers = {tuple(table[slot] for slot in slots) for table in tables if table.keys() >= set(slots)}
        if len(answers) > 1:
            names = ", ".join(preset.name for preset in self.presets)
            raise InputError(
                f"{origin}: the robot's joint names fit the presets {names}, whose motor orders differ. "
                "Name the preset too, with a second --robot."
            )
        if not answers:
            missing = next(slot for slot in slots if slot not in tables[0])
            raise InputError(
                f"{origin}: the {self.presets[0].name} has no motor {missing}. Is it the right robot?"
            )
        return list(answers.pop())


def load_robot(choices: Sequence[str]) -> RobotDescription:
    """From the values of `--robot`: at most one model file and one preset."""
    models, presets = [], []
    for choice in choices:
        path = Path(choice).expanduser()
        if choice in preset_names() or path.suffix.lower() in ("", ".yaml", ".yml"):
            presets.append(load_preset(choice))
        else:
            models.append(read_robot_model(path))
    if len(models) > 1 or len(presets) > 1:
        raise InputError("--robot: names two robots. Give at most one model file and one preset.")
    if not models:
        return RobotDescription(None, tuple(presets), bool(presets))
    model = models[0]
    if presets and not (_shared(model, presets[0]) and _same_limbs(model, presets[0])):
        raise InputError(f"--robot: {model.path} lacks the joints of a {presets[0].name}. Check both values.")
    return RobotDescription(model, tuple(presets), True) if presets else _match(model)


def _match(model: RobotModel) -> RobotDescription:
    """Names decide. Where they are alike (the legs of a G1 and an H1-2), the limbs' build and the ranges do."""
    presets = [preset for preset in map(load_preset, preset_names()) if _same_limbs(model, preset)]
    most = max((_shared(model, preset) for preset in presets), default=0)
    presets = [preset for preset in presets if most and _shared(model, preset) == most]
    confirmed = [preset for preset in presets if _same_ranges(model, preset)]
    ranked = sorted(confirmed or presets, key=lambda preset: len(preset.joints) != most)
    return RobotDescription(model, tuple(ranked), bool(confirmed))


def _shared(model: RobotModel, preset: Preset) -> int:
    count = sum(preset.find(name) is not None for name in model.joints)
    return count if count >= _SHARED_NAMES * min(len(model.joints), len(preset.joints)) else 0


def _same_limbs(model: RobotModel, preset: Preset) -> bool:
    place = {spelling: i for i, name in enumerate(preset.joints) for spelling in preset.spellings(name)}
    return all(
        place[joint.parent] < place[name]
        for name, joint in model.joints.items()
        if name in place and joint.parent in place
    )


def _same_ranges(model: RobotModel, preset: Preset) -> bool:
    pairs = [
        (joint.range, preset.joint(name).range) for name, joint in model.joints.items() if preset.find(name)
    ]
    same = [max(abs(a[0] - b[0]), abs(a[1] - b[1])) <= _SAME_RANGE for a, b in pairs if a and b]
    return 2 * sum(same) > len(same)
