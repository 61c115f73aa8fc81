"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the name of a stage and the fraction of it that is done."""


def silent(stage: str, done: float) -> None:
    """The `Progress` of callers who show none."""
