"""The bare policy, for Python programs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from policy_runner.control.engine import Engine
from policy_runner.control.loading import load_engine
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.state import Array, JointCommand, Needs, RobotState, Snapshot

_NO_INPUTS: Mapping[str, Array] = {}


class Policy:
    """Sensor values in, joint targets out. Ramps, blends, command limits and guards are the node's."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._joints = len(engine.joint_names)
        idle = engine.bundle.contract.command.idle
        self._idle = idle or ([0.0] * 3 if engine.needs.command == "velocity" else None)

    @classmethod
    def load(cls, path: str | Path, *, threads: int | str = 0, provider: str = "cpu") -> "Policy":
        """Load a bundle, check it and replay its self-test. The options are those of the node."""
        return cls(load_engine(path, threads, provider))

    @property
    def joint_names(self) -> list[str]:
        """Every joint that is observed, driven or held: the order of all per-joint arrays."""
        return list(self._engine.joint_names)

    @property
    def period(self) -> float:
        """Seconds between steps."""
        return self._engine.period

    @property
    def needs(self) -> Needs:
        """Which sensors, command and extra inputs `step` must be given."""
        return self._engine.needs

    def reset(self) -> None:
        """Forget history, recurrent state, the last action and clocks, as on a fresh load."""
        self._engine.reset()

    def step(
        self,
        state: RobotState,
        command: ArrayLike | None = None,
        *,
        inputs: Mapping[str, ArrayLike] | None = None,
    ) -> JointCommand:
        """Advance one period. The result is the caller's to keep.

        `command` is (vx, vy, wz) in m/s and rad/s, or the bundle's free-form vector; None is the idle command.
        A missing, misshapen or non-finite value raises ValueError.
        """
        needs = self._engine.needs
        out = self._engine.advance(
            _vector(state.joint_pos, self._joints, "joint_pos"),
            _vector(state.joint_vel, self._joints, "joint_vel"),
            _floats(state.orientation_xyzw, 4, "orientation_xyzw") if needs.orientation else None,
            _floats(state.angular_velocity, 3, "angular_velocity") if needs.angular_velocity else None,
            _floats(state.linear_velocity, 3, "linear_velocity") if needs.linear_velocity else None,
            self._command(command, needs),
            self._inputs(inputs, needs) if inputs else _NO_INPUTS,
        )
        assert out is not None  # only the node runs models in the background
        return out

    def save_state(self) -> Snapshot:
        """All that `reset` forgets, as a copy that `restore_state` takes."""
        return self._engine.save_state()

    def restore_state(self, state: Snapshot) -> None:
        self._engine.restore_state(state)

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
        for name in inputs:
            if name not in needs.inputs:
                raise InputError(f"this policy has no input '{name}'. {suggest(name, needs.inputs)}")
        return {
            name: _vector(value, needs.inputs[name], f"inputs['{name}']") for name, value in inputs.items()
        }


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
