"""A simulated Go2's LowState. What only a real robot's DDS shows is stated as the listener would report it."""

import pytest
from support.doctoring import change, demo_supervisor, simulate

from policy_runner.doctor import checks
from policy_runner.doctor.capture import Capture, Endpoint, Heard
from policy_runner.doctor.node_setup import NodeSetup
from policy_runner.doctor.readings import Readings

STATE, COMMAND = "unitree_go/msg/LowState", "unitree_go/msg/LowCmd"
CYCLONE, FAST = "rmw_cyclonedds_cpp", "rmw_fastrtps_cpp"


def robot(
    rmw=CYCLONE, owner="", mistake=lambda reading: reading, commanding=False, output="unitree", heard=True
):
    readings = simulate()
    from policy_runner.sim.drivers.table import DriverSettings, build_driver

    driver = build_driver("unitree", demo_supervisor().robot, DriverSettings(preset="go2"))
    states = [Heard(t, STATE, driver.encode(mistake(r), round((5 + t) * 1e9))[-1]) for t, r in readings]
    capture = Capture(
        live=True,
        types={"/lowstate": [STATE], "/lowcmd": [COMMAND]},
        heard={
            "/lowstate": states * heard,
            "/lowcmd": [Heard(t, COMMAND, b"") for t, _ in readings] * commanding,
        },
        end=3.0,
        publishers={"/lowstate": [Endpoint(owner, STATE)], "/lowcmd": [Endpoint("", COMMAND)]},
        subscribers={"/lowcmd": [Endpoint(owner, COMMAND)]},
        rmw=rmw,
    )
    decoded = Readings(NodeSetup(demo_supervisor().policy, output, robot="go2"), capture)
    return {
        name: check(decoded) for name, check in checks.CHECKS.items() if name not in ("inference", "realtime")
    }


@pytest.mark.parametrize(("rmw", "owner"), [(CYCLONE, ""), (FAST, "/sim_node")])
def test_a_released_robot_on_cyclone_and_a_simulator_on_any_rmw_pass(rmw, owner):
    others = {name: each.status for name, each in robot(rmw, owner).items() if each.status != "pass"}
    assert others.keys() <= {"accelerometer", "odom_frame"} and set(others.values()) == {"unused"}


@pytest.mark.parametrize(
    ("options", "check", "words"),
    [
        ({"rmw": FAST}, "rmw", f"RMW_IMPLEMENTATION={CYCLONE}"),
        ({"rmw": FAST, "heard": False}, "rmw", "CYCLONEDDS_URI"),
        ({"commanding": True}, "rivals", "built-in controller"),
        ({"mistake": change(angular_velocity=lambda w: -w)}, "gyro", "(-x, -y, -z)"),
        ({"output": "joint_targets"}, "topics", "--output unitree"),
    ],
)
def test_a_mistake_is_named(options, check, words):
    finding = robot(**options)[check]
    assert finding.status == "fail" and words in finding.fix
