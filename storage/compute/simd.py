"""A SIMD value of `LANES` float32 numbers, for compiled kernels.

numba keeps array accumulators in memory, which costs a load and a store at each step of a matrix product. A `Lanes`
value is an LLVM vector, so it stays in registers on any processor. It supports `+`, `-`, `*` and `/`. Loads and stores
take C-contiguous float32 matrices and are not bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from .arrays import CACHE_LINE, Floats
from .kernels import inlined

LANES = 64
FLOATS_IN_A_LINE = CACHE_LINE // 4

Lanes = Any

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)


def _intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(function))


_LANES = type("LanesType", (types.Type,), {})("Lanes")
register_model(type(_LANES))(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix = signature.args[0]
    indexes = list(zip(arguments, signature.args, strict=True))[1 : 1 + matrix.ndim]
    array = context.make_array(matrix)(context, builder, arguments[0])
    position = [context.cast(builder, index, kind, types.intp) for index, kind in indexes]
    return builder.bitcast(cgutils.get_item_pointer(context, builder, matrix, array, position), _VECTOR.as_pointer())


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, arguments, fastmath=() if result == ir.VoidType() else ("reassoc", "nsz"))


@_intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + LANES]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4, typ=_VECTOR)

    return _LANES(matrix, row, column), generate


@_intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """`matrix[row, column : column + LANES] = lanes`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.void(matrix, row, column, lanes), generate


@_intrinsic
def prefetch(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start fetching the cache line of `matrix[row, column]`, of any element type. A vector ignores `column`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, _INT(0), _INT(3), _INT(1)])

    return types.void(matrix, row, column), generate


@_intrinsic
def splat(typing: Any, number: Any) -> Any:
    """`number` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scalar = context.cast(builder, arguments[0], signature.args[0], types.float32)
        first = builder.insert_element(_VECTOR(ir.Undefined), scalar, _INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))

    return _LANES(number), generate


@_intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.fadd.v{LANES}f32", ir.FloatType(), [ir.FloatType()(0), arguments[0]])

    return types.float32(lanes), generate


def _lanewise(instruction: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    def operation(typing: Any, left: Any, right: Any) -> Any:
        return _LANES(left, right), lambda context, builder, signature, arguments: instruction(builder, *arguments)

    return _intrinsic(operation)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    operation = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))
    overload(symbol, jit_options={"forceinline": True})(
        lambda a, b: (lambda a, b: operation(a, b)) if a == b == _LANES else None
    )


maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@_intrinsic
def _bits(typing: Any, lanes: Any) -> Any:
    """Each lane's bit pattern, read as an integer and converted to a float."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(builder.bitcast(arguments[0], ir.VectorType(_INT, LANES)), _VECTOR)

    return _LANES(lanes), generate


@inlined
def prefetch_row(matrix: Floats, row: int) -> None:
    """Start fetching every cache line of a row."""
    for block in range(0, matrix.shape[1], LANES):
        for column in range(0, LANES, FLOATS_IN_A_LINE):
            prefetch(matrix, row, block + column)


@inlined
def rough_log2(lanes: Lanes) -> Lanes:
    """log2 of positive lanes: exact at powers of two and linear between them, so within 0.09."""
    return _bits(lanes) * splat(2.0**-23) - splat(127.0)


@inlined
def rough_log(number: float) -> float:
    """Within 0.06 of the natural log, read from the float's bits. That of 0 is -88."""
    bits = np.float32(np.float32(number).view(np.int32))
    return bits * np.float32(np.log(2) / 2**23) - np.float32(127 * np.log(2))  # type: ignore[return-value]


@inlined
def tanh(lanes: Lanes) -> Lanes:
    """The [7/6] Padé approximant: within 1e-6 up to |x| = 3, and 1e-4 beyond."""
    x = minimum(maximum(lanes, splat(-4.97)), splat(4.97))
    square = x * x
    above = x * (splat(135135.0) + square * (splat(17325.0) + square * (splat(378.0) + square)))
    return above / (splat(135135.0) + square * (splat(62370.0) + square * (splat(3150.0) + square * splat(28.0))))


@inlined
def exp(lanes: Lanes) -> Lanes:
    """Within 2e-4 of its value, for lanes clamped to ±30: a Taylor series at x / 128, squared seven times."""
    x = minimum(maximum(lanes, splat(-30.0)), splat(30.0)) * splat(1 / 128)
    power = splat(1.0)
    for degree in range(5, 0, -1):
        power = splat(1.0) + power * x * splat(1 / degree)
    for _ in range(7):
        power = power * power
    return power
