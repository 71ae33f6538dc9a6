"""A long session in chapters of whole turns, so that showing one page reads little of it."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from math import inf
from typing import NamedTuple, TypeVar

from backstory.index import provenance
from backstory.index.catalogue import Entry
from backstory.index.index import Index
from backstory.model import events as ev
from backstory.model import history, layout
from backstory.model.events import Event
from backstory.model.sessions import Session
from backstory.model.turns import Turn, threaded, turns_of
from backstory.services import upkeep
from backstory.services.browsing import sessions
from backstory.services.browsing.sessions import Change, Transcript
from backstory.services.project import Project

T = TypeVar("T")

LEAST_BYTES = layout.ROLL_AT


class _Start(NamedTuple):
    place: int
    """In bytes, counting through all of the session's files."""
    time: float
    prompts_before: int


def read(scope: Sequence[Project], prefix: str, look: "Callable[[Chapters], T]") -> T:
    """`look` runs again if a file that it reads has to be mended."""
    project, session = sessions.locate(scope, prefix)
    return upkeep.read(project, lambda i: look(Chapters(project, i, sessions.find(i, session.id))))


class Chapters(Transcript):
    """Numbered from 0. Most sessions are one. A file is checked only when it is read."""

    def __init__(self, project: Project, index: Index, session: Session) -> None:
        super().__init__(project, index, session, checked=False)
        self.index = index
        self._places = [0, *accumulate(entry.length for entry in self.entries)]

    def __len__(self) -> int:
        return len(self._starts)

    @cached_property
    def family(self) -> list[Session]:
        """The session, and then its subagents."""
        return sessions.with_subagents(self.index, self.session)

    def holding(self, event: str) -> int:
        """The first, if none does."""
        with suppress(ValueError, OverflowError):
            for found in self.index.catalogue.locate([ev.key_of(event)]).values():
                for entry, place in zip(self.entries, self._places, strict=False):
                    if entry.path == found.path:
                        return (
                            bisect_right([s.place for s in self._starts], place + found.offset) - 1
                        )
        return 0

    def prompts_before(self, number: int) -> int:
        return self._starts[number].prompts_before

    def prompts(self, wanted: slice) -> list[Event]:
        """Of a session with several chapters."""
        keys = [key for _, _, key in self._prompts[wanted]]
        places = self.index.catalogue.locate(keys)
        return [self.project.event_at(key, places[key]) for key in keys if key in places]

    def begun_in(self, number: int, others: Sequence[Session]) -> list[Session]:
        times = [start.time for start in self._starts]
        return [s for s in others if bisect_right(times, s.started.timestamp()) - 1 == number]

    def events_in(self, number: int) -> Iterator[Event]:
        if len(self) == 1:
            yield from self.events()
            return
        start, stop = [*(start.place for start in self._starts), self._places[-1]][number:][:2]
        for entry, place in zip(self.entries, self._places, strict=False):
            if start < place + entry.length and place < stop:
                data = self._data(entry)
                lines = history.whole_lines(
                    data[: stop - place], max(start - place, data.find(b"\n") + 1)
                )
                yield from filter(None, (ev.parse_event(line) for _, line in lines))

    def turns_in(self, number: int) -> list[Turn]:
        """With those of the subagents that they started."""
        family = {self.session.id: turns_of(self.session, self.events_in(number))}
        begun = {helper.id for helper in self.begun_in(number, self.children)}
        for helper in self.family[1:]:
            if helper.id in begun or (helper.parent != self.session.id and helper.parent in family):
                events = Transcript(self.project, self.index, helper).events()
                family[helper.id] = turns_of(helper, events)
        return threaded(list(family.values()))

    def changes_in(self, number: int, path: str | None = None) -> list[Change]:
        return sessions.changes_in(self.turns_in(number), path)

    def _data(self, entry: Entry) -> bytes:
        return self._checked(entry)

    @cached_property
    def _prompts(self) -> list[tuple[int, float, int]]:
        """The place, the time and the key of each."""
        places = {entry.id: at for entry, at in zip(self.entries, self._places, strict=False)}
        found = provenance.prompts_in(self.index.catalogue, self.session.id)
        # Another process may have added a file since the entries were read.
        return sorted((places[f] + at, time, key) for f, at, time, key in found if f in places)

    @cached_property
    def _starts(self) -> list[_Start]:
        """Never while a subagent is at work, so that each of its turns stays with its cause."""
        starts = [_Start(0, -inf, 0)]
        if self._places[-1] < 2 * LEAST_BYTES or not self._is_plain():
            return starts
        busy = [(s.started.timestamp(), s.ended.timestamp()) for s in self.family[1:]]
        for number, (place, time, _) in enumerate(self._prompts):
            if (
                place - starts[-1].place >= LEAST_BYTES
                and time > starts[-1].time
                and number
                and not any(began < time <= ended for began, ended in busy)
            ):
                starts.append(_Start(place, time, number))
        return starts

    def _is_plain(self) -> bool:
        """Whether it reads as its files do, one after another, and its figures count them all."""
        return (
            self.session.relation != ev.SUBAGENT
            and not any(entry.header and entry.header.via for entry in self.entries)
            and not self.index.catalogue.has_repeats([s.id for s in self.family])
        )
