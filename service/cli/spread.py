"""`nextedge spread`: learn how states travel over a contact graph, fill in the gaps, and forecast."""

from pathlib import Path
from typing import Annotated

import typer
lazy import numpy as np
lazy import polars as pl
lazy from matplotlib.figure import Figure

from ...storage.files.destinations import PLOTS, TABLES, check_destination
from ...storage.system.atomic import replacing
from .columns import ItemColumn, TimeFormat, UserColumn
from .console import notes, progress_bars
from .console import out as results
from .options import Bipartite, Device, Directed, Seed
lazy from ...models.graphnets.nodes import spread as model
lazy from ...storage.compute.arrays import Floats
lazy from ...storage.files.columns import Columns
lazy from ...storage.files.edges import NumberedGraph, read_network
lazy from ...storage.files.states import States, check_size, read_states
lazy from ...storage.files.writers import write_nodes


def spread(
    edges: Annotated[Path, typer.Argument(help="The graph: source,target.", show_default=False)],
    states: Annotated[Path, typer.Option(help="What was observed: node,timestamp,state.")],
    out: Annotated[Path, typer.Option(help="Gets every node at every step, as .csv, .jsonl or .parquet.")],
    plot: Annotated[Path | None, typer.Option(help="Gets the curves, as .png, .svg or .pdf.")] = None,
    horizon: Annotated[int, typer.Option(min=1, max=10_000, help="Steps to forecast.")] = 10,
    step: Annotated[
        float | None, typer.Option(help="A step's length, in seconds for dates. Default: the file's.")
    ] = None,
    changes_from: Annotated[
        str | None, typer.Option(metavar="STATE", help="Rows are changes only, and every node starts in this state.")
    ] = None,
    directed: Directed = False,
    bipartite: Bipartite = None,
    device: Device = "cpu",
    seed: Seed = 0,
    user_column: UserColumn = None,
    item_column: ItemColumn = None,
    time_format: TimeFormat = None,
) -> None:
    """Learn how states spread between contacts, fill in unobserved nodes, and forecast."""

    check_destination(out, TABLES, (edges, states))
    if plot:
        check_destination(plot, PLOTS, (edges, states))
    network = read_network(edges, Columns(user_column, item_column), bipartite)
    seen = read_states(states, network, step, changes_from, time_format)
    check_size(len(seen.codes) + horizon, len(network.names), len(seen.names))

    graph = model.contact_graph(network.edges, len(network.names), directed)
    with progress_bars() as progress:
        dynamics = model.fit_dynamics(graph, [seen.codes], len(seen.names), device, seed, progress)
        past = model.fill_in(dynamics, graph, seen.codes)
        future = model.forecast(dynamics, graph, past[-1], horizon, seed, progress)
    chances = np.concatenate([past, future.chances])
    write_nodes(out, _table(network, seen, chances))
    if plot:
        _plot(plot, seen, chances.sum(1), future.totals)
    notes.print(f"Wrote {len(past):,} past and {horizon:,} future steps of {len(network.names):,} nodes to {out}.")
    for name, now, later in zip(seen.names, past[-1].sum(0), future.totals[-1].T, strict=True):
        low, high = np.percentile(later, [5, 95])
        results.print(f"{name}: {now:,.0f} now, {later.mean():,.0f} in {horizon} steps ({low:,.0f} to {high:,.0f})")


def _table(network: NumberedGraph, seen: States, chances: Floats) -> pl.DataFrame:
    steps, nodes = np.divmod(np.arange(chances[..., 0].size), len(network.names))
    sources = np.append(seen.codes.ravel() < 0, np.full(len(steps) - seen.codes.size, 2))
    times, chances = (seen.start + seen.step * steps).round(6), chances.reshape(len(steps), -1)
    return pl.DataFrame(
        {
            "node": network.names[nodes],
            "timestamp": times.astype(np.int64) if (times % 1 == 0).all() else times,
            "state": seen.names[chances.argmax(1)],
            "source": pl.Series(["observed", "filled", "forecast"])[sources],
        }
        | {f"p_{name}": column.round(4) for name, column in zip(seen.names, chances.T, strict=True)}
    )


def _plot(path: Path, seen: States, expected: Floats, totals: Floats) -> None:
    """Nodes in each state: a line for the past, and for the forecast a dashed one in a band of 90% of the runs."""

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    steps, now, lines = np.arange(len(expected)), len(seen.codes) - 1, []
    for curve, low, high in zip(expected.T, *np.percentile(totals, [5, 95], axis=1).swapaxes(1, 2), strict=True):
        lines += axes.plot(steps[: now + 1], curve[: now + 1])
        axes.plot(steps[now:], curve[now:], "--", color=lines[-1].get_color())
        axes.fill_between(steps[now + 1 :], low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    axes.axvline(now, color="grey", linewidth=0.8)
    axes.set(xlabel="Step", ylabel="Nodes", title="Observed or filled in, then forecast with a 90% band")
    for text in axes.legend(lines, seen.names.to_list()).get_texts():
        text.set_parse_math(False)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:])
