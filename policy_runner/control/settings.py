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

    enabled: Annotated[
        bool, doc("Damp when an input goes silent. Extra inputs have their limit in the bundle.")
    ] = True
    joints: Annotated[float, doc("Oldest allowed sample of any joint, s.", ge=0.001, le=60)] = 0.1
    imu: Annotated[float, doc("Oldest allowed IMU sample, s.", ge=0.001, le=60)] = 0.1
    odom: Annotated[float, doc("Oldest allowed odometry, s.", ge=0.001, le=60)] = 0.25


class ValueGuard(Record, frozen=True):
    """How large an input or an action may be."""

    enabled: Annotated[
        bool, doc("Damp on a huge or non-finite input or action. Even off, no NaN is sent.")
    ] = True
    limit: Annotated[float, doc("Largest believable magnitude.", ge=1, le=1e12)] = 1e6


class TiltGuard(Record, frozen=True):
    """How far the base may lean."""

    enabled: Annotated[bool, doc("Damp when the base tips over, if the policy reads the orientation.")] = True
    limit: Annotated[float, doc("Largest tilt, degrees.", ge=1, le=180)] = 60.0
    start_limit: Annotated[float, doc("Largest tilt to start from, degrees.", ge=1, le=180)] = 30.0


class SpeedGuard(Record, frozen=True):
    """How fast a joint may move."""

    enabled: Annotated[bool, doc("Damp when a joint other than a wheel moves too fast.")] = True
    limit: Annotated[float, doc("Largest speed in either direction, rad/s.", ge=0.001, le=1e4)] = 35.0


class RangeGuard(Record, frozen=True):
    """How far a joint may be measured past its range."""

    enabled: Annotated[bool, doc("Damp when a joint is measured far outside its range.")] = True
    limit: Annotated[float, doc("Largest distance outside the range, rad.", ge=0, le=100)] = 0.3


class TargetGuard(Record, frozen=True):
    """How wild a policy's targets may be."""

    enabled: Annotated[bool, doc("Damp when a policy's targets run away.")] = True
    limit: Annotated[
        float, doc("Largest distance of a position target outside the range, rad.", ge=0, le=1e6)
    ] = 6.0
    velocity: Annotated[float, doc("Largest velocity target, wheels included, rad/s.", gt=0, le=1e6)] = 250.0
    effort: Annotated[
        float, doc("Largest effort target, in multiples of `effort_limit`, or else of 200 N m.", gt=0, le=1e6)
    ] = 10.0


class FrozenGuard(Record, frozen=True):
    """How far a joint may claim to move while its position repeats."""

    enabled: Annotated[bool, doc("Damp when a position is frozen while its velocity says that it moves.")] = (
        True
    )
    limit: Annotated[float, doc("Largest travel by the velocity meanwhile, rad.", ge=0.001, le=100)] = 0.2
    time: Annotated[
        float, doc("How long a position may always repeat, s. At least `guards.stale.joints`.", ge=0, le=60)
    ] = 0.2


class OverrunGuard(Record, frozen=True):
    """How many periods the loop may miss."""

    enabled: Annotated[bool, doc("Damp when the loop cannot keep its rate.")] = True
    limit: Annotated[int, doc("Periods missed in a row that are a fault.", ge=1, le=10_000)] = 5


class RivalGuard(Record, frozen=True):
    """What another publisher on the command topic leads to."""

    enabled: Annotated[bool, doc("Refuse to start while another node publishes on the command topic.")] = True
    limit: Annotated[
        float,
        doc(
            "One found this soon after launch, in s, is a fault: DDS may have been slow to find it.",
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

    ramp_time: Annotated[float, doc("Shortest ramp to the default or lying pose, s.", ge=0, le=60)] = 2.0
    ramp_speed: Annotated[float, doc("Fastest that a ramp moves a joint, rad/s.", ge=0.01, le=100)] = 1.0
    blend_time: Annotated[
        float, doc("Blend into a policy, s. Above 0.5 a humanoid may fall.", ge=0, le=10)
    ] = 0.2
    command_timeout: Annotated[
        float,
        doc(
            "Seconds of silence until the command goes idle. 0 is never, for keyboard teleop.", ge=0, le=3600
        ),
    ] = 0.5
    clamp_command: Annotated[
        bool, doc("Clamp the command to the bundle's trained range, but never away from zero.")
    ] = True
    clamp_targets: Annotated[bool, doc("Clamp the policy's position targets to the joint ranges.")] = False
    max_target_rate: Annotated[
        float, doc("Fastest change of the policy's position targets, rad/s. 0 is no limit.", ge=0, le=1e4)
    ] = 0.0
    after_clip: Annotated[str, doc("The policy that takes over when a tracking clip ends.")] = ""
    base_velocity: Annotated[
        BaseVelocity,
        doc("Where the base's linear velocity comes from. `estimate` uses the legs and the IMU."),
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
