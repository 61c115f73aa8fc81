"""What is wrong with a request, by row and field."""

from typing import TypedDict

from ....storage.errors import InputError

LISTED_PROBLEMS = 100


class Problem(TypedDict):
    row: int | None
    field: str
    message: str


class ProblemsError(InputError):
    """A request is refused for these problems. Rows count from 0."""

    def __init__(self, problems: list[Problem]) -> None:
        named = [_sentence(**problem) for problem in problems[:3]]
        if len(problems) > 3:  # a reader stops looking once the list is full
            named.append(f"and {'at least ' if len(problems) > LISTED_PROBLEMS else ''}{len(problems) - 3} more")
        super().__init__("; ".join(named))
        self.problems = problems[:LISTED_PROBLEMS]


def _sentence(row: int | None, field: str, message: str) -> str:
    return f"{field}: {message}" if row is None else f"row {row}, {field}: {message}"


def numbered[Row](rows: list[Row], problems: list[Problem]) -> list[tuple[int, Row]]:
    """Pair each valid row with its number in the request. `rows` lacks the rows that have `problems`."""
    bad = {problem["row"] for problem in problems}
    return list(zip((number for number in range(len(rows) + len(bad)) if number not in bad), rows, strict=True))


def by_row(problems: list[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda problem: problem["row"] or 0)
