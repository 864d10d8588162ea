"""`joint_states` from any number of publishers, merged by name, with an age for each joint."""

import math
from collections.abc import Sequence

import numpy as np

from policy_runner.core.state import Array
from policy_runner.interfaces.cdr import MalformedError, read_stamp
from policy_runner.interfaces.messages import JointStateLayout
from policy_runner.interfaces.sources import ZERO_STAMP, Source
from policy_runner.interfaces.synchronizer import Arrivals
from policy_runner.interfaces.topic_map import TOPIC_TYPES

# Bounds on what a publisher that keeps changing its names can make us remember.
_MAX_LAYOUTS = 8
_MAX_PARTS = 64
_MAX_SEEN_NAMES = 512


class _Part:
    """The newest message that covers one set of our joints, in whatever order."""

    def __init__(self) -> None:
        self.stamp = ZERO_STAMP
        self.stamp_ns = 0  # of the last message that was read
        self.time = -math.inf
        self.count = 0


class _Route:
    """How one layout of message maps onto our joints. With a `problem`, its messages are dropped."""

    def __init__(self, layout: JointStateLayout, ours: dict[str, int], needs_velocity: bool) -> None:
        self.fits = layout.shape.fits
        self.part: _Part | None = None
        count = len(layout.names)
        pairs = sorted((ours[name], index) for index, name in enumerate(layout.names) if name in ours)
        self.joints = [joint for joint, _ in pairs]
        self.complete = len(pairs) == len(ours)
        (self._start, _), (_, velocities), _ = layout.arrays
        self.problem = ""
        if layout.problem:
            self.problem = layout.problem
        elif needs_velocity and not velocities:
            self.problem = "no velocities (a stray joint_state_publisher sends such messages)"
        elif len(set(self.joints)) < len(pairs):
            self.problem = "a joint is named twice"
        # Between positions and velocities lie 8 bytes, a length and padding, so one view spans both.
        self._has_velocity = velocities > 0
        self._span = 2 * count + 1 if velocities else count
        indices = np.array([index for _, index in pairs], np.intp)
        self._gather = np.array([indices, indices + (count + 1 if velocities else 0)])
        self._dtype = layout.dtype

    def read(self, data: bytes) -> Array:
        """[2, len(joints)]: positions and velocities."""
        values = np.frombuffer(data, self._dtype, self._span, self._start).take(self._gather)
        if not self._has_velocity:
            values[1] = np.nan
        return values if self._dtype.isnative else values.astype(np.float64)


class JointStates(Source):
    """The newest position and velocity of each of `names`, from whichever message had it."""

    def __init__(self, names: Sequence[str], needs_velocity: bool) -> None:
        super().__init__("joint_states", *TOPIC_TYPES["joint_states"])
        self.seen_names: dict[str, None] = {}
        self._ours = {name: index for index, name in enumerate(names)}
        self._needs_velocity = needs_velocity
        self._routes: list[_Route] = []
        self._parts: dict[tuple[int, ...], _Part] = {}
        self._pending: dict[_Part, tuple[_Route, bytes]] = {}  # oldest first
        self._values: Array = np.full((2, len(names)), np.nan)
        self._times = [-math.inf] * len(names)
        self._stamp = 0

    def push(self, data: bytes, now: float) -> None:
        self.received += 1
        for route in self._routes:
            if route.fits(data):
                break
        else:
            try:
                route = self._add_route(data)
            except MalformedError as error:
                return self.drop(error)
        part = route.part
        if part is None:  # only other joints: a gripper's publisher, say
            return None
        if route.problem:
            return self.drop(route.problem)
        stamp = data[4:12]
        if stamp != part.stamp or stamp == ZERO_STAMP:  # a repeated stamp is a frozen driver
            part.stamp = stamp
            self.time = part.time = now
        part.count += 1
        self._pending.pop(part, None)
        self._pending[part] = route, data

    def read(self, now: float) -> tuple[int, Array, list[float]]:
        """The newest stamp in ns, positions and velocities [2, J], and each joint's age. NaN if never seen."""
        self._merge()
        return self._stamp, self._values, [now - time for time in self._times]

    def stamps(self) -> list[tuple[int, float]]:
        self._merge()
        return [(part.stamp_ns, part.time) for part in self._parts.values()]

    def arrivals(self) -> Arrivals:
        return [(self, part.count) for part in self._parts.values()]

    def restart_time(self, now: float) -> None:
        super().restart_time(now)
        self._times = [min(time, now) for time in self._times]
        for part in self._parts.values():
            part.time = min(part.time, now)

    def _merge(self) -> None:
        for part, (route, data) in self._pending.items():
            self._stamp = part.stamp_ns = read_stamp(data)
            if route.complete:
                self._values, self._times = route.read(data), [part.time] * len(self._times)
            else:
                self._values = self._values.copy()  # earlier frames keep the old array
                self._values[:, route.joints] = route.read(data)
                for joint in route.joints:
                    self._times[joint] = part.time
        self._pending.clear()

    def _add_route(self, data: bytes) -> _Route:
        layout = JointStateLayout(data)
        if len(self.seen_names) < _MAX_SEEN_NAMES:
            self.seen_names.update(dict.fromkeys(layout.names[:_MAX_SEEN_NAMES]))
        route = _Route(layout, self._ours, self._needs_velocity)
        if len(self._parts) >= _MAX_PARTS:
            self._merge()
            self._parts, self._routes = {}, []
        if route.joints:
            route.part = self._parts.setdefault(tuple(route.joints), _Part())
        self._routes = [route, *self._routes[: _MAX_LAYOUTS - 1]]
        return route
