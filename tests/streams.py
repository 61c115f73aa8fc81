"""Seeded streams of events with known structure."""

from itertools import islice

import numpy as np

from nextedge.service.demo.shop import touches
from nextedge.storage.ledger.ledger import Ledger
from nextedge.storage.log.records import Events

START = 1_700_000_000


def shop_events(count, seed=0):
    """The demo's shop, as the API takes it."""
    events = enumerate(islice(touches(seed), count))
    return [
        {"user": user, "item": item, "type": kind, "timestamp": START + 20 * n} for n, (user, item, kind, _) in events
    ]


def write_csv(path, events):
    path.write_text("\n".join([",".join(events[0]), *(",".join(map(str, event.values())) for event in events)]) + "\n")
    return path


def ledger_of(users, items, times=None, **columns):
    times = START + 10.0 * np.arange(len(users)) if times is None else np.array(times, np.float64)
    ledger = Ledger()
    if "features" in columns:
        ledger.graph.set_feature_length(columns["features"].shape[1])
    ledger.enter(Events([f"u{user}" for user in users], [f"i{item}" for item in items], times, **columns))
    return ledger
