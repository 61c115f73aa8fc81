"""Numbers as people write them: `1,299.50`, `1.299,50`, `$9.50` and `9.50 USD`."""

import polars as pl

from .table import Counts, Table

_CODES = (
    "USD|EUR|GBP|JPY|CNY|RMB|INR|CAD|AUD|NZD|CHF|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|UAH|TRY|BRL|MXN|ARS|CLP|COP|ZAR|NGN|"
    "EGP|AED|SAR|ILS|KRW|HKD|TWD|SGD|MYR|THB|IDR|PHP|VND|PKR"
)
_CURRENCY = rf"[A-Z]{{0,2}}\p{{Sc}}|{_CODES}|kr\.?|zł|Kč|Rs\.?"
_SPACES = "'’\u00a0\u202f"
_WITH_POINT = rf"^-?(\d+|[1-9]\d{{0,2}}((,\d\d)*(,\d{{3}})+|([{_SPACES}]\d{{3}})+| \d{{3}}))(\.\d+)?$"
_WITH_COMMA = rf"^-?(\d+|[1-9]\d{{0,2}}((\.\d{{3}})+|([{_SPACES}]\d{{3}})+| \d{{3}}))(,\d+)?$"
EITHER_WAY = r"^-?[1-9]\d{0,2}[.,]\d{3}$"


def as_numbers(table: Table, column: str, text: pl.Series) -> pl.Series:
    """Float64, null where a cell is no number. The whole column decides whether `1,250` has decimals."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count() and not (
        text.str.contains(".", literal=True).any() and text.str.contains(EITHER_WAY).any()
    ):
        return numbers
    text = bare(text)
    point = _read(text, _WITH_POINT, ".").fill_null(text.cast(pl.Float64, strict=False))
    comma = _read(text, _WITH_COMMA, ",")
    either = text.str.contains(EITHER_WAY).fill_null(False)
    if not either.any():
        return point.fill_null(comma)
    marks = table.tally(column, _decimal_marks, text_only=True)
    if marks[","] and not marks["."]:
        return comma.fill_null(point)
    # Those who write decimal commas do not put commas between fields.
    if not marks[","] and (marks["."] or table.separator in (",", None)):
        return point.fill_null(comma)
    # They put semicolons there, and may group thousands with a point.
    doubtful = either if table.separator == ";" and not marks["."] else either & text.str.contains(",", literal=True)
    return point.fill_null(comma).set(doubtful, None)


def bare(text: pl.Series) -> pl.Series:
    """Without a currency and spaces around it, in ASCII digits, and with an accountant's `(5.00)` as `-5.00`."""
    text = text.str.strip_chars().str.replace_many(list("０１２３４５６７８９．，−"), list("0123456789.,-"))
    text = text.str.replace(r"^\((.*\d[.,]\d\d)\)$|^(.*\d[.,]\d\d)-$", "-${1}${2}")
    text = text.str.replace(rf"^(-?)(?:{_CURRENCY})\s*([-\d])", "${1}${2}")
    return text.str.replace(rf"(\d)\s*(?:{_CURRENCY})$", "${1}")


def are_amounts(text: pl.Series) -> pl.Series:
    """Which cells are numbers, and no codes: those have leading zeros, or more digits than a float keeps."""
    text = bare(text)
    numbers = text.str.contains(rf"{_WITH_POINT}|{_WITH_COMMA}|^-?\d(\.\d+)?[eE][-+]\d\d?$")
    return numbers & ~text.str.contains(r"^-?(0\d|\d{16})|^\d+(\.\d{3}){3}$")  # the last is an IP address


def _read(text: pl.Series, pattern: str, mark: str) -> pl.Series:
    digits = text.set(~text.str.contains(pattern), None).str.replace_all(rf"[^-\d{mark}]", "")
    return digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _decimal_marks(cells: pl.Series) -> Counts:
    """How many cells read only with a decimal point, and only with a decimal comma."""
    text = bare(cells.str.replace(r"\s+\pL+$", ""))
    point, comma = text.str.contains(_WITH_POINT), text.str.contains(_WITH_COMMA)
    return {".": (point & ~comma).sum(), ",": (comma & ~point).sum()}
