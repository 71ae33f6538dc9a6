"""Turning others' text into lines. It is never parsed as markup, or sent to a terminal raw."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console
from rich.text import Text

from backstory.model.display import inert
from backstory.tui.palette import colour_of

# No more than this is laid out at once, however long a text or a line is.
PIECE_CHARACTERS, PIECE_LINES = 3000, 40

_CONSOLE = Console()
_PIECE = re.compile(rf"(?:[^\n]*\n){{1,{PIECE_LINES}}}")
_LIST_ITEM = re.compile(r" {0,12}(?:[-*] |\d{1,3}\. )?")

Part = str | tuple[str, str]


class Block(NamedTuple):
    """A piece of a document, which is drawn only when it is scrolled to."""

    draw: Callable[[int], Sequence[Text]]
    text: str = ""
    anchor: str = ""
    """The event that it shows."""


def line(*parts: Part, style: str = "") -> Text:
    """One line, from strings and (string, style) pairs."""
    made = Text(style=style)
    for part in parts:
        text, own = (part, None) if isinstance(part, str) else part
        made.append(flat(text), own)
    return made


def flat(text: str) -> str:
    return inert(text[:PIECE_CHARACTERS]).replace("\n", " ").replace("\t", " ")


def person(name: str) -> tuple[str, str]:
    return name, colour_of(name)


def cell(text: str, width: int) -> str:
    """Exactly that wide."""
    text = flat(text[: 4 * width + 1])
    return (
        set_cell_size(text, width)
        if cell_len(text) <= width
        else set_cell_size(text, width - 1) + "…"
    )


def tail(path: str, width: int) -> str:
    """A path's end says more than its start."""
    return path if len(path) <= width else "…" + path[len(path) - max(1, width - 1) :]


def spread(left: Text, right: Text, width: int) -> Text:
    """The left gives way."""
    left = left.copy()
    left.truncate(max(1, width - right.cell_len - bool(right)), overflow="ellipsis", pad=True)
    return Text.assemble(left, " " * bool(right), right)


def changed(added: int, removed: int) -> list[Part]:
    return [(f"+{added}", "good"), " ", (f"-{removed}", "bad")]


def group_heading(groups: Sequence[str], index: int) -> list[Text]:
    """Above the first item of each group."""
    if index and groups[index - 1] == groups[index]:
        return []
    return [Text()] * bool(index) + [line((groups[index], "heading"))]


def fixed(*parts: Part) -> Block:
    """One line, cut to fit."""
    return Block(lambda _: [line(*parts)])


GAP = fixed()


def hint(text: str) -> Text:
    """Our own advice, in which `backticks` mark keys and commands."""
    pieces = enumerate(inert(text).expandtabs(4).split("`"))
    return Text.assemble(*((piece, "key" if n % 2 else "muted") for n, piece in pieces))


def prose(
    text: str, style: str = "", margin: Part = "", anchor: str = "", markdown: bool = False
) -> list[Block]:
    return [
        Block(partial(wrapped, piece, style=style, margin=margin, markdown=markdown), piece, anchor)
        for piece in _pieces(text.strip("\n"))
    ]


def wrapped(
    text: str | Text, width: int, style: str = "", margin: Part = "", markdown: bool = False
) -> list[Text]:
    """With `markdown`, emphasis and code are coloured, and every character stays."""
    edge, lines = line(margin), []
    whole = Text(inert(text).expandtabs(4), style) if isinstance(text, str) else text
    if markdown:
        whole.highlight_regex(r"(?m)\*\*[^*\n]+\*\*|^#{1,4} .*", "bold")
        whole.highlight_regex(r"`[^`\n]+`", "code")
    room = max(8, width - edge.cell_len)
    for row in whole.split(allow_blank=True):
        if row.cell_len <= room:
            lines.append(Text.assemble(edge, row))
            continue
        item = _LIST_ITEM.match(row.plain)
        hang = item.end() if item and item.end() < room // 2 else 0
        for number, part in enumerate(row[hang:].wrap(_CONSOLE, room - hang)):
            lines.append(Text.assemble(edge, " " * hang if number else row[:hang], part))
    return lines


def folded(code: Text, width: int) -> list[Text]:
    """Code breaks anywhere, so that nothing is hidden and its spacing is kept."""
    if code.cell_len <= width:
        return [code]
    ends, position = [], 0
    for part in chop_cells(code.plain, max(2, width))[:-1]:
        ends.append(position := position + len(part))
    return list(code.divide(ends))


def _pieces(text: str) -> Iterator[str]:
    """Cut at line ends, or failing that at spaces."""
    start = 0
    while start < len(text):
        window = text[start : start + PIECE_CHARACTERS]
        if len(window) < PIECE_CHARACTERS:
            window += "\n"
        rows = _PIECE.match(window)
        length = rows.end() if rows else window.rfind(" ") + 1 or len(window)
        yield window[:length].removesuffix("\n").removesuffix("\r")
        start += length
