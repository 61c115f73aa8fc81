"""Which visitors may be merged into a user."""

from ..errors import ConflictError, InputError
from .graph import Graph

MOST_VISITORS = 100  # of one user

# What broken tracking code sends for everybody.
_PLACEHOLDERS = {"", "undefined", "null", "none", "nil", "nan", "anonymous", "guest", "unknown", "[object object]"}


def is_placeholder(name: str) -> bool:
    return name.strip().strip("\"'").lower() in _PLACEHOLDERS


def check_merge(graph: Graph, visitor: str, user: str) -> bool:
    """Whether a merge would change anything. Raises if it is not allowed."""
    for field, name in (("visitor", visitor), ("user", user)):
        if is_placeholder(name):
            raise InputError(
                f"{field}: {name.strip()!r} is a placeholder that many people share, so merging would fuse them"
            )
    source, target = graph.users.find(visitor), graph.find_user(user)
    if visitor == user or graph.find_user(visitor) == target >= 0:
        return False
    if source in graph.merged_into:
        raise ConflictError("visitor: it has already been merged into another user")
    if 1 + len(graph.visitors.get(source, ())) + len(graph.visitors.get(target, ())) > MOST_VISITORS:
        raise ConflictError(f"user: it would have over {MOST_VISITORS} visitors, which is the limit")
    return True
