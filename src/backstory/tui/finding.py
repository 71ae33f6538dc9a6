"""Getting from a search hit, a citation or a blamed line to its place in a session."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from backstory.model.turns import Turn
from backstory.tui.texts import Block


class Target(NamedTuple):
    session: str
    event: str = ""
    words: tuple[str, ...] = ()
    """To mark, and to scroll to within the event."""

    @property
    def pattern(self) -> str:
        words = sorted(set(self.words), key=len, reverse=True)
        return f"(?i){'|'.join(map(re.escape, words))}" if words else ""


def turn_of(turns: Sequence[Turn], target: Target) -> Turn | None:
    own = [turn for turn in turns if turn.session.id == target.session]
    holding = (t for t in own if target.event and any(e.id == target.event for e in t.events()))
    return next(holding, next(iter(own), None))


def block_of(blocks: Sequence[Block], target: Target) -> int | None:
    """The event's first block that has one of the words, or else just its first."""
    own = [n for n, block in enumerate(blocks) if target.event and block.anchor == target.event]
    pattern = re.compile(target.pattern)
    return next((n for n in own if pattern.search(blocks[n].text)), next(iter(own), None))
