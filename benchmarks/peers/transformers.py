"""Tune and test RecTools' SASRec or HSTU on current histories, or only time SASRec's training.

OMP_NUM_THREADS=1 python -m benchmarks.peers.transformers DATA_FOLDER
OMP_NUM_THREADS=1 python -m benchmarks.peers.transformers DATA_FOLDER --sets ml-100k --time-only --epochs 100
"""

import logging
import time
import warnings
from copy import deepcopy
from functools import partial

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import seed_everything
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import HSTUModel, SASRecModel
from rectools.models.nn.item_net import IdEmbeddingsItemNet
from rectools.models.nn.transformers.base import TransformerModelBase
from rectools.models.nn.transformers.lightning import TransformerLightningModule
from rectools.models.nn.transformers.torch_backbone import TransformerBackboneBase
from rectools.models.rank import Distance
from torch.nn.functional import normalize

from .protocol import SEED, Log, Scorer, Settings, Trial, argument_parser, report, search, validate

MODELS = {"sasrec": SASRecModel, "hstu": HSTUModel}
GRID = {"session_max_len": (20, 10, 50), "dropout_rate": (0.2, 0.4), "lr": (0.003, 0.001), "n_factors": (64, 128)}
TEMPERATURE = 0.05  # of HSTU's cosines, as in its paper
EPOCHS_PER_CHECK = 2
PATIENCE = 2  # checks without a gain before training stops


def logits(network: TransformerBackboneBase, states: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
    if network.similarity_module.distance == Distance.COSINE:
        return normalize(states) @ normalize(items).T / TEMPERATURE
    return states @ items.T


class UnpaddedSoftmax(TransformerLightningModule):
    """RecTools' full softmax loss, computed only where there is a target: the same value in much less time."""

    def training_step(self, batch: dict[str, torch.Tensor], batch_idx: int) -> torch.Tensor:
        items = self.torch_model.item_model.get_all_embeddings()
        has_target = batch["y"] != 0
        states = self.torch_model.encode_sessions(batch, items)[has_target]
        return torch.nn.functional.cross_entropy(logits(self.torch_model, states, items), batch["y"][has_target])


def training_events(log: Log) -> pd.DataFrame:
    # A position is added in nanoseconds, so that events which share a time keep their order.
    times = pd.to_datetime(log.times[log.train], unit="s") + pd.to_timedelta(log.train, unit="ns")
    columns = {Columns.User: log.users[log.train], Columns.Item: log.items[log.train]}
    return pd.DataFrame(columns | {Columns.Datetime: times, Columns.Weight: 1.0})


def windows(events: pd.DataFrame, length: int) -> pd.DataFrame:
    """Cut histories into users of `length` + 1 events that overlap by one: RecTools drops all but a user's last."""
    ages = events.groupby(Columns.User).cumcount(ascending=False)
    shared = (ages > 0) & (ages % length == 0)
    cut = pd.concat([events.assign(window=ages // length), events.assign(window=ages // length - 1)[shared]])
    cut[Columns.User] = cut.groupby([Columns.User, "window"]).ngroup().to_numpy()
    return cut.drop(columns="window").reset_index(drop=True)


def snapshot(model: TransformerModelBase, item_count: int) -> Scorer:
    """A scorer that keeps the model's present weights."""
    known = model.data_preparator.get_known_items_sorted_internal_ids()
    tokens = np.zeros(item_count, dtype=np.int64)
    tokens[model.data_preparator.item_id_map.convert_to_external(known).astype(int)] = known
    return partial(score, deepcopy(model.torch_model).eval(), tokens, model.session_max_len)


@torch.inference_mode()
def score(
    network: TransformerBackboneBase,
    tokens: np.ndarray,
    length: int,
    histories: list[np.ndarray],
    moments: list[np.ndarray],
) -> np.ndarray:
    """`tokens` maps item codes to the network's own, with 0, the padding, for an item that it does not know."""
    sessions = np.zeros((len(histories), length), dtype=np.int64)
    clocks = np.zeros((len(histories), length + 1), dtype=np.int64)  # for HSTU
    for session, clock, history, times in zip(sessions, clocks, histories, moments, strict=True):
        known = np.flatnonzero(tokens[history])[-length:]
        session[length - len(known) :] = tokens[history[known]]
        clock[:] = np.pad(times[np.append(known, -1)], (length - len(known), 0), "edge")
    items = network.item_model.get_all_embeddings()
    batch = {"x": torch.from_numpy(sessions), "unix_ts": torch.from_numpy(clocks)}
    states = network.encode_sessions(batch, items)[:, -1]
    return np.where(tokens > 0, logits(network, states, items[tokens]).numpy(), -np.inf)


def train(name: str, log: Log, epochs: int, settings: Settings) -> Trial:
    """Train for up to `epochs`, and return the model as it was when it did best on the tuning events."""
    seed_everything(SEED, verbose=False)
    dataset = Dataset.construct(windows(training_events(log), settings["session_max_len"]))
    model = MODELS[name](
        **settings,
        n_blocks=2,
        n_heads=2,
        batch_size=64,
        item_net_block_types=(IdEmbeddingsItemNet,),
        lightning_module_type=UnpaddedSoftmax,
    )
    best = None
    for done in range(0, epochs, EPOCHS_PER_CHECK):
        step = min(EPOCHS_PER_CHECK, epochs - done)
        model.fit_partial(dataset, min_epochs=step, max_epochs=step)
        trial = validate(log, settings | {"epochs": done + step}, snapshot(model, log.trained_items))
        if best is None or trial.mrr > best.mrr:
            best = trial
        elif done + step - best.settings["epochs"] >= PATIENCE * EPOCHS_PER_CHECK:
            break
    return best


def time_training(log: Log, epochs: int) -> None:
    """Print the CPU time of unmodified RecTools on the first 80%: 2 blocks, 64 factors, full softmax, else defaults."""
    seed_everything(SEED, verbose=False)
    dataset = Dataset.construct(training_events(log))
    model = SASRecModel(n_blocks=2, n_factors=64, loss="softmax", epochs=epochs)
    start = time.process_time()
    model.fit(dataset)
    seconds = time.process_time() - start
    print(f"{log.name} timing: {seconds:.1f} CPU s for {epochs} epochs, {seconds / epochs:.2f} an epoch", flush=True)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--model", choices=MODELS, default="sasrec")
    parser.add_argument("--epochs", type=int, default=100, help="the most to train for; all are run when timing")
    parser.add_argument("--time-only", action="store_true", help="time unmodified RecTools, and measure no accuracy")
    for setting, values in GRID.items():
        parser.add_argument(f"--{setting.replace('_', '-')}", nargs="+", type=type(values[0]), default=values)
    arguments = parser.parse_args()
    if arguments.epochs < 1:
        parser.error("--epochs must be at least 1")
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="pytorch_lightning|pydantic|rectools")
    grid = {setting: getattr(arguments, setting) for setting in GRID}
    for name in arguments.sets:
        log = Log(arguments.folder, name)
        if arguments.time_only:
            time_training(log, arguments.epochs)
        else:
            report(log, search(grid, partial(train, arguments.model, log, arguments.epochs)))


if __name__ == "__main__":
    main()
