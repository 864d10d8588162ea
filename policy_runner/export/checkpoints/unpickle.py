"""Pickles and torch files as plain data. No name in a file is imported, and nothing in it is run."""

import io
import pickle
import re
import types
import warnings
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from policy_runner.core.files import check_readable
from policy_runner.export.checkpoints.file_kind import MAX_BYTES, damaged, is_torch_data


class Inert:
    """Stands in for any class or function that a file names. It only keeps what it is given."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any, **_: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *arguments: Any, **_: Any) -> "Inert":
        return Inert(*arguments)

    def _drop(self, *_: Any) -> None:
        """Subclasses of dict, list and set are filled through these methods."""

    __setitem__ = append = extend = add = _drop


def fields(value: Any) -> dict[str, Any]:
    """The attributes of a pickled object, or a dict itself."""
    if isinstance(value, Inert):
        value = value.state
    return value if isinstance(value, dict) else {}


def _numeric(dtype: Any) -> np.dtype | None:
    """NumPy's own dtype pickles can describe object pointers, so only plain numbers are rebuilt."""
    code = dtype.arguments[0]
    return np.dtype(dtype.state[1] + code) if re.fullmatch(r"[biuf]\d", code) else None


def _array(data: Any, dtype: Any, shape: Any = (), order: Any = "C", *_: Any) -> Any:
    numeric = _numeric(dtype)
    return Inert() if numeric is None else np.frombuffer(data, numeric).reshape(shape, order=order)


class _LateArray(np.ndarray):
    """Before protocol 5, an array is made empty and filled afterwards."""

    def __setstate__(self, state: Any) -> None:
        _, shape, dtype, fortran, data = state
        numeric = _numeric(dtype)
        if numeric is None or not isinstance(data, bytes):
            return
        if len(data) == numeric.itemsize * np.prod(shape, dtype=object):
            super().__setstate__((1, shape, numeric, fortran, data))


def _scalar(dtype: Any, data: Any) -> Any:
    value = _array(data, dtype)
    return value if isinstance(value, Inert) else value.item()


def _tensor(storage: Any, offset: int, size: Any, stride: Any, *_: Any) -> torch.Tensor:
    return torch._utils._rebuild_tensor(storage, offset, size, stride)


_BUILDERS: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    "_codecs.encode": lambda text, _: text.encode("latin1"),
    "numpy.core.multiarray._reconstruct": lambda *_: _LateArray(0),
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _array,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch.storage._load_from_bytes": lambda data: _load(data),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        builder = _BUILDERS.get(f"{module}.{name}".replace("numpy._core.", "numpy.core."))
        if builder is None:
            return type(name, (Inert,), {})
        # A pickle can set attributes on whatever it is handed, so it gets a wrapper of its own.
        return lambda *arguments: builder(*arguments)


def _load(data: bytes) -> Any:
    if not is_torch_data(data[:32]):
        return _Unpickler(io.BytesIO(data)).load()
    restricted = types.ModuleType("restricted_pickle")
    vars(restricted).update(Unpickler=_Unpickler, load=lambda file, **_: _Unpickler(file).load())
    if data.startswith(b"PK"):
        # torch.load would hand a TorchScript archive to torch.jit.load.
        with torch.serialization._open_zipfile_reader(io.BytesIO(data)) as archive:
            if "constants.pkl" in archive.get_all_records():
                raise ValueError("TorchScript, where weights were expected")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Our unpickler is as strict as weights_only, and passes over foreign objects where that one stops.
        return torch.load(io.BytesIO(data), map_location="cpu", pickle_module=restricted, weights_only=False)


def load_bytes(data: bytes, origin: Path) -> Any:
    try:
        return _load(data)
    except Exception as error:  # a broken pickle can raise anything
        raise damaged(origin, str(error) or type(error).__name__) from None


def load_file(path: Path) -> Any:
    check_readable(path, MAX_BYTES)
    return load_bytes(path.read_bytes(), path)
