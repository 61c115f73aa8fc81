"""The columns of a catalogue that say whether an item may be shown."""

import polars as pl

from .cells import NO_VALUE, Cells, as_text
from .columns import usual_columns
from .table import Table

_YES, _NO = "true t yes y on", "false f no n off"
_SHOWN = (
    "instock preorder backorder onbackorder presale limitedavailability limited lowstock onlineonly available "
    "availablefororder active published publish live enabled visible unlisted"
)
_HIDDEN = (
    "outofstock notinstock soldout discontinued unavailable notavailable instoreonly draft archived inactive "
    "unpublished hidden private disabled deleted trash pending"
)
_ANSWERS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_STATES = dict.fromkeys(_SHOWN.split(), True) | dict.fromkeys(_HIDDEN.split(), False)


def is_flag(table: Table, column: str) -> bool:
    """A name such as `status` or `published` may mean something else, so its content must agree."""
    if usual_columns([column], "available"):
        return True
    sample = table.sample(column)
    if not (len(sample) and (usual_columns([column], "shown") or usual_columns([column], "hidden"))):
        return False
    digits = "status" not in column.lower()  # a status of 0 may be any state
    understood = _words(sample, _ANSWERS | _STATES).is_not_null() | (sample.str.contains(r"^(-?1|0)(\.0)?$") & digits)
    return bool(understood.sum() > len(sample) / 2)


def read_flags(cells: Cells, column: str) -> pl.Series:
    """Whether each row's item is available as far as this column goes; null where it does not say."""
    text = as_text(cells.frame[column]).str.strip_chars()
    text = text.set(text.is_in(NO_VALUE), None)
    answers = _words(text, _ANSWERS).fill_null(text.cast(pl.Float64, strict=False) > 0)
    flags = _words(text, _STATES).fill_null(~answers if usual_columns([column], "hidden") else answers)
    unknown = flags.is_null() & text.is_not_null()
    cells.refuse(unknown, "available", column, "must be true or false, or a usual word such as in_stock or draft")
    return flags


def _words(text: pl.Series, meanings: dict[str, bool]) -> pl.Series:
    plain = text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"^https?://schema\.org/|[\W_]", "")
    return plain.replace_strict(meanings, default=None, return_dtype=pl.Boolean)
