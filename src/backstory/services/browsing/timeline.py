"""Observations, digests and sessions, a page at a time. Only what is on the page is read."""

import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time
from functools import partial
from itertools import dropwhile
from typing import NamedTuple

from msgspec import Struct

from backstory.index import prompts
from backstory.index.catalogue import Filters, Location
from backstory.index.index import Index
from backstory.index.prompts import Prompt
from backstory.learning.observations import (
    Digest,
    Observation,
    digests_of,
    observations_in,
)
from backstory.model import events as ev
from backstory.model.sessions import Session
from backstory.model.steering import is_content_free
from backstory.services import upkeep
from backstory.services.browsing import listing, sessions
from backstory.services.knowledge import standing
from backstory.services.project import Project

# Most of a history file is lines that an observation does not use, and this skips them undecoded.
_TELLING = re.compile(rb'\n(?!\{"id":"\w{16}","kind":"(?:call|result|reasoning|usage)")(.+)')


class Observed(Struct):
    turn: Observation
    project: str
    agent: str
    is_content_free: bool = False


class Day(Struct):
    digest: Digest
    agents: list[str]
    latest: datetime


class _Opening(NamedTuple):
    prompt: Prompt
    project: Project


def observations(
    scope: Sequence[Project],
    filters: Filters,
    phrase: str,
    content_free: bool | None,
    page: slice,
) -> tuple[list[Observed], int]:
    """One for each of a person's prompts, newest first, and how many there are in all."""
    found, total = _openings(scope, filters, phrase, content_free, page.stop)

    def look(project: Project, index: Index) -> dict[_Opening, Observed | None]:
        return {each: _observed(*each, index) for each in found[page] if each.project is project}

    rows = ChainMap(*(upkeep.read(project, partial(look, project)) for project in scope))
    return list(filter(None, map(rows.get, found[page]))), total


def spans(scope: Sequence[Project], filters: Filters, limit: int) -> tuple[list[Session], int]:
    """The latest sessions, and how many there are in all."""
    if filters == Filters():
        return sessions.recent(scope, filters, False, limit), listing.count(scope, None)
    found = sessions.recent(scope, filters, False, 0)
    return found[:limit], len(found)


def digests(
    scope: Sequence[Project], filters: Filters, phrase: str, page: slice
) -> tuple[list[Day], int]:
    """One for each project and day with a prompt that passes, newest first. Each is whole."""
    look = partial(prompts.days, filters=filters, phrase=phrase)
    passing = {(day, project.id) for project in scope for day in upkeep.read(project, look)}
    if not (shown := sorted(passing, reverse=True)[page]):
        return [], len(passing)
    span = Filters(
        since=datetime.combine(shown[-1][0], time.min),
        until=datetime.combine(shown[0][0], time.max),
    )
    days = _by_day(_openings(scope, span)[0])
    shown = [day for day in shown if day in days]  # One may have been forgotten meanwhile.
    turns: dict[tuple[date, str], dict[str, Observed]] = {day: {} for day in shown}
    for project in scope:
        ids = {
            each.prompt.session for day in shown for each in days[day] if each.project is project
        }
        for seen in upkeep.read(project, partial(_all_in, project, ids)):
            if (day := (seen.turn.ts.astimezone().date(), project.id)) in turns:
                turns[day][seen.turn.id] = seen
    rows = []
    for (when, name), of_day in turns.items():
        digest = digests_of(name, (each.turn for each in of_day.values()))
        agents = sorted({each.agent for each in of_day.values()})
        latest = datetime.fromtimestamp(days[when, name][0].prompt.time, UTC)
        rows.append(Day(digest[0] if digest else Digest(name, when, []), agents, latest))
    return rows, len(passing)


def _openings(
    scope: Sequence[Project],
    filters: Filters,
    phrase: str = "",
    content_free: bool | None = None,
    limit: int = -1,
) -> tuple[list[_Opening], int]:
    """The newest `limit` at least, and how many there are."""
    # Two checkouts of one project can both hold a turn, and only listing all shows which.
    limit = limit if len({project.id for project in scope}) == len(scope) else -1
    distinct, unlisted = dict[tuple[str, int], _Opening](), 0
    for project in scope:
        found, total = upkeep.read(
            project, lambda index: prompts.listed(index, filters, phrase, content_free, limit)
        )
        name = project.id
        distinct |= {(name, prompt.key): _Opening(prompt, project) for prompt in found}
        unlisted += total - len(found)
    newest = sorted(distinct.values(), key=lambda opening: opening.prompt, reverse=True)
    return newest, len(newest) + unlisted


def _by_day(openings: list[_Opening]) -> dict[tuple[date, str], list[_Opening]]:
    days: dict[tuple[date, str], list[_Opening]] = {}
    for each in openings:
        days.setdefault((date.fromtimestamp(each.prompt.time), each.project.id), []).append(each)
    return days


def _observed(prompt: Prompt, project: Project, index: Index) -> Observed | None:
    """None if it has been forgotten since it was listed."""
    place = index.catalogue.locate([prompt.key]).get(prompt.key)
    if place is None or (session := index.catalogue.session(place.session)) is None:
        return None
    first = project.event_at(prompt.key, place)
    turn = next(observations_in(session.id, _told(project, index, session.id, place)), None)
    if turn is None or turn.id != first.id:  # It has no words, and no answer.
        turn = Observation(first.id, session.id, first.actor, first.ts, "")
    return Observed(turn, project.id, session.agent, is_content_free(first.text))


def _all_in(project: Project, ids: set[str], index: Index) -> list[Observed]:
    muted = standing.muted()
    return [
        Observed(turn, project.id, session.agent)
        for session in filter(None, map(index.catalogue.session, ids))
        for turn in observations_in(session.id, _told(project, index, session.id))
        if not standing.is_muted_work(project, session.id, turn.actor, muted)
    ]


def _told(
    project: Project, index: Index, session: str, start: Location | None = None
) -> Iterator[ev.Event]:
    """The events that observations are made of, from `start` on."""
    paths = [e.path for e in sorted(index.catalogue.entries(session), key=sessions.in_order)]
    for path in dropwhile(lambda path: start and path != start.path, paths):
        offset = start.offset - 1 if start and path == start.path else 0
        lines = _TELLING.finditer(project.store.read(path), offset)
        yield from filter(None, (ev.parse_event(line[1]) for line in lines))
