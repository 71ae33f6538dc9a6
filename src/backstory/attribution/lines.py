"""Lines as a formatter leaves them: their keys, in which layout and quoting play no part."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate

OPENING = 10
"""Two runs of lines that are wrapped differently still begin with the same this many bytes."""

_LAYOUT = b" \t\r\f\v'\",;()\\"


def keys_of(text: str) -> list[bytes]:
    """One for each line. An empty pair of brackets is a call, which no formatter adds."""
    data = text.encode(errors="replace").replace(b"()", b"\0")
    if b"0x" in data:
        data = re.sub(rb"0x\w+", lambda number: number[0].lower(), data)
    return data.translate(None, _LAYOUT).split(b"\n")


class Lines:
    """Only lines with a key are counted. `rows` gives the place of each among all the lines."""

    def __init__(self, texts: list[str]) -> None:
        self.texts = texts
        keys = keys_of("\n".join(texts))
        self.rows = [row for row, key in enumerate(keys) if key]
        self.keys = list(filter(None, keys))
        self.stream = b"".join(self.keys)
        self.starts = [0, *accumulate(map(len, self.keys))]

    def text(self, line: int) -> str:
        return self.texts[self.rows[line]]

    def opening(self, line: int) -> bytes:
        return self.stream[self.starts[line] : self.starts[line] + OPENING]

    @cached_property
    def by_key(self) -> dict[bytes, list[int]]:
        return _places(self.keys)

    @cached_property
    def by_opening(self) -> dict[bytes, list[int]]:
        return _places([self.stream[start : start + OPENING] for start in self.starts[:-1]])


class Hunk(Lines):
    """A stretch of a file as an edit left it."""

    def __init__(self, rows: list[str]) -> None:
        kept = [row for row in rows if row[:1] in "+ "]
        super().__init__([row[1:] for row in kept])
        self.added = [row[:1] == "+" for row in kept]

    def adds(self, line: int) -> bool:
        return self.added[self.rows[line]]

    def padding(self, line: int, step: int) -> list[str]:
        """The added lines with no key, such as blank ones, that come next in one direction."""
        row, found = self.rows[line] + step, []
        stop = self.rows[line + step] if 0 <= line + step < len(self.rows) else None
        while 0 <= row < len(self.texts) and row != stop:
            if self.added[row]:
                found.append(self.texts[row].strip())
            row += step
        return found


def hunks_in(text: str) -> Iterator[Hunk]:
    """Those that add something."""
    for piece in f"\n{text}".split("\n@@"):
        if "\n+" in piece:
            yield Hunk(piece.split("\n")[1:])


def _places(values: list[bytes]) -> dict[bytes, list[int]]:
    places: dict[bytes, list[int]] = {}
    for place, value in enumerate(values):
        places.setdefault(value, []).append(place)
    return places


def spans(numbers: Iterable[int], texts: Sequence[str]) -> list[tuple[int, int]]:
    """Ascending line numbers as first and last pairs, which blank lines do not divide."""
    found: list[tuple[int, int]] = []
    for number in numbers:
        between = range(found[-1][1], number - 1) if found else ()
        is_divided = between and any(row >= len(texts) or texts[row].strip() for row in between)
        joins = found and not is_divided
        found.append((found.pop()[0] if joins else number, number))
    return found
