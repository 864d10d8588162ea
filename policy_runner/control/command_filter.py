"""The operator's command as the policy gets it: timed out, cleaned and clamped."""

import math
from collections.abc import Sequence

import msgspec

from policy_runner.control import revisions
from policy_runner.control.settings import Settings
from policy_runner.core.state import Frame, Snapshot
from policy_runner.policy.loaded_policy import LoadedPolicy

# Clamping garbage to the trained range would turn it into full speed.
_LARGEST = 1e6


def believable(command: Sequence[float]) -> bool:
    return math.hypot(*command) <= _LARGEST


class _Heard(msgspec.Struct):
    command: Sequence[float] | None = None
    time: float = 0.0
    ignore_until: float = -math.inf
    said_clamped: bool = False


class CommandFilter:
    """Keeps the operator's newest usable command, and says what each policy gets of it."""

    def __init__(self, settings: Settings) -> None:
        self._timeout = settings.command_timeout or math.inf
        self._clamp = settings.clamp_command
        self._never_up = settings.revision >= revisions.NEVER_CLAMP_UP
        self._heard = _Heard()

    def hear(self, frame: Frame) -> None:
        received = frame.time - frame.command_age
        if frame.command is not None and received > self._heard.ignore_until and believable(frame.command):
            self._heard.command, self._heard.time = frame.command, received

    def forget(self, until: float) -> None:
        """A command from before a stop must not move the robot after the next start."""
        self._heard = _Heard(ignore_until=until + 1e-6)

    def missing(self, policy: LoadedPolicy, time: float) -> str:
        """Why that policy has no command, or "". Zeros are no safe stand-in for a free-form one."""
        if policy.needs.command != "free" or policy.bundle.contract.command.idle or self._fresh(time):
            return ""
        if self._heard.command is None:
            return "command: nothing received, and the bundle has no command.idle"
        return (
            f"command is stale: none for {time - self._heard.time:.3f} s, and the bundle has no command.idle "
            f"(limit {self._timeout:g} s, command_timeout)"
        )

    def command_for(self, policy: LoadedPolicy, time: float, warnings: list[str]) -> Sequence[float] | None:
        if not policy.needs.command:
            return None
        spec, command = policy.bundle.contract.command, self._heard.command
        if command is None or not self._fresh(time):
            return policy.idle_command
        if self._clamp and spec.limits:
            for value, (low, high) in zip(command, spec.limits, strict=True):
                if not low <= value <= high:
                    return self._clamped(command, self._widened(policy, spec.limits), warnings)
        return command

    def _fresh(self, time: float) -> bool:
        return self._heard.command is not None and time - self._heard.time <= self._timeout

    def _widened(self, policy: LoadedPolicy, limits: list[tuple[float, float]]) -> list[tuple[float, float]]:
        """So that a clamp never asks for more motion. A free-form zero may be a height: there, rest is `idle`."""
        rest = [0.0] * 3 if policy.needs.command == "velocity" else policy.bundle.contract.command.idle
        if not (rest and self._never_up):
            return limits
        return [(min(low, still), max(high, still)) for (low, high), still in zip(limits, rest, strict=True)]

    def _clamped(
        self, command: Sequence[float], limits: list[tuple[float, float]], warnings: list[str]
    ) -> list[float]:
        clamped = [min(max(value, low), high) for value, (low, high) in zip(command, limits, strict=True)]
        if not self._heard.said_clamped and clamped != list(command):
            self._heard.said_clamped = True
            warnings.append(f"the command {list(command)} exceeds the trained range; clamped to {clamped}")
        return clamped

    def save_state(self) -> Snapshot:
        return msgspec.structs.asdict(self._heard)

    def restore_state(self, state: Snapshot) -> None:
        self._heard = _Heard(**state)
