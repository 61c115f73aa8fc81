"""How much memory it can take to apply a record, so that a write can be refused before it is stored."""

from ...storage.compute.arrays import Rows, growth
from ...storage.log.records import Events, Items, Labels, Merge, Record
from ..content.words import TERMS
from .state import State

_BYTES_FOR_A_ROW = 5_000  # its IDs, and the pages that a new item's links and vectors first touch
_BYTES_FOR_A_BYTE = 8  # of the encoded record, as Python objects and as terms of the catalogue


def bytes_to_apply(states: list[State], record: Record, size: int) -> int:
    """An upper estimate, which takes every user and item for new. 0 for a record that adds no data.

    `size` is that of the encoded record. An array that is full is replaced by a larger one, which is most of the cost.
    """
    if not isinstance(record, Events | Items):
        return _BYTES_FOR_A_BYTE * size if isinstance(record, Labels | Merge) else 0
    graph, signals, rows = states[0].graph, states[0].signals, len(record.items)
    counts, items, jodies = signals.counts, len(graph.items) + rows, [state.jodie for state in states]
    wanted: list[tuple[int, tuple[Rows, ...]]] = [(items, (counts.items,))]
    wanted += [(items, (each.vectors.items, each.vectors.keys)) for each in jodies]
    if isinstance(record, Items):
        content = states[0].shared.content
        wanted.append((content.used + TERMS * rows, (content.postings.entries, content.postings.entries)))
    else:
        totals = counts.totals[0]
        wanted += [
            (graph.size + rows, (*graph.edges.columns, counts.like_ticks)),
            (graph.feature_rows + (0 if record.features is None else len(record.features)), (graph.edges.features,)),
            (len(graph.users) + rows, (counts.users,)),
            *((each.places + rows, (each.vectors.users,)) for each in jodies),
            (int(totals["linked"]) + rows + 2, (counts.links,)),
            *((each.used + 8 * rows, (each.arena,)) for each in (signals.by_user, signals.by_item)),
        ]
        if totals["pairs"] + 2 * rows >= 0.7 * len(counts.pairs):
            wanted.append((2 * len(counts.pairs), (counts.pairs,)))
    grown = sum(growth(array, needed) for needed, arrays in wanted for array in arrays)
    return grown + _BYTES_FOR_A_ROW * rows + _BYTES_FOR_A_BYTE * size
