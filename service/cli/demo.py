"""`nextedge demo`."""

import signal
import sys
import threading
from contextlib import closing
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from .console import out, progress_bars
from .options import PortOption
lazy from ...storage.log.locations import open_store
lazy from .. import server
lazy from ..demo import running, shop
lazy from ..engine.warmup import compile_kernels
lazy from ..jobs.training import run_training
lazy from ..settings import load_settings

_TOUR = """
The shop is open, and its customers are sending events. Ctrl-C stops it and deletes its data.

  curl{key} '{url}/v1/predict?user=customer-1&k=3&explain=true'
  curl{key} '{url}/v1/events' -H 'Content-Type: application/json' -d '{{"user": "me", "item": "cedar-tent"}}'
  curl{key} '{url}/v1/recommend?user=me&k=3'
  curl{key} '{url}/v1/recommend?scenario=similar&items=cedar-tent&k=3'
  curl{key} '{url}/v1/recommend?scenario=together&items=cedar-tent&k=3'
  curl{key} '{url}/v1/recommend?scenario=buy-again&user=customer-1&k=3'
  curl{key} '{url}/v1/recommend?scenario=new&user=me&k=3'
  curl{key} '{url}/v1/scenarios?name=home'
  curl{key} '{url}/v1/recommend?scenario=home&user=customer-1'
  curl{key} '{url}/v1/recommend' -d '{{"user": "me", "goal": "purchase", "not": {{"categories": ["Desk"]}}}}'
  curl{key} '{url}/v1/audience?item=willow-tent&k=3'
  curl{key} '{url}/v1/users/export?user=me'

Dashboard: {url}/
"""


def demo(
    port: PortOption = None,
    events: Annotated[int, typer.Option(min=1, max=10_000_000, help="The length of the shop's history.")] = 30_000,
    seed: int = 0,
) -> None:
    """Make up a shop, train on its history, and serve it while its customers keep sending events."""

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the folder is deleted
    with TemporaryDirectory(prefix="nextedge-demo-") as folder:
        settings = load_settings(store=folder, snapshots=folder, port=port, log_level="warning", churn_days=0.5)
        touches = shop.with_orders(shop.touches(seed), seed)
        with server.listening(settings) as listener:
            with closing(open_store(folder)) as store, progress_bars() as progress:
                progress("Compiling", 0.0)
                compile_kernels()
                running.fill(store, touches, events, seed)
                job = run_training(store, settings, progress)
            url, key = server.url_of(listener), settings.api_key and settings.api_key.get_secret_value()
            out.print(f"Training {job.state}: {job.message}.")
            out.print(_TOUR.format(url=url, key=' -H "Authorization: Bearer $NEXTEDGE_API_KEY"' if key else ""))
            threading.Thread(target=running.keep_flowing, args=(url, key, touches), daemon=True).start()
            server.serve(settings, listener)
