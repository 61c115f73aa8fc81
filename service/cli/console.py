"""What commands show on a terminal. Progress and notes go to stderr, so that stdout can be piped."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from ...models.progress import Progress

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
notes = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """One bar for each stage that is reported."""
    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TaskProgressColumn()
    with bars.Progress(*columns, bars.TimeElapsedColumn(), console=notes) as display:
        tasks: dict[str, bars.TaskID] = {}

        def report(stage: str, done: float) -> None:
            if stage not in tasks:
                for earlier in tasks.values():
                    display.update(earlier, completed=1.0)
                tasks[stage] = display.add_task(stage, total=1.0)
            display.update(tasks[stage], completed=done)

        yield report
