"""Finding a TorchScript module's input size, its state, and that state's value at a start."""

import io
import operator
import re
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from policy_runner.core.errors import InputError, one_line
from policy_runner.export.networks.network import SourcePolicy
from policy_runner.export.torchscript.archive import Archive
from policy_runner.export.torchscript.explicit import ExplicitState, named_outputs
from policy_runner.export.torchscript.operators import UnsupportedError
from policy_runner.export.torchscript.program import Attributes, Program, same
from policy_runner.export.torchscript.variables import leaves, mapped, shape_of

_MAX_SEARCHED_WIDTH = 1024
_FAILURES = (RuntimeError, IndexError, ValueError, torch.jit.Error)
_EPISODE_STATE = re.compile(r"hidden|cell|hist|memory|prev|last|(\b|_)[hc]x?\d*$", re.IGNORECASE)


def read_torchscript(path: Path) -> SourcePolicy:
    try:
        with torch.no_grad():
            return _read(Archive(path))
    except InputError:
        raise
    except UnsupportedError as error:
        cause = str(error)
    except _FAILURES as error:
        cause = f"fails on the CPU ({_last_line(error)})"
    raise InputError(
        f"{path}: cannot become an ONNX graph: it {cause}. Export the training checkpoint instead."
    )


def _read(archive: Archive) -> SourcePolicy:
    program = Program(archive.load())
    methods = program.module._c._method_names()
    if "forward" not in methods:
        raise UnsupportedError("has no forward method")
    if len(_required(program, "forward")) > 1 or not program.parameters("forward"):
        raise UnsupportedError(f"takes ({', '.join(_required(program, 'forward'))}), not one observation")
    resets = [name for name in methods if re.match("reset|clear", name) and not _required(program, name)]
    for method in ("forward", *resets):
        archive.check_operators(program.graph(method))

    def reset(attributes: Attributes) -> Attributes:
        for method in resets:
            attributes = program.run(method, [], attributes)[1]
        return attributes

    notes: list[str] = []
    start = reset({})
    obs_shape = _input_shape(program, start, notes)
    running = _running_state(program, obs_shape, start)
    start = {path: program.saved[path] for path in running} | start
    restored = reset(start | running)
    dirty = [
        path
        for path in running
        if not same(restored[path], start[path]) and any(tensor.any() for tensor in leaves(start[path]))
    ]
    start |= {path: mapped(start[path], Tensor, torch.zeros_like) for path in dirty}
    network = ExplicitState(program, obs_shape, start, running)
    for path in dirty:
        is_known = (path, 0) in program.roles or network.states[0].name == "history" == network.states[
            -1
        ].name
        if not (is_known or _EPISODE_STATE.search(path)):
            raise UnsupportedError(
                f"changes '{path}' at each step, and no reset method tells its first value"
            )
        notes.append(
            f"'{path}' was saved in the middle of a run and no method resets it. It starts at zero here."
        )
    if program.is_recurrent() and not running:
        notes.append(
            "The module has a recurrent layer but keeps nothing between calls. If it was made with "
            "torch.jit.trace, its memory was lost then: export the training checkpoint instead."
        )
    if network.output_names[-1].startswith("output_"):
        notes.append("The module returns several tensors. The first is taken as the action.")

    @torch.no_grad()
    def episode(frames: Tensor) -> dict[str, Tensor]:
        """The archive itself, run by torch."""
        module, steps = archive.load(), []
        with torch.jit.optimized_execution(False), redirect_stdout(io.StringIO()):  # its code may print
            for method in resets:
                getattr(module, method)()
            for tensor in leaves([operator.attrgetter(path)(module) for path in dirty]):
                tensor.zero_()
            for frame in frames:
                result = mapped(module(frame.reshape(obs_shape).clone()), Tensor, Tensor.clone)
                steps.append(named_outputs(result, batched=network.batched))
        return {name: torch.stack([step[name] for step in steps]) for name in network.output_names}

    frames = torch.ones(2, network.obs_size)
    first, second = episode(frames), episode(frames)
    if first["actions"].isfinite().all() and not same(first, second):
        raise UnsupportedError("draws random numbers, so its actions are samples")
    facts = {"network": "the TorchScript code"}
    if running:
        facts[f"state {', '.join(running)}"] = "the attributes that forward changes"
    return SourcePolicy("TorchScript", network, episode, program.module.state_dict(), facts, notes)


def _required(program: Program, method: str) -> list[str]:
    return [parameter.name for parameter in program.parameters(method) if not parameter.has_default_value()]


def _input_shape(program: Program, start: Attributes, notes: list[str]) -> list[int]:
    """An archive does not state it, so sizes are tried: first those that its weights suggest."""
    errors: dict[tuple[int, ...], Exception] = {}

    def fits(*shape: int) -> bool:
        try:
            program.run("forward", [torch.ones(shape)], start)
        except _FAILURES as error:
            errors[shape] = error
            return False
        return True

    constants = program.graph("forward").findAllNodes("prim::Constant")  # a frozen module's weights
    tensors = [*program.module.state_dict().values()]
    tensors += [node.t("value") for node in constants if node.output().type().kind() == "TensorType"]
    likely = sorted({tensor.shape[-1] for tensor in tensors if tensor.ndim == 2} - {1})
    for widths in (likely, range(2, _MAX_SEARCHED_WIDTH + 1), [1]):  # one value broadcasts to any width
        for batch in ([1], []):
            width = next((width for width in widths if fits(*batch, width)), None)
            if width is None:
                continue
            if fits(*batch, width + 1):
                width = next(smaller for smaller in range(2, width + 2) if fits(*batch, smaller))
                notes.append(
                    f"The module also runs on wider inputs. It is exported for the least, {width} values."
                )
            return [*batch, width]
    cause = _last_line(errors[1, likely[-1] if likely else 2])
    raise UnsupportedError(f"runs on no input of shape [1, N] or [N] ({cause})")


def _running_state(program: Program, obs_shape: list[int], start: Attributes) -> Attributes:
    """The attributes that a step writes to, with their values a few steps into an episode."""
    attributes, generator = start, torch.Generator().manual_seed(0)
    written: dict[str, Any] = {}
    for _ in range(3):
        after = program.run("forward", [torch.randn(obs_shape, generator=generator)], attributes)[1]
        for path, value in after.items():
            before = attributes.get(path, program.saved[path])
            if same(value, before, identical=True):
                continue
            if next(leaves(value), None) is None:
                raise UnsupportedError(f"keeps a counter or flag in '{path}', which is no tensor")
            if before is not None and mapped(value, Tensor, shape_of) != mapped(before, Tensor, shape_of):
                raise UnsupportedError(f"changes the size of '{path}' as it runs")
            written[path] = value
        attributes = after
    return written


def _last_line(error: Exception) -> str:
    """TorchScript's errors end with the cause, after a traceback."""
    return one_line(str(error).strip().rpartition("\n")[2])[:200]
