"""The scale of a file's ratings, and the values that stand for no rating."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from ..feedback import canonical, threshold
from .table import Report

RATING = "rating"
USUAL_SCALE = 1.0, 5.0
_TOPS = 5, 10, 20, 100
_COVERED = 0.99  # of the ratings lie on their scale; the rest may be slips, or codes such as 99 for "none"
_MANY = 50  # ratings: fewer may all be equal by chance


@dataclass
class Ratings:
    """For each type of event that is a rating, how often each value occurs, to a tenth."""

    values: dict[str, Counter[float]] = field(default_factory=dict)
    constant: list[str] = field(default_factory=list)  # types whose one value only says that the event happened
    zero_unrated: list[str] = field(default_factory=list)  # types whose 0 is no rating

    def add(self, events: pl.DataFrame) -> None:
        value = pl.col("value").cast(pl.Float64).round(1)
        rated = events.select("type", value).filter(value.abs() <= _TOPS[-1]).drop_nulls()
        kinds = [name for name in rated["type"].unique() if canonical(name) == RATING]
        for name, rating, count in rated.filter(pl.col("type").is_in(kinds)).group_by("type", "value").len().rows():
            self.values.setdefault(name, Counter())[rating] += count

    def find_unrated(self, report: Report, chosen: bool) -> bool:
        """Once all events are added: whether they need `amended`. A column that the user has `chosen` holds ratings."""
        for name, values in sorted(self.values.items()):
            if len(values) == 1 and values.total() >= _MANY and not chosen:
                self.constant.append(name)
                del self.values[name]
                report.note(
                    f"Every value of type {name!r} is {min(values):g}, so these are read as plain events. "
                    "--rating-column keeps them as ratings."
                )
            elif 0 in values and _has_whole_stars(values):
                self.zero_unrated.append(name)
                report.count("Ratings of 0 on a scale of 1 to 5, read as unrated", values.pop(0))
        return bool(self.constant or self.zero_unrated)

    def amended(self, events: pl.DataFrame) -> pl.DataFrame:
        """Without the types and values that only looked like ratings."""
        kind = pl.col("type")
        unrated = (kind.is_in(self.zero_unrated) & (pl.col("value") == 0)).fill_null(False)
        plain = kind.is_in(self.constant) | (unrated & (kind == RATING))
        return events.with_columns(pl.when(~plain).then(kind), pl.when(~unrated).then("value"))

    @property
    def scales(self) -> dict[str, tuple[float, float]]:
        return {name: _scale(values) for name, values in sorted(self.values.items())}

    @property
    def negative_below(self) -> dict[str, float]:
        """For the types whose scale is not the usual one."""
        return {name: threshold(*scale) for name, scale in self.scales.items() if scale != USUAL_SCALE}


def _has_whole_stars(values: Counter[float]) -> bool:
    """Whether the ratings other than 0 are whole numbers on the usual scale, and not, say, only 1 and 2."""
    rated = Counter({value: count for value, count in values.items() if value})
    return max(values) > 2 and all(value.is_integer() for value in rated) and _scale(rated) == USUAL_SCALE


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
