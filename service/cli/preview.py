"""What an import understood of its file, in words. A file's text is shown quoted, so it cannot steer a terminal."""

import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import msgspec
import polars as pl

from ...storage.catalogue.catalogue import PLACEHOLDERS
from ...storage.feedback import NEGATIVE, NEVER, Meanings, threshold
from ...storage.files.events import EventFile, with_all_columns
from ..jobs.importing import EventImport, ItemImport
from .columns import mapping_line

_NAMED = 20  # types or columns on a line
_MOST_MATCH = 0.9  # of the items; below it, another column may do better


def describe_events(job: EventImport, meanings: Meanings, retention_days: float | None) -> Iterator[str]:
    file, summary = job.file, job.file.summary
    yield mapping_line(file.mapping)
    if file.unused:
        yield f"Unused columns: {_listed([repr(name[:40]) for name in file.unused], len(file.unused))}"
    yield "First rows:"
    for event in summary.first:
        yield _row(event | {"timestamp": _date(event["timestamp"])})
    yield f"Events: {len(file):,}, from {_date(summary.since)} to {_date(summary.until)}"
    yield f"Users: {summary.users}. Items: {summary.items}."
    types = [
        f"{repr(name) if name else 'none'} {count:,} ({meanings.of(name).role})"
        for name, count in summary.types.most_common(_NAMED)
    ]
    yield f"Types: {_listed(types, len(summary.types))}"
    yield f"Negative events: {_negative(file, meanings):,} of {len(file):,}"
    yield from rating_rules(file, meanings)
    yield from _against_catalogue(job)
    if job.links:
        yield f"Visitors linked to their users: {len(job.links):,}"
    for reason, count in job.refused_links.items():
        yield f"Visitors not linked: {count:,} ({reason})"
    yield from file.report.lines()
    if job.held:
        yield f"Events left out as already held, in the store or by an earlier file or id: {job.held:,}"
    if job.erased:
        yield f"Events of erased users left out: {job.erased:,}"
    if retention_days and (expired := job.older_than(time.time() - retention_days * 86_400)):
        yield f"Warning: retention keeps {retention_days:g} days, and will remove {expired:,} of these events."


def _listed(names: list[str], count: int) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {count - _NAMED:,} more" if count > _NAMED else "")


def _negative(file: EventFile, meanings: Meanings) -> int:
    """How many events are negative, by their type or their value."""
    shown, count = meanings.updated(imported_below=file.ratings.negative_below), 0
    for block in file.blocks:
        for (name,), events in with_all_columns(block)["type", "value"].group_by("type"):
            meaning = shown.of(str(name or ""))
            low = events["value"] < meaning.negative_below
            count += len(events) if meaning.code() == NEGATIVE else int(low.sum())
    return count


def rating_rules(file: EventFile, meanings: Meanings) -> Iterator[str]:
    shown = meanings.updated(imported_below=file.ratings.negative_below)
    for name, (low, high) in file.ratings.scales.items():
        below = shown.of(name).negative_below
        basis = f"on a scale of {low:g} to {high:g}" if below == threshold(low, high) else "as the store has it"
        rule = "no value is negative" if below == NEVER else f"a value below {below:g} is negative"
        yield f"Ratings: for type {name!r}, {rule} ({basis}). PUT /v1/event-types sets another negative_below."


def _against_catalogue(job: EventImport) -> Iterator[str]:
    items, listed = job.file.summary.items, job.holdings.listed_items()
    for name in PLACEHOLDERS:
        if items.share_among(pl.Series([name])) and name not in listed:
            yield f"The item {name!r} is a placeholder: its events are stored, but it is not recommended unless listed."
    if len(listed):
        share = items.share_among(listed)
        shares = {name: _share(job.file.samples[name], listed) for name in job.file.unused}
        yield f"The catalogue lists {_percent(share)} of these items.{_better_column(share, shares)}"


def describe_items(job: ItemImport) -> Iterator[str]:
    file, used = job.file, job.holdings.used_items()
    yield mapping_line(file.mapping)
    yield "First rows:"
    for item in islice(file, 3):
        yield _row(
            msgspec.structs.asdict(item) | {"embedding": item.embedding and f"{len(item.embedding) // 4} numbers"}
        )
    hidden = matched = 0
    for block in file.encoded:
        hidden += int((~block["shown"]).sum())
        matched += int(block["item"].is_in(used.implode()).sum())
    yield f"Items: {len(file):,}, of which {hidden:,} unavailable"
    if len(used):
        shares = {name: _share(cells, used) for name, cells in file.samples.items() if name != file.mapping["item"]}
        better = _better_column(max(matched / len(file), matched / len(used)), shares, "have events")
        yield f"This file lists {_percent(matched / len(used))} of the items that have events.{better}"
    yield from file.report.lines()


def _share(cells: pl.Series, among: pl.Series) -> float:
    """The share of distinct `cells` that are in `among`. It is 0 for a few small numbers, which match by chance."""
    if not len(names := cells.unique()) or (len(names) < 20 and names.str.contains(r"^\d{1,2}$").all()):
        return 0.0
    return float(names.is_in(among.implode()).sum()) / len(names)


def _better_column(share: float, shares: dict[str, float], verb: str = "are listed") -> str:
    best = max(shares, key=shares.__getitem__, default=None)
    if best is None or share >= _MOST_MATCH or shares[best] <= max(share + 0.1, 0.5):
        return ""
    return f" Of the values in column {best!r}, {_percent(shares[best])} {verb}: try --item-column {best!r}."


def _percent(share: float) -> str:
    return f"{min(share, 0.99) if share < 1 else 1:.0%}"


def _row(fields: Mapping[str, Any]) -> str:
    shown = {
        name: f"{value:g}" if isinstance(value, float) else repr(value)
        for name, value in fields.items()
        if value is not None
    }
    return "  " + ", ".join(
        f"{name} {text if len(text) <= 200 else text[:200] + '...'}" for name, text in shown.items()
    )


def _date(seconds: Any) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
