"""Evaluating on a file: with models trained for the purpose, or with a store's live version."""

from collections.abc import Iterable
from contextlib import closing
from itertools import batched
from typing import Any

import msgspec
import numpy as np

from ...models.evaluation import papers
from ...models.evaluation.stream import cuts
from ...models.graphnets.history.kinds import TrainingConfiguration
from ...models.progress import Progress
from ...models.state.version import Version
from ...storage.artifacts.registry import Registry
from ...storage.compute.arrays import Mask
from ...storage.errors import InputError
from ...storage.feedback import Role
from ...storage.files.events import EventFile
from ...storage.ledger.ledger import Ledger
from ...storage.ledger.replay import settings_of
from ...storage.log.locations import open_store
from ...storage.log.records import Item, Items
from .importing import parts_of
lazy from ...models.training.pipeline import train


def ledger_of(file: EventFile, roles: dict[str, Role], items: Iterable[Item] = ()) -> Ledger:
    ledger = Ledger()
    ledger.graph.set_meanings(ledger.graph.meanings.updated(roles, imported_below=file.ratings.negative_below))
    ledger.graph.set_feature_length(file.feature_length)
    for part in parts_of(file.whole):
        ledger.enter(part)
    for some in batched(items, 4_096, strict=False):  # less their stock, which is today's, and not as it was then
        ledger.enter(Items([msgspec.structs.replace(item, available=None, hidden=None) for item in some]))
    return ledger


def trained_versions(
    ledger: Ledger, networks: TrainingConfiguration, seed: int, progress: Progress
) -> dict[str, Version]:
    """The full model, and the same ranker trained without embeddings."""
    stop = cuts(ledger.graph.size, False)[0]
    full = _trained(ledger, stop, networks, seed, progress)
    ablated = train(
        ledger, stop, None, embeddings=False, seed=seed, progress=lambda stage, done: progress(f"{stage}, alone", done)
    )
    return {"full": full, "no_embeddings": ablated.version}


def _trained(ledger: Ledger, stop: int, networks: TrainingConfiguration, seed: int, progress: Progress) -> Version:
    version = train(ledger, stop, None, networks=networks, seed=seed, progress=progress).version
    if networks.encoder and networks.encoder not in version.extras:
        raise InputError("--encoder: it needs a user with at least two events")
    return version


def by_paper(
    split: papers.Split, k: int, networks: TrainingConfiguration, seed: int, progress: Progress
) -> dict[str, Any]:
    if not split.asked:
        raise InputError("--protocol: it leaves no event of this file to test on")
    return papers.measure(split, _trained(split.ledger, split.trained, networks, seed, progress), k, progress)


def tested_by_split(file: EventFile) -> Mask:
    """Which events are for the test, in a file whose `split` column was read as their type."""
    graph = ledger_of(file, {}).graph
    if not (rows := graph.find_types("test")):
        raise InputError(f"column {file.mapping['type']!r}: no event has the value 'test'")
    return np.isin(graph.edges.type[: graph.size], rows)


def stored_version(location: str, ledger: Ledger, validation: bool) -> dict[str, Version]:
    """The store's live version. The ledger takes on the store's event types."""
    with closing(open_store(location, create=False)) as store:
        stored = settings_of(store)
        if stored.version is None:
            raise InputError("store: it has no trained version")
        version = Version.from_tensors(Registry(store).load(stored.version))
    if version.until > ledger.graph.edges.time[cuts(ledger.graph.size, validation)[1]]:
        raise InputError(f"store: {stored.version} was trained on events later than those it would be tested on")
    ledger.graph.set_meanings(stored.graph.meanings.updated(imported_below=ledger.graph.meanings.imported_below))
    return {"full": version}
