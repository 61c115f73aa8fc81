"""The routes, a module for each topic."""

from . import (
    atlas,
    catalogue,
    classes,
    deletions,
    event_types,
    events,
    labels,
    neighbors,
    operations,
    predictions,
    risk,
    search,
    segment,
    sequences,
    traffic,
    users,
    vectors,
    versions,
)

# In the order of the API reference.
ROUTERS = [
    events.router,
    deletions.router,
    event_types.router,
    predictions.router,
    sequences.router,
    classes.router,
    risk.router,
    labels.router,
    vectors.router,
    neighbors.router,
    catalogue.router,
    users.router,
    segment.router,
    versions.router,
    operations.router,
    traffic.router,
    search.router,
    atlas.router,
]
