"""Whose each row of a file is: a user's, a visitor's who has not logged in, or a guest's."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from .. import limits
from ..graph.visitors import is_placeholder
from .cells import Cells, Known

_NOBODY = "0", "-1", "-", "(not set)", "n/a", r"\n"
_OUTSIZED = 5  # times the events of an average user


class People:
    def __init__(self, mapping: dict[str, str], guests: Sequence[str], known: Known | None) -> None:
        """`guests` are the users that stand for anybody; "" is the empty cell."""
        self._mapping, self._guests, self._known = mapping, list(guests), known
        self._placeholders: Counter[str] = Counter()
        self._links = [pl.DataFrame(schema={"visitor": pl.String, "user": pl.String, "at": pl.Float64})]

    def read(self, cells: Cells, times: pl.Series, orders: pl.Series | None) -> dict[str, pl.Series]:
        """The column `user`, and `visitor` where a row has both."""
        column = self._mapping["user"]
        users = cells.id("user", column, required=False, known=self._known)
        found = {}
        if "visitor" in self._mapping:
            visitors = cells.id("visitor", self._mapping["visitor"], required=False, known=self._known)
            visitors = visitors.set(visitors.is_in(_placeholders(visitors)), None)
            absent = users.is_null() | users.is_in([*_placeholders(users), *self._guests])
            found["visitor"] = visitors.set(absent | (users == visitors), None)
            users = visitors.zip_with(absent & visitors.is_not_null(), users)
        if self._guests:
            visits = times.cast(pl.String).str.strip_suffix(".0")
            visits = "guest:" + (visits if orders is None else orders.fill_null(visits))
            users = visits.str.head(limits.ID_LENGTH).zip_with(users.fill_null("").is_in(self._guests), users)
        advice = "" if orders is None else " (--guest '' makes each such order a visitor)"
        cells.refuse(users.is_null(), "user", column, f"is empty{advice}")
        return {"user": users, **found}

    def count(self, events: pl.DataFrame) -> None:
        """Take note of good rows."""
        users = events["user"]
        if names := _placeholders(users):
            self._placeholders.update(dict(users.filter(users.is_in(names)).value_counts().rows()))
        if "visitor" in events.columns:
            pairs = events.select("visitor", "user", at="timestamp").drop_nulls()
            # A copy, which does not keep the whole block's text alive.
            self._links.append(pl.DataFrame(_latest(pairs).to_dict(as_series=False), pairs.schema))

    def links(self) -> pl.DataFrame:
        """Each `visitor` and `user` that share a row, and `at`, the last time that they did."""
        return _latest(pl.concat(self._links))

    def notes(self, events: int, users: int) -> list[str]:
        return [
            f"The user {name!r} has {count / events:.0%} of the events, and looks like a placeholder for many people. "
            f"--guest {name!r} makes each of their orders a visitor."
            for name, count in self._placeholders.most_common(3)
            if count > 1 and count / events >= min(0.25, max(0.01, _OUTSIZED / users)) and count * users > events
        ]


def _latest(pairs: pl.DataFrame) -> pl.DataFrame:
    return pairs.group_by("visitor", "user", maintain_order=True).max()


def _placeholders(names: pl.Series) -> list[str]:
    """Those that stand for nobody in particular."""
    names = names.drop_nulls().unique()
    possible = names.filter(names.str.contains(r"^(0|-1|\D{1,20})$"))
    return [name for name in possible if is_placeholder(name) or name.lower() in _NOBODY]
