"""`nextedge recommend`."""

from pathlib import Path
from typing import Annotated

import typer
lazy import polars as pl

from ...storage import limits
from ...storage.files.destinations import TABLES, check_destination
from . import console
from .console import notes, progress_bars
from .options import StoreOption
from .stores import opened
lazy from ...models.ranking.pipeline import Ranker
lazy from ...models.recommending.lists import Recommender
lazy from ...storage.files.writers import write_nodes
lazy from ..engine.plans import Plans
lazy from ..engine.slots import scenario_warnings
lazy from ..jobs.recommending import recommend_to_all, state_of
lazy from ..settings import load_settings


def recommend(
    out: Annotated[Path, typer.Option(help="Gets user,item,rank,score, as .parquet, .jsonl or .csv.")],
    scenario: Annotated[str, typer.Option(help="A stored or built-in one.")] = "for-you",
    k: Annotated[int, typer.Option("--k", "-k", min=1, max=limits.RESULTS, help="The length of each list.")] = 10,
    store: StoreOption = None,
) -> None:
    """Write a list for every user, as /v1/recommend would give it now. The store may be in use."""

    check_destination(out, TABLES)
    settings = load_settings(store=store)
    with progress_bars() as progress:
        progress("Reading the log", 0.0)
        with opened(settings) as source:
            state = state_of(source, settings.snapshots or source.folder)
        recommender, plan = Recommender(Ranker(state)), Plans().get(state.ledger, scenario, None)
        for warning in scenario_warnings(recommender.ranker, plan):
            notes.print(f"Warning: {warning}")
        lists = recommend_to_all(recommender, plan, k, progress)  # before Polars loads: its threads cannot be forked

    users, items = (pl.Series(ids.names, dtype=pl.String) for ids in (state.graph.users, state.graph.items))
    table = {
        "user": users.gather(lists.users),
        "item": items.gather(lists.items),
        "rank": lists.ranks,
        "score": lists.scores,
    }
    write_nodes(out, pl.DataFrame(table))
    console.out.print(
        f"Wrote lists for {int((lists.ranks == 1).sum()):,} of {state.graph.user_count:,} users to {out}."
    )
