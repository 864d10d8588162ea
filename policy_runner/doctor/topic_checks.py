"""Does each input arrive: under its name, readable, often enough and without gaps?"""

import difflib
from collections.abc import Iterator

import numpy as np

from policy_runner.core.state import Array
from policy_runner.doctor.finding import Finding, combine, some
from policy_runner.doctor.readings import Readings
from policy_runner.interfaces.sources import Source

_SLOWEST = 0.9  # of the policy's rate
_SHORTEST_SECONDS = 0.5
_NOTHING = Finding("undecided", "no usable message arrived")


def topics(case: Readings) -> Finding:
    return combine(_topic(case, source) for source in case.setup.inputs.sources)


def messages(case: Readings) -> Finding:
    for role, source in case.drops.items():
        return Finding(
            "fail",
            f"{case.setup.names[role]}: {source.dropped} of {source.received} are unusable: {source.drop_reason}",
            "Correct what its publisher sends: the node drops such messages.",
        )
    count = sum(len(case.heard(source.topic)) for source in case.setup.inputs.sources)
    return Finding("pass", f"all {count} are readable") if count else _NOTHING


def rates(case: Readings) -> Finding:
    def rate(role: str, parts: list[Array]) -> Finding:
        name, needed = case.setup.names[role], 1 / case.setup.robot.period
        if brief := _too_brief(case, name, parts):
            return brief
        hertz = min((len(times) - 1) / max(case.capture.end - times[0], 1e-9) for times in parts)
        is_body = any(role == source.topic for source in case.setup.inputs.sensors.sources)
        if hertz >= _SLOWEST * needed or not is_body:
            return Finding("pass", f"{name} {hertz:.0f} Hz")
        detail = f"{name} has new samples at {hertz:.0f} Hz, and the policy runs at {needed:g} Hz"
        return Finding("fail", detail, _rate_fix(case, role, parts, f"Publish at {needed:g} Hz or faster."))

    return combine([rate(role, parts) for role, parts, _ in _guarded(case)] or [_NOTHING])


def gaps(case: Readings) -> Finding:
    def gap(role: str, parts: list[Array], limit: float) -> Finding:
        name, longest = case.setup.names[role], max(_longest_gap(case, times) for times in parts)
        if longest <= limit:
            return _too_brief(case, name, parts) or Finding("pass", f"{name} at most {longest * 1e3:.0f} ms")
        detail = f"{name} had no new sample for {longest * 1e3:.0f} ms, and the node faults at {limit * 1e3:.0f} ms"
        return Finding(
            "fail", detail, _rate_fix(case, role, parts, "Check the driver, the load and the link.")
        )

    return combine([gap(*entry) for entry in _guarded(case)] or [_NOTHING])


def _guarded(case: Readings) -> Iterator[tuple[str, list[Array], float]]:
    """Each input that must keep coming, with when its parts were new, and the silence that is a fault."""
    stale = case.setup.guards.stale
    limits = {"imu": stale.imu, "odom": stale.odom, **case.setup.robot.input_timeouts}
    limits[case.setup.inputs.sources[0].topic] = stale.joints
    return ((role, parts, limits[role]) for role, parts in case.news.items() if role in limits)


def _too_brief(case: Readings, name: str, parts: list[Array]) -> Finding | None:
    span = case.capture.end - min(times[0] for times in parts)
    if span >= max(_SHORTEST_SECONDS, 3 * case.setup.robot.period):
        return None
    return Finding("undecided", f"{name}: only {span:.2f} s of it", "Listen for longer, with --seconds.")


def _longest_gap(case: Readings, times: Array) -> float:
    edges = np.append(times, max(case.capture.end, times[-1]))
    lengths = np.diff(edges)
    for start, end in case.capture.stalls:  # our own deafness is not the robot's silence
        lengths -= np.maximum(0.0, np.minimum(edges[1:], end) - np.maximum(edges[:-1], start))
    return float(lengths.max())


def _rate_fix(case: Readings, role: str, parts: list[Array], fix: str) -> str:
    if len(case.heard(role)) > 2 * len(np.unique(np.concatenate(parts))) + 2 and role not in case.drops:
        return (
            f"{fix} Most messages repeat the last stamp, which counts as a frozen driver: stamp each sample."
        )
    return (
        f"{fix} On sim time, pass --sim-time."
        if case.capture.live and "/clock" in case.capture.types
        else fix
    )


def _topic(case: Readings, source: Source) -> Finding:
    capture, name = case.capture, case.setup.names[source.topic]
    if case.heard(source.topic):
        return Finding("pass", name)
    if name in capture.missing_packages:
        return Finding("fail", f"{name} cannot be read here", capture.missing_packages[name])
    offered, expected = capture.types.get(name, []), " or ".join(source.types)
    if offered and set(offered).isdisjoint(source.types):
        return Finding(
            "fail", f"{name} is a {some(offered)}", f"Publish {expected} there, or remap {source.topic}."
        )
    near = [] if offered else _near_misses(case, source)
    detail = f"{name} has a publisher but stayed silent" if offered else f"nobody publishes {name}"
    if source is case.setup.inputs.command and _may_idle(case):
        if not near:
            return Finding("pass", f"no {name} yet, so the command is idle")
        return Finding("warn", f"{detail}, but there is {some(near)}", _remap(source.topic, near[0]))
    if near:
        return Finding("fail", f"{detail}, but there is {some(near)}", _remap(source.topic, near[0]))
    return Finding("fail", detail, _where_to_look(case, bool(offered), expected))


def _may_idle(case: Readings) -> bool:
    return (
        case.setup.robot.needs.command == "velocity"
        or case.setup.policy.bundle.contract.command.idle is not None
    )


def _near_misses(case: Readings, source: Source) -> list[str]:
    """Likeliest first. A generic array counts only if its name is alike too."""
    name = case.setup.names[source.topic]

    def likeness(other: str) -> float:
        return (source.topic in other) + difflib.SequenceMatcher(None, name, other).ratio()

    others = [
        other
        for other, kinds in case.capture.types.items()
        if other not in case.setup.names.values()
        and not set(kinds).isdisjoint(source.types)
        and not other.endswith("joint_targets")
        and ("MultiArray" not in source.type or likeness(other) > 0.75)
    ]
    return sorted(others, key=likeness, reverse=True)


def _remap(role: str, name: str) -> str:
    return (
        f"If that is it, start the node with -r {role}:={name}, and check again with --topic {role}={name}."
    )


def _where_to_look(case: Readings, is_offered: bool, expected: str) -> str:
    capture = case.capture
    if not case.setup.lowstate and any(
        kind.endswith("/LowState") for kinds in capture.types.values() for kind in kinds
    ):
        return "This is a Unitree robot: use output:=unitree, and check again with --output unitree."
    if not capture.live:
        return f"Record {expected} too, or look at another part of the bag with --skip."
    if is_offered:
        return "Check that the driver is active. Between hosts or containers, check the firewall and shared memory."
    return f"Start what publishes {expected}. Compare ROS_DOMAIN_ID and RMW_IMPLEMENTATION with the robot's."
