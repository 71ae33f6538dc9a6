"""Pages of a session's steps or edits, which are uneven, and are read a chapter at a time."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from backstory.web.pages import parts
from backstory.web.pages.addresses import Address
from backstory.web.pages.tree import Node

T = TypeVar("T")

# What one page may cost to build and draw. A line of a diff costs 1.
PAGE = 1600
_END = 999_999_999


class Page(NamedTuple, Generic[T]):
    chapter: int
    every: Sequence[T]
    """All of the chapter's."""
    start: int
    stop: int
    pager: Node | None


def page(
    at: Address,
    chapters: int,
    load: Callable[[int], Sequence[T]],
    cost: Callable[[T], int],
    noun: str,
    wanted: tuple[int, int] | None = None,
) -> Page[T]:
    """`wanted` is a chapter and a place in it. `load` must keep what it has read."""
    asked, place = wanted or (min(at.number("part") or 1, chapters) - 1, at.number("start"))
    onwards, back = range(asked, chapters), range(asked, -1, -1)
    chapter = next(filter(load, [*back, *onwards] if place == _END else [*onwards, *back]), 0)
    every = load(chapter)
    starts = [*_starts(map(cost, every)), len(every)]
    number = bisect_right(starts, place, hi=len(starts) - 1) - 1
    start, stop = starts[number : number + 2]

    def link(chapter: int, start: int) -> str:
        return at.changed(at=None, part=chapter and chapter + 1, start=start)

    def neighbour(others: Iterable[int], start: int) -> str | None:
        return next((link(other, start) for other in others if load(other)), None)

    earlier, later = reversed(range(chapter)), range(chapter + 1, chapters)
    before = link(chapter, starts[number - 1]) if number else neighbour(earlier, _END)
    after = link(chapter, stop) if stop < len(every) else neighbour(later, 0)
    ends = link(0, 0), link(chapters - 1, _END if later else starts[-2])
    noun += f" in part {chapter + 1} of {chapters}" * (chapters > 1)
    has_ends = chapters > 1 or len(starts) > 3
    pager = parts.linked_pager(
        start, stop, len(every), noun, before, after, ends if has_ends else None
    )
    return Page(chapter, every, start, stop, pager)


def _starts(costs: Iterable[int]) -> list[int]:
    starts, spent = [0], 0
    for number, cost in enumerate(costs):
        if spent and spent + cost > PAGE:
            starts.append(number)
            spent = 0
        spent += cost
    return starts
