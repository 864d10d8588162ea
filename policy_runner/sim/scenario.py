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

    robot: Annotated[str, doc("The robot comes from this MJCF file. The default is the demo quadruped.")] = ""
    seconds: Annotated[
        float, doc("The policy runs for this many seconds. 0 means until stopped.", ge=0, le=1e7)
    ] = 0.0
    command: Annotated[
        list[Finite], doc("The simulator sends this list as the command. Leave it empty for teleop.")
    ] = []
    inputs: Annotated[
        list[str], doc("The bundle's `inputs` get these constant values, each written as `NAME=1,2,3`.")
    ] = []
    tour: Annotated[
        bool, doc("If true, the robot walks, turns, stops and lies down, ignoring `command` and `seconds`.")
    ] = False
    harness: Annotated[
        bool,
        doc("If true, the base is held until the policy's first tick. Otherwise the robot starts lying."),
    ] = True
    yaw: Annotated[float, doc("The robot starts with this heading, in degrees.", ge=-360, le=360)] = 0.0
    delay: Annotated[float, doc("Commands reach the motors this many seconds late.", ge=0, le=1)] = 0.0
    noise: Annotated[
        float, doc("Sensor noise is this multiple of Isaac Lab's stock training noise.", ge=0, le=100)
    ] = 0.0
    push: Annotated[
        float,
        doc(
            "A 50 ms sideways push adds this many m/s, at 3 s and then every 4 s from alternate sides.",
            ge=0,
            le=20,
        ),
    ] = 0.0
    onset: Annotated[
        float,
        doc("The delay and the pushes begin this many seconds later, at another gait phase.", ge=0, le=60),
    ] = 0.0
    seed: Annotated[int, doc("This seeds the noise. An odd seed pushes to the right first.", ge=0)] = 0
    imu: Annotated[
        str, doc("The IMU is at this site, or at the `base` origin. By default the MJCF's sensors decide.")
    ] = ""
    imu_mounting: Annotated[
        Literal["auto", "file", "bundle"],
        doc(
            "The IMU is turned as the `file` or the `bundle` says. `auto` takes the file if its site is "
            "turned."
        ),
    ] = "auto"
    joint_damping: Annotated[
        Literal["auto", "joint", "servo"],
        doc(
            "The MJCF's damping adds to the bundle's kd (`joint`), or is replaced by it (`servo`). `auto` "
            "goes by the actuator."
        ),
    ] = "auto"
    servo_range: Annotated[
        bool, doc("If true, targets are clamped to the `ctrlrange` of the MJCF's position servos.")
    ] = True
    driver_timeout: Annotated[
        float,
        doc(
            "The simulated driver damps after this many seconds without a command, unless it plays "
            "ros2_control.",
            gt=0,
            le=60,
        ),
    ] = 0.1
    start_after: Annotated[
        float,
        doc(
            "The simulator calls `~/start` after this many idle seconds (0 is never), and ends if refused.",
            ge=0,
            le=3600,
        ),
    ] = 0.0
    viewer: Annotated[bool, doc("If true, the MuJoCo viewer opens, with keyboard steering.")] = False
    video: Annotated[str, doc("The run is written to this .mp4 or .gif file.")] = ""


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
