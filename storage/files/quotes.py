"""Tells the quotes that enclose a field from those that are only text, so that no row is swallowed by a stray one."""

import re

from ..errors import InputError

_DOUBLED = re.compile(r'"((?:[^"]++|"")*+)"')
_ESCAPED = re.compile(r'"((?:[^"\\]++|\\.)*+)"', re.DOTALL)


class Quoting:
    """Rewrites the text of one file to the quoting of RFC 4180."""

    def __init__(self, separator: str, width: int) -> None:
        self.separator, self.width = separator, width
        self.strays = 0  # rows with a quote that seemed to open a field, and was kept as text
        ends = re.escape(separator) + r"\n"
        self._sound = re.compile(rf'(?:[^"]++|(?<![^{ends}])"(?:[^"\n]++|"")*+(?<!\\)"(?=[{ends}]))*+')
        self._field = re.compile(rf"[^{ends}]*")
        self._closing = re.compile(rf" *?(?=[{ends}])")

    def rewrite(self, text: str, line: int, last: bool) -> tuple[str, str]:
        """The whole rows of `text`, which starts at `line`, and the start of a row that goes on in the next piece."""
        done: list[str] = []
        checked = -1
        position, row, kept = 0, 0, (0, "")  # where the present row starts, in `text` and in `done`
        while (quote := _end(self._sound, text, position)) < len(text):
            if above := text.rfind("\n", position, quote) + 1:
                row, kept = above, (len(done), text[position:above])
            start = max(row, position, text.rfind(self.separator, position, quote) + 1)
            opens = not text[start:quote].strip(" ")
            if opens and not last and _goes_on(text, quote):
                return "".join(done[: kept[0]]) + kept[1], text[row:]
            if opens and (found := self._enclosed(text, row, quote)):
                content, end = found
            else:
                end = _end(self._field, text, quote)
                content = text[start:end].replace('"', '""')
                if opens and not _DOUBLED.match(text, quote, end) and row != checked:
                    self._check_stray(text, checked := row, line)
            done += text[position:start], f'"{content}"'
            position = end
        return "".join([*done, text[position:]]), ""

    def _enclosed(self, text: str, row: int, quote: int) -> tuple[str, int] | None:
        """The content of the field that this quote opens, with its quotes doubled, and where the field ends."""
        doubled = _DOUBLED.match(text, quote)
        doubtful = not doubled or doubled[1].endswith("\\") or "\n" in doubled[1]  # as in "7\", oak" and "7\""
        for style in (_ESCAPED, _DOUBLED) if doubtful else (_DOUBLED, _ESCAPED):
            found = style.match(text, quote)
            if found and (style is _DOUBLED or '\\"' in found[1]) and (end := self._closing.match(text, found.end())):
                if "\n" in found[1] and self._are_rows(text[row : text.index("\n", found.end())]):
                    return None
                content = found[1]
                if style is _ESCAPED:
                    content = re.sub(r'\\(["\\])', r"\1", content).replace('"', '""')
                return content, end.end()
        return None

    def _are_rows(self, text: str) -> bool:
        """Whether each line is a full row. Prose can have the right number of commas, but not a column of numbers."""
        rows = [line.split(self.separator) for line in text.split("\n") if line]
        return all(len(row) == self.width for row in rows) and (
            self.separator == "\t"
            or any(all(cell[:1].isdigit() for cell in column) for column in zip(*rows, strict=True))
        )

    def _check_stray(self, text: str, row: int, line: int) -> None:
        """A quote that is never closed is text only in a row that is whole without it."""
        self.strays += 1
        if text.count(self.separator, row, text.index("\n", row)) + 1 < self.width:
            line += text.count("\n", 0, row)
            raise InputError(f"line {line}: a quoted field is not closed properly")


def _goes_on(text: str, quote: int) -> bool:
    """Whether the field that this quote opens may end after the text does."""
    doubled = _DOUBLED.match(text, quote)
    return not doubled or (doubled[1].endswith("\\") and not _ESCAPED.match(text, quote))


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
