"""The command as the terms see it: its rate limit, its norm, and whether it counts as standing."""

import math

import numpy as np

from policy_runner.bundle.schema import Contract
from policy_runner.core.errors import InputError
from policy_runner.core.state import Snapshot
from policy_runner.core.values import SQUARED_LIMIT
from policy_runner.policy.observation.signals import Signals


class CommandShaper:
    """Turns the requested command in `Signals` into the one that the policy was trained to see."""

    def __init__(self, contract: Contract) -> None:
        spec = contract.command
        self._largest_step = np.asarray(spec.rate_limit or np.inf) / contract.rate
        self._groups = spec.norm_groups or [list(range(spec.size))]
        self._standing_below = spec.standing_below or 0.0
        self._idle = np.array(spec.idle or [0.0] * spec.size)
        self._previous = self._idle.copy()

    def update(self, signals: Signals) -> None:
        command, previous = signals.command, self._previous
        if not command.dot(command) < SQUARED_LIMIT:  # the limit would hide it from the terms' own check
            raise InputError(f"the command is {command.tolist()}. Check its source.")
        np.maximum(command, previous - self._largest_step, out=command)
        np.minimum(command, previous + self._largest_step, out=command)
        previous[...] = command
        values = command.tolist()
        signals.command_norm = max(math.hypot(*(values[index] for index in group)) for group in self._groups)
        signals.standing = signals.command_norm < self._standing_below

    def reset(self) -> None:
        self._previous[...] = self._idle

    def save_state(self) -> Snapshot:
        return {"previous": self._previous.copy()}

    def restore_state(self, state: Snapshot) -> None:
        self._previous[...] = state["previous"]
