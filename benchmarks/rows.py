"""What a benchmark reports."""

from collections.abc import Iterable
from typing import NamedTuple

HEADER = "| Work | Figure | Baseline | Ratio | Goal |\n|---|---|---|--:|---|"


class Row(NamedTuple):
    work: str
    figure: str
    """What was measured, with its unit."""
    baseline: str
    """What it is compared with, and that thing's figure in the same run."""
    ratio: float | None
    goal: str


def line(row: Row) -> str:
    ratio = "" if row.ratio is None else f"{row.ratio:.2f}×"
    return f"| {row.work} | {row.figure} | {row.baseline} | {ratio} | {row.goal} |"


def print_table(rows: Iterable[Row]) -> None:
    """Print Markdown, a row as soon as it is measured."""
    print(HEADER)
    for row in rows:
        print(line(row), flush=True)
