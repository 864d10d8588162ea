"""Who else is on the node's topics, and would they hear it?"""

import math
from collections.abc import Iterator

from policy_runner.core.presets import load_preset, preset_names
from policy_runner.doctor.capture import Endpoint
from policy_runner.doctor.finding import Finding, combine, some
from policy_runner.doctor.readings import Readings
from policy_runner.interfaces.interface import Channel

DEADLINE_PERIODS = 2.5  # the node's default

_CYCLONE = "rmw_cyclonedds_cpp"
_ONLOOKERS = ("rosbag2", "_ros2cli", "rviz", "rqt", "foxglove", "plotjuggler", "policy_runner_doctor")
_NOT_IN_A_BAG = Finding("undecided", "a bag does not say", "Run the doctor on the live robot too.")


def listeners(readings: Readings) -> Finding:
    def listener(channel: Channel) -> Finding:
        name, found = readings.setup.names[channel.topic], _drivers(readings, channel)
        if fitting := [each for each in found if each.type == channel.type]:
            return Finding("pass", f"{_owners(fitting)} on {name}")
        if found:
            fix = f"The node sends {channel.type}. Choose the output that the driver takes."
            return Finding("fail", f"{_owners(found)} expects {found[0].type} on {name}", fix)
        if channel.latched:
            fix = (
                "Make sure that the driver's own gains are the bundle's. A stop will hold the pose, not damp."
            )
            return Finding("warn", f"nobody listens to {name}", fix)
        others = [t for t in readings.capture.subscribers if t.endswith(f"/{channel.topic}") and t != name]
        remap = f"-r {channel.topic}:={others[0] if others else 'ITS_TOPIC'}"
        fix = f"Start the driver or controller, or start the node with {remap}."
        return Finding("fail", f"nobody listens to {name}, so nothing would move", fix)

    return combine(map(listener, readings.setup.channels)) if readings.capture.live else _NOT_IN_A_BAG


def qos(readings: Readings) -> Finding:
    """Only the outputs can mismatch: the node subscribes best effort and volatile, which hears any publisher."""
    if not readings.capture.live:
        return _NOT_IN_A_BAG
    findings = [
        f
        for channel in readings.setup.channels
        for each in _drivers(readings, channel)
        for f in _fit(readings, channel, each)
    ]
    if not findings:
        return Finding("undecided", "any input's QoS fits, and the output has no subscriber to compare with")
    return combine(
        [*(f for f in findings if f.status != "pass"), Finding("pass", "every endpoint is compatible")]
    )


def rivals(readings: Readings) -> Finding:
    setup, capture = readings.setup, readings.capture
    if not capture.live:
        return _NOT_IN_A_BAG
    name, others = setup.command_topic, list(capture.publishers.get(setup.command_topic, []))
    if ours := next((each for each in others if _is_policy_node(readings, each)), None):
        others.remove(ours)
    fix = "Stop it before starting the policy."
    if setup.lowstate:
        fix += " Release the built-in controller only with the robot lying down or hanging."
        heard = capture.heard.get(name, [])
        from_us = (
            1.5 * (capture.end - next(iter(heard)).time) / setup.robot.period + 2 if ours and heard else 0
        )
        if len(heard) <= from_us and name not in capture.missing_packages:
            others = [each for each in others if each.owner]  # the built-in one, released
    if others:
        return Finding("fail", f"{_owners(others)} publishes on {name}", fix)
    for role in ("imu", "odom", "lowstate"):
        if len(both := capture.publishers.get(setup.names.get(role, ""), [])) > 1:
            detail = f"{setup.names[role]} has {len(both)} publishers: {_owners(both)}"
            return Finding("fail", detail, "The policy would see them in turns. Stop or remap all but one.")
    return Finding("pass", f"only {ours.owner} commands" if ours else f"nobody commands on {name}")


def rmw(readings: Readings) -> Finding:
    setup, capture = readings.setup, readings.capture
    robot = setup.policy.bundle.contract.robot
    may_be_unitree = not readings.joints and robot in preset_names() and load_preset(str(robot)).unitree
    if not setup.lowstate and not may_be_unitree:
        return Finding("unused", "the output is not Unitree's")
    if not capture.live:
        return _NOT_IN_A_BAG
    if capture.rmw == _CYCLONE:
        return Finding("pass", _CYCLONE)
    senders = capture.publishers.get(setup.names.get("lowstate", ""), [])
    if readings.joints and senders and all(each.owner for each in senders):  # a real robot is no ROS node
        return Finding("pass", f"{capture.rmw} will do for {_owners(senders)}; a real robot needs {_CYCLONE}")
    return Finding(
        "fail" if setup.lowstate else "warn",
        f"this is {capture.rmw}, and a Unitree robot speaks Cyclone DDS",
        f"Set RMW_IMPLEMENTATION={_CYCLONE} and name the robot's network interface in CYCLONEDDS_URI, "
        "as unitree.launch.py does.",
    )


def _fit(readings: Readings, channel: Channel, listener: Endpoint) -> Iterator[Finding]:
    who = f"{_owners([listener])} on {readings.setup.names[channel.topic]}"
    period = readings.setup.robot.period
    offered = DEADLINE_PERIODS * period if channel == readings.setup.channels[0] else math.inf
    yield Finding("pass", who)
    if listener.latched and not channel.latched:
        yield Finding(
            "fail", f"{who} asks for transient local, so it would hear nothing", "Subscribe as volatile."
        )
    if listener.deadline < offered - 1e-9:
        lower = f", or set deadline_periods:={listener.deadline / period:g}" if offered < math.inf else ""
        detail = f"{who} asks for a deadline of {listener.deadline * 1e3:g} ms, so it would hear nothing"
        yield Finding("fail", detail, f"Ask for a longer deadline or none{lower}.")
    if listener.needs_heartbeat:
        yield Finding(
            "fail", f"{who} asks for a liveliness that is not offered", "Use the default liveliness."
        )
    if channel.latched and not (listener.latched and listener.reliable):
        detail = f"{who} can miss the gains, which are sent on a change and only twice a second otherwise"
        yield Finding("warn", detail, "Subscribe as reliable and transient local.")


def _drivers(readings: Readings, channel: Channel) -> list[Endpoint]:
    subscribers = readings.capture.subscribers.get(readings.setup.names[channel.topic], [])
    return [
        each
        for each in subscribers
        if not each.owner.rpartition("/")[2].startswith(_ONLOOKERS) and not _is_policy_node(readings, each)
    ]


def _is_policy_node(readings: Readings, endpoint: Endpoint) -> bool:
    """Under whatever name, it publishes its mode and its fault."""
    return bool(endpoint.owner) and all(
        f"{endpoint.owner}/{part}" in readings.capture.types for part in ("mode", "fault")
    )


def _owners(endpoints: list[Endpoint]) -> str:
    return some(sorted({each.owner or "a DDS participant outside ROS" for each in endpoints}))
