"""Robot presets: what a vendor fixes and no policy file says. A new robot is one YAML file."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from policy_runner.core.errors import InputError, suggest
from policy_runner.core.files import DATA_DIR
from policy_runner.core.typed import Finite, NonNegative, Positive, Record, convert, doc
from policy_runner.core.yaml_reader import read_yaml

PRESET_DIR = DATA_DIR / "robots"


class PresetJoint(Record, frozen=True):
    """One motor."""

    slot: Annotated[int, doc("Index in the vendor's motor array.", ge=0)]
    range: Annotated[tuple[Finite, Finite] | None, doc("Mechanical [low, high], rad.")] = None
    effort: Annotated[Positive | None, doc("Torque limit, N m.")] = None
    wheel: Annotated[bool, doc("It turns without end.")] = False
    lie: Annotated[Finite | None, doc("Position when lying down, rad.")] = None
    mode: Annotated[int, doc("The mode byte that enables a Unitree motor.", ge=0, le=255)] = 1
    aliases: Annotated[list[str], doc("Its names in other vendors' files.")] = []


class Unitree(Record, frozen=True):
    """What Unitree's low-level messages need."""

    family: Annotated[Literal["go", "hg"], doc("The message package: `unitree_go` or `unitree_hg`.")]
    mode_machine: Annotated[list[int], doc("The values that this robot reports. `hg` only.")] = []
    imu_joint: Annotated[str | None, doc("The yaw joint between the base and an IMU in the torso.")] = None
    variants: Annotated[dict[int, str], doc("By `mode_machine`, how that model's hardware differs.")] = {}
    base_link: Annotated[str, doc("The base's link in the URDF, and so the frame of `imu`.")] = "base_link"


class Preset(Record, frozen=True):
    """One robot."""

    name: Annotated[str, doc("What a bundle's `robot` calls it.")]
    joints: Annotated[dict[str, PresetJoint], doc("By name, each limb from the body out.", min_length=1)]
    damping_kd: Annotated[Positive | None, doc("Damping in `damp`, N m s/rad. Wheels keep their own.")] = None
    stand_kp: Annotated[NonNegative | None, doc("Stiffness for getting up. Wheels keep theirs.")] = None
    stand_kd: Annotated[NonNegative | None, doc("Damping for getting up.")] = None
    isaaclab_order: Annotated[list[str] | None, doc("All joints, as Isaac Lab orders them.")] = None
    unitree: Annotated[Unitree | None, doc("For Unitree robots.")] = None

    def __post_init__(self) -> None:
        slots = [joint.slot for joint in self.joints.values()]
        spellings = [spelling for name in self.joints for spelling in self.spellings(name)]
        for what, values in (("slot", slots), ("name", spellings)):
            if repeated := [value for value, count in Counter(values).items() if count > 1]:
                raise ValueError(f"joints: two joints have the {what} {repeated[0]}. Give each its own.")
        if self.isaaclab_order is not None and sorted(self.isaaclab_order) != sorted(self.joints):
            raise ValueError("isaaclab_order: does not match `joints`. List each joint once.")
        if self.unitree and self.unitree.imu_joint not in (None, *self.joints):
            raise ValueError(f"unitree.imu_joint: '{self.unitree.imu_joint}' is not in `joints`. Name one.")

    def find(self, spelling: str) -> str | None:
        """The preset's own name for a joint, given that name or an alias."""
        for name, joint in self.joints.items():
            if spelling == name or spelling in joint.aliases:
                return name
        return None

    def spellings(self, spelling: str) -> list[str]:
        """Every name of a joint, the preset's own first; only `spelling` if the robot has no such joint."""
        name = spelling if spelling in self.joints else self.find(spelling)
        return [spelling] if name is None else [name, *self.joints[name].aliases]

    def joint(self, spelling: str) -> PresetJoint:
        name = self.find(spelling)
        if name is None:
            raise InputError(
                f"the robot {self.name} has no joint '{spelling}'. {suggest(spelling, self.joints)}"
            )
        return self.joints[name]

    def motor_slots(self, joint_names: Iterable[str]) -> list[int]:
        """Each joint's index in the vendor's motor array. Aliases are accepted."""
        return [self.joint(name).slot for name in joint_names]


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESET_DIR.glob("*.yaml"))


def load_preset(name_or_path: str | Path) -> Preset:
    """A preset that ships with the package, by name, or the one in a YAML file."""
    if str(name_or_path) in preset_names():
        return _shipped(str(name_or_path))
    path = Path(name_or_path).expanduser()
    if not path.suffix and not path.is_file():
        raise InputError(f"no robot preset is named '{path}'. {suggest(str(path).lower(), preset_names())}")
    return convert(read_yaml(path), Preset, str(path))


@cache
def _shipped(name: str) -> Preset:
    return load_preset(PRESET_DIR / f"{name}.yaml")
