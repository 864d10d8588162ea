"""How the Supervisor behaves. Each field is a node parameter of the same dotted name."""

from typing import Annotated, Literal

import msgspec

from policy_runner.control import revisions
from policy_runner.core.fields import INTERNAL
from policy_runner.core.typed import Record, doc

# A 2 s blend topples every humanoid: it cannot balance on half a policy.
LONGEST_SAFE_BLEND = 0.5

BaseVelocity = Literal["odom", "estimate"]


class StaleGuard(Record, frozen=True):
    """How old each input may be."""

    enabled: Annotated[bool, doc("If true, the node damps when an input goes silent.")] = True
    joints: Annotated[
        float, doc("The node damps when any joint's sample is older than this many seconds.", ge=0.001, le=60)
    ] = 0.1
    imu: Annotated[
        float, doc("The node damps when the IMU's sample is older than this many seconds.", ge=0.001, le=60)
    ] = 0.1
    odom: Annotated[
        float, doc("The node damps when odometry is older than this many seconds.", ge=0.001, le=60)
    ] = 0.25


class ValueGuard(Record, frozen=True):
    """How large an input or an action may be."""

    enabled: Annotated[
        bool, doc("If true, a huge or non-finite input or action damps. NaN is never sent either way.")
    ] = True
    limit: Annotated[
        float, doc("The node damps when an input or action exceeds this magnitude.", ge=1, le=1e12)
    ] = 1e6


class TiltGuard(Record, frozen=True):
    """How far the base may lean."""

    enabled: Annotated[
        bool,
        doc("If true, the node damps when the base tips over, provided the policy reads the orientation."),
    ] = True
    limit: Annotated[
        float, doc("The node damps when the base tilts by more than this many degrees.", ge=1, le=180)
    ] = 60.0
    start_limit: Annotated[
        float, doc("A start is refused while the base tilts by more than this many degrees.", ge=1, le=180)
    ] = 30.0


class SpeedGuard(Record, frozen=True):
    """How fast a joint may move."""

    enabled: Annotated[
        bool, doc("If true, the node damps when a joint other than a wheel moves too fast.")
    ] = True
    limit: Annotated[
        float, doc("The node damps when a joint exceeds this speed, in rad/s.", ge=0.001, le=1e4)
    ] = 35.0


class RangeGuard(Record, frozen=True):
    """How far a joint may be measured past its range."""

    enabled: Annotated[
        bool, doc("If true, the node damps when a joint is measured far outside its range.")
    ] = True
    limit: Annotated[
        float, doc("A joint may be measured this many radians outside its range.", ge=0, le=100)
    ] = 0.3


class TargetGuard(Record, frozen=True):
    """How wild a policy's targets may be."""

    enabled: Annotated[bool, doc("If true, the node damps when the policy's targets run away.")] = True
    limit: Annotated[
        float, doc("A position target may lie this many radians outside the joint's range.", ge=0, le=1e6)
    ] = 6.0
    velocity: Annotated[
        float, doc("The node damps when a velocity target exceeds this speed, in rad/s.", gt=0, le=1e6)
    ] = 250.0
    effort: Annotated[
        float,
        doc(
            "An effort target may reach this multiple of the joint's `effort_limit`, or of 200 N m without "
            "one.",
            gt=0,
            le=1e6,
        ),
    ] = 10.0


class FrozenGuard(Record, frozen=True):
    """How far a joint may claim to move while its position repeats."""

    enabled: Annotated[
        bool,
        doc("If true, the node damps when a joint's position repeats although its velocity shows motion."),
    ] = True
    limit: Annotated[
        float,
        doc(
            "A repeating position counts as frozen once its velocity adds up to this many radians.",
            ge=0.001,
            le=100,
        ),
    ] = 0.2
    time: Annotated[
        float,
        doc(
            "A position may always repeat for this many seconds, or for `guards.stale.joints` if longer.",
            ge=0,
            le=60,
        ),
    ] = 0.2


class OverrunGuard(Record, frozen=True):
    """How many periods the loop may miss."""

    enabled: Annotated[bool, doc("If true, the node damps when it cannot keep the control rate.")] = True
    limit: Annotated[
        int, doc("The node damps after missing this many periods in a row.", ge=1, le=10_000)
    ] = 5


class RivalGuard(Record, frozen=True):
    """What another publisher on the command topic leads to."""

    enabled: Annotated[
        bool, doc("If true, a start is refused while something else publishes on the command topic.")
    ] = True
    limit: Annotated[
        float,
        doc(
            "Another command publisher is a fault if found within this many seconds of launch, and a warning "
            "later.",
            ge=0,
            le=600,
        ),
    ] = 4.0


class GuardSettings(Record, frozen=True):
    """The switch and the limits of each guard."""

    stale: StaleGuard = StaleGuard()
    values: ValueGuard = ValueGuard()
    tilt: TiltGuard = TiltGuard()
    joint_speed: SpeedGuard = SpeedGuard()
    joint_range: RangeGuard = RangeGuard()
    frozen: FrozenGuard = FrozenGuard()
    targets: TargetGuard = TargetGuard()
    overrun: OverrunGuard = OverrunGuard()
    rival: RivalGuard = RivalGuard()


class Settings(Record, frozen=True):
    """All that shapes the Supervisor's commands besides the bundles. A recording stores it."""

    ramp_time: Annotated[
        float, doc("A ramp to the default or lying pose takes at least this many seconds.", ge=0, le=60)
    ] = 2.0
    ramp_speed: Annotated[
        float, doc("A ramp moves no joint faster than this, in rad/s.", ge=0.01, le=100)
    ] = 1.0
    blend_time: Annotated[
        float,
        doc(
            "A starting policy blends in over this many seconds. Above 0.5, a humanoid may fall.", ge=0, le=10
        ),
    ] = 0.2
    command_timeout: Annotated[
        float,
        doc(
            "The command goes idle after this many seconds of silence. Use 0 (never) for keyboard teleop.",
            ge=0,
            le=3600,
        ),
    ] = 0.5
    clamp_command: Annotated[
        bool, doc("If true, the command is clamped to the trained range, but never made larger.")
    ] = True
    clamp_targets: Annotated[
        bool, doc("If true, the policy's position targets are clamped to the joint ranges.")
    ] = False
    max_target_rate: Annotated[
        float,
        doc(
            "The policy's position targets change no faster than this, in rad/s. 0 means no limit.",
            ge=0,
            le=1e4,
        ),
    ] = 0.0
    after_clip: Annotated[str, doc("The policy with this name takes over when a tracking clip ends.")] = ""
    base_velocity: Annotated[
        BaseVelocity,
        doc("The base's linear velocity comes from the `odom` topic, or is an `estimate` from legs and IMU."),
    ] = "odom"
    guards: GuardSettings = GuardSettings()
    revision: Annotated[int, INTERNAL] = revisions.CURRENT  # no parameter: only replay goes back

    def advice(self) -> list[str]:
        """Settings that are allowed but unwise."""
        advice = []
        if self.blend_time > LONGEST_SAFE_BLEND:
            advice.append(
                f"blend_time is {self.blend_time:g} s: above {LONGEST_SAFE_BLEND} s "
                "a humanoid can fall before the policy has control"
            )
        guards = msgspec.structs.asdict(self.guards)
        return advice + [
            f"guards.{name} is switched off" for name, guard in guards.items() if not guard.enabled
        ]
