"""Tune and test `implicit`'s ALS, with the user folded in from their current history at each request.

OMP_NUM_THREADS=1 python -m benchmarks.peers.als DATA_FOLDER
"""

from functools import cache, partial
from math import inf

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

from .protocol import SEED, Log, Settings, Trial, argument_parser, report, search, validate

GRID = {
    "history_half_life": (3, 0.25, 0.5, 1, 10, 30, inf),  # in the user's own events
    "regularization": (10, 0.1, 1, 3, 30, 100),
    "alpha": (10, 0.3, 1, 3, 30, 100, 300),
    "training_half_life": (inf, 0.3, 0.1),  # as a share of the training events
    "factors": (64, 32, 128, 256),
}
# After this many half-lives an event weighs 0.1% of the newest, and only slows the fold-in.
HALF_LIVES_KEPT = 10


def confidences(rows: np.ndarray, items: np.ndarray, weights: np.ndarray, item_count: int) -> csr_matrix:
    """Sum the weights of each (row, item) pair, damped so that one much-repeated item does not drown the rest."""
    return csr_matrix((weights, (rows, items)), shape=(rows.max() + 1, item_count), dtype=np.float32).log1p()


def fit(log: Log, training_half_life: float, **settings: float) -> AlternatingLeastSquares:
    ages = 1 - log.train / len(log.train)
    weights = 0.5 ** (ages / training_half_life)
    model = AlternatingLeastSquares(**settings, num_threads=1, random_state=SEED)
    model.fit(confidences(log.users[log.train], log.items[log.train], weights, log.trained_items), show_progress=False)
    return model


def score(
    model: AlternatingLeastSquares, half_life: float, histories: list[np.ndarray], _moments: list[np.ndarray]
) -> np.ndarray:
    rows = np.repeat(np.arange(len(histories)), [len(history) for history in histories])
    ages = np.concatenate([np.arange(len(history))[::-1] for history in histories]) / half_life
    kept = ages <= HALF_LIVES_KEPT
    weighted = confidences(rows[kept], np.concatenate(histories)[kept], 0.5 ** ages[kept], len(model.item_factors))
    return model.recalculate_user(np.arange(len(histories)), weighted) @ model.item_factors.T


def tune(log: Log) -> Trial:
    fit_once = cache(partial(fit, log))

    def attempt(settings: Settings) -> Trial:
        training = dict(settings)
        half_life = training.pop("history_half_life")
        return validate(log, settings, partial(score, fit_once(**training), half_life))

    return search(GRID, attempt, passes=2)


def main() -> None:
    arguments = argument_parser(__doc__).parse_args()
    for name in arguments.sets:
        log = Log(arguments.folder, name)
        report(log, tune(log))


if __name__ == "__main__":
    main()
