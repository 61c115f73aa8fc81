"""Keeping the k highest scores of a stream, for a k small enough that insertion beats a heap."""

from .arrays import Doubles, Floats, Ints
from .kernels import inlined


@inlined
def insert(scores: Floats | Doubles, entries: Ints, size: int, score: float, entry: int) -> int:
    """Put an entry among the first `size`, which are best first, after those that tie with it. Returns the new size.

    Once the arrays are full, the worst entry drops out.
    """
    place = size
    while place and scores[place - 1] < score:
        if place < len(scores):
            scores[place], entries[place] = scores[place - 1], entries[place - 1]
        place -= 1
    if place < len(scores):
        scores[place], entries[place] = score, entry
    return min(size + 1, len(scores))
