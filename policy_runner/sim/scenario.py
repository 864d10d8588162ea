"""What happens in a simulated run. Each field is also a parameter of `sim_node`."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from policy_runner.core.files import DATA_DIR
from policy_runner.core.typed import Finite, Record, doc

DEMO_ROBOT = DATA_DIR / "demo" / "quadruped.xml"
DEMO_POLICY = DATA_DIR / "demo" / "policy"


class Scenario(Record, frozen=True):
    """The robot, the commands and the disturbances of one run."""

    robot: Annotated[str, doc("The MJCF file. Default: the demo quadruped.")] = ""
    seconds: Annotated[float, doc("How long the policy runs. 0 is until stopped.", ge=0, le=1e7)] = 0.0
    command: Annotated[list[Finite], doc("A command to send. Default: none, so that teleop can.")] = []
    inputs: Annotated[list[str], doc("Constant values for the bundle's `inputs`, each as `NAME=1,2,3`.")] = []
    tour: Annotated[bool, doc("Walk, turn, stop and lie down, in place of `command` and `seconds`.")] = False
    harness: Annotated[bool, doc("Hold the base until the policy's first tick. Without, start lying.")] = True
    yaw: Annotated[float, doc("Heading at the start, degrees.", ge=-360, le=360)] = 0.0
    delay: Annotated[float, doc("Seconds until a command reaches the motors.", ge=0, le=1)] = 0.0
    noise: Annotated[
        float, doc("Sensor noise; 1 is what Isaac Lab's stock tasks train with.", ge=0, le=100)
    ] = 0.0
    push: Annotated[
        float,
        doc(
            "Sideways push of 50 ms, in m/s gained: at 3 s, then every 4 s from the other side.", ge=0, le=20
        ),
    ] = 0.0
    onset: Annotated[
        float,
        doc(
            "Seconds by which the delay and the pushes begin later, to meet another gait phase.", ge=0, le=60
        ),
    ] = 0.0
    seed: Annotated[int, doc("Seed of the noise. An odd one pushes to the right first.", ge=0)] = 0
    imu: Annotated[
        str, doc("The IMU's site, or `base` for the base's origin. Default: by the file's sensors.")
    ] = ""
    imu_mounting: Annotated[
        Literal["auto", "file", "bundle"],
        doc("Who says how the IMU is turned. `auto`: the file if its site is turned, or else the bundle."),
    ] = "auto"
    joint_damping: Annotated[
        Literal["auto", "joint", "servo"],
        doc(
            "Whose the file's joint damping is. A `servo`'s is replaced by the bundle's kd; a `joint`'s adds to it."
        ),
    ] = "auto"
    servo_range: Annotated[bool, doc("Clamp targets to the `ctrlrange` of the file's position servos.")] = (
        True
    )
    driver_timeout: Annotated[
        float,
        doc(
            "Seconds without a command until the driver damps. ros2_control's controllers never time out.",
            gt=0,
            le=60,
        ),
    ] = 0.1
    start_after: Annotated[
        float,
        doc(
            "Call `~/start` once the policy node has stood idle this many seconds, and end the run if it refuses. "
            "0 never calls it.",
            ge=0,
            le=3600,
        ),
    ] = 0.0
    viewer: Annotated[bool, doc("Open the MuJoCo viewer, with keyboard driving.")] = False
    video: Annotated[str, doc("Write the run to this .mp4 or .gif file.")] = ""


class Leg(NamedTuple):
    """A command that holds `until` so many seconds into the run."""

    until: float  # seconds since the policy's first tick
    command: Sequence[float]


TOUR = (
    Leg(1.0, (0.0, 0.0, 0.0)),
    Leg(5.0, (0.5, 0.0, 0.0)),
    Leg(9.0, (0.5, 0.0, 0.5)),
    Leg(11.0, (0.0, 0.0, 0.0)),
)


def legs(scenario: Scenario) -> Sequence[Leg]:
    return TOUR if scenario.tour else (Leg(scenario.seconds or math.inf, scenario.command),)
