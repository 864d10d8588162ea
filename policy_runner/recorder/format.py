"""What a recording holds. docs/recorder.md describes format 1, which every later release must open."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from policy_runner.bundle.folder import Bundle
from policy_runner.control.supervisor import Supervisor
from policy_runner.core.state import Frame, JointCommand, Mode, Reply, Snapshot
from policy_runner.policy.inference.providers import CPU
from policy_runner.policy.loaded_policy import LoadedPolicy

FORMAT = 1
HEADER_TOPIC = "/policy_runner/recording"
FRAMES_TOPIC = "/policy_runner/frames"
STRING = "std_msgs/msg/String"
BYTES = "std_msgs/msg/UInt8MultiArray"
# A frame's joint positions and velocities are on /joint_states. These are the rest.
FRAME_KEYS = (
    "time",
    "stamp",
    "step",
    "joint_age",
    "orientation",
    "angular_velocity",
    "imu_age",
    "linear_velocity",
    "odom_age",
    "command",
    "command_age",
    "inputs",
    "input_ages",
    "linear_acceleration",
    "sensor_topic",
    "mean_acceleration",
)
LATER_KEYS = ("linear_acceleration", "sensor_topic", "mean_acceleration")  # early recordings lack them


class RecordedPolicy(msgspec.Struct, frozen=True):
    """Which policy ran, and on what."""

    name: str
    sha256: str  # of its contract and models
    threads: int
    provider: str


class Header(msgspec.Struct, frozen=True):
    """What holds for a whole recording. It is stored as JSON."""

    format: int
    joint_names: list[str]
    rate: float
    policies: list[RecordedPolicy]
    settings: dict[str, object]  # the Supervisor's, with every default spelt out
    command: str | None  # `velocity` or `free`
    time_offset_ns: int = 0  # bag time less frame time, at the start


class Step(msgspec.Struct, frozen=True):
    """One frame, and what came of it."""

    frame: Frame
    command: JointCommand | None
    mode: Mode
    fault: str
    policy: str
    replies: Sequence[Reply] = ()  # one for each of the frame's events
    state: Snapshot | None = None  # the Supervisor's before this frame: on the first step, and after a gap
    time_ns: int = 0  # bag time; only when read


def describe(supervisor: Supervisor, time_offset_ns: int = 0) -> Header:
    robot = supervisor.robot
    return Header(
        FORMAT,
        list(robot.joint_names),
        supervisor.policy.bundle.contract.rate,
        [_describe_policy(name, policy) for name, policy in supervisor.policies.items()],
        _spell_out(supervisor.settings),
        robot.needs.command,
        time_offset_ns,
    )


def bundle_hash(bundle: Bundle) -> str:
    """Comments in `policy.yaml` and the folder's name do not change it."""
    digest = hashlib.sha256(msgspec.msgpack.encode(bundle.contract))
    names = [name for model in bundle.contract.models for name in (model.file, f"{model.file}.data")]
    if reference := bundle.contract.reference:
        names += [clip if isinstance(clip, str) else clip.file for clip in reference.clips.values()]
    for path in (bundle.folder / name for name in names):
        for file in filter(Path.is_file, sorted(path.iterdir()) if path.is_dir() else [path]):
            with file.open("rb") as stream:
                while piece := stream.read(1 << 20):
                    digest.update(piece)
    return digest.hexdigest()


def _describe_policy(name: str, policy: LoadedPolicy) -> RecordedPolicy:
    on_cpu = all(model.onnx.provider == CPU for model in policy.models)
    provider = "cpu" if on_cpu else policy.runtime.provider
    return RecordedPolicy(name, bundle_hash(policy.bundle), policy.runtime.threads, provider)


def _spell_out(record: msgspec.Struct) -> dict[str, object]:
    """A later release may change a default; the recording must keep the value that it ran with."""
    return {
        key: _spell_out(value) if isinstance(value, msgspec.Struct) else value
        for key, value in msgspec.structs.asdict(record).items()
    }
