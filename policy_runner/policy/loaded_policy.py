"""A bundle resolved into buffers: observe, infer, act. `Policy` and the Supervisor both tick this."""

import contextlib
from collections.abc import Mapping, Sequence
from pkgutil import resolve_name

import numpy as np
from numpy.typing import NDArray

from policy_runner.bundle.folder import Bundle
from policy_runner.bundle.selftest import SELFTEST_FILE, load_selftests
from policy_runner.core.errors import CheckError, InputError, suggest
from policy_runner.core.state import Array, Frame, JointCommand, Snapshot
from policy_runner.core.values import SQUARED_LIMIT, worst_index
from policy_runner.policy.actions import ActionMap
from policy_runner.policy.chunks import ChunkPlayer, InferenceJob
from policy_runner.policy.inference.providers import CPU
from policy_runner.policy.inference.runtime import Runtime
from policy_runner.policy.inference.selfcheck import check_against_cpu, run_selftest
from policy_runner.policy.model import PolicyModel
from policy_runner.policy.needs import collect_needs, declared_needs
from policy_runner.policy.observation.command_shaper import CommandShaper
from policy_runner.policy.observation.reference_player import ReferencePlayer
from policy_runner.policy.observation.signals import Signals
from policy_runner.policy.plugins import PLAYER_LOADER


class LoadedPolicy:
    """A bundle ready to run: its models, histories and action map, which `advance` moves on by one tick.

    With `background` set, the last model runs as a `job` that the caller finishes with `receive`.
    """

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        contract = bundle.contract
        self.bundle = bundle
        self.runtime = runtime
        self.joint_names = tuple(contract.joints)
        self.period = 1.0 / contract.rate
        self.idle_command = contract.command.idle or [0.0] * contract.command.size
        self.actions = ActionMap(bundle)
        self.signals = Signals(contract, self.actions.size)
        self._filter = self.actions.filter
        self.signals.previous_target = self._filter.position
        self.reference: ReferencePlayer | None = None
        if contract.reference:
            self.reference = resolve_name(PLAYER_LOADER)(bundle)
        self.models = [
            PolicyModel(bundle, index, self.signals, self.reference, runtime)
            for index in range(len(contract.models))
        ]
        *self._earlier, self._last = self.models
        observers = [observer for model in self.models for observer in model.observers.values()]
        declared = declared_needs(observers)
        self.needs = collect_needs(bundle, declared)
        if "previous_target" in declared:
            self._filter.remember()
        shaped = "command_norm" in declared or (self.needs.command and contract.command.rate_limit)
        self._shaper = CommandShaper(contract) if shaped else None
        self._prepares = bool(self._shaper or self._filter.remembers)
        self.action_output = self._find_action_output()
        self._output = self._last.onnx.outputs[self.action_output].reshape(-1)
        self.raw_actions = np.zeros(self._output.size)  # the newest [C * A], before any clip
        self.action = self.raw_actions  # [A]: the row of it that belongs to this tick
        self.chunk_length = self._output.size // self.actions.size
        self._chunks = ChunkPlayer(contract.chunk, self.chunk_length)
        if (contract.chunk.horizon or 0) > self.chunk_length + contract.chunk.max_repeat:
            raise bundle.error(
                "chunk.horizon",
                f"{self.chunk_length} rows and `max_repeat` would run out before it. Lower it.",
            )
        self._every_tick = self.chunk_length == 1 and contract.chunk.horizon in (None, 1)
        self._anchored = contract.chunk.relative_to == "observed"
        self._observed_pos = np.zeros(len(self.joint_names))  # when the model was last asked for a chunk
        self.background = False
        self.quick = False  # running the model again ahead of a tick costs next to nothing
        self.job: InferenceJob | None = None
        self._jobs_started = 0
        self.self_tested = self._run_selftests()
        self.checked_against_run = False  # `load_policy` replays the runs that the bundle keeps

    @property
    def steps(self) -> int:
        """Ticks since the last reset."""
        return self.signals.step

    @property
    def provider(self) -> str:
        """The execution provider that the last model really got, by onnxruntime's name for it."""
        return self._last.onnx.provider

    def advance(
        self,
        joint_pos: Array,
        joint_vel: Array,
        orientation: Sequence[float] | None,
        angular_velocity: Sequence[float] | None,
        linear_velocity: Sequence[float] | None,
        command: Sequence[float] | None,
        inputs: Mapping[str, Array],
        linear_acceleration: Sequence[float] | None = None,
        forced_action: Array | None = None,
    ) -> JointCommand | None:
        """One tick, on values of the right sizes. None only while a first background chunk is awaited.

        `forced_action` [A] is acted on in place of the model's, which is still left in `action`.
        """
        signals, needs = self.signals, self.needs
        signals.joint_pos[...] = joint_pos
        signals.joint_vel[...] = joint_vel
        signals.set_body(needs, orientation, angular_velocity, linear_velocity)
        if needs.linear_acceleration:
            signals.set_acceleration(linear_acceleration)
        if needs.command:
            signals.command[...] = command
        if needs.inputs:
            signals.set_inputs(needs, inputs)
        if self._prepares:
            self._prepare()
        if self.reference:
            self.reference.update(signals)
        for model in self._earlier:
            model.observe()
            model.onnx.run()
            model.onnx.commit()
        self._last.observe()
        if self._every_tick and not self.background:
            self._last.onnx.run()
            self._take_output()
            signals.step += 1
            self.action, origin = self.raw_actions, signals.joint_pos
        else:
            row = self._chunk_row(signals.step)
            signals.step += 1
            if row is None:
                return None
            self.action = row[: self.actions.size]
            origin = row[self.actions.size :] if self._anchored else signals.joint_pos
        action = self.action if forced_action is None else forced_action
        return self.actions.apply(action, origin, signals.last_action)

    def advance_on(
        self,
        frame: Frame,
        indices: NDArray[np.intp] | None,
        command: Sequence[float] | None,
        forced_action: Array | None = None,
    ) -> JointCommand | None:
        """`advance` on a frame, in which this policy's joints lie at `indices`; None if it has just those."""
        position, velocity = frame.joint_pos, frame.joint_vel
        if indices is not None:
            position, velocity = position[indices], velocity[indices]
        body = frame.orientation, frame.angular_velocity, frame.linear_velocity
        return self.advance(
            position, velocity, *body, command, frame.inputs, frame.linear_acceleration, forced_action
        )

    def rehearse(self) -> None:
        """Run a quick model on its last inputs. Nothing is committed, and the next tick overwrites the result."""
        if self.quick and self._every_tick and not self.background:
            with contextlib.suppress(Exception):  # a real tick reports it
                for _ in range(2):  # the cache does not keep all that has been read only once
                    self._last.onnx.run()
            if not self._filter.active:
                self.actions.apply(self.raw_actions, self.signals.joint_pos, self.signals.last_action.copy())

    def receive(self, number: int) -> None:
        """Take the result of a background job. One from before a reset is dropped."""
        job = self.job
        if job is not None and job.number == number:
            self.job = None
            for name, value in job.result().items():
                self._last.onnx.outputs[name][...] = value
            self._take_chunk(job.step)

    def _prepare(self) -> None:
        """Bring the signals that follow from others up to this tick."""
        if self._shaper:
            self._shaper.update(self.signals)
        if not self.signals.step:
            self._filter.begin(self.signals.joint_pos)

    def _chunk_row(self, step: int) -> Array | None:
        if self.job is None and self._chunks.due(step, self.background):
            model = self._last.onnx
            self._observed_pos[...] = self.signals.joint_pos
            if self.background:
                self._jobs_started += 1
                self.job = InferenceJob(model, model.inputs, self._jobs_started, step)
            else:
                model.run()
                self._take_chunk(step)
        return self._chunks.row(step)

    def _take_chunk(self, first_step: int) -> None:
        self._take_output()
        rows = self.raw_actions.reshape(self.chunk_length, -1).copy()
        if self._anchored:  # each row carries its position, so that a blend of two chunks mixes those too
            rows = np.hstack([rows, np.tile(self._observed_pos, (self.chunk_length, 1))])
        self._chunks.accept(rows, first_step, self.signals.step)

    def _take_output(self) -> None:
        actions = self.raw_actions
        actions[...] = self._output
        if not actions.dot(actions) < SQUARED_LIMIT:
            raise CheckError(self.describe_worst_action())
        self._last.onnx.commit()

    def describe_worst_action(self) -> str:
        index = worst_index(self.raw_actions)
        joint = self.actions.targets[index % self.actions.size][1]
        return f"the model's action for {joint} is {self.raw_actions[index]:g}"

    def reset(self) -> None:
        self.signals.step = 0
        self.signals.last_action[:] = 0.0
        self.raw_actions[:] = 0.0
        self.job = None
        self._chunks.reset()
        self._filter.reset()
        if self._shaper:
            self._shaper.reset()
        for model in self.models:
            model.reset()
        if self.reference:
            self.reference.reset()

    def save_state(self) -> Snapshot:
        job = self.job
        return {
            "step": self.signals.step,
            "last_action": self.signals.last_action.copy(),
            "stages": [model.save_state() for model in self.models],
            "chunks": self._chunks.save_state(),
            "background": self.background,
            "jobs_started": self._jobs_started,
            "job": job and {"inputs": job.inputs, "number": job.number, "step": job.step},
            "reference": self.reference and self.reference.save_state(),
            **({"targets": self._filter.save_state()} if self._filter.remembers else {}),
            **({"command": self._shaper.save_state()} if self._shaper else {}),
            **({"observed_pos": self._observed_pos.copy()} if self._anchored else {}),
        }

    def restore_state(self, state: Snapshot) -> None:
        self.reset()
        self.signals.step = state["step"]
        self.signals.last_action[:] = state["last_action"]
        for model, saved in zip(self.models, state["stages"], strict=True):
            model.restore_state(saved)
        self._chunks.restore_state(state["chunks"])
        self.background = state["background"]
        self._jobs_started = state["jobs_started"]
        self.job = InferenceJob(self._last.onnx, **state["job"]) if state["job"] else None
        if self.reference:
            self.reference.restore_state(state["reference"])
        # A state that was saved before the bundle had these keys leaves them as at a start.
        if "targets" in state:
            self._filter.restore_state(state["targets"])
        if self._shaper and "command" in state:
            self._shaper.restore_state(state["command"])
        self._observed_pos[...] = state.get("observed_pos", 0.0)

    def _find_action_output(self) -> str:
        model, file = self._last.onnx, self._last.file
        outputs = [name for name in model.outputs if name not in model.state.values()]
        name = self.bundle.contract.action_output or (outputs[0] if len(outputs) == 1 else "actions")
        if name not in model.outputs:
            raise self.bundle.error(
                "action_output", f"{file} has no output '{name}'. Name the action. {suggest(name, outputs)}"
            )
        shape = model.outputs[name].shape or (1,)
        if shape[-1] != self.actions.size or 0 in shape:
            raise self.bundle.error(
                "actions",
                f"they take {self.actions.size} values, but '{name}' of {file} has shape {list(shape)}. "
                "List exactly the joints that the policy drives.",
            )
        return name

    def _run_selftests(self) -> bool:
        tests = load_selftests(self.bundle.folder)
        models = {model.file: model for model in self.models}
        for file, test in tests.items():
            if file not in models:
                raise InputError(
                    f"{self.bundle.folder / SELFTEST_FILE}: it tests '{file}', which the bundle does not list. "
                    "Export the bundle again."
                )
            run_selftest(models[file].onnx, test, models[file].quantised)
        for model in self.models:
            if model.file not in tests and model.onnx.provider != CPU:
                check_against_cpu(model.onnx, model.quantised)
        return bool(tests)
