"""The list of sessions, newest first."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time
from itertools import groupby

from msgspec.structs import replace

from backstory.index.catalogue import Filters
from backstory.model.display import session_counts
from backstory.model.events import YEARS
from backstory.services import selection
from backstory.services.browsing import activity, listing, sessions
from backstory.services.browsing.listing import Row
from backstory.services.project import Project
from backstory.web.pages import addresses, parts
from backstory.web.pages.addresses import Address
from backstory.web.pages.tree import Node, h
from backstory.web.pages.view import View
from backstory.web.site import Visit

_ROWS, _MOST_FILTERED = 50, 2000
_MOODS = {listing.WAITING: "warn", listing.PRIVATE: ""}


def view(visit: Visit, at: Address) -> View:
    projects = sorted({project.id for project in visit.scope})
    rows, pager = _page(selection.narrowed(visit.scope, at["project"]), at)
    controls = parts.filters(
        at,
        parts.choice("person", at["person"], listing.actors(visit.scope), "Everyone"),
        parts.choice("agent", at["agent"], sorted(activity.by_agent(visit.scope)), "Any agent"),
        parts.choice("project", at["project"], projects, "Any project")
        if len(projects) > 1 or at["project"]
        else None,
        parts.words(at, "file", "Edited a file, folder or glob"),
        parts.removable(at, "day", f"Active on {at['day']}"),
        kept=["day"],
    )
    days = [
        (h("h2.day", day), h(".list", (item(row, len(projects) > 1, "%H:%M") for row in run)))
        for day, run in groupby(rows, key=lambda row: parts.day(row.session.started))
    ]
    clear = h("a", "Show all sessions", href="/sessions")
    nothing = parts.empty("No session matches", clear) if at.values else none_yet()
    return View("Sessions", [parts.heading("Sessions"), controls, days or nothing, pager])


def none_yet() -> Node:
    advice = "Run `backstory init` in a repository where you use an agent, or select another team."
    return parts.empty("No sessions yet", parts.with_commands(advice + " They will appear here."))


def item(row: Row, with_project: bool, time_format: str) -> Node:
    session = row.session
    people = (parts.person(work.actor) for work in session.contributors[:3])
    return h(
        "a.item.session",
        h(
            "div",
            h("strong", session.label or "Untitled"),
            parts.badge(row.sharing, _MOODS[row.sharing]) if row.sharing in _MOODS else None,
            h("time", session.started.astimezone().strftime(time_format)),
        ),
        parts.facts(
            *people, session.agent, session.project * with_project, *session_counts(session)
        ),
        href=addresses.session(session.project, session.id),
        data_row="",
        key=f"{session.project} {session.id}",
    )


def _page(scope: Sequence[Project], at: Address) -> tuple[list[Row], Node | None]:
    person = at["person"] or None
    filters = Filters(person, at["agent"] or None, at["file"] or None)
    with suppress(ValueError):
        if (day := date.fromisoformat(at["day"])).year in YEARS:
            since, until = (datetime.combine(day, t).astimezone() for t in (time.min, time.max))
            filters = replace(filters, since=since, until=until)
    if filters == Filters(person):
        total = listing.count(scope, person)
        start = parts.first_shown(at, _ROWS, total)
        rows = listing.rows(scope, person, start, start + _ROWS)
        return rows, parts.pager(at, start, _ROWS, total, "sessions")
    found = sessions.recent(scope, filters, False, _MOST_FILTERED)
    start = parts.first_shown(at, _ROWS, len(found))
    rows = listing.rows_of(scope, [(s.id, s.project) for s in found[start : start + _ROWS]])
    noun = "sessions" if len(found) < _MOST_FILTERED else "latest matches. Older ones are left out"
    return rows, parts.pager(at, start, _ROWS, len(found), noun)
