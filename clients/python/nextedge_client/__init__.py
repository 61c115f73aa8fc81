"""A typed client for a nextedge server."""

from .batcher import Batcher
from .client import Client
from .connection import NextedgeError
from .shapes import Edge, Event, Ingested, Item, Options, PastEvent, Predicted, Problem, Recommendation, Rules, Scored

__all__ = [
    "Batcher",
    "Client",
    "Edge",
    "Event",
    "Ingested",
    "Item",
    "NextedgeError",
    "Options",
    "PastEvent",
    "Predicted",
    "Problem",
    "Recommendation",
    "Rules",
    "Scored",
]
