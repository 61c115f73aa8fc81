"""A stream of bytes as pieces of text that end with a line."""

import codecs
import io
from collections.abc import Iterator
from typing import IO

from .. import limits
from ..errors import InputError

PIECE = 4 * 2**20  # bytes read at a time
ADVICE = "name its encoding with --encoding, such as cp1252, latin-1 or utf-16"


def pieces(stream: IO[bytes], encoding: str) -> Iterator[str]:
    """Every line ends in a line feed, whatever ended it in the file."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    rest, line, ended = "", 1, False
    while not ended:
        data = stream.read(PIECE)
        ended = not data
        try:
            text = rest + decoder.decode(data, ended)
        except UnicodeError as error:
            line += error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
            raise InputError(f"line {line}: not {encoding.upper()} text; {ADVICE}") from None
        if line == 1:
            text = text.removeprefix("\ufeff")
        if ended and text:
            text += "\n"
        whole = text.rfind("\n") + 1
        if (text.find("\n") if whole else len(text)) > limits.LINE_LENGTH:
            raise InputError(f"line {line}: longer than {limits.LINE_LENGTH:,} characters, which is the limit")
        text, rest = text[:whole], text[whole:]
        if text:
            yield text
            line += text.count("\n")


def check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except LookupError, UnicodeError:
        raise InputError(f"--encoding: {encoding!r} is not the name of a text encoding") from None
