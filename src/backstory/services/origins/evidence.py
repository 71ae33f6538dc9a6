"""The recorded writes to a file, and the prompts behind them."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from backstory.attribution import turns
from backstory.index import provenance
from backstory.index.catalogue import Location
from backstory.index.index import Index
from backstory.model import events as ev
from backstory.model import layout
from backstory.model.events import Event
from backstory.model.sessions import Session
from backstory.services.project import Project

if TYPE_CHECKING:
    from backstory.services.browsing.chapters import Chapters

_MOST_ASSENTS = 8
_MOST_ANCESTORS = 16


class Record(NamedTuple):
    event: Event
    place: Location


class History:
    """One reading of a project's index. Raises IndexBehind, so it belongs in `upkeep.read`."""

    def __init__(self, project: Project, index: Index) -> None:
        self.project, self.index, self.catalogue = project, index, index.catalogue
        self._records: dict[int, Record] = {}
        self._events: dict[str, list[Event]] = {}
        self._books: dict[str, tuple[Chapters, Callable[[int], list[Event]]]] = {}
        self._sessions: dict[str, Session | None] = {}
        self._prompts: dict[str, Record | None] = {}

    def records(self, keys: Iterable[int]) -> dict[int, Record]:
        keys = list(keys)
        missing = [key for key in keys if key not in self._records]
        for key, place in self.catalogue.locate(missing).items() if missing else ():
            self._records[key] = Record(self.project.event_at(key, place), place)
        return {key: self._records[key] for key in keys if key in self._records}

    def record(self, event_id: str) -> Record:
        [found] = self.records([ev.key_of(event_id)]).values()
        return found

    def session(self, id_: str) -> Session | None:
        if id_ not in self._sessions:
            self._sessions[id_] = self.catalogue.session(id_)
        return self._sessions[id_]

    def events(self, id_: str) -> list[Event]:
        """A whole session, without its subagents."""
        from backstory.services.browsing.sessions import Transcript

        if id_ not in self._events:
            session = self.session(id_)
            whole = Transcript(self.project, self.index, session).events() if session else ()
            self._events[id_] = list(whole)
        return self._events[id_]

    def around(self, id_: str, event_id: str) -> tuple[list[Event], list[Event]]:
        """What came before an event in its turn, and what followed until the next prompt."""
        events: list[Event] = []
        for chapter in self._chapters_back(id_, event_id):
            events = chapter + events
            if not (events and turns.is_assent(events[0].text)):
                break
        return turns.around(events, event_id)

    def prompts_before(self, id_: str, event_id: str) -> Iterator[Event]:
        """Latest first. All of the session's, if the event is not in it."""
        for chapter in self._chapters_back(id_, event_id):
            earlier = takewhile(lambda event: event.id != event_id, chapter)
            yield from reversed([event for event in earlier if event.kind == ev.PROMPT])

    def _chapters_back(self, id_: str, event_id: str) -> Iterator[list[Event]]:
        """From the one that holds the event, or else from the last."""
        from backstory.services.browsing.chapters import Chapters

        if not (session := self.session(id_)):
            return
        if id_ not in self._books:
            book = Chapters(self.project, self.index, session)
            self._books[id_] = book, cache(lambda number: list(book.events_in(number)))
        book, read = self._books[id_]
        first = book.holding(event_id)
        is_there = any(event.id == event_id for event in read(first))
        yield from map(read, range(first if is_there else len(book) - 1, -1, -1))

    def events_with_subagents(self, session: Session) -> list[Event]:
        from backstory.services.browsing.sessions import with_subagents

        family = (s.id for s in with_subagents(self.index, session) if self.is_within(s, session))
        return sorted((e for id_ in family for e in self.events(id_)), key=lambda event: event.ts)

    def is_within(self, other: Session, session: Session) -> bool:
        """Whether `other` may be told as part of `session`, without becoming less private."""
        return self.catalogue.is_shared(other.id) or not self.catalogue.is_shared(session.id)

    def lineage(self, id_: str) -> list[Session]:
        """A session, then each that it came from."""
        found: list[Session] = []
        while len(found) < _MOST_ANCESTORS and id_ and (session := self.session(id_)):
            found.append(session)
            id_ = session.parent or ""
        return found

    def prompt_behind(self, record: Record) -> Record | None:
        """A bare "yes, go on" stands for the prompt before it.

        A subagent has no prompts, and a fork or a handoff may have none yet, so those of the
        session that it came from count, up to when it began.
        """
        if record.event.id not in self._prompts:
            self._prompts[record.event.id] = self._prompt_behind(record)
        return self._prompts[record.event.id]

    def _prompt_behind(self, record: Record) -> Record | None:
        time, offset, assent = record.event.ts.timestamp(), record.place.offset, None
        for session in self.lineage(record.place.session):
            for key in provenance.prompts_before(
                self.catalogue, session.id, time, offset, _MOST_ASSENTS
            ):
                prompt = self.records([key])[key]
                if not turns.is_assent(prompt.event.text):
                    return prompt
                assent = assent or prompt
            time, offset = session.started.timestamp(), layout.MAX_FILE
        return assent
