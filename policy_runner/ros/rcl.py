"""The calls into ROS 2's C library that rclpy makes in a way that the control thread cannot afford.

rclpy holds the GIL while it answers a service or writes a log line. Both can block, and would then stop every
thread of ours. ctypes releases it. rclpy also hides who sent a message, which the emergency stop must know.
"""

import ctypes
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_char_p, c_size_t, c_void_p, py_object
from functools import cache
from typing import Any, NamedTuple

from rclpy.impl.implementation_singleton import rclpy_implementation

_RCL = ctypes.CDLL(rclpy_implementation.__file__)  # finds the symbols of the libraries that rclpy links to
_CAPSULE = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
# What rosidl generates for each message class, and rclpy itself calls.
_CONVERTERS = {
    "_CREATE_ROS_MESSAGE": ctypes.PYFUNCTYPE(c_void_p),
    "_DESTROY_ROS_MESSAGE": ctypes.PYFUNCTYPE(None, c_void_p),
    "_CONVERT_FROM_PY": ctypes.PYFUNCTYPE(ctypes.c_bool, py_object, c_void_p),
    "_CONVERT_TO_PY": ctypes.PYFUNCTYPE(py_object, c_void_p),
}
_Opaque = ctypes.c_uint64 * 32  # more than rmw_request_id_t or rmw_message_info_t takes in any distribution
_MESSAGE_INFO = struct.Struct("q24xP16s")  # source_timestamp, and the two fields of publisher_gid
GID_BYTES = 16


class _Location(ctypes.Structure):
    _fields_ = [("function_name", c_char_p), ("file_name", c_char_p), ("line_number", c_size_t)]


class TakenBool(NamedTuple):
    """A std_msgs/Bool, with its publisher's id and the time on that publisher's clock, in ns."""

    data: bool
    sender: bytes
    sent: int


def take_request(service: Any) -> tuple[Any, Any] | None:
    """The next waiting request and its id, which `send_response` takes. Never waits."""
    kind, request_id = service.srv_type.Request, _Opaque()
    with _c_message(kind) as message:
        if _failed(_RCL.rcl_take_request(c_void_p(service.handle.pointer), request_id, message)):
            return None
        return _converter(kind, "_CONVERT_TO_PY")(message), request_id


def send_response(service: Any, request_id: Any, response: Any) -> None:
    """Waits up to 0.1 s for a client that has gone, or that DDS has not matched yet."""
    kind = service.srv_type.Response
    with _c_message(kind) as message:
        _converter(kind, "_CONVERT_FROM_PY")(response, message)
        _failed(_RCL.rcl_send_response(c_void_p(service.handle.pointer), request_id, message))


def take_bool(subscription: Any) -> TakenBool | None:
    """The next waiting message. Never waits."""
    data, info = ctypes.c_bool(), _Opaque()  # the C struct of a Bool is just that
    if _failed(_RCL.rcl_take(c_void_p(subscription.handle.pointer), ctypes.byref(data), info, None)):
        return None
    sent, _, sender = _MESSAGE_INFO.unpack_from(info)
    return TakenBool(data.value, sender, sent)


def log(name: str, severity: int, text: str, file: str, function: str, line: int) -> None:
    """To the console, the log file and /rosout. Python's and ROS's severities have the same numbers."""
    where = _Location(function.encode(), file.encode(errors="replace"), line)
    _RCL.rcutils_log(ctypes.byref(where), severity, name.encode(), b"%s", text.encode(errors="replace"))


def _failed(code: int) -> bool:
    if code:
        _RCL.rcutils_reset_error()
    return bool(code)


@cache
def _converter(kind: Any, name: str) -> Any:
    return _CONVERTERS[name](_CAPSULE(getattr(type(kind), name), None))


@contextmanager
def _c_message(kind: Any) -> Iterator[c_void_p]:
    message = c_void_p(_converter(kind, "_CREATE_ROS_MESSAGE")())
    try:
        yield message
    finally:
        _converter(kind, "_DESTROY_ROS_MESSAGE")(message)
