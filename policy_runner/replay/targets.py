"""The targets in another controller's bag, and which of them answers a tick."""

from collections import deque

import numpy as np

from policy_runner.core.state import Array, JointCommand
from policy_runner.interfaces.cdr import MalformedError, read_stamp
from policy_runner.interfaces.interface import CommandDecoder
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.replay.replayers import TickResult

_MAX_WAITING = 20_000


class RecordedTargets:
    """A bag's targets, tick by tick. Only what the policy sets counts: drivers fill the rest as they please."""

    def __init__(self, decoder: CommandDecoder, stamped: bool, policy: LoadedPolicy) -> None:
        self._decode = decoder.decode
        self._stamped = stamped
        self._period = round(policy.period * 1e9)
        self._waiting: deque[tuple[int, bytes]] = deque(maxlen=_MAX_WAITING)
        self.add = self._waiting.append
        self._names = names = decoder.joint_names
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
