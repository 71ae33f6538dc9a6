"""What one project has that might answer a query, and how each becomes a hit."""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import Struct

from backstory.index.catalogue import Filters, Location
from backstory.index.index import Index
from backstory.index.keywords import Keywords
from backstory.model import events as ev
from backstory.model.events import Event
from backstory.services.project import Project

if TYPE_CHECKING:
    from backstory.index.meaning_reader import MeaningReader
    from backstory.model.cues import Cues

SNIPPET = 200
Scored = list[tuple[int, float]]
"""Keys and their scores."""


class Hit(Struct):
    session: str | None
    id: str
    """The event's, or for knowledge the entity's."""
    kind: str
    actor: str
    agent: str | None
    project: str
    ts: datetime
    title: str
    """The session's, or the kind of knowledge."""
    path: str | None
    snippet: str
    matches: list[tuple[int, int]]
    """Where the query's words are in the snippet, in characters."""
    score: float


class Candidate(Struct, gc=False):
    owner: str
    """A session's id, or an entity's."""
    group: str
    """The session that it stands for in a list of sessions."""
    score: float
    key: int | None = None
    row: int | None = None
    """Either an event's or entity's key, or a passage's row."""
    cosine: float | None = None
    strength: float | None = None
    """A passage's keyword score, on a scale that is the same for every query."""


class Lookup:
    def __init__(self, project: Project, index: Index, query: str, filters: Filters) -> None:
        self.project, self.index, self.filters = project, index, filters
        self.keywords = Keywords(index, query, filters)
        self.candidates: list[Candidate] = []
        self.reader: MeaningReader | None = None
        self.places: dict[int, Location] = {}
        self._events: dict[int, Event] = {}

    def add_keyword_hits(self, limit: int, by_session: bool) -> None:
        groups: set[str] = set()
        size = 10 * limit if by_session else limit
        for top in pages(self.keywords.top, size, groups if by_session else None):
            for candidate in self.known(top):
                if not (by_session and candidate.group in groups):
                    self.candidates.append(candidate)
                    groups.add(candidate.group)
                    if by_session and len(groups) == limit:
                        return

    def add_cued(self, cues: "Cues", limit: int) -> None:
        """The latest prompts by the people, and on the days, that a question names."""
        latest = self.keywords.latest_prompts(cues, limit)
        self.candidates += self.known([(key, 0.0) for key in latest])

    def add_passages(
        self, reader: "MeaningReader", found: Sequence[tuple[int, int, float, float, float]]
    ) -> None:
        """Each is a row, its owner's number, its score, its cosine and its strength."""
        self.reader = reader
        ids = reader.owner_ids(list({number for _, number, *_ in found}))
        groups = self.index.catalogue.groups(list(ids.values()))
        for row, number, score, cosine, strength in found:
            if group := groups.get(owner := ids.get(number, "")):
                known = None if math.isnan(cosine) else cosine
                self.candidates.append(Candidate(owner, group, score, None, row, known, strength))

    def known(self, scored: Scored) -> Iterator[Candidate]:
        catalogue, keys = self.index.catalogue, [key for key, _ in scored]
        places = catalogue.locate(keys)
        entities = catalogue.entities(keys) if len(places) < len(keys) else {}
        self.places |= places
        for key, score in scored:
            if place := places.get(key):
                yield Candidate(place.session, place.session, score, key)
            elif entity := entities.get(key):
                yield Candidate(entity.id, min(entity.sources, default=entity.id), score, key)

    def event(self, key: int | None) -> Event | None:
        """Read from the store, so nothing that has gone from there can be shown."""
        if key is None or key in self._events:
            return self._events.get(key or 0)
        catalogue = self.index.catalogue
        if place := self.places.get(key) or catalogue.locate([key]).get(key):
            self._events[key] = self.project.event_at(key, place)
        elif entity := catalogue.entities([key]).get(key):
            when = ev.moment_of(entity.written)
            self._events[key] = Event(
                entity.id, ev.KNOWLEDGE, when, entity.actor, about=entity.kind, text=entity.text
            )
        return self._events.get(key)

    def best_text(self, candidate: Candidate) -> tuple[Event, str] | None:
        """For a passage: its part with most of the query's words, or failing any, a neighbour's."""
        if candidate.row is None or self.reader is None:
            event = self.event(candidate.key)
            return (event, event.searchable_text()) if event else None
        best: tuple[Event, str] | None = None
        for spans in self.reader.spans(candidate.row):
            parts = [
                (e, e.text[start:end])
                for key, start, end in spans
                if (e := self.event(key)) and self._wanted(e)
            ]
            if not parts:
                continue
            covered = [(self.keywords.coverage(body), len(body)) for _, body in parts]
            part = parts[covered.index(max(covered))]
            if max(covered)[0]:
                return part
            best = best or part
        return best

    def text(self, candidate: Candidate) -> str:
        """A passage's text, or a passage's worth of an event's."""
        if candidate.row is None or self.reader is None:
            event = self.event(candidate.key)
            body = event.searchable_text() if event else ""
            return self.keywords.snippet(event.kind, body, 700)[0] if event and body[700:] else body
        spans = self.reader.spans(candidate.row)[0]
        return "\n".join(
            event.text[start:end] for key, start, end in spans if (event := self.event(key))
        )

    def _wanted(self, event: Event) -> bool:
        """A passage passes a filter if any of its events does."""
        filters = self.filters
        return (
            event.kind in (filters.kinds or (event.kind,))
            and (filters.actor or event.actor).casefold() == event.actor.casefold()
            and filters.branch in (None, event.branch)
            and (filters.since or event.ts) <= event.ts
            and not (filters.until and filters.until <= event.ts)
        )

    def hit(
        self, candidate: Candidate, event: Event, body: str, length: int = SNIPPET
    ) -> Hit | None:
        known = event.kind == ev.KNOWLEDGE
        session = self.index.catalogue.session(candidate.group)
        if session is None and not known:
            return None
        snippet, matches = self.keywords.snippet(event.kind, body, length) if length else (body, [])
        return Hit(
            session=None if candidate.group == event.id else candidate.group,
            id=event.id,
            kind=event.kind,
            actor=event.actor,
            agent=session.agent if session and not known else None,
            project=self.project.id,
            ts=event.ts,
            title=session.title if session and not known else event.about,
            path=event.path or None,
            snippet=snippet,
            matches=matches,
            score=round(candidate.score, 3),
        )


def pages(
    top: Callable[[int, frozenset[str]], Scored], size: int, seen: set[str] | None
) -> Iterator[Scored]:
    """The best hits. While the caller adds sessions to `seen`, then the best of the others."""
    while True:
        before = frozenset(seen or ())
        yield (page := top(size, before))
        if seen is None or len(page) < size or seen == before:
            return
