"""Sampling a list without replacement, so that items other than the likeliest get seen."""

import numpy as np

from .desk import CANDIDATES
from .network import Network
from .ranker import Query, Ranker, Ranking


def explore(
    ranker: Ranker, query: Query, count: int, temperature: float, random: np.random.Generator, network: Network | None
) -> Ranking:
    """Gumbel top-k over the candidates: the same as drawing one by one, by probability ^ (1 / temperature)."""
    ranking = ranker.rank(query, max(count, CANDIDATES), network)
    logits = np.log(np.maximum(ranking.scores.astype(np.float64), 1e-300))
    order = (-logits - temperature * random.gumbel(size=len(logits))).argsort(kind="stable")[:count]
    return Ranking._make(column[order] for column in ranking)
