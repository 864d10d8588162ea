"""The bare policy, for Python programs."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from policy_runner.core.errors import InputError, suggest
from policy_runner.core.state import Array, Event, EventKind, JointCommand, Needs, RobotState, Snapshot
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.loading import load_policy

log = logging.getLogger(__name__)

_NO_INPUTS: Mapping[str, Array] = {}
_REQUESTS = ("play", "pause", "select", "mode")


class Policy:
    """The bare policy: sensor values in, joint targets out. Ramps, blends, limits and guards are the node's."""

    def __init__(self, loaded: LoadedPolicy) -> None:
        self._loaded = loaded
        self._reference = loaded.reference
        self._joints = len(loaded.joint_names)
        idle = loaded.bundle.contract.command.idle
        self._idle = idle or ([0.0] * 3 if loaded.needs.command == "velocity" else None)

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        threads: int | str = 0,
        provider: str = "cpu",
        provider_fallback: bool = False,
    ) -> "Policy":
        """Load a bundle or a SONIC release, check it and replay its self-test. The options are those of the node."""
        return cls(load_policy(path, threads, provider, allow_fallback=provider_fallback))

    @property
    def provider(self) -> str:
        """The execution provider that the model really got, by onnxruntime's name for it."""
        return self._loaded.provider

    @property
    def joint_names(self) -> list[str]:
        """Every joint that is observed, driven or held: the order of all per-joint arrays."""
        return list(self._loaded.joint_names)

    @property
    def period(self) -> float:
        """Seconds between steps."""
        return self._loaded.period

    @property
    def needs(self) -> Needs:
        """Which sensors, command and extra inputs `step` must be given."""
        return self._loaded.needs

    def reset(self) -> None:
        """Forget history, recurrent state, the last action and clocks, as on a fresh load."""
        self._loaded.reset()

    def step(
        self,
        state: RobotState,
        command: ArrayLike | None = None,
        *,
        inputs: Mapping[str, ArrayLike] | None = None,
    ) -> JointCommand:
        """Advance one period. The result is the caller's to keep.

        `command` is (vx, vy, wz) in m/s and rad/s, or the bundle's free-form vector; None is the idle command.
        A policy that takes streams also finds them in `inputs`, under their topics' names, such as `token`.
        A missing, misshapen or non-finite value raises ValueError.
        """
        needs = self._loaded.needs
        out = self._loaded.advance(
            _vector(state.joint_pos, self._joints, "joint_pos"),
            _vector(state.joint_vel, self._joints, "joint_vel"),
            _floats(state.orientation_xyzw, 4, "orientation_xyzw") if needs.orientation else None,
            _floats(state.angular_velocity, 3, "angular_velocity") if needs.angular_velocity else None,
            _floats(state.linear_velocity, 3, "linear_velocity") if needs.linear_velocity else None,
            self._command(command, needs),
            self._inputs(inputs, needs) if inputs else _NO_INPUTS,
            _floats(state.linear_acceleration, 3, "linear_acceleration")
            if needs.linear_acceleration
            else None,
        )
        assert out is not None  # only the node runs models in the background
        if self._reference:
            for warning in self._reference.take_warnings():
                log.warning("%s", warning)
        return out

    def request(self, action: str, name: str = "", *, force: bool = False) -> str:
        """Steer the reference motion as the node's services do, and return their answer.

        `action` is play, pause, select or mode, and `name` the clip or the mode. In mid-clip each waits for the
        clip's end, unless it is forced.
        """
        if not self._reference:
            raise InputError("this policy follows no reference motion.")
        if action not in _REQUESTS:
            raise InputError(f"'{action}' is no request. {suggest(action, _REQUESTS)}")
        kind = "cue" if action == "play" and not self._loaded.steps else cast(EventKind, action)
        return self._reference.request(Event(kind, text=name, value=float(force)))

    def save_state(self) -> Snapshot:
        """All that `reset` forgets, as a copy that `restore_state` takes."""
        return self._loaded.save_state()

    def restore_state(self, state: Snapshot) -> None:
        self._loaded.restore_state(state)

    def _command(self, command: ArrayLike | None, needs: Needs) -> Any:
        if not needs.command:
            if command is not None and np.any(command):
                raise InputError("this policy takes no command, and would ignore this one. Pass None.")
            return None
        if command is not None:
            return _vector(command, needs.command_size, "command")
        if self._idle is None:
            raise InputError(f"this policy needs a command of {needs.command_size} values. Pass one.")
        return self._idle

    def _inputs(self, inputs: Mapping[str, ArrayLike], needs: Needs) -> Mapping[str, Array]:
        vectors = {}
        for name, value in inputs.items():
            if name in needs.inputs:
                vectors[name] = _vector(value, needs.inputs[name], f"inputs['{name}']")
            elif self._reference and name in self._reference.streams:
                self._reference.take_stream(name, value)
            else:
                known = [*needs.inputs, *(self._reference.streams if self._reference else ())]
                raise InputError(f"this policy has no input '{name}'. {suggest(name, known)}")
        return vectors


def _vector(value: Any, size: int, name: str) -> Array:
    """NumPy would stretch a single number over the whole buffer, so shapes are checked first."""
    try:
        array = np.asarray(value)
        if array.shape == (size,) and array.dtype.kind in "fiu":
            return array
        got = "None" if value is None else f"{array.dtype} of shape {array.shape}"
    except ValueError:
        got = "a ragged sequence"
    raise InputError(f"{name} must be {size} numbers, but is {got}.")


def _floats(value: Any, size: int, name: str) -> list[float] | None:
    return None if value is None else _vector(value, size, name).tolist()
