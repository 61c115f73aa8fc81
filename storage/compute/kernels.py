"""How hot loops are compiled."""

from collections.abc import Callable
from typing import Any, cast

from numba import config, njit

from .kernel_cache import KernelCache

# Full fastmath would let the compiler assume that no value is NaN, and NaN marks an absent value here.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, is cached on disk, and may not allocate."""
    dispatcher = njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def query_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` for which callers always pass contiguous arrays of the same types, so that only the first is checked.

    Finding the types of a query's buffers takes longer than most stages do. NUMBA_BOUNDSCHECK=1 checks every call.
    """
    dispatcher: Any = kernel(function)
    entry_point = None

    def call(*arguments: Any) -> Any:
        nonlocal entry_point
        if entry_point:
            return entry_point(*arguments)
        result = dispatcher(*arguments)
        (compiled,) = dispatcher.overloads.values()
        entry_point = None if config.BOUNDSCHECK else compiled.entry_point
        return result

    return cast(Function, call)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a small function that only kernels call."""
    return cast(Function, njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def shared[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a larger function that only kernels call, and that is not worth a copy at each call."""
    return cast(Function, njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function))
