"""A list for every user of a store, made on all cores."""

import gc
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np

from ...models.progress import Progress
from ...models.recommending.lists import Recommender
from ...models.state.state import State
from ...storage.compute.arrays import Floats, Ints
from ...storage.log.store import PATIENCE, Store
from ..engine import recovery
from ..engine.plans import Plan
from ..engine.requests.scenarios import RecommendBody
from ..engine.slots import fill_slot
from ..engine.warmup import compile_kernels

_USERS = 512  # in one task
_work: tuple[Recommender, Plan, int]  # which a worker has from the process that it was forked from


class UserLists(NamedTuple):
    """A row for each place of each list."""

    users: Ints
    items: Ints
    ranks: Ints
    scores: Floats


def state_of(store: Store, snapshots: Path | None) -> State:
    """As a server would have it now."""
    with store.lease("history", PATIENCE):
        return recovery.restore(store, snapshots) or recovery.replay(store)


def recommend_to_all(recommender: Recommender, plan: Plan, size: int, progress: Progress) -> UserLists:
    """In the order of the users' rows. The workers share the state's memory with this process."""
    global _work
    _work, state = (recommender, plan, size), recommender.ranker.state
    users = np.flatnonzero(state.signals.by_user.spans["length"]).astype(np.int32)
    tasks, parts = np.array_split(users, len(users) // _USERS + 1), []
    compile_kernels()
    gc.freeze()
    with ProcessPoolExecutor(
        min(int(numba.config.NUMBA_NUM_THREADS), len(tasks)), multiprocessing.get_context("fork")
    ) as workers:
        for part in workers.map(_lists_of, tasks):
            parts.append(part)
            progress("Recommending", len(parts) / len(tasks))
    return UserLists._make(map(np.concatenate, zip(*parts, strict=True)))


def _lists_of(users: Ints) -> UserLists:
    recommender, plan, size = _work
    asked, rows = RecommendBody.model_validate({"k": size}), []
    for user in users.tolist():
        asked.user = recommender.ranker.state.graph.users.names[user]
        entries, _ = fill_slot(recommender, plan, asked, None, frozenset())
        rows += [(user, entry.item, rank, entry.score) for rank, entry in enumerate(entries, 1)]
    *numbers, scores = np.reshape(rows, (-1, 4)).T
    return UserLists._make([*(column.astype(np.int32) for column in numbers), scores.astype(np.float32)])
