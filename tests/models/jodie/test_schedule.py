import numpy as np
import pytest

from nextedge.models.jodie.schedule import in_fours


@pytest.mark.parametrize(("events", "nodes"), [(1, 1), (50, 1), (3_000, 3), (3_000, 40), (20_000, 100_000)])
def test_each_event_is_in_one_group_which_is_later_than_its_nodes_earlier_ones(events, nodes):
    users, items = np.random.default_rng(0).integers(nodes, size=(2, events), dtype=np.int32)
    placed = [(event, number) for number, group in enumerate(in_fours(users, items)) for event in set(group)]
    assert [event for event, _ in sorted(placed)] == list(range(events))
    last = {}
    for event, number in sorted(placed):
        for node in ("user", users[event]), ("item", items[event]):
            assert number > last.get(node, -1)
            last[node] = number


def test_baskets_that_follow_each_other_share_groups():
    users, items = np.arange(40, dtype=np.int32).repeat(10), np.arange(400, dtype=np.int32)
    assert len(in_fours(users, items)) == 100
