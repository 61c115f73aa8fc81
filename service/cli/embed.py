"""`nextedge embed`: vectors for the nodes of any timestamped edge list."""

from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import numpy as np

from ...models.ctdne.options import CtdneOptions, Distribution, Mode
from ...storage.errors import InputError
from ...storage.files.destinations import VECTORS, check_destination
from .columns import ItemColumn, TimeColumn, TimeFormat, UserColumn, columns_of, mapping_line
from .console import notes, progress_bars
lazy from ...models.ctdne import embedding
lazy from ...storage.files.edges import number_nodes, read_edges
lazy from ...storage.files.vectors import check_names, write_vectors

_BIPARTITE = "Whether sources and targets are different nodes, even where their IDs are equal."


def _option(panel: str, description: str, shown_default: str | bool = True) -> Any:
    return typer.Option(help=description, rich_help_panel=panel, show_default=shown_default)


_walks, _training = partial(_option, "Walks"), partial(_option, "Training")
_DEFAULT = CtdneOptions()


def embed(
    file: Annotated[Path, typer.Argument(help="An edge list: source, target and time.")],
    out: Annotated[Path, typer.Option(help="Where to write: .parquet, or word2vec text as .txt, .vec or .emb.")],
    bipartite: Annotated[
        bool | None, typer.Option("--bipartite/--no-bipartite", help=_BIPARTITE, show_default="if named user and item")
    ] = None,
    mode: Annotated[Mode, _walks("Walk forward in time (CTDNE), or ignore time.")] = _DEFAULT.mode,
    walk_length: Annotated[int, _walks("The most nodes in a walk.")] = _DEFAULT.walk_length,
    min_walk_length: Annotated[int, _walks("The fewest. Use 2 or 3 for short visits.")] = _DEFAULT.min_walk_length,
    walks_per_node: Annotated[int, _walks("The work to do, in full-length walks a node.")] = _DEFAULT.walks_per_node,
    start_edge: Annotated[Distribution, _walks("How first edges favour the latest.")] = _DEFAULT.start_edge,
    next_edge: Annotated[Distribution, _walks("How next edges favour the soonest.")] = _DEFAULT.next_edge,
    time_scale: Annotated[float | None, _walks("Of the exponentials, in seconds.", "a tenth of the span")] = None,
    ties: Annotated[bool, _walks("Let a walk go on along another edge of the same time.")] = _DEFAULT.ties,
    dimensions: Annotated[int, _training("The length of each vector.")] = _DEFAULT.dimensions,
    window: Annotated[int, _training("How far apart two nodes can be and still be paired.")] = _DEFAULT.window,
    negatives: Annotated[int, _training("Random nodes for each pair.")] = _DEFAULT.negatives,
    max_tokens: Annotated[int | None, _training("Cap on walks' total length.", "100 an edge, at least 10M")] = None,
    threads: Annotated[int | None, _training("Only 1 repeats its result exactly.", "all processors")] = None,
    seed: Annotated[int, _training("Seeds the walks and the training.")] = _DEFAULT.seed,
    user_column: UserColumn = None,
    item_column: ItemColumn = None,
    time_column: TimeColumn = None,
    time_format: TimeFormat = None,
) -> None:
    """Write CTDNE or DeepWalk vectors for the nodes of an edge list."""
    flags = dict(locals())

    options = CtdneOptions(**{field.name: flags[field.name] for field in fields(CtdneOptions)})
    check_destination(out, VECTORS, [file])
    edges = read_edges(file, columns_of(flags), timed=mode == "temporal")
    notes.print(mapping_line(edges.mapping))
    graph = number_nodes(edges.frame, edges.bipartite if bipartite is None else bipartite)
    check_names(out, graph.names)
    nodes, spaces = len(graph.names), "in one node space" if graph.kinds is None else "with users and items apart"
    notes.print(f"{len(graph.edges):,} edges between {nodes:,} nodes, {spaces}")

    sources, targets = graph.edges.T.astype(np.int32)
    times = edges.frame["timestamp"].to_numpy() if mode == "temporal" else np.zeros(len(sources))
    with progress_bars() as progress:
        vectors, _ = embedding.embed(sources, targets, times, nodes, options, progress=progress)
    _report_unwalked(nodes - int(vectors.any(axis=1).sum()), nodes, options)
    write_vectors(out, graph.names, vectors, graph.kinds)
    notes.print(f"Wrote {nodes:,} vectors of {dimensions} dimensions to {out}")


def _report_unwalked(unwalked: int, nodes: int, options: CtdneOptions) -> None:
    advice = "a lower --min-walk-length or a higher --max-tokens"
    if unwalked == nodes:
        raise InputError(f"found no walk of {options.min_walk_length} nodes or more: try {advice}")
    if unwalked:
        notes.print(f"Zero vectors for {unwalked:,} of {nodes:,} nodes, which were on no walk: {advice} may help")
