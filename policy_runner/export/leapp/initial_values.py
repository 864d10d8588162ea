"""What an export's feedback holds on the first tick, from its safetensors file."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from policy_runner.core.errors import InputError
from policy_runner.core.files import check_readable
from policy_runner.export.leapp.description import LeappExport, LeappTensor

MAX_BYTES = 256 << 20
_DTYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8", "I32": "<i4", "I64": "<i8", "BOOL": "?"}


def read_initial_values(export: LeappExport) -> dict[LeappTensor, NDArray[Any]]:
    """For each input that is fed back. What the file leaves out is zero, as in LEAPP's runtime."""
    values = {tensor: np.zeros(tensor.shape, tensor.dtype) for tensor in export.feedback}
    if (path := export.initial_values) is None:
        return values
    check_readable(path, MAX_BYTES)
    try:
        stored = _arrays(path.read_bytes())
    except (msgspec.DecodeError, ValueError, LookupError, TypeError):
        raise InputError(f"{path}: not a complete safetensors file. Copy the whole export again.") from None
    inputs = {tensor.key: tensor for tensor in values}
    for key, array in stored.items():
        if key not in inputs or (list(array.shape), array.dtype.name) != (
            inputs[key].shape,
            inputs[key].dtype,
        ):
            raise InputError(
                f"{path}: '{key}' {list(array.shape)} fits no feedback of {export.root.origin}. "
                "Copy the whole export again."
            )
        values[inputs[key]] = array
    return values


def _arrays(content: bytes) -> dict[str, NDArray[Any]]:
    """Eight bytes give the length of a JSON header, which locates each array in the rest."""
    end = 8 + int.from_bytes(content[:8], "little")
    header, data = msgspec.json.decode(content[8:end], type=dict[str, dict[str, Any]]), content[end:]
    header.pop("__metadata__", None)
    return {
        key: np.frombuffer(data[slice(*entry["data_offsets"])], _DTYPES[entry["dtype"]]).reshape(
            entry["shape"]
        )
        for key, entry in header.items()
    }
