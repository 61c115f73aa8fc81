"""From an item's title, categories, attributes and embedding to weighted terms. A term is a 32-bit hash."""

import html
import re
import unicodedata
from functools import cache, lru_cache
from itertools import islice

import numpy as np
from xxhash import xxh32_intdigest

from ...storage import limits
from ...storage.catalogue.terms import category_keys
from ...storage.compute.arrays import Floats
from ...storage.log.records import Item
from ...storage.timestamps import iso_seconds

TERMS = 96  # of one item, at most
CATEGORY = 1 << 31  # set in the terms that stand for a whole category
_TITLE, _CATEGORY, _CATEGORY_WORD, _VALUE, _TEXT, _DIRECTION = 1.0, 1.2, 0.5, 0.6, 0.45, 1.0  # weights
_STEM = 6  # letters. Cutting words there joins their forms in most languages
_LONGEST_VALUE, _READ = 24, 600  # characters. A longer value is read as a text, and only so far
_DIRECTIONS, _NEAREST = 2_048, 32
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai to Hangul
_SEPARATORS = r"\x00-/:-@\[-`{-\xbf\xd7\u060c\u061b\u061f\u0964\u0965\u2000-\u2bff\u3000-\u303f"
_WORD = re.compile(f"([{_UNSPACED}]+)|([^{_UNSPACED}{_SEPARATORS}]+)")
_DROPPED = re.compile(r"<[^<>]*>|https?://\S+|['’\u0300-\u036f]")  # markup, addresses, apostrophes and accents
_COMMON = """about an and are as at be by for from get gets has have he her his how if in into is it its me my no not of
on or our out she so that the their this to up was we what when who with you your"""
_STOP_WORDS = frozenset(_COMMON.split())  # short titles have too few of them for their frequency to tell


def terms_of(item: Item) -> dict[int, float]:
    """The most telling kinds come first, and all are cut at `TERMS`."""
    terms = dict.fromkeys(_words(item.title or "")[: TERMS // 3], _TITLE)
    for category in item.categories or ():
        terms = terms | _category_terms(category) | terms
    if item.embedding:
        terms = dict(islice(terms.items(), TERMS - _NEAREST)) | dict.fromkeys(_directions(item.embedding), _DIRECTION)
    values = [
        (name, entry)
        for name, value in (item.attributes or {}).items()
        for entry in (value if isinstance(value, list) else (value,))
        if isinstance(entry, str)
    ]
    for name, text in sorted(values, key=lambda pair: len(pair[1]) > _LONGEST_VALUE):
        if len(terms) >= TERMS:
            break
        if len(text) > _LONGEST_VALUE:
            terms = terms | dict.fromkeys(_words(text[:_READ]), _TEXT) | terms
        elif iso_seconds(text) is None:
            terms[_term(f"{name}={text.casefold()}")] = _VALUE
    return dict(islice(terms.items(), TERMS))


@lru_cache(4_096)
def _category_terms(category: str) -> dict[int, float]:
    whole = dict.fromkeys((key % CATEGORY | CATEGORY for key in category_keys(category)), _CATEGORY)
    return whole | dict.fromkeys(_words(category), _CATEGORY_WORD)


def _words(text: str) -> list[int]:
    """Stems, or in a script that has no spaces, pairs of characters."""
    text = _DROPPED.sub("", unicodedata.normalize("NFKD", html.unescape(text).casefold().replace(">", "> ")))
    found, runs = [], _WORD.findall(unicodedata.normalize("NFC", text))
    for run, word in [each for each in runs if each[1] not in _STOP_WORDS] or runs:
        if run:
            found += [run[start : start + 2] for start in range(max(1, len(run) - 1))]
        elif len(word) > 1:
            found.append(word.removesuffix("s")[:_STEM] if word.isalpha() else word)
    return list(map(_term, found))


def _term(text: str) -> int:
    return xxh32_intdigest(text.encode()) % CATEGORY or 1


def unit_vector(embedding: bytes) -> Floats:
    vector = np.frombuffer(embedding, "<f4").astype(np.float64)
    return (vector / max(float(np.linalg.norm(vector)), 1e-300)).astype(np.float32)


def _directions(embedding: bytes) -> list[int]:
    """Of some fixed random directions, the nearest. Like vectors share many (Dasgupta, Stevens and Navlakha, 2017)."""
    if not (vector := unit_vector(embedding)).any():
        return []
    nearest = np.argpartition(vector @ _random_directions()[: len(vector)], -_NEAREST)[-_NEAREST:]
    return [_term(f"{len(vector)} {direction}") for direction in sorted(nearest.tolist())]


@cache
def _random_directions() -> Floats:
    return np.random.default_rng(0).standard_normal((limits.EMBEDDING, _DIRECTIONS), np.float32)
