import numpy as np
import pytest

from nextedge.storage.graph.adjacency import Adjacency

EDGES, NODES = 3_000, 7


@pytest.mark.parametrize("batch", [1, 17, EDGES])
@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
def test_a_nodes_edges_are_by_time_and_then_by_arrival_however_they_came(order, batch):
    random = np.random.default_rng(0)
    nodes, times = random.integers(NODES, size=EDGES, dtype=np.int32), random.integers(300, size=EDGES).astype(float)
    times = {"oldest first": np.sort(times), "newest first": -np.sort(-times), "shuffled": times}[order]
    adjacency = Adjacency()
    adjacency.reserve(NODES)
    for start in range(0, EDGES, batch):
        adjacency.add(nodes, times, start, min(start + batch, EDGES))
    by_time = times.argsort(kind="stable")
    for node in range(NODES):
        assert adjacency.of(node).tolist() == by_time[nodes[by_time] == node].tolist()
