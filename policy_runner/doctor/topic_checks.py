"""Does each input arrive: under its name, readable, often enough and without gaps?"""

import difflib
from collections.abc import Iterator

from policy_runner.doctor.finding import Finding, combine, some
from policy_runner.doctor.readings import Readings
from policy_runner.doctor.samples import NewSamples
from policy_runner.interfaces.sources import Source
from policy_runner.interfaces.topic_map import TOPIC_TYPES

_SLOWEST = 0.9  # of the policy's rate
_SHORTEST_SECONDS = 0.5
_NOTHING = Finding("undecided", "no usable message arrived")


def topics(readings: Readings) -> Finding:
    return combine(_topic(readings, source) for source in readings.setup.inputs.sources)


def messages(readings: Readings) -> Finding:
    for role, source in readings.drops.items():
        return Finding(
            "fail",
            f"{readings.setup.names[role]}: {source.dropped} of {source.received} are unusable: {source.drop_reason}",
            "Correct what its publisher sends: the node drops such messages.",
        )
    count = sum(len(readings.heard(source.topic)) for source in readings.setup.inputs.sources)
    return Finding("pass", f"all {count} are readable") if count else _NOTHING


def rates(readings: Readings) -> Finding:
    def rate(role: str, parts: list[NewSamples]) -> Finding:
        name, needed = readings.setup.names[role], 1 / readings.setup.robot.period
        if brief := _too_brief(readings, name, parts):
            return brief
        hertz = min((part.count - 1) / max(readings.capture.end - part.first, 1e-9) for part in parts)
        is_joints_or_imu = any(role == source.topic for source in readings.setup.inputs.sensors.sources)
        if hertz >= _SLOWEST * needed or not is_joints_or_imu:
            return Finding("pass", f"{name} {hertz:.0f} Hz")
        detail = f"{name} has new samples at {hertz:.0f} Hz, and the policy runs at {needed:g} Hz"
        return Finding("fail", detail, _rate_fix(readings, role, f"Publish at {needed:g} Hz or faster."))

    return combine([rate(role, parts) for role, parts, _ in _guarded(readings)] or [_NOTHING])


def gaps(readings: Readings) -> Finding:
    def gap(role: str, parts: list[NewSamples], limit: float) -> Finding:
        name, longest = (
            readings.setup.names[role],
            max(part.longest_gap(readings.capture.end) for part in parts),
        )
        if longest <= limit:
            return _too_brief(readings, name, parts) or Finding(
                "pass", f"{name} at most {longest * 1e3:.0f} ms"
            )
        detail = f"{name} had no new sample for {longest * 1e3:.0f} ms, and the node faults at {limit * 1e3:.0f} ms"
        return Finding("fail", detail, _rate_fix(readings, role, "Check the driver, the load and the link."))

    return combine([gap(*entry) for entry in _guarded(readings)] or [_NOTHING])


def odom_frame(readings: Readings) -> Finding:
    source = next((each for each in readings.setup.inputs.sources if each.topic == "odom"), None)
    if source is None:
        return Finding("unused", "no odometry is read")
    if "odom" not in readings.news:
        return _NOTHING
    if doubt := source.doubt():
        fix = "Publish the twist in the base's frame, and name that frame in child_frame_id."
        return Finding("warn", f"{readings.setup.names['odom']}: {doubt}", fix)
    return Finding("pass", "its twist is not declared in the world frame")


def _guarded(readings: Readings) -> Iterator[tuple[str, list[NewSamples], float]]:
    """Each input that must keep coming, with when its parts were new, and the silence that is a fault."""
    stale = readings.setup.guards.stale
    limits = {"imu": stale.imu, "odom": stale.odom, **readings.setup.robot.input_timeouts}
    limits[readings.setup.inputs.sources[0].topic] = stale.joints
    return ((role, parts, limits[role]) for role, parts in readings.news.items() if role in limits)


def _too_brief(readings: Readings, name: str, parts: list[NewSamples]) -> Finding | None:
    span = readings.capture.end - min(part.first for part in parts)
    if span >= max(_SHORTEST_SECONDS, 3 * readings.setup.robot.period):
        return None
    return Finding("undecided", f"{name}: only {span:.2f} s of it", "Listen for longer, with --seconds.")


def _rate_fix(readings: Readings, role: str, fix: str) -> str:
    if len(readings.heard(role)) > 2 * readings.new_messages[role] + 2 and role not in readings.drops:
        return (
            f"{fix} Most messages repeat the last stamp, which counts as a frozen driver: stamp each sample."
        )
    return (
        f"{fix} On sim time, pass --sim-time."
        if readings.capture.live and "/clock" in readings.capture.types
        else fix
    )


def _topic(readings: Readings, source: Source) -> Finding:
    capture, name = readings.capture, readings.setup.names[source.topic]
    if readings.heard(source.topic):
        remap = (
            f" (the node needs -r {source.topic}:={name})"
            if source.topic in readings.setup.needs_remap
            else ""
        )
        return Finding("pass", name + remap)
    if name in capture.missing_packages:
        return Finding("fail", f"{name} cannot be read here", capture.missing_packages[name])
    offered, expected = capture.types.get(name, []), " or ".join(source.types)
    if offered and set(offered).isdisjoint(source.types):
        return Finding(
            "fail", f"{name} is a {some(offered)}", f"Publish {expected} there, or remap {source.topic}."
        )
    near = [] if offered else _near_misses(readings, source)
    detail = f"{name} has a publisher but stayed silent" if offered else f"nobody publishes {name}"
    if source is readings.setup.inputs.command and readings.setup.inputs.may_idle:
        if not near:
            return Finding("pass", f"no {name} yet, so the command is idle")
        return Finding("warn", f"{detail}, but there is {some(near)}", _remap(source.topic, near[0]))
    if near:
        return Finding("fail", f"{detail}, but there is {some(near)}", _remap(source.topic, near[0]))
    fix = _where_to_look(readings, bool(offered), expected)
    if source.topic == "odom":
        fix += " On legs, base_velocity:=estimate does without it: check again with --base-velocity estimate."
    return Finding("fail", detail, fix)


def _near_misses(readings: Readings, source: Source) -> list[str]:
    """Likeliest first. A generic array counts only if its name is alike too."""
    name = readings.setup.names[source.topic]

    def likeness(other: str) -> float:
        return (source.topic in other) + difflib.SequenceMatcher(None, name, other).ratio()

    others = [
        other
        for other, kinds in readings.capture.types.items()
        if other not in readings.setup.names.values()
        and not set(kinds).isdisjoint(source.types)
        and not other.endswith("joint_targets")
        and ("MultiArray" not in source.type or likeness(other) > 0.75)
    ]
    return sorted(others, key=likeness, reverse=True)


def _remap(role: str, name: str) -> str:
    return (
        f"If that is it, start the node with -r {role}:={name}, and check again with --topic {role}={name}."
    )


def _where_to_look(readings: Readings, is_offered: bool, expected: str) -> str:
    capture = readings.capture
    if not readings.setup.lowstate and any(
        kind in TOPIC_TYPES["lowstate"] for kinds in capture.types.values() for kind in kinds
    ):
        return "This is a Unitree robot: use output:=unitree, and check again with --output unitree."
    if not capture.live:
        return f"Record {expected} too, or look at another part of the bag with --skip."
    if is_offered:
        return "Check that the driver is active. Between hosts or containers, check the firewall and shared memory."
    return f"Start what publishes {expected}. Compare ROS_DOMAIN_ID and RMW_IMPLEMENTATION with the robot's."
