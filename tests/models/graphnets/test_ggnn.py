import numpy as np
import pytest
import torch

from nextedge.models.graphnets.block import Graphs, simple_edges
from nextedge.models.graphnets.descent import descend, find_device, seeded
from nextedge.models.graphnets.ggnn import GGNN, GGSNN
from nextedge.storage.errors import InputError


def rings(random, count):
    """Six nodes on a ring of kind 0 and on another of kind 1, one of them marked; and where the first ring leads."""
    graphs, annotations, walks = [], torch.zeros(count, 6, 1), []
    for marks in annotations:
        orders = [random.permutation(6), random.permutation(6)]
        edges = np.concatenate([np.column_stack([order, np.roll(order, -1)]) for order in orders])
        graphs.append(Graphs.single(6, edges, np.repeat([0, 1], 6)))
        marks[orders[0][0]] = 1
        walks.append(orders)
    return Graphs.join(graphs), annotations.flatten(0, 1), torch.tensor(np.array(walks))


def trained(graphs, annotations, targets, **shape):
    with seeded(0):
        network = GGSNN(annotations=1, size=12, kinds=2, rounds=2, **shape)
        descend([torch.optim.Adam(network.parameters(), 2e-2)], lambda: network.loss(graphs, annotations, targets), 80)
    return network


def test_a_batch_gives_what_its_graphs_give_alone():
    graphs = [Graphs.single(3, [(0, 1), (1, 2)], [0, 1]), Graphs.single(1, []), Graphs.single(2, [(1, 0)], 1, 0.5)]
    with seeded(0):
        network, annotations = GGNN(8, kinds=2, rounds=3), torch.randn(6, 2)
    alone = [network(graph, part) for graph, part in zip(graphs, annotations.split([3, 1, 2]), strict=True)]
    torch.testing.assert_close(network(Graphs.join(graphs), annotations), torch.cat(alone))


def test_loops_and_repeats_are_dropped():
    edges = np.array([(0, 1), (0, 1), (2, 2), (2, 1)])
    assert simple_edges(edges, 3, directed=True).tolist() == [[0, 1], [2, 1]]
    assert simple_edges(edges, 3, directed=False).tolist() == [[1, 0], [0, 1], [2, 1], [1, 2]]


def test_a_sequence_follows_the_right_kind_of_edge_on_new_graphs():
    random = np.random.default_rng(0)
    (graphs, annotations, walks), test = rings(random, 40), rings(random, 100)
    network = trained(graphs, annotations, walks[:, 0, 1:5])
    assert torch.equal(network(*test[:2], steps=4).argmax(2), test[2][:, 0, 1:5])


def test_the_readout_tells_whether_a_graph_has_a_mark():
    random = np.random.default_rng(0)
    (graphs, annotations, _), test = rings(random, 40), rings(random, 40)
    marked = torch.arange(40)[:, None] % 2
    network = trained(graphs, annotations * marked[graphs.owners], marked, classes=2)
    assert torch.equal(network(test[0], test[1] * marked[graphs.owners], steps=1).argmax(2), marked)


@pytest.mark.parametrize("name", ["abacus", "cuda:99", "meta", ""])
def test_a_missing_device_is_named(name):
    with pytest.raises(InputError, match=f"device '{name}'"):
        find_device(name)
