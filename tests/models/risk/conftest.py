import numpy as np
import pytest
from streams import START, ledger_of

from nextedge.models.risk.features import DAY


def _visits(users=1_500, days=40, seed=0):
    """Each user visits about daily, and leaves for good after each visit with a chance of 0.1."""
    random, rows = np.random.default_rng(seed), []
    for user in range(users):
        times = random.uniform(0, days) + random.exponential(1, random.geometric(0.1)).cumsum()
        rows += [(START + DAY * time, user, random.integers(30)) for time in times[times < days]]
    times, users, items = zip(*sorted(rows), strict=True)
    return np.array(users), np.array(items), np.array(times)


@pytest.fixture(scope="session")
def visits():
    return _visits()


@pytest.fixture
def ledger(visits):
    """An event on item 0 has a label with a chance of 0.5, and any other with 0.005. No label is 0."""
    users, items, times = visits
    changed = np.random.default_rng(1).random(len(users)) < np.where(items == 0, 0.5, 0.005)
    return ledger_of(users, items, times, labels=np.where(changed, 1, -1).astype(np.int8))
