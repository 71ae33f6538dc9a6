"""`search`: the passages that best match a query."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from msgspec import Struct

from backstory.index.catalogue import Filters, Location
from backstory.index.index import Index
from backstory.index.keywords import Keywords
from backstory.model import events as ev
from backstory.model.errors import BadUsage, IndexBehind
from backstory.model.events import Event
from backstory.services import upkeep
from backstory.services.project import Project

if TYPE_CHECKING:
    from backstory.model.graph import Entity

MAX_QUERY = 100_000
SNIPPET = 200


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
    path: str | None
    snippet: str
    matches: list[tuple[int, int]]
    """Where the query's words are in the snippet, in characters."""
    score: float = 0


def search(
    project: Project, query: str, filters: Filters, limit: int, by_session: bool = False
) -> list[Hit]:
    if len(query) > MAX_QUERY:
        raise BadUsage(f"A query can have up to {MAX_QUERY:,} characters.", hint="Shorten it.")

    def look(index: Index) -> list[Hit]:
        keywords = Keywords(index, query, filters)
        hits = []
        for key, score, found in _ranked(keywords, limit or 2**31, by_session):
            if hit := _hit(project, keywords, key, found):
                hit.score = round(score, 3)
                hits.append(hit)
        return hits

    return upkeep.read(project, look)


def _ranked(
    keywords: Keywords, limit: int, by_session: bool
) -> Iterator[tuple[int, float, "Location | Entity"]]:
    catalogue = keywords.index.catalogue
    sessions: set[str] = set()
    while True:
        top = keywords.top(10 * limit if by_session else limit, frozenset(sessions))
        keys = [key for key, _ in top]
        places: dict[int, Location | Entity] = {
            **catalogue.locate(keys),
            **catalogue.entities(keys),
        }
        before = len(sessions)
        for key, score in top:
            if (found := places.get(key)) is None:
                continue
            session = (
                found.session
                if isinstance(found, Location)
                else min(found.sources, default=found.id)
            )
            if not (by_session and session in sessions):
                yield key, score, found
                sessions.add(session)
                if by_session and len(sessions) == limit:
                    return
        if not by_session or len(sessions) == before:
            return


def _hit(project: Project, keywords: Keywords, key: int, found: "Location | Entity") -> Hit | None:
    if not isinstance(found, Location):
        ts = ev.EPOCH + timedelta(milliseconds=found.updated)
        return Hit(
            min(found.sources, default=None),
            found.id,
            ev.KNOWLEDGE,
            found.actor,
            None,
            project.id,
            ts,
            found.kind,
            None,
            *keywords.snippet(ev.KNOWLEDGE, found.text, SNIPPET),
        )
    event, session = _event_at(project, key, found), keywords.index.catalogue.session(found.session)
    if session is None:
        return None
    return Hit(
        session.id,
        event.id,
        event.kind,
        event.actor,
        session.agent,
        project.id,
        event.ts,
        session.title,
        event.path or None,
        *keywords.snippet(event.kind, event.searchable_text(), SNIPPET),
    )


def _event_at(project: Project, key: int, place: Location) -> Event:
    event = ev.parse_event(project.store.read_part(place.path, place.offset, place.length))
    if event is None or ev.key_of(event.id) != key:
        raise IndexBehind(f"{place.path} changed after it was indexed.")
    return event


def suggestion(project: Project) -> str | None:
    """Words from a recent prompt that are sure to find it."""

    def look(index: Index) -> str | None:
        for session in index.catalogue.sessions(Filters(), False, 20):
            if session.prompts and (words := Keywords(index, session.title, Filters()).telling(3)):
                return " ".join(words)
        return None

    return upkeep.read(project, look)
