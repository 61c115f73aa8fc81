"""What an event says of its item: the role of its type, and for a rating, whether its value is a low one."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

Role = Literal["target", "context", "negative", "ignored", "impression"]
TARGET, CONTEXT, NEGATIVE, IGNORED, IMPRESSION = range(5)
"""The roles as kernels know them."""

BROWSING, PURCHASE, RATING, OTHER = range(4)
"""What a type's name says of having its item. In a store with no purchases, any other type stands for one."""

NEVER = -math.inf
"""The `negative_below` of a type whose values say nothing of liking."""

_LOW_SHARE = 0.4  # of a rating scale


class Meaning(NamedTuple):
    role: Role = "target"
    negative_below: float = NEVER  # an event with a lower value is negative, whatever the role

    def code(self, value: float | None = None) -> int:
        """The role of an event with this value, as kernels know it."""
        return NEGATIVE if value is not None and value < self.negative_below else get_args(Role).index(self.role)


def threshold(low: float, high: float) -> float:
    """The `negative_below` for ratings from `low` to `high`: the bottom two fifths of the scale are negative."""
    return round(low + _LOW_SHARE * (high - low), 6)


def _plain(name: str) -> str:
    """Without case, punctuation or a plural's s."""
    letters = "".join(filter(str.isalnum, name.casefold()))
    return letters.removesuffix("s") or name


# Each usual type's meaning, and then its other names in shops, analytics tools and Segment's specifications.
_USUAL: dict[str, tuple[Meaning, str]] = {
    "view": (Meaning(), "viewed, product viewed, viewed product, view item, product view, detail view"),
    "click": (Meaning(), "clicked, product clicked, clicked product, select item"),
    "add to cart": (Meaning(), "added to cart, product added, added product, cart add, add cart, add to basket"),
    "add to wishlist": (Meaning(), "added to wishlist, product added to wishlist, wishlist"),
    "purchase": (Meaning(), "purchased, order completed, completed order, placed order, buy, bought, transaction"),
    "rating": (
        Meaning("target", threshold(1, 5)),
        "rate, rated, stars, star rating, overall, review, reviewed, product reviewed, product rated",
    ),
    "dislike": (Meaning("negative"), "disliked, thumbs down, thumb down, downvote, downvoted, not interested"),
    "refund": (Meaning("negative"), "refunded, order refunded, refunded order, product refunded, chargeback"),
    "return": (Meaning("negative"), "returned, order returned, product returned, item returned, product return"),
    "cancellation": (Meaning("negative"), "order cancelled, order canceled, cancel order, cancelled, canceled"),
    "remove from cart": (
        Meaning("negative"),
        "removed from cart, product removed, removed product, cart remove, cart removal, remove cart, "
        "remove from basket",
    ),
    "impression": (Meaning("impression"), "product impression, item impression, view item list, shown"),
    # These name items that the user did not choose just then.
    "remove from wishlist": (Meaning("ignored"), "removed from wishlist, product removed from wishlist"),
    "product list viewed": (Meaning("ignored"), "product list filtered, products searched"),
    "promotion viewed": (Meaning("ignored"), "view promotion"),
    "cart viewed": (Meaning("ignored"), "view cart, cart shared"),
    "checkout started": (Meaning("ignored"), "begin checkout, order updated"),
    "ad": (Meaning("ignored"), "video ad started, video ad playing, video ad completed"),
    "heartbeat": (Meaning("ignored"), "video content playing"),
}
_CANONICAL = {_plain(other): name for name, (_, others) in _USUAL.items() for other in (name, *others.split(", "))}


def canonical(name: str) -> str:
    """One name for all the ways to write a type: `Purchase`, `purchases` and `Order Completed` are `purchase`."""
    plain = _plain(name)
    return _CANONICAL.get(plain, plain)


def intent_of(name: str) -> int:
    browsing = dict.fromkeys(("view", "click", "add to cart", "add to wishlist"), BROWSING)
    return (browsing | {"purchase": PURCHASE, "rating": RATING}).get(canonical(name), OTHER)


@dataclass
class Meanings:
    """What a store's event types mean. What is declared comes first, then what imports showed, then what is usual."""

    roles: dict[str, Role] = field(default_factory=lambda: {"dislike": "negative"})
    negative_below: dict[str, float] = field(default_factory=dict)
    imported_below: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._roles = _with_plain_names(self.roles)
        self._below = _with_plain_names(self.imported_below | self.negative_below)

    def of(self, name: str) -> Meaning:
        """A declaration also covers the other spellings of its name, unless they have their own."""
        plain, (usual, _) = _plain(name), _USUAL.get(canonical(name), (Meaning(), ""))
        role = self._roles.get(name) or self._roles.get(plain, usual.role)
        return Meaning(role, self._below.get(name, self._below.get(plain, usual.negative_below)))

    def updated(
        self,
        roles: dict[str, Role] | None = None,
        negative_below: dict[str, float] | None = None,
        imported_below: dict[str, float] | None = None,
    ) -> Meanings:
        return Meanings(
            self.roles | (roles or {}),
            self.negative_below | (negative_below or {}),
            self.imported_below | (imported_below or {}),
        )


def _with_plain_names[Value](by_name: dict[str, Value]) -> dict[str, Value]:
    return {_plain(name): value for name, value in by_name.items()} | by_name
