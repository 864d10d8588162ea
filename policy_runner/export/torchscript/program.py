"""A TorchScript module replayed as a pure function of its arguments and its attributes.

torch's own ONNX export freezes a module's attributes, so state that is kept in them is lost without an
error. Here each operator runs in Python, where the attributes can be given and read back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from policy_runner.export.torchscript.operators import UnsupportedError, apply
from policy_runner.export.torchscript.variables import Variable, leaves, mapped, plain

Attributes = dict[str, Any]
"""Values by dotted path, where they differ from those in the file."""

_MAX_OPERATORS = 10_000
_ROLES = {"aten::lstm": "hc", "aten::lstm_cell": "hc", "aten::gru": "h", "aten::gru_cell": "h"}


@dataclass(frozen=True)
class _Object:
    path: str  # empty, or with a final dot
    handle: Any


class Program:
    """An interpreter of a TorchScript module's graphs, which never changes the module."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.saved: Attributes = {}  # those that were read so far
        self.roles: dict[tuple[str, int], str] = {}  # "h" or "c", by path and index among its tensors
        self._graphs: dict[str, Any] = {}

    def graph(self, method: str) -> Any:
        if method not in self._graphs:
            self._graphs[method] = self.module._c._get_method(method).inlined_graph
        return self._graphs[method]

    def is_recurrent(self) -> bool:
        return any(layer.original_name.startswith(("LSTM", "GRU")) for layer in self.module.modules())

    def parameters(self, method: str) -> list[Any]:
        return self.module._c._get_method(method).schema.arguments[1:]

    def run(self, method: str, arguments: Sequence[Tensor], attributes: Attributes) -> tuple[Any, Attributes]:
        """The method's result, and the attributes after it."""
        defaults = [parameter.default_value for parameter in self.parameters(method)[len(arguments) :]]
        call = _Call(self, attributes)
        inputs = [_Object("", self.module._c), *_variables([*arguments, *defaults], varies=True)]
        (result,) = call.block(self.graph(method), inputs)
        after = {path: plain(value) for path, value in call.attributes.items()}
        changed = {
            path: value
            for path, value in after.items()
            if path in attributes or not same(value, self.saved[path], identical=True)
        }
        return plain(result), changed


def same(left: Any, right: Any, *, identical: bool = False) -> bool:
    """Whether two nested values are equal. With `identical`, tensors must be the same objects."""
    if mapped(left, Tensor, lambda _: ...) != mapped(right, Tensor, lambda _: ...):
        return False
    pairs = zip(leaves(left), leaves(right), strict=True)
    return all(a is b or (not identical and torch.equal(a, b)) for a, b in pairs)


def _variables(value: Any, *, varies: bool = False) -> Any:
    return mapped(value, Tensor, lambda tensor: Variable(tensor, varies=varies))


class _Call:
    def __init__(self, program: Program, attributes: Mapping[str, Any]) -> None:
        self.program = program
        self.attributes = {path: _variables(value, varies=True) for path, value in attributes.items()}
        self.origins = {
            variable: (path, index)
            for path, value in self.attributes.items()
            for index, variable in enumerate(leaves(value, Variable))
        }
        self.values: dict[int, Any] = {}
        self.operators = 0

    def block(self, block: Any, inputs: Sequence[Any]) -> list[Any]:
        self._bind(block.inputs(), inputs)
        for node in block.nodes():
            self._bind(node.outputs(), self._node(node, [self.values[v.unique()] for v in node.inputs()]))
        return [self.values[value.unique()] for value in block.outputs()]

    def _bind(self, names: Any, values: Sequence[Any]) -> None:
        self.operators += 1
        if self.operators > _MAX_OPERATORS:
            raise UnsupportedError(f"runs more than the limit of {_MAX_OPERATORS} operators in one step")
        self.values.update((name.unique(), value) for name, value in zip(names, values, strict=False))

    def _node(self, node: Any, inputs: list[Any]) -> Sequence[Any]:
        match node.kind():
            case "prim::Constant":
                if node.output().type().kind() == "DeviceObjType" and node.s("value").startswith("cuda"):
                    raise UnsupportedError("names a CUDA device in its code")
                is_function = node.output().type().kind() == "FunctionType"
                return [None if is_function else _variables(node.output().toIValue())]
            case "prim::GetAttr":
                return [self._attribute(inputs[0], node.s("name"))]
            case "prim::SetAttr":
                self._attribute(inputs[0], node.s("name"))
                self.attributes[inputs[0].path + node.s("name")] = inputs[1]
                return []
            case "prim::If":
                return self.block(list(node.blocks())[0 if inputs[0] else 1], [])
            case "prim::Loop":
                limit, proceed, *carried = inputs
                for index in range(limit):
                    if not proceed:
                        break
                    proceed, *carried = self.block(next(node.blocks()), [index, *carried])
                return carried
            case "prim::ListConstruct":
                return [inputs]
            case "prim::TupleConstruct":
                return [tuple(inputs)]
            case "prim::DictConstruct":
                return [dict(zip(inputs[::2], inputs[1::2], strict=True))]
            case "prim::ListUnpack" | "prim::TupleUnpack":
                return inputs[0]
            case "prim::TupleIndex":
                return [inputs[0][inputs[1]]]
            case "prim::unchecked_cast" | "prim::data":
                return inputs
            case "prim::Uninitialized" | "prim::Print" | "prim::CreateObject" | "prim::Enter" | "prim::Exit":
                return [_Object("?", None)]  # `with torch.no_grad()` makes such an object
            case "prim::RaiseException":
                raise RuntimeError(inputs[0])
        for role, variable in zip(_ROLES.get(node.kind(), ""), leaves(inputs[1:2], Variable), strict=False):
            if variable.root in self.origins:
                self.program.roles[self.origins[variable.root]] = role
        result = apply(node, inputs)
        return result if node.outputsSize() > 1 else [result]

    def _attribute(self, owner: _Object, name: str) -> Any:
        if owner.handle is None:
            if name != "prev":  # the one field of no_grad
                raise UnsupportedError("builds objects of its own classes")
            self.program.saved.setdefault(owner.path + name, False)
            return False
        path, saved = owner.path + name, self.program.saved
        if path not in saved:
            value = owner.handle.getattr(name)
            is_object = isinstance(value, torch._C.ScriptObject)
            saved[path] = _Object(path + ".", value) if is_object else mapped(value, Tensor, Tensor.detach)
        if path not in self.attributes:
            self.attributes[path] = _variables(saved[path])
        return self.attributes[path]
