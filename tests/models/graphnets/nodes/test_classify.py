import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_dense_adj, to_undirected

from nextedge.models.graphnets.nodes.classify import ClassifierOptions, classify
from nextedge.models.graphnets.nodes.neighbours import Neighbours

NODES = 300
EDGES = np.array(nx.planted_partition_graph(3, NODES // 3, 0.12, 0.004, seed=0).edges)
TRUTH = np.arange(NODES) // 100
LABELS = np.where(np.arange(NODES) % 100 < 10, TRUTH, -1)
NOISY = (np.eye(3)[TRUTH] + np.random.default_rng(0).normal(size=(NODES, 3))).astype(np.float32)


@pytest.mark.parametrize("batch_edges", [50_000, 500], ids=["whole", "sampled"])
@pytest.mark.parametrize("model", ["gcn", "gat"])
def test_noisy_features_and_the_graph_give_the_communities(model, batch_edges):
    assert np.mean(NOISY.argmax(1) == TRUTH) < 0.7
    result = classify(
        EDGES, LABELS, 1000 * NOISY + 5000, training=ClassifierOptions(model, 40, batch_edges=batch_edges)
    )
    assert np.mean(result.labels == TRUTH) > 0.93


def test_two_labels_and_no_features_split_the_karate_club():
    club = nx.karate_club_graph()
    truth = np.array([club.nodes[node]["club"] == "Officer" for node in club])
    result = classify(np.array(club.edges), np.array([0, *[-1] * 32, 1, -1]))
    assert np.mean(result.labels[:34] == truth) > 0.9
    assert result.confidence[34] == pytest.approx(0.5)  # it has no edges
    assert result.check is None


def test_labels_that_mean_nothing_get_a_poor_check_and_low_confidence():
    labels = np.where(np.arange(NODES) % 3 > 0, np.random.default_rng(0).integers(3, size=NODES), -1)
    result = classify(EDGES, labels, training=ClassifierOptions(steps=40))
    assert result.check.accuracy < 0.55
    assert result.confidence[labels < 0].mean() < 0.5


def test_a_whole_hop_has_the_weights_of_a_gcn():
    hop = Neighbours(EDGES, NODES, directed=False).hop(np.arange(NODES))
    edges, weights = gcn_norm(to_undirected(torch.tensor(EDGES.T)))
    torch.testing.assert_close(to_dense_adj(hop.edges, edge_attr=hop.weights), to_dense_adj(edges, edge_attr=weights))


def test_a_sample_of_a_hub_is_small_and_weighs_as_much_as_the_whole():
    star = Neighbours(np.array(nx.star_graph(1000).edges), 1001, directed=False)
    sample, whole = star.hop(np.array([0]), fanout=10), star.hop(np.array([0]))
    assert len(sample.nodes) == 11
    torch.testing.assert_close(sample.weights.sum(), whole.weights.sum())
