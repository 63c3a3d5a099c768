"""libdualcast through ctypes, for the examples beside this file.

`lib` has every function of the header. Arrays have operators, a shape and their values, and
`x.sum()` is `lib.dc_sum(x)`. They cross by DLPack in both directions.

**PyTorch ignores DLPack's read-only flag.** If it may write to an array, give it a copy:
`torch.from_dlpack(y, copy=True)`.

DUALCAST_LIBRARY names the library, if the loader does not find it by itself.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import (
    CDLL,
    CFUNCTYPE,
    PYFUNCTYPE,
    byref,
    c_char_p,
    c_int,
    c_int64,
    c_size_t,
    c_void_p,
    create_string_buffer,
    py_object,
    pythonapi,
    sizeof,
)
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from declarations import Header

HEADER = Header(Path(__file__).parents[1] / "include/dualcast.h")
Handle, Device = HEADER.types["dc_array"], HEADER.types["dc_device"]
CUDA = HEADER.constants["DC_DEVICE_CUDA"]
DLPACK_CPU, DLPACK_CUDA, DLPACK_MANAGED = 1, 2, 13


def operator(name: str, *, reflected: bool = False) -> Callable[..., "Array"]:
    def apply(*operands: Any) -> "Array":
        ordered = reversed(operands) if reflected else operands
        result: Array = getattr(lib, f"dc_{name}")(*map(asarray, ordered))
        return result

    return apply


class Array:
    """A dc_array. It lasts until the `scope` that it was made in closes."""

    def __init__(self, handle: Any) -> None:
        self._as_parameter_ = handle

    __add__, __radd__ = operator("add"), operator("add", reflected=True)
    __sub__, __rsub__ = operator("sub"), operator("sub", reflected=True)
    __mul__, __rmul__ = operator("mul"), operator("mul", reflected=True)
    __truediv__, __rtruediv__ = operator("div"), operator("div", reflected=True)
    __pow__, __rpow__ = operator("powf"), operator("powf", reflected=True)
    __matmul__, __rmatmul__ = operator("matmul"), operator("matmul", reflected=True)
    __lt__, __le__, __gt__, __ge__ = operator("lt"), operator("le"), operator("gt"), operator("ge")
    __eq__, __ne__ = operator("eq"), operator("ne")  # type: ignore[assignment]
    __neg__, __abs__ = operator("neg"), operator("abs")
    # NumPy then leaves `ndarray * Array` to this class, which keeps the derivative.
    __array_ufunc__ = None

    def __getattr__(self, name: str) -> Any:
        if HEADER.functions.get(f"dc_{name}", [])[:2] != [Handle, Handle]:
            raise AttributeError(f"an array has no operation {name!r}")
        return partial(getattr(lib, f"dc_{name}"), self)

    @property
    def shape(self) -> tuple[int, ...]:
        rank = c_size_t()
        check(lib.dc_get_rank(self, byref(rank)))
        lengths = (c_int64 * rank.value)()
        check(lib.dc_get_shape(self, lengths, rank))
        return tuple(lengths)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(np.from_dlpack(self.to(lib.dc_device_cpu())), dtype, copy=copy)

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __repr__(self) -> str:
        length = c_size_t()
        check(lib.dc_format(self, None, 0, byref(length)))
        text = create_string_buffer(length.value + 1)
        check(lib.dc_format(self, text, len(text), None))
        return text.value.decode()

    def device(self) -> Any:
        device = Device()
        check(lib.dc_get_device(self, byref(device)))
        return device

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self.device()
        return DLPACK_CUDA if device.kind == CUDA else DLPACK_CPU, device.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("take the array where it is, and move it afterwards")
        name, export = VERSIONED, lib.dc_to_dlpack_copy if copy else lib.dc_to_dlpack
        if max_version is None or max_version[0] < 1:
            if copy is False:
                raise BufferError("only DLPack 1 can flag a tensor as read-only")
            name, export = UNVERSIONED, lib.dc_to_dlpack_unversioned_copy
        if stream == -1:  # The consumer wants no ordering.
            stream = stream_of(self.device())
        tensor = c_void_p()
        check(export(self, stream, byref(tensor)))
        return new_capsule(tensor, name, destructor)


lib = CDLL(os.environ.get("DUALCAST_LIBRARY", "libdualcast.so"))
for symbol, (result, *arguments) in HEADER.functions.items():
    declared = getattr(lib, symbol)
    declared.restype, declared.argtypes = result, arguments
    if result is Handle:
        declared.errcheck = lambda handle, *_: Array(handle)

# A capsule points to its name, so these must live as long as any does.
VERSIONED, UNVERSIONED = b"dltensor_versioned", b"dltensor"
USED = {VERSIONED: b"used_dltensor_versioned", UNVERSIONED: b"used_dltensor"}
# How many words into each kind of tensor its deleter lies.
DELETERS = {VERSIONED: 2, UNVERSIONED: 7}
Destructor = CFUNCTYPE(None, c_void_p)
new_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, Destructor)(("PyCapsule_New", pythonapi))
is_named = PYFUNCTYPE(c_int, c_void_p, c_char_p)(("PyCapsule_IsValid", pythonapi))
contents = PYFUNCTYPE(c_void_p, c_void_p, c_char_p)(("PyCapsule_GetPointer", pythonapi))
rename = PYFUNCTYPE(c_int, c_void_p, c_char_p)(("PyCapsule_SetName", pythonapi))

# The library may call these for as long as the process lives.
callbacks: list[object] = []


def delete_if_unused(capsule: int) -> None:
    for name, words in DELETERS.items():
        if is_named(capsule, name):
            tensor = contents(capsule, name)
            Destructor(c_void_p.from_address(tensor + words * sizeof(c_void_p)).value or 0)(tensor)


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


def stream_of(device: Any) -> int | None:
    stream = c_void_p()
    check(lib.dc_device_stream(device, byref(stream)))
    return stream.value


def from_dlpack(source: Any, *, copy: bool = False) -> Array:
    """Unless it is copied, `source` must not change while work on the result is pending."""
    kind, ordinal = source.__dlpack_device__()
    # The producer makes dualcast's stream wait for its own.
    stream = stream_of(Device(CUDA, ordinal)) if kind in (DLPACK_CUDA, DLPACK_MANAGED) else None
    capsule = source.__dlpack__(stream=stream, max_version=(1, 0))
    name = VERSIONED if is_named(id(capsule), VERSIONED) else UNVERSIONED
    tensor = contents(id(capsule), name)
    rename(id(capsule), USED[name])
    suffix = ("" if name == VERSIONED else "_unversioned") + ("_copy" if copy else "")
    array: Array = getattr(lib, f"dc_from_dlpack{suffix}")(tensor, stream)
    check(lib.dc_check(array))
    return array


def asarray(x: Any) -> Array:
    """An array as it is, a Python number, or a copy of another library's array."""
    if isinstance(x, Array):
        return x
    if isinstance(x, int | float):
        number: Array = lib.dc_scalar_int(x) if isinstance(x, int) else lib.dc_scalar(x)
        return number
    return from_dlpack(x if hasattr(x, "__dlpack__") else np.asarray(x), copy=True)


def value_and_grad(loss: Callable[[Array], Array]) -> Callable[[Array], tuple[Array, Array]]:
    """The compiled value and gradient of `loss`, which Python runs once for each input shape."""

    def trace(inputs: Any, outputs: Any, _payload: int) -> Any:
        try:
            outputs[0] = loss(Array(Handle(inputs[0].id)))._as_parameter_
        except Exception as error:  # noqa: BLE001  # No exception may cross into C.
            return lib.dc_fail(repr(error).encode())
        return 0

    callbacks.append(HEADER.types["dc_callback"](trace))
    function = lib.dc_function_new(callbacks[-1], 1, 1, None, HEADER.types["dc_destructor"]())
    mode = HEADER.constants["DC_MODE_MIXED"]
    compiled = lib.dc_compile(lib.dc_value_and_grad(function, 1, mode))

    def call(x: Array) -> tuple[Array, Array]:
        outputs = (Handle * 2)()
        check(lib.dc_call(compiled, byref(x._as_parameter_), 1, outputs, 2))
        return Array(outputs[0]), Array(outputs[1])

    return call
