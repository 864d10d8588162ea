"""Plain data with arrays as MessagePack, which keeps every bit of a float, NaN and infinity included."""

from typing import Any

import msgspec
import numpy as np

_ARRAY = 1  # extension type: [dtype, shape, bytes]


def _encode_extra(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return msgspec.msgpack.Ext(_ARRAY, pack([value.dtype.str, value.shape, value.tobytes()]))
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"a {type(value).__name__} cannot be recorded")


def _decode_extra(code: int, data: memoryview) -> Any:
    dtype, shape, content = msgspec.msgpack.decode(data)
    if code != _ARRAY or np.dtype(dtype).kind not in "biuf":
        raise ValueError("not an array of numbers")
    return np.frombuffer(content, dtype).reshape(shape).copy()


pack = msgspec.msgpack.Encoder(enc_hook=_encode_extra).encode
unpack = msgspec.msgpack.Decoder(ext_hook=_decode_extra).decode
