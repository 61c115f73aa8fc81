"""One method for each thing that an app asks of a server."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Self, Unpack, cast

from .connection import Connection, NextedgeError
from .shapes import (
    Declaration,
    Edge,
    Event,
    Id,
    Ingested,
    Item,
    Kind,
    ListOptions,
    Metadata,
    Options,
    PastEvent,
    Predicted,
    Problem,
    Recommendation,
    Role,
    Rules,
    Scored,
    ScoredUser,
    SlotOptions,
    Time,
)

_MOST_USERS, _MOST_RESULTS = 1_000, 100_000  # in one request


class Client:
    """Threads may share one. Writes return the log's offset, which a read on another server takes as `min_offset`."""

    def __init__(
        self, url: str, key: str | None = None, *, timeout: float = 30, retries: int = 5, batch_size: int = 1_000
    ) -> None:
        if batch_size < 1:
            raise ValueError("batch_size must be at least 1")
        self._connection, self.batch_size = Connection(url, key, timeout, retries), batch_size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def request(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        """Call any route, and return its JSON."""
        return self._connection.request(method, path, body, query)

    def track(self, **event: Unpack[Event]) -> Ingested:
        """Store one event now."""
        return self.send([event])

    def send(self, events: Iterable[Event], *, skip_bad: bool = False) -> Ingested:
        """Store events, a batch at a time. A bad row stops its batch and those after it, unless `skip_bad`."""
        total = Ingested(accepted=0, duplicates=0, clamped=0, offset=0, rejected=[])
        on_error = "skip" if skip_bad else "reject"
        for reply in self._in_batches("/v1/events", map(stamped, events), on_error=on_error):
            for count in ("accepted", "duplicates", "clamped"):
                total[count] += reply[count]
            total["offset"] = reply["offset"]
            total["rejected"] += reply["rejected"]
        return total

    def upsert_items(self, items: Iterable[Item]) -> int:
        """A field left out stays as it was."""
        return max((int(reply["offset"]) for reply in self._in_batches("/v1/items", items)), default=0)

    def patch_items(self, items: Iterable[Item]) -> int:
        """As `upsert_items`, but attributes merge by name, and None removes one."""
        return max((int(reply["offset"]) for reply in self._in_batches("/v1/items", items, "PATCH")), default=0)

    def set_available(self, item: Id, available: bool) -> int:
        return self.upsert_items([{"item": item, "available": available}])

    def item(self, item: Id) -> Metadata:
        return cast(Metadata, self.request("GET", "/v1/items", item=item))

    def delete_item(self, item: Id) -> int:
        return int(self.request("DELETE", "/v1/items", item=item)["offset"])

    def set_event_types(self, roles: Mapping[str, Role | Declaration]) -> int:
        return int(self.request("PUT", "/v1/event-types", {"types": dict(roles)})["offset"])

    def merge(self, visitor: Id, user: Id) -> int:
        """At login: the visitor's history becomes the user's."""
        return int(self.request("POST", "/v1/users/merge", {"visitor": visitor, "user": user})["offset"])

    def undo_merge(self, visitor: Id) -> int:
        return int(self.request("DELETE", "/v1/users/merge", visitor=visitor)["offset"])

    def delete_events(
        self,
        *,
        user: Id | None = None,
        item: Id | None = None,
        type: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
    ) -> int:
        """Those of a user, an item or both that meet all conditions. Returns how many there were."""
        reply = self.request("DELETE", "/v1/events", user=user, item=item, type=type, since=since, until=until)
        return int(reply["deleted"])

    def erase_user(self, user: Id) -> int:
        return int(self.request("DELETE", "/v1/users", user=user)["offset"])

    def export_user(self, user: Id) -> dict[str, Any]:
        """All that is held about one person."""
        return cast(dict[str, Any], self.request("GET", "/v1/users/export", user=user))

    def recommend(self, scenario: str = "for-you", **options: Unpack[SlotOptions]) -> Recommendation:
        """A list for a slot on a page. Pass its `cursor` back for the next page."""
        return cast(Recommendation, self.request("POST", "/v1/recommend", {"scenario": scenario, **_as_body(options)}))

    def put_scenario(self, name: str, kind: Kind | None = None, **rules: Unpack[Rules]) -> list[str]:
        """Returns a warning for each rule that can have no effect now."""
        reply = self.request("PUT", "/v1/scenarios", {"name": name, "kind": kind, **_as_body(rules)})
        return cast(list[str], reply.get("warnings", []))

    def scenarios(self) -> list[dict[str, Any]]:
        return cast(list[dict[str, Any]], self.request("GET", "/v1/scenarios")["scenarios"])

    def delete_scenario(self, name: str) -> int:
        return int(self.request("DELETE", "/v1/scenarios", name=name)["offset"])

    def audience(self, item: Id, k: int = 10) -> list[ScoredUser]:
        """The users likeliest to want an item."""
        return cast(list[ScoredUser], self.request("GET", "/v1/audience", item=item, k=k)["users"])

    def predict(
        self, user: Id | None = None, *, history: Sequence[Id | PastEvent] | None = None, **options: Unpack[Options]
    ) -> list[Predicted]:
        """For a user, for an anonymous history (oldest first), or for a user followed by a history."""
        body = {"user": user, "history": history, **options}
        return cast(list[Predicted], self.request("POST", "/v1/predict", body)["items"])

    def predict_many(self, users: Iterable[Id], **options: Unpack[Options]) -> dict[str, list[Predicted]]:
        each = max(1, options.get("k", 10) + options.get("skip", 0))
        return {
            result["user"]: result["items"]
            for _, batch in _batches(users, max(1, min(_MOST_USERS, _MOST_RESULTS // each)))
            for result in self.request("POST", "/v1/predict/batch", {"users": batch, **options})["results"]
        }

    def trending(self, **options: Unpack[ListOptions]) -> list[Predicted]:
        return cast(list[Predicted], self.request("GET", "/v1/trending", **_as_query(options))["items"])

    def similar(self, item: Id, **options: Unpack[ListOptions]) -> list[Scored]:
        return cast(list[Scored], self.request("GET", "/v1/similar", item=item, **_as_query(options))["items"])

    def neighbors(
        self, *, user: Id | None = None, item: Id | None = None, since: Time | None = None, until: Time | None = None
    ) -> Iterator[Edge]:
        """A user's or an item's events, newest first. Pages are fetched as they are needed."""
        query: dict[str, Any] = {"user": user, "item": item, "since": since, "until": until, "limit": 1_000}
        while True:
            page = self.request("GET", "/v1/neighbors", **query)
            yield from page["edges"]
            if page["cursor"] is None:
                return
            query["cursor"] = page["cursor"]

    def status(self) -> dict[str, Any]:
        return cast(dict[str, Any], self.request("GET", "/v1/status"))

    def _in_batches(self, path: str, rows: Iterable[Any], method: str = "POST", **query: str) -> Iterator[Any]:
        """Each batch's reply. Problems are numbered by their row in the whole of `rows`."""
        for start, batch in _batches(rows, self.batch_size):
            try:
                reply = self.request(method, path, batch, **query)
            except NextedgeError as error:
                if start:
                    error.errors = _shifted(error.errors, start)
                    error.args = (f"in the batch from row {start}, before which all is stored: {error}",)
                raise
            yield reply | {"rejected": _shifted(reply.get("rejected", []), start)}


def stamped(event: Event) -> Event:
    """With an id and a time, so that however often and late it is sent, it counts once and at its own time."""
    event = event.copy()
    if event.get("id") is None:
        event["id"] = os.urandom(16).hex()
    if event.get("timestamp") is None:
        event["timestamp"] = time.time()
    return event


def _batches(rows: Iterable[Any], size: int) -> Iterator[tuple[int, list[Any]]]:
    remaining, start = iter(rows), 0
    while batch := list(islice(remaining, size)):
        yield start, batch
        start += size


def _shifted(problems: list[Problem], start: int) -> list[Problem]:
    return [each if each["row"] is None else {**each, "row": each["row"] + start} for each in problems]


def _as_body(options: Mapping[str, object]) -> dict[str, object]:
    return {name.removesuffix("_"): value for name, value in options.items()}


def _as_query(options: ListOptions) -> dict[str, Any]:
    query: dict[str, Any] = dict(options)
    query["category"] = query.pop("categories", None)
    query["attribute"] = [
        f"{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, wanted in query.pop("attributes", {}).items()
        for value in (wanted if isinstance(wanted, list) else [wanted])
    ]
    return query
