"""Which column of a file holds which field: the user's choice, or else a usual name."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..errors import InputError


@dataclass(frozen=True)
class Columns:
    """Column names, or numbers from 1 in a file with no header. None looks for a usual name; "" reads no column."""

    user: str | None = None
    item: str | None = None
    time: str | None = None
    type: str | None = None
    value: str | None = None
    label: str | None = None
    id: str | None = None
    features: Sequence[str] | None = None
    time_format: str | None = None


BY_USUAL_NAMES = Columns()
JODIE_FEATURES = "comma_separated_list_of_features"

_ITEM_IDS = (
    "item item_id product_id movie_id article_id content_id video_id track_id song_id book_id business_id "
    "stock_code sku asin parent_asin iid i"
)

# Best first. Names match whatever their case and punctuation.
USUAL_NAMES = {
    "user": "user user_id customer_id customer visitor_id visitor uid u member_id account_id client_id household_id "
    "reviewer_id distinct_id anonymous_id session_id session",
    "item": f"{_ITEM_IDS} product movie",
    "catalogue item": f"{_ITEM_IDS} id product movie",
    "time": "timestamp ts event_time event_timestamp datetime time unix_time unix_review_time timestamp_ms created_at "
    "occurred_at transaction_timestamp invoice_date order_date event_date date t_dat t",
    "type": "event_type event event_name feedback_type behavior_type interaction_type action type",
    "value": "value event_value rating weight",
    "label": "label state_label",
    # A bare `id` is often a row number. Taken as an event's id, it would make a second file look like duplicates.
    "id": "event_id message_id insert_id",
    "features": f"features {JODIE_FEATURES}",
    "source": "source source_id src from from_id from_node_id sender node_1 head u",
    "target": "target target_id dst destination to to_id to_node_id recipient receiver node_2 tail v i",
    "title": "title name product_name product_title item_name movie_title",
    "available": "available is_available in_stock availability",
    "attributes": "attributes",
    "categories": "categories category genres genre tags class department product_category category_id category_code",
}


def usual_columns(names: Iterable[str], field: str) -> list[str]:
    """The names that usually hold `field`, best first."""
    usual = [_plain(name) for name in USUAL_NAMES[field].split()]
    return sorted((name for name in names if _plain(name) in usual), key=lambda name: usual.index(_plain(name)))


def find_column(names: Sequence[str], field: str, chosen: str | None = None) -> str | None:
    """The column that the user chose for `field`, or else the one with the most usual name."""
    if chosen == "":
        return None
    if chosen in names:
        return chosen
    found = usual_columns(names, field) if chosen is None else [n for n in names if _plain(n) == _plain(chosen)]
    if len(found) > 1 and _plain(found[0]) == _plain(found[1]):
        raise InputError(f"both {found[0]!r} and {found[1]!r} could be the {field} column: choose or rename one")
    if chosen is not None and not found:
        raise InputError(f"there is no column {chosen!r} among {_listed(names)}")
    return found[0] if found else None


def missing_column(names: Sequence[str], field: str) -> InputError:
    return InputError(f"cannot tell which of {_listed(names)} is the {field}: name it with --{field}-column")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + (", ..." if len(names) > 20 else "")


def _plain(name: str) -> str:
    """Without case, punctuation, or a suffix such as RecBole's `:token`."""
    return re.sub(r"[\W_]", "", name.partition(":")[0]).casefold()
