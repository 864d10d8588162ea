"""The targets in another controller's bag, and which of them answers a tick."""

import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from policy_runner.core.errors import InputError
from policy_runner.core.state import Array, JointCommand
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import MalformedError, read_stamp
from policy_runner.interfaces.joint_targets import output_order
from policy_runner.interfaces.ros2_control import decode_trajectory
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.replay.replayers import TickResult

# Gives [5, J] with NaN for what the message leaves out.
Decoder = Callable[[bytes], Array]
_MAX_WAITING = 20_000


class RecordedTargets:
    """Only what the policy sets is compared: drivers fill the other fields as they please."""

    def __init__(self, decode: Decoder, stamped: bool, policy: LoadedPolicy, names: Sequence[str]) -> None:
        self._decode = decode
        self._stamped = stamped
        self._period = round(policy.period * 1e9)
        self._waiting: deque[tuple[int, bytes]] = deque(maxlen=_MAX_WAITING)
        self.add = self._waiting.append
        self._names = names
        self._wanted = np.zeros((5, len(names)), bool)
        self._wanted[JointCommand.POSITION] = True
        for kind, joint in policy.actions.targets:
            if kind in ("velocity", "effort"):
                row = JointCommand.VELOCITY if kind == "velocity" else JointCommand.EFFORT
                self._wanted[row, names.index(joint)] = True
                self._wanted[JointCommand.POSITION, names.index(joint)] = any(
                    other == joint and "position" in kind for kind, other in policy.actions.targets
                )
        self._seen = np.zeros_like(self._wanted)
        self._given, self._known, self._useful = b"", self._wanted, False
        self._problem = self._other_gains = ""
        joints = policy.bundle.contract.joints
        self._gains = np.array([(joints[name].kp, joints[name].kd) for name in names]).T

    def answer(self, time: int, stamp: int) -> TickResult | None:
        """For the tick at `time` on the joint sample stamped `stamp`, once the following period is read."""
        waiting, period = self._waiting, self._period
        while waiting and waiting[0][0] <= time - period:
            waiting.popleft()
        near = []
        for target in waiting:
            if target[0] >= time + period:
                break
            near.append(target)
        fitting = [target for target in near if target[0] >= time]
        # A controller that repeats its target stamps the old one anew, so its stamps prove nothing.
        if self._stamped and stamp and len(fitting) <= 2:
            fitting = [t for t in near if len(t[1]) >= 12 and read_stamp(t[1]) == stamp] or fitting
        if not fitting:
            return None
        try:
            rows = self._decode(min(fitting, key=lambda target: abs(target[0] - time - period // 2))[1])
        except MalformedError as error:
            self._problem = str(error)
            return None
        given = rows == rows
        if given.tobytes() != self._given:  # most messages give the same values as the last
            self._given, self._known = given.tobytes(), self._wanted & given
            self._seen |= self._known
            self._useful = bool(self._known.any())
            self._compare_gains(rows[JointCommand.KP :])
        return TickResult(rows, known=self._known) if self._useful else None

    def warnings(self) -> list[str]:
        found = [f"some recorded targets cannot be read: {self._problem}"] if self._problem else []
        if unseen := [self._names[int(j)] for j in np.flatnonzero((self._wanted & ~self._seen).any(axis=0))]:
            found.append(f"the bag lacks targets for {', '.join(unseen)}, so they were not compared")
        return [*found, self._other_gains] if self._other_gains else found

    def _compare_gains(self, gains: Array) -> None:
        for row, joint in np.argwhere(np.abs(gains - self._gains) > 1e-3 * (1 + self._gains))[:1].tolist():
            self._other_gains = (
                f"the recorded gains are not the bundle's: {('kp', 'kd')[row]} of {self._names[joint]} is "
                f"{gains[row, joint]:g}, not {self._gains[row, joint]:g}"
            )


def joint_state_decoder(names: Sequence[str]) -> Decoder:
    nothing = np.full((5, len(names)), math.nan)
    layout: messages.JointStateLayout | None = None
    slots = words = np.zeros(0, np.intp)  # where each value goes, and where it lies after the first position

    def decode(data: bytes) -> Array:
        nonlocal layout, slots, words
        if layout is None or not layout.shape.fits(data):
            layout = messages.JointStateLayout(data)
            pairs, start = _pairs(names, layout.names), layout.arrays[0][0]
            found = [
                pairs + np.array([[row * len(names)], [(offset - start) // 8]])
                for row, (offset, count) in enumerate(layout.arrays)
                if count == len(layout.names) == layout.arrays[0][1]
            ]
            slots, words = np.hstack([pairs[:, :0], *found])
        start, rows = layout.arrays[0][0], nothing.copy()
        rows.put(slots, np.frombuffer(data, layout.dtype, (len(data) - start) // 8, start).take(words))
        return rows

    return decode


def trajectory_decoder(names: Sequence[str]) -> Decoder:
    def decode(data: bytes) -> Array:
        listed, positions = decode_trajectory(data)
        ours, theirs = _pairs(names, listed)
        rows = np.full((5, len(names)), math.nan)
        rows[JointCommand.POSITION, ours] = positions[theirs]
        return rows

    return decode


def array_decoder(names: Sequence[str], output_joints: Sequence[str], topic: str) -> Decoder:
    if not output_joints:
        raise InputError(f"{topic} names no joints. Give the controller's order with --output-joints A,B,...")
    order = output_order(names, output_joints)

    def decode(data: bytes) -> Array:
        values, _ = messages.decode_array(data)
        if len(values) != len(order):
            raise MalformedError(f"{len(values)} values on {topic}, for {len(order)} joints")
        rows = np.full((5, len(names)), math.nan)
        rows[JointCommand.POSITION, order] = values
        return rows

    return decode


def _pairs(names: Sequence[str], listed: Sequence[str]) -> np.ndarray:
    """[2, n]: where the joints that both have lie in each."""
    pairs = [(names.index(name), index) for index, name in enumerate(listed) if name in names]
    return np.array(pairs, np.intp).reshape(-1, 2).T
