"""Filling a store with the shop's history, and keeping its customers busy."""

import json
import time
import urllib.request
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from ...storage.log import records
from ...storage.log.store import Store
from .shop import ShopEvent, catalogue

_SECONDS_APART = 20.0
_PER_SECOND = 20


_NEW = "Willow"  # a brand that has just been listed
_HOME = {"kind": "for-you", "max_per": {"category": 3}, "boost": [{"attributes": {"brand": "Cedar"}, "by": 2}]}


def fill(store: Store, touches: Iterator[ShopEvent], events: int, seed: int) -> None:
    """A history that ends now, a catalogue with some new items, and the scenario `home`."""
    times = time.time() - _SECONDS_APART * np.arange(events, 0, -1)
    for part in np.array_split(times, events // 10_000 + 1):
        users, items, types, orders = map(list, zip(*islice(touches, len(part)), strict=True))
        store.append(
            records.encode(records.Events(users, items, part, types=types, orders=[order or "" for order in orders]))
        )
    store.append(records.encode(records.Items(catalogue(seed))))
    store.append(records.encode(records.Items(catalogue(seed, [_NEW])[::4], at=time.time())))
    store.append(records.encode(records.SetScenario("home", json.dumps({"name": "home", **_HOME}).encode())))


def keep_flowing(url: str, key: str | None, touches: Iterator[ShopEvent]) -> None:
    """Post events and ask for predictions, as an app would, for as long as the process lives."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    while True:
        events = [touch._asdict() for touch in islice(touches, _PER_SECOND // 4)]
        calls = {"/v1/events": json.dumps(events).encode(), f"/v1/predict?user={events[-1]['user']}": None}
        with suppress(OSError):  # the server is starting or stopping
            for path, body in calls.items():
                opener.open(urllib.request.Request(url + path, body, headers), timeout=60).close()
        time.sleep(0.25)
