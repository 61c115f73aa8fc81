"""Products of vectors and matrices, whose rows may be any multiple of `LANES` long. A vector is a row of a matrix.

Matrix products take four rows at a time, so that each load of a weight feeds four multiplications. That reaches the
processor's peak on small shapes, where BLAS reaches under half of it. A row's result does not depend on the other rows.
"""

from .arrays import Floats, Ints
from .kernels import inlined, kernel
from .simd import LANES, Lanes, load, splat, store, total

Four = tuple[int, int, int, int]
Sums = tuple[Lanes, Lanes, Lanes, Lanes]

_BLOCK = 48  # rows of gradients, which must stay in the first cache while every input is multiplied with them


@inlined
def products(left: Floats, left_row: int, right: Floats, right_row: int) -> Lanes:
    """Lanes whose total is `left[left_row] @ right[right_row]`."""
    sums = load(left, left_row, 0) * load(right, right_row, 0)
    for column in range(LANES, left.shape[1], LANES):
        sums = sums + load(left, left_row, column) * load(right, right_row, column)
    return sums


@inlined
def dot(left: Floats, left_row: int, right: Floats, right_row: int) -> float:
    return total(products(left, left_row, right, right_row))  # type: ignore[no-any-return]


@inlined
def add_scaled(out: Floats, out_row: int, scale: float, matrix: Floats, row: int) -> None:
    """`out[out_row] += scale * matrix[row]`."""
    for column in range(0, out.shape[1], LANES):
        store(out, out_row, column, load(out, out_row, column) + splat(scale) * load(matrix, row, column))


@inlined
def product(vector: Floats, matrix: Floats, column: int) -> Lanes:
    """`vector @ matrix[:, column : column + LANES]`."""
    sums = splat(0.0)
    for k in range(len(vector)):
        sums = sums + splat(vector[k]) * load(matrix, k, column)
    return sums


@inlined
def no_sums() -> Sums:
    return splat(0.0), splat(0.0), splat(0.0), splat(0.0)


@inlined
def four_from(first: int, end: int) -> Four:
    """Consecutive numbers. Past `end` the last one repeats, and is then computed and stored twice over."""
    return first, min(first + 1, end - 1), min(first + 2, end - 1), min(first + 3, end - 1)


@inlined
def load_four(matrix: Floats, rows: Four, column: int) -> Sums:
    a, b, c, d = rows
    return load(matrix, a, column), load(matrix, b, column), load(matrix, c, column), load(matrix, d, column)


@inlined
def store_four(matrix: Floats, rows: Four, column: int, sums: Sums) -> None:
    store(matrix, rows[0], column, sums[0])
    store(matrix, rows[1], column, sums[1])
    store(matrix, rows[2], column, sums[2])
    store(matrix, rows[3], column, sums[3])


@inlined
def add_products(sums: Sums, vectors: Floats, rows: Four, matrix: Floats, first: int, column: int) -> Sums:
    """`sums + vectors[rows] @ matrix[first : first + n, column : column + LANES]`, for rows of length n."""
    a, b, c, d = sums
    for k in range(vectors.shape[1]):
        lanes = load(matrix, first + k, column)
        a, b = a + splat(vectors[rows[0], k]) * lanes, b + splat(vectors[rows[1], k]) * lanes
        c, d = c + splat(vectors[rows[2], k]) * lanes, d + splat(vectors[rows[3], k]) * lanes
    return a, b, c, d


@kernel
def multiply(vectors: Floats, matrix: Floats, out: Floats) -> None:
    """`out = vectors @ matrix`, whose width is a multiple of `LANES`."""
    for first in range(0, len(vectors), 4):
        rows = four_from(first, len(vectors))
        for column in range(0, matrix.shape[1], LANES):
            store_four(out, rows, column, add_products(no_sums(), vectors, rows, matrix, 0, column))


@kernel
def add_outer(out: Floats, vectors: Floats, rows: Ints, gradients: Floats) -> None:
    """`out += vectors[rows].T @ gradients`, whose width is a multiple of `LANES`."""
    for start in range(0, len(rows), _BLOCK):
        for column in range(0, gradients.shape[1], LANES):
            for first in range(0, len(out), 4):
                k = four_from(first, len(out))
                a, b, c, d = load_four(out, k, column)
                for index in range(start, min(start + _BLOCK, len(rows))):
                    lanes, vector = load(gradients, index, column), vectors[rows[index]]
                    a, b = a + splat(vector[k[0]]) * lanes, b + splat(vector[k[1]]) * lanes
                    c, d = c + splat(vector[k[2]]) * lanes, d + splat(vector[k[3]]) * lanes
                store_four(out, k, column, (a, b, c, d))
