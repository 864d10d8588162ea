"""The table of checks. A new one is one function and one line here."""

from collections.abc import Callable

import numpy as np

from policy_runner.doctor import graph_checks, imu_checks, joint_checks, machine_checks, topic_checks
from policy_runner.doctor.capture import Capture
from policy_runner.doctor.finding import Finding
from policy_runner.doctor.node_setup import NodeSetup
from policy_runner.doctor.readings import Readings

CHECKS: dict[str, Callable[[Readings], Finding]] = {
    "rmw": graph_checks.rmw,
    "topics": topic_checks.topics,
    "messages": topic_checks.messages,
    "rates": topic_checks.rates,
    "gaps": topic_checks.gaps,
    "joint_names": joint_checks.names,
    "joint_positions": joint_checks.positions,
    "joint_velocities": joint_checks.velocities,
    "velocity_scale": joint_checks.velocity_scale,
    "imu_fields": imu_checks.fields,
    "orientation": imu_checks.orientation,
    "upright": imu_checks.upright,
    "gyro": imu_checks.gyro,
    "accelerometer": imu_checks.accelerometer,
    "odom_frame": topic_checks.odom_frame,
    "rivals": graph_checks.rivals,
    "listeners": graph_checks.listeners,
    "qos": graph_checks.qos,
    "inference": machine_checks.inference,
    "realtime": machine_checks.realtime,
}


def examine(setup: NodeSetup, capture: Capture) -> dict[str, Finding]:
    with np.errstate(all="ignore"):  # a broken driver sends anything
        readings = Readings(setup, capture)
        return {name: check(readings) for name, check in CHECKS.items()}
