import networkx as nx
import numpy as np
import pytest
import torch

from nextedge.models.graphnets.nodes.spread import contact_graph, fill_in, fit_dynamics, forecast

NODES = 2000
GRAPH = contact_graph(np.array(nx.gnm_random_graph(NODES, 4 * NODES, seed=0).edges), NODES)


def independent(contacts):
    return 1 - 0.9**contacts


def simulate(infection, seeds=0.03):
    """SIR, as states 0, 1 and 2, with a fifth of the infected recovering each step."""
    random = np.random.default_rng(0)
    states = [(random.random(NODES) < seeds).astype(int)]
    for _ in range(14):
        contacts = np.bincount(GRAPH.receivers, states[-1][GRAPH.senders.numpy()] == 1, NODES)
        states.append(states[-1] + (random.random(NODES) < np.choose(states[-1], [infection(contacts), 0.2, 0])))
    return np.array(states)


def chance_in_a_star(dynamics, infected):
    star = contact_graph(np.array(nx.star_graph(8).edges), 9)
    return dynamics(star, torch.eye(3)[[0] + [1] * infected + [0] * (8 - infected)])[0, 1].item()


OUTBREAK = simulate(independent)


def test_the_chance_of_infection_carries_to_another_graph_and_into_the_forecast():
    dynamics = fit_dynamics(GRAPH, [OUTBREAK[:9]], 3)
    assert [chance_in_a_star(dynamics, k) for k in range(4)] == pytest.approx(independent(np.arange(4)), abs=0.03)
    future = forecast(dynamics, GRAPH, fill_in(dynamics, GRAPH, OUTBREAK[:9])[-1], 6)
    assert future.chances[-1].sum(0) == pytest.approx(np.bincount(OUTBREAK[-1]), abs=0.04 * NODES)
    assert (future.totals.sum(2) == NODES).all()


def test_spread_that_needs_two_contacts_is_learned_too():
    dynamics = fit_dynamics(GRAPH, [simulate(lambda contacts: 0.4 * (contacts >= 2), seeds=0.1)], 3)
    assert chance_in_a_star(dynamics, 1) < 0.1
    assert chance_in_a_star(dynamics, 3) == pytest.approx(0.4, abs=0.08)


def test_gaps_are_filled_in_and_do_not_bias_the_dynamics():
    hidden = np.random.default_rng(1).random(OUTBREAK.shape) < 0.5
    hidden[5] = True
    seen = np.where(hidden, -1, OUTBREAK)
    dynamics = fit_dynamics(GRAPH, [seen], 3)
    chances = fill_in(dynamics, GRAPH, seen)
    assert chance_in_a_star(dynamics, 2) == pytest.approx(independent(2), abs=0.03)
    assert np.mean((chances.argmax(2) == OUTBREAK)[hidden]) > 0.85
    np.testing.assert_array_equal(chances[~hidden], np.eye(3)[OUTBREAK[~hidden]])
