"""Just enough of libdualcast, through ctypes, for the examples beside this file.

Arrays cross by DLPack in both directions, without a copy. DUALCAST_LIBRARY names the library, if
the loader does not find it by itself.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    PYFUNCTYPE,
    Structure,
    byref,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
    py_object,
    pythonapi,
)
from typing import Any

MODE_MIXED = 0
DEVICE_CUDA = 1
DLPACK_CPU, DLPACK_CUDA = 1, 2


class Handle(Structure):
    """A dc_function or a dc_scope."""

    _fields_ = (("id", c_uint64),)


class Device(Structure):
    """A dc_device."""

    _fields_ = (("kind", c_int32), ("ordinal", c_int32))


class Array(Structure):
    """A dc_array, which `numpy.from_dlpack` and `torch.from_dlpack` take."""

    _fields_ = (("id", c_uint64),)

    def device(self) -> Device:
        device = Device()
        check(lib.dc_get_device(self, byref(device)))
        return device

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self.device()
        return DLPACK_CUDA if device.kind == DEVICE_CUDA else DLPACK_CPU, device.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if max_version is None or max_version[0] < 1:
            raise BufferError("only DLPack 1 can flag a tensor as read-only")
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("take the array where it is, and copy it afterwards")
        if stream == -1:  # The consumer wants no ordering.
            stream = stream_of(self.device())
        tensor = c_void_p()
        check(lib.dc_to_dlpack(self, stream, byref(tensor)))
        return new_capsule(tensor, FRESH, destructor)


class TensorHead(Structure):
    """A DLManagedTensorVersioned, as far as its deleter."""

    _fields_ = (
        ("version", c_uint32 * 2),
        ("context", c_void_p),
        ("deleter", CFUNCTYPE(None, c_void_p)),
    )


Callback = CFUNCTYPE(c_int32, POINTER(Array), POINTER(Array), c_void_p)

lib = CDLL(os.environ.get("DUALCAST_LIBRARY", "libdualcast.so"))
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "message": (c_char_p,),
    "fail": (c_int32, c_char_p),
    "check": (c_int32, Array),
    "scope_open": (Handle,),
    "scope_close": (c_int32, Handle),
    "get_device": (c_int32, Array, c_void_p),
    "device_stream": (c_int32, Device, c_void_p),
    "from_dlpack from_dlpack_copy": (Array, c_void_p, c_void_p),
    "to_dlpack": (c_int32, Array, c_void_p, c_void_p),
    "function_new": (Handle, Callback, c_size_t, c_size_t, c_void_p, c_void_p),
    "value_and_grad": (Handle, Handle, c_size_t, c_int32),
    "compile": (Handle, Handle),
    "call": (c_int32, Handle, POINTER(Array), c_size_t, POINTER(Array), c_size_t),
    "scalar": (Array, c_double),
    "abs abs2 mean sum swish": (Array, Array),
    "add sub mul matmul": (Array, Array, Array),
    "rfft": (Array, Array, c_int64),
}
for names, (result, *arguments) in SIGNATURES.items():
    for name in names.split():
        getattr(lib, f"dc_{name}").restype = result
        getattr(lib, f"dc_{name}").argtypes = arguments

# A capsule points to its name, so these must live as long as any does.
FRESH, USED = b"dltensor_versioned", b"used_dltensor_versioned"
Destructor = CFUNCTYPE(None, c_void_p)
Constructor = PYFUNCTYPE(py_object, c_void_p, c_char_p, Destructor)
new_capsule = Constructor(("PyCapsule_New", pythonapi))
is_named = PYFUNCTYPE(c_int, c_void_p, c_char_p)(("PyCapsule_IsValid", pythonapi))
contents = PYFUNCTYPE(c_void_p, c_void_p, c_char_p)(("PyCapsule_GetPointer", pythonapi))
rename = PYFUNCTYPE(c_int, c_void_p, c_char_p)(("PyCapsule_SetName", pythonapi))

# The library may call these for as long as the process lives.
callbacks: list[object] = []


def delete_if_unused(capsule: int) -> None:
    if is_named(capsule, FRESH):
        tensor = contents(capsule, FRESH)
        TensorHead.from_address(tensor).deleter(tensor)


destructor = Destructor(delete_if_unused)


def check(status: int) -> None:
    if status != 0:
        raise RuntimeError(lib.dc_message().decode())


@contextmanager
def scope() -> Iterator[None]:
    """Frees the handles made within it. What was exported from them stays valid."""
    opened = lib.dc_scope_open()
    try:
        yield
    finally:
        check(lib.dc_scope_close(opened))


def stream_of(device: Device) -> int | None:
    stream = c_void_p()
    check(lib.dc_device_stream(device, byref(stream)))
    return stream.value


def from_dlpack(source: Any, *, copy: bool = False) -> Array:
    """Unless it is copied, `source` must not change while work on the result is pending."""
    kind, ordinal = source.__dlpack_device__()
    # The producer makes dualcast's stream wait for its own.
    stream = stream_of(Device(DEVICE_CUDA, ordinal)) if kind == DLPACK_CUDA else None
    capsule = source.__dlpack__(stream=stream, max_version=(1, 0))
    tensor = contents(id(capsule), FRESH)
    rename(id(capsule), USED)
    take = lib.dc_from_dlpack_copy if copy else lib.dc_from_dlpack
    array: Array = take(tensor, stream)
    check(lib.dc_check(array))
    return array


def value_and_grad(
    loss: Callable[[Array], Array],
) -> Callable[[Array], tuple[Array, Array]]:
    """The compiled value and gradient of `loss`, which Python runs once for each input shape."""

    def trace(inputs: Any, outputs: Any, _payload: int) -> Any:
        try:
            outputs[0] = loss(inputs[0])
        except Exception as error:  # noqa: BLE001  # No exception may cross into C.
            return lib.dc_fail(repr(error).encode())
        return 0

    callbacks.append(Callback(trace))
    function = lib.dc_function_new(callbacks[-1], 1, 1, None, None)
    compiled = lib.dc_compile(lib.dc_value_and_grad(function, 1, MODE_MIXED))

    def call(x: Array) -> tuple[Array, Array]:
        outputs = (Array * 2)()
        check(lib.dc_call(compiled, byref(x), 1, outputs, 2))
        return outputs[0], outputs[1]

    return call
