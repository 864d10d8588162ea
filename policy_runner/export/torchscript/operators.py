"""One TorchScript operator on variables."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from policy_runner.export.torchscript.variables import Variable, any_batch, leaves, mapped, plain, shape_of


class UnsupportedError(Exception):
    """The module does something that one fixed graph cannot hold. The text completes "it ..."."""


# torch.ops copies containers, which would lose both changes to them and the variables inside.
_ON_CONTAINERS: dict[str, Callable[..., Any]] = {
    "__getitem__": operator.getitem,
    "_set_item": operator.setitem,
    "add": operator.add,
    "add_": operator.iadd,
    "append": list.append,
    "clear": lambda items: items.clear(),
    "extend": list.extend,
    "insert": list.insert,
    "len": len,
    "list": list,
    "pop": lambda items, *key: items.pop(*key),
    "slice": lambda items, *bounds: items[slice(*bounds)],
}
_ON_ANYTHING: dict[str, Callable[..., Any]] = {
    "__is__": operator.is_,
    "__isnot__": operator.is_not,
    "format": lambda text, *values: text.format(*plain(values)),
    "warn": lambda *_: None,
}
_LAYOUT_QUERIES = ("size", "dim", "numel", "len", "dtype", "device", "layout", "shape", "requires_grad")


@functools.cache
def _resolve(schema: str) -> tuple[Callable[..., Any], bool]:
    """The operator as a function of positional arguments, and whether it overwrites the first."""
    parsed = torch._C.parse_schema(schema)
    namespace, name = parsed.name.split("::")
    overload = getattr(getattr(getattr(torch.ops, namespace), name), parsed.overload_name or "default")
    writes = [bool(argument.alias_info and argument.alias_info.is_write) for argument in parsed.arguments]
    if any(writes[1:]):
        raise UnsupportedError(f"uses {parsed.name} with an output argument")
    keywords = [argument.name for argument in parsed.arguments if argument.kwarg_only]

    def call(*values: Any) -> Any:
        split = len(values) - len(keywords)
        return overload(*values[:split], **dict(zip(keywords, values[split:], strict=True)))

    return call, any(writes)


def apply(node: Any, inputs: list[Any]) -> Any:
    name = node.kind().partition("::")[2]
    first = inputs[0] if inputs else None
    if name in _ON_ANYTHING:
        return _ON_ANYTHING[name](*inputs)
    if isinstance(first, list | dict) and name in _ON_CONTAINERS:
        return _ON_CONTAINERS[name](*inputs)
    if node.schema() == "(no schema)":
        raise UnsupportedError(f"uses {node.kind()}")
    call, overwrites = _resolve(node.schema())
    values = plain(inputs)
    varies = any(variable.varies for variable in leaves(inputs, Variable))
    if overwrites:
        if not isinstance(first, Variable):
            raise UnsupportedError(f"uses {node.kind()} on a container")
        first.set(_overwritten(name, call, values), varies)
        return first

    if name in ("lstm", "gru"):
        _check_recurrent_input(values)
    result = call(*values)
    is_query = name in _LAYOUT_QUERIES or (name.startswith("is_") and name != "is_nonzero")
    if varies and not is_query and next(leaves(result), None) is None:
        raise UnsupportedError(f"branches on a tensor's value or turns it into a number ({node.kind()})")
    if name in ("view", "reshape") and shape_of(values[0])[:1] == shape_of(result)[:1] == [1]:
        # Sizes are plain numbers here, which would fix the batch at one.
        values[1] = any_batch(shape_of(result)) if isinstance(values[1], list) else values[1]
        result = call(*values)

    def variable(tensor: Tensor) -> Variable:
        if not (isinstance(first, Variable) and _shares_memory(tensor, values[0])):
            return Variable(tensor, varies=varies)
        index = next(index for index, part in enumerate(leaves(result)) if part is tensor)
        return Variable(tensor, base=first, view=lambda whole: list(leaves(call(whole, *values[1:])))[index])

    return mapped(result, Tensor, variable)


def _check_recurrent_input(values: list[Any]) -> None:
    """A traced module has lost nn.LSTM's checks, and the operator itself takes any width."""
    x, state, weights = values[:3]
    batch = shape_of(x)[0 if values[-1] else 1] if x.ndim == 3 else None
    if shape_of(x)[-1] != shape_of(weights[0])[1] or any(shape_of(h)[1] != batch for h in leaves(state)):
        raise RuntimeError(f"the recurrent layer cannot take an input of shape {shape_of(x)}")


def _shares_memory(left: Tensor, right: Tensor) -> bool:
    return left.untyped_storage().data_ptr() == right.untyped_storage().data_ptr()


def _overwritten(name: str, call: Callable[..., Any], values: list[Any]) -> Tensor:
    target = values[0]
    if name == "copy_":
        source = values[1] if values[1].dtype == target.dtype else values[1].to(target.dtype)
        return (
            source
            if shape_of(source) == shape_of(target)
            else torch.zeros_like(target) + _squeezed(source, target)
        )
    if name == "zero_":
        return torch.zeros_like(target)
    if name == "index_put_" and any(index is None for index in values[1]):
        return _put(*values[:4])
    return call(target.clone(), *values[1:])


def _put(target: Tensor, indices: list[Tensor | None], source: Tensor, accumulate: bool) -> Tensor:
    """`target[:, index] = source` as a scatter: torch's ONNX exporter writes a broken graph for the `:`."""
    shape = shape_of(target)
    size = math.prod(shape)
    places = torch.ops.aten.index(torch.arange(size).reshape(shape), indices).reshape(1, -1)
    old = torch.ops.aten.index(target, indices)
    new = (torch.zeros_like(old) + _squeezed(source, old)).reshape(-1, shape_of(places)[1])
    scatter = torch.scatter_add if accumulate else torch.scatter
    return scatter(target.reshape(-1, size), 1, places.expand_as(new), new).reshape(any_batch(shape))


def _squeezed(source: Tensor, target: Tensor) -> Tensor:
    """An assignment may drop leading axes of size one."""
    while source.ndim > target.ndim:
        source = source.squeeze(0)
    return source
