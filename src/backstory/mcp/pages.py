"""Cutting an answer of any length into quoted pages."""

from collections.abc import Iterable, Iterator
from math import inf
from typing import NamedTuple

from backstory.model.display import counted
from backstory.model.errors import BadUsage, NotFound
from backstory.model.quoting import quoted

PAGE = 6000
"""In bytes of UTF-8, which follow a model's tokens more closely than characters do."""


class Block(NamedTuple):
    heading: str
    body: str = ""
    id: str = ""

    def encoded(self) -> bytes:
        """The body is indented, so that it cannot pass for someone else's heading."""
        rows = [" ".join(self.heading.split()), *self.body.strip("\n").splitlines()]
        return ("\n  ".join(rows) + "\n").encode(errors="replace")


def page_of(
    blocks: Iterable[Block], page: int | None, around: str | None = None, ahead: float = inf
) -> str:
    """The page with that number, or else the one where block `around` starts, or the first.

    Only so many pages `ahead` of it are counted.
    """
    wanted = page or (None if around else 1)
    last, kept, goes_on = 1, list[bytes](), False
    for number, id_, piece in _pieces(blocks):
        if goes_on := wanted is not None and number > wanted + ahead:
            break
        if wanted is None and number != last:
            kept.clear()
        if wanted in (None, number):
            kept.append(piece)
        if wanted is None and id_ == around:
            wanted = number
        last = number
    if wanted is None:
        raise NotFound("This session shows no such event.", hint="Leave out `around`.")
    if wanted > last:
        raise BadUsage(f"This has only {counted(last, 'page')}.", hint="Ask for an earlier one.")
    text = quoted([b"".join(kept).decode().removesuffix("\n")])
    if last == 1:
        return text
    more = f" For the next, repeat the call with page={wanted + 1}." if wanted < last else ""
    return f"{text}\nPage {wanted} of {'more than ' * goes_on}{last}.{more}"


def _pieces(blocks: Iterable[Block]) -> Iterator[tuple[int, str, bytes]]:
    """A short block stays whole. A long one is cut after a line, or failing that a character."""
    number, room = 1, PAGE
    for block in blocks:
        data, start = block.encoded(), 0
        if room < min(len(data), PAGE // 4):
            number, room = number + 1, PAGE
        while len(data) - start > room:
            end = data.rfind(b"\n", start + room // 2, start + room) + 1 or start + room
            while data[end] & 0xC0 == 0x80:
                end -= 1
            yield number, block.id, data[start:end]
            number, room, start = number + 1, PAGE, end
        yield number, block.id, data[start:]
        room -= len(data) - start
