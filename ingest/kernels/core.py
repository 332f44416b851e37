"""What every kernel is built from: the compiler, byte access and the shapes of data.

Compiled code has no bounds checks. A kernel checks each length against the end of its event or
cell before it reads, and raises `Malformed` if it does not fit.

Numba renews a cached kernel when that kernel's own file changes, but not when a kernel it calls
does. So kernels call only into their own file and this one, whose hash names the cache.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
import xxhash
from llvmlite import ir
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic
from numpy.typing import NDArray

from changes.cache import cache_folder

Bytes = NDArray[np.uint8]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Function = TypeVar("Function", bound=Callable[..., Any])

NULL = -1
"""The size of a cell that holds SQL's NULL."""

AHEAD = 8
"""How many events before its turn one is worth prefetching."""

_flavour = xxhash.xxh64_hexdigest(Path(__file__).read_bytes())
_checks = "-checked" if numba.config.BOUNDSCHECK else ""
numba.config.CACHE_DIR = str(cache_folder() / "kernels" / f"{_flavour}{_checks}")


class Malformed(Exception):
    """The bytes are not what MySQL writes for this type or event."""


class Cells(NamedTuple):
    """One column's values, still encoded: row i is `data[starts[i]:][:sizes[i]]`.

    A negative size means there is no value. Every other cell lies inside `data`.
    """

    data: Bytes
    starts: Int32s
    sizes: Int32s


class Strings(NamedTuple):
    """Arrow's layout: row i is `data[offsets[i]:offsets[i + 1]]`."""

    offsets: Int64s
    data: Bytes


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it needs to compile, which takes half a second."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def _cached(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return _cached(function)


def in_place(function: Function) -> Function:
    """Compile a function that Python calls, and that neither allocates nor returns an array."""
    return _cached(function, _nrt=False)


def step(function: Function) -> Function:
    """Compile a function that only kernels call, and that allocates nothing.

    Without the runtime, passing an array costs no atomic reference count.
    """
    compiler = numba.njit(
        _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True,
        error_model="numpy",
    )  # fmt: skip
    return cast(Function, compiler(function))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _load(_typing: Any, data: Any, at: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, data, arguments[0], arguments[1])
        word = ir.IntType(like.instance_type.bitwidth)
        return builder.zext(builder.load(builder.bitcast(address, word.as_pointer()), align=1),
                            ir.IntType(64))  # fmt: skip

    return numba.int64(data, numba.int64, like), generate


def _move(_typing: Any, target: Any, to: Any, source: Any, at: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        numba.core.cgutils.raw_memmove(
            builder,
            _address(context, builder, target, arguments[0], arguments[1]),
            _address(context, builder, source, arguments[2], arguments[3]),
            arguments[4],
            1,
        )

    return numba.void(target, numba.int64, source, numba.int64, numba.int64), generate


def _fetch(_typing: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, data, arguments[0], arguments[1])
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = numba.core.cgutils.get_or_insert_function(
            builder.module, kind, "llvm.prefetch.p0"
        )
        builder.call(function, [address, word(0), word(3), word(1)])  # Read, keep, data.

    return numba.void(data, numba.int64), generate


_prefetch = intrinsic(_fetch)
_load_unaligned = intrinsic(_load)
_memmove = intrinsic(_move)
_CHECKED = bool(numba.config.BOUNDSCHECK)


@step
def _check(data: Bytes, at: int, size: int) -> None:
    """Numba's own checks (NUMBA_BOUNDSCHECK=1) do not see raw loads and moves."""
    if _CHECKED and (at < 0 or size < 0 or at + size > len(data)):
        raise IndexError("a kernel went outside its buffer")


@step
def u8(data: Bytes, at: int) -> int:
    _check(data, at, 1)
    value: int = _load_unaligned(data, at, np.uint8)
    return value


@step
def u16(data: Bytes, at: int) -> int:
    _check(data, at, 2)
    value: int = _load_unaligned(data, at, np.uint16)
    return value


@step
def u32(data: Bytes, at: int) -> int:
    _check(data, at, 4)
    value: int = _load_unaligned(data, at, np.uint32)
    return value


@step
def i64(data: Bytes, at: int) -> int:
    _check(data, at, 8)
    value: int = _load_unaligned(data, at, np.uint64)
    return value


@step
def little_endian(data: Bytes, at: int, size: int) -> int:
    """Up to eight bytes; the eighth carries the sign."""
    value = 0
    for i in range(size):
        value |= u8(data, at + i) << (8 * i)
    return value


@step
def big_endian(data: Bytes, at: int, size: int) -> int:
    value = 0
    for i in range(size):
        value = value << 8 | u8(data, at + i)
    return value


@step
def packed_integer(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """MySQL's length-encoded integer, and where it ends."""
    if at < end:
        first = u8(data, at)
        if first < 0xFB:
            return first, at + 1
        size = 2 if first == 0xFC else 3 if first == 0xFD else 8
        if at + 1 + size <= end:
            return little_endian(data, at + 1, size), at + 1 + size
    raise Malformed("a length is cut short")


@step
def prefetch(cells: Cells, index: int) -> None:
    """Small events are too far apart for the processor to guess the next. This never faults."""
    at = cells.starts[index]
    for line in range(0, min(cells.sizes[index] + 63, 512), 64):
        _prefetch(cells.data, at + line)


@step
def prefetch_beyond(data: Bytes, at: int) -> None:
    """For a walk in which each length leads to the next, and would otherwise wait for memory."""
    for line in range(2048, 2048 + 256, 64):
        _prefetch(data, at + line)


@step
def move(target: Bytes, to: int, source: Bytes, at: int, size: int) -> None:
    """Copy `size` bytes; the two ranges may overlap."""
    _check(target, to, size)
    _check(source, at, size)
    _memmove(target, to, source, at, size)
