"""Array types, and arrays that grow by rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Indexes = NDArray[np.integer]
Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Rows = NDArray[Any]
"""An array of records with named fields."""
Row = Any
"""One such record. A kernel passes it by reference, but would return a copy."""

CACHE_LINE = 64


def zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod((shape,) if isinstance(shape, int) else shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE
    return buffer[start : start + size].view(dtype).reshape(shape)


def aligned[Array: NDArray[Any]](array: Array) -> Array:
    """A writable, contiguous copy that starts on a cache line."""
    copy: Any = zeros(array.shape, array.dtype)
    copy[...] = array
    return copy  # type: ignore[no-any-return]


def read_only[Array: NDArray[Any]](array: Array) -> Array:
    """A view that cannot be written. To a kernel that is another type, for which it is compiled again."""
    view = array.view()
    view.flags.writeable = False
    return view


def _longer(array: NDArray[Any], rows: int) -> int:
    return max(rows, len(array) * 3 // 2)


def grown[Array: NDArray[Any]](array: Array, rows: int) -> Array:
    """`array` itself if it has `rows` rows, or else a longer copy that ends in zeros."""
    if rows <= len(array):
        return array
    longer: Any = zeros((_longer(array, rows), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer  # type: ignore[no-any-return]


def extended[Array: NDArray[Any]](array: Array, more: ArrayLike) -> Array:
    """`array` followed by the rows `more`, in amortised constant time. It is for one owner to extend.

    The array that was passed stays as it is, so another thread may go on reading it.
    """
    rows: Any = more
    buffer: Any = array.base
    end = len(array) + len(rows)
    if not (isinstance(buffer, np.ndarray) and buffer.dtype == array.dtype and len(buffer) >= end):
        buffer = np.zeros((_longer(array, end), *array.shape[1:]), array.dtype)
        buffer[: len(array)] = array
    buffer[len(array) : end] = rows
    return buffer[:end]  # type: ignore[no-any-return]


def growth(array: NDArray[Any], rows: int) -> int:
    """The bytes that `grown` would allocate."""
    return 0 if rows <= len(array) else _longer(array, rows) * math.prod(array.shape[1:]) * array.itemsize
