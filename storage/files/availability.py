"""The columns of a catalogue that say whether an item is in stock, and whether it is hidden whatever its stock."""

import polars as pl

from .cells import Cells, stated
from .columns import plain, usual_columns
from .table import Table

_YES, _NO = "true t yes y on", "false f no n off"
_SHOWN = (
    "instock preorder backorder onbackorder presale limitedavailability limited lowstock onlineonly available "
    "availablefororder active published publish live enabled visible unlisted catalog search catalogsearch"
)
_HIDDEN = (
    "outofstock notinstock soldout discontinued unavailable notavailable instoreonly draft archived inactive "
    "unpublished hidden private disabled deleted trash pending notvisibleindividually"
)
_ANSWERS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_STATES = dict.fromkeys(_SHOWN.split(), True) | dict.fromkeys(_HIDDEN.split(), False)
_NO_DATE = r"(?i)^(0+|false|000[01]-.*)$"  # what databases write in place of null


def is_stock(column: str) -> bool:
    return _named(column, "available", "sold out")


def is_flag(table: Table, column: str) -> bool:
    """A name such as `status` or `published` may mean something else, so its content must agree."""
    if _named(column, "available", "hidden since"):
        return True
    sample = table.sample(column)
    if not (len(sample) and _named(column, "shown", "hidden", "sold out")):
        return False
    if plain(column) == "productonline":
        return True
    digits = "status" not in column.lower()  # a status of 0 may be any state
    understood = _words(sample, _ANSWERS | _STATES).is_not_null() | (sample.str.contains(r"^(-?1|0)(\.0)?$") & digits)
    return bool(understood.sum() > len(sample) / 2)


def read_flags(cells: Cells, column: str) -> pl.Series:
    """Whether each row's item is available as far as this column goes; null where it does not say."""
    text = stated(cells.frame[column])
    if _named(column, "hidden since"):
        undated = text.str.contains(_NO_DATE)
        return undated.set(undated, None)
    numbers = text.cast(pl.Float64, strict=False)
    positive = numbers == 1 if plain(column) == "productonline" else numbers > 0  # Magento's 2 is "disabled"
    answers = _words(text, _ANSWERS).fill_null(positive)
    flags = _words(text, _STATES).fill_null(~answers if _named(column, "hidden", "sold out") else answers)
    unknown = flags.is_null() & text.is_not_null()
    cells.refuse(unknown, "available", column, "must be true or false, or a usual word such as in_stock or draft")
    return flags


def _named(column: str, *fields: str) -> bool:
    return any(usual_columns([column], field) for field in fields)


def _words(text: pl.Series, meanings: dict[str, bool]) -> pl.Series:
    letters = text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"^https?://schema\.org/|[\W_]", "")
    return letters.replace_strict(meanings, default=None, return_dtype=pl.Boolean)
