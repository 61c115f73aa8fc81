"""The scale of a file's ratings."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from ..feedback import canonical, threshold

RATING = "rating"
USUAL_SCALE = 1.0, 5.0
_TOPS = 5, 10, 20, 100
_COVERED = 0.99  # of the ratings lie on their scale; the rest may be slips, or codes such as 99 for "none"


@dataclass
class Ratings:
    """For each type of event that is a rating, how often each value occurs, to a tenth."""

    values: dict[str, Counter[float]] = field(default_factory=dict)

    def add(self, events: pl.DataFrame) -> None:
        value = pl.col("value").cast(pl.Float64).round(1)
        rated = events.select("type", value).filter(value.abs() <= _TOPS[-1]).drop_nulls()
        kinds = [name for name in rated["type"].unique() if canonical(name) == RATING]
        for name, rating, count in rated.filter(pl.col("type").is_in(kinds)).group_by("type", "value").len().rows():
            self.values.setdefault(name, Counter())[rating] += count

    @property
    def scales(self) -> dict[str, tuple[float, float]]:
        return {name: _scale(values) for name, values in sorted(self.values.items())}

    @property
    def negative_below(self) -> dict[str, float]:
        """For the types whose scale is not the usual one."""
        return {name: threshold(*scale) for name, scale in self.scales.items() if scale != USUAL_SCALE}


def _scale(values: Counter[float]) -> tuple[float, float]:
    def share(low: float, high: float) -> float:
        return sum(count for value, count in values.items() if low <= value <= high) / values.total()

    tops = _TOPS if min(values) >= 1 else (1, *_TOPS)
    top = float(next(top for top in tops if share(-top, top) >= _COVERED))
    if share(0, _TOPS[-1]) < _COVERED:
        top = min(top, max(map(abs, values)))
        return -top, top
    if share(0.5, _TOPS[-1]) < _COVERED or top in (1, 100):
        return 0.0, top
    return (0.5 if 0.5 in values else 1.0), top
