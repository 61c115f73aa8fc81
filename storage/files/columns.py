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
    rating: str | None = None
    order: str | None = None
    quantity: str | None = None
    visitor: str | None = None


BY_USUAL_NAMES = Columns()
JODIE_FEATURES = "comma_separated_list_of_features"

_ITEM_IDS = (
    "item item_id product_id movie_id article_id content_id video_id track_id song_id book_id business_id "
    "stock_code sku asin parent_asin iid i"
)
_VISITORS = "user_pseudo_id anonymous_id visitor_id visitor full_visitor_id domain_userid cookie_id"

# Best first. Names match whatever their case and punctuation.
USUAL_NAMES = {
    "user": "user user_id customer_id customer visitor_id visitor uid u member_id account_id client_id household_id "
    f"reviewer_id distinct_id {_VISITORS} device_id session_id session",
    "visitor": f"{_VISITORS} device_id",
    "item": f"{_ITEM_IDS} product movie lineitem_sku products_id items_id",
    "item list": "items item_ids product_ids products skus content_ids",
    "catalogue item": f"{_ITEM_IDS} id handle product movie",
    "time": "timestamp ts event_time event_timestamp datetime time unix_time unix_review_time timestamp_ms created_at "
    "occurred_at transaction_timestamp invoice_date order_date event_date date t_dat t date_created "
    "transaction_date purchase_date transaction_time order_time",
    "type": "event_type event event_name feedback_type behavior_type interaction_type action type",
    "value": "value event_value weight",
    "rating": "rating overall stars star_rating",
    "quantity": "quantity qty product_qty item_quantity lineitem_quantity quantity_ordered qty_ordered units",
    "order": "order order_id order_number order_no invoice invoice_no invoice_id invoice_number "
    "basket_id basket transaction_id",
    "label": "label state_label",
    # A bare `id` is often a row number. Taken as an event's id, it would make a second file look like duplicates.
    "id": "event_id message_id insert_id",
    "features": f"features {JODIE_FEATURES}",
    "source": "source source_id src from from_id from_node_id sender node_1 head u",
    "target": "target target_id dst destination to to_id to_node_id recipient receiver node_2 tail v i",
    "title": "title name product_name product_title item_name movie_title",
    "available": "available is_available in_stock is_in_stock availability stock_status",
    "sold out": "out_of_stock sold_out unavailable",
    "shown": "status product_status published is_published active is_active enabled is_enabled visible is_visible "
    "visibility visibility_in_catalog catalog_visibility product_online",
    "hidden": "hidden is_hidden deleted is_deleted archived is_archived draft is_draft discontinued is_discontinued "
    "disabled is_disabled",
    "hidden since": "deleted_at deleted_on date_deleted archived_at archived_on disabled_at",
    "embedding": "embedding embeddings",
    "tags": "tags",
    "attributes": "attributes",
    "property": "property attribute property_name attribute_name key field",
    "property value": "value property_value attribute_value",
}
_CATEGORIES = re.compile(
    r"(main|sub|parent|primary|root|top|item|product|googleproduct|fbproduct)?(sub)?(categor(y|ies)|genres?)"
    r"(l|level|lvl)?\d*(name|path|tree|id|code)?|tags|class|department|producttype|breadcrumbs?"
)
_BY_LAST_NAME = "user", "visitor", "item", "rating", "quantity", "order"


def plain(name: str) -> str:
    """Without case, punctuation, or a prefix or suffix such as Google's `g:` and RecBole's `:token`."""
    return re.sub(r"[\W_]", "", name.removeprefix("g:").partition(":")[0]).casefold()


_RANKS = {field: list(map(plain, names.split())) for field, names in USUAL_NAMES.items()}
_ALL = {name for names in _RANKS.values() for name in names}


def usual_columns(names: Iterable[str], field: str) -> list[str]:
    """The names that usually hold `field`, best first. For some fields, `items.item_id` counts as `item_id`."""
    usual = _RANKS[field]
    ranks: dict[str, float] = {}
    for name in names:
        if plain(name) in usual:
            ranks[name] = usual.index(plain(name))
        elif field in _BY_LAST_NAME and len(last := plain(name.rpartition(".")[2])) > 1 and last in usual:
            ranks[name] = usual.index(last) + 0.5
    return sorted(ranks, key=ranks.__getitem__)


def names_categories(name: str) -> bool:
    return bool(_CATEGORIES.fullmatch(plain(name)))


def is_usual(name: str) -> bool:
    return plain(name) in _ALL or names_categories(name)


def names_ids(name: str) -> bool:
    return plain(name).endswith("id") or any(usual_columns([name], field) for field in ("user", "item", "order"))


def find_column(names: Sequence[str], field: str, chosen: str | None = None) -> str | None:
    """The column that the user chose for `field`, or else the one with the most usual name."""
    if chosen == "":
        return None
    if chosen in names:
        return chosen
    found = usual_columns(names, field) if chosen is None else [n for n in names if plain(n) == plain(chosen)]
    if len(found) > 1 and plain(found[0]) == plain(found[1]):
        raise InputError(f"both {found[0]!r} and {found[1]!r} could be the {field} column: choose or rename one")
    if chosen is not None and not found:
        raise InputError(f"there is no column {chosen!r} among {_listed(names)}")
    return found[0] if found else None


def missing_column(names: Sequence[str], field: str) -> InputError:
    return InputError(f"cannot tell which of {_listed(names)} is the {field}: name it with --{field}-column")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + (", ..." if len(names) > 20 else "")
