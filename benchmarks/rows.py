"""What a benchmark reports."""

from collections.abc import Callable, Iterable
from statistics import median
from typing import NamedTuple

ROUNDS = 5
HEADER = "| Work | Figure | Baseline | Ratio | Goal |\n|---|---|---|--:|---|"


class Row(NamedTuple):
    work: str
    figure: str
    """What was measured, with its unit."""
    baseline: str
    """What it is compared with, and that thing's figure in the same run."""
    ratio: float | None
    goal: str


def medians(*measures: Callable[[], float]) -> list[float]:
    """Taken in turns, so that a change in the machine's speed touches all alike."""
    return list(map(median, zip(*([measure() for measure in measures] for _ in range(ROUNDS)), strict=True)))


def line(row: Row) -> str:
    ratio = "" if row.ratio is None else f"{row.ratio:.2f}×"
    return f"| {row.work} | {row.figure} | {row.baseline} | {ratio} | {row.goal} |"


def print_table(rows: Iterable[Row]) -> None:
    """Print Markdown, a row as soon as it is measured."""
    print(HEADER)
    for row in rows:
        print(line(row), flush=True)
