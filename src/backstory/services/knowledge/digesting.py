"""`digest` and `brief`: what happened lately, and what a newcomer should know."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import dropwhile, islice

from msgspec import Struct

from backstory.index import entities
from backstory.index.catalogue import Filters
from backstory.index.index import Index
from backstory.learning import observations
from backstory.learning.observations import Digest, Observation
from backstory.model import events as ev
from backstory.model import history
from backstory.model.knowledge.graph import Entity
from backstory.model.sessions import Session
from backstory.services import upkeep
from backstory.services.browsing import sessions
from backstory.services.knowledge import entity_lists, standing
from backstory.services.project import Project

_RECENT_SESSIONS = 500
_COMPONENTS, _PER_KIND, _PEOPLE = 8, 6, 12


class Component(Struct):
    name: str
    sessions: int
    people: list[str]
    latest: str
    """The last session that changed it."""


class Activity(Struct):
    actor: str
    session: str
    title: str
    ts: datetime


class Brief(Struct):
    project: str
    components: list[Component]
    knowledge: dict[str, list[Entity]]
    """By kind: pinned first, then newest. Nothing retired, stale or muted."""
    people: list[Activity]


def digests(
    scope: Sequence[Project], since: datetime, until: datetime | None, most_sessions: int = 0
) -> list[Digest]:
    found, muted, seen = [], standing.muted(), set()
    by_project: dict[str, list[Observation]] = {}
    for project in scope:
        for session in sessions.recent(
            [project], Filters(since=since, until=until), False, most_sessions
        ):
            for turn in observations.observations_in(
                session.id, sessions.transcript([project], session.id).events()
            ):
                in_range = since <= turn.ts and not (until and until <= turn.ts)
                if (
                    in_range
                    and not standing.is_muted_work(project, session.id, turn.actor, muted)
                    and (project.id, turn.id) not in seen
                ):
                    seen.add((project.id, turn.id))
                    by_project.setdefault(project.id, []).append(turn)
    for name, turns in by_project.items():
        found += observations.digests_of(name, turns)
    return sorted(found, key=lambda digest: digest.day, reverse=True)


def learned_between(
    scope: Sequence[Project], since: datetime, until: datetime | None
) -> list[Entity]:
    start, end = since.timestamp() * 1000, until.timestamp() * 1000 if until else None
    muted = standing.muted()
    found = entity_lists.distinct(scope, entities.Wanted(created_since=start, created_before=end))
    return [entity for entity in found if not standing.is_muted(entity, muted)]


def turns_from(project: Project, event: str) -> list[Observation]:
    """The event's turn and the next. Only its file is read, so a long session costs no more."""
    key = ev.key_of(event)
    if not (place := project.index.catalogue.locate([key]).get(key)):
        return []
    events = (each for each, _ in history.events_in(project.store.read(place.path)))
    turns = observations.observations_in(place.session, events)
    return list(islice(dropwhile(lambda turn: event not in turn.events, turns), 2))


def brief(project: Project) -> Brief:
    muted = standing.muted()
    recent = sessions.recent([project], Filters(), True, _RECENT_SESSIONS)
    recent = sorted(
        (s for s in recent if not standing.is_muted_work(project, s.id, s.actor, muted)),
        key=lambda s: s.ended,
        reverse=True,
    )
    touching: dict[str, list[Session]] = {}
    people: dict[str, Activity] = {}
    for session in recent:
        for name in filter(None, {observations.component_of(path) for path in session.files}):
            touching.setdefault(name, []).append(session)
        if session.prompts:
            people.setdefault(
                session.actor, Activity(session.actor, session.id, session.title, session.ended)
            )
    components = [
        Component(
            name,
            len(found),
            [who for who, _ in Counter(s.actor for s in found).most_common(3)],
            found[0].id,
        )
        for name, found in sorted(touching.items(), key=lambda item: (-len(item[1]), item[0]))[
            :_COMPONENTS
        ]
    ]
    checkout = standing.Checkout(project)

    def foremost(index: Index) -> list[list[Entity]]:
        kinds = (
            (e for e in kind if not (standing.is_muted(e, muted) or checkout.why_stale(e)))
            for kind in entities.by_kind(index.catalogue)
        )
        return [found for kind in kinds if (found := list(islice(kind, _PER_KIND)))]

    kinds = upkeep.read(project, foremost)
    kinds.sort(key=lambda kind: (kind[0].is_pinned, kind[0].updated, kind[0].id), reverse=True)
    by_kind = {kind[0].kind: kind for kind in kinds}
    return Brief(project.id, components, by_kind, list(people.values())[:_PEOPLE])
