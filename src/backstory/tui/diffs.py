"""Edits as blocks, with line numbers and colour."""

import re
from collections.abc import Iterable, Iterator
from functools import partial

from rich.text import Text

from backstory.model import diffs
from backstory.model.display import edit_kind, edit_name
from backstory.model.events import Event
from backstory.tui import syntax
from backstory.tui.texts import GAP, PIECE_CHARACTERS, Block, changed, folded, line, spread, tail

_LINES = 20
_SIGNS = {"+": ("good", "added"), "-": ("bad", "removed")}


def edit_blocks(edits: Iterable[Event]) -> list[Block]:
    blocks = []
    for edit in edits:
        blocks.append(Block(partial(_heading, edit), edit.path, edit.id))
        for text, old, new in _pieces(edit.text):
            blocks.append(Block(partial(_drawn, edit.path, text, old, new), text, edit.id))
        blocks.append(GAP)
    return blocks[:-1]


def _heading(edit: Event, width: int) -> list[Text]:
    counts = line((f"{edit_kind(edit)} ", "muted"), *changed(*diffs.line_counts(edit.text)))
    name = tail(edit_name(edit), width - counts.cell_len - 1)
    return [spread(line((name, "heading")), counts, width)]


def _pieces(hunks: str) -> Iterator[tuple[str, int, int]]:
    """A few lines of one hunk, and the numbers that they start at: 0 if none was recorded."""
    for hunk in re.split(r"\n(?=@@)", hunks) if hunks else ():
        old, new = diffs.first_numbers(hunk)
        rows = hunk.split("\n")
        for start in range(0, len(rows), _LINES):
            text = "\n".join(some := rows[start : start + _LINES])
            for piece in [text] if len(text) <= PIECE_CHARACTERS else some:
                yield piece[:PIECE_CHARACTERS], old, new
                for at in range(PIECE_CHARACTERS, len(piece), PIECE_CHARACTERS):
                    yield piece[0] + piece[at : at + PIECE_CHARACTERS], 0, 0
                if new:
                    old, new = _after(f"\n{piece}", old, new)


def _after(rows: str, old: int, new: int) -> tuple[int, int]:
    added, removed = diffs.line_counts(rows)
    both = rows.count("\n") - added - removed - rows.count("\n@") - rows.count("\n\\")
    return old + both + removed, new + both + added


def _drawn(path: str, text: str, old: int, new: int, width: int) -> list[Text]:
    rows, lines = text.split("\n"), []
    digits = max(4, len(str(max(old, new) + len(rows))))
    codes = syntax.coloured(path, ["" if row[:1] in "@\\" else row[1:] for row in rows])
    for row, code in zip(rows, codes, strict=True):
        sign = row[:1] or " "
        if sign in "@\\":
            lines.append(line((row, "faint")))
            continue
        number = str((old if sign == "-" else new) or "")
        if new:
            old, new = _after(f"\n{sign}", old, new)
        colour, tint = _SIGNS.get(sign, ("", ""))
        for part in folded(code, width - digits - 2):
            made = line((number.rjust(digits), "faint"), " ", (sign, colour), style=tint) + part
            made.pad_right(width - made.cell_len)
            lines.append(made)
            number, sign = "", " "
    return lines
