"""The first page: activity, contributors, the latest work, and how sharing stands."""

from collections import Counter
from collections.abc import Iterator
from datetime import date, timedelta
from math import ceil

from backstory.index.catalogue import Contributor
from backstory.model.display import counted
from backstory.services.browsing import activity, listing, sessions
from backstory.web.pages import parts, session_list, sharing
from backstory.web.pages.addresses import Address, to
from backstory.web.pages.tree import Node, h, slot
from backstory.web.pages.view import LATER, View
from backstory.web.site import Visit

_LATEST, _PEOPLE, _WEEKS, _SHADES, _NAMED = 7, 6, 53, 4, 3


def view(visit: Visit, at: Address) -> View:
    scope = visit.scope
    projects = sorted({project.id for project in scope})
    where = ", ".join(projects) if len(projects) <= _NAMED else counted(len(projects), "project")
    heading = parts.heading("Overview", where)
    health = parts.card("Sharing", slot(LATER))
    latest = listing.rows(scope, None, 0, _LATEST)
    if not latest:
        body = [heading, session_list.none_yet(), health if scope else None]
        return View("Overview", body, later=sharing.health)
    # A project that has long been quiet shows its last year of work.
    last = latest[0].session.started.astimezone().date()
    last = date.today() if last > date.today() - timedelta(weeks=_WEEKS // 2) else last
    first = last - timedelta(days=last.weekday(), weeks=_WEEKS - 1)
    days, people = activity.by_day(scope, first), sessions.contributors(scope)
    agents = ", ".join(name for name, _ in activity.by_agent(scope).most_common())
    figures = (
        ("Sessions", listing.count(scope, None), agents, "/sessions"),
        ("Prompts", sum(person.prompts for person in people), "typed by people", "/sessions"),
        ("People", len(people), "with sessions here", "/people"),
        ("Knowledge", activity.knowledge(scope), "lessons and notes", "/knowledge"),
    )
    items = (session_list.item(row, len(projects) > 1, "%Y-%m-%d") for row in latest)
    body = [
        heading,
        h(".figures", (parts.figure(name, f"{n:,}", *rest) for name, n, *rest in figures)),
        parts.card(
            "Activity",
            h(".calendar", h("div", _calendar(days, first, last))),
            beside=h("small", f"{counted(days.total(), 'session')} in the year to {last:%b %Y}"),
        ),
        h(
            ".split.wide",
            parts.card("Latest sessions", items, beside=h("a", "See all", href="/sessions")),
            h(
                "div",
                health,
                parts.card(
                    "Contributors",
                    (_contributor(person, people[0].prompts) for person in people[:_PEOPLE]),
                    beside=h("a", "See all", href="/people"),
                ),
            ),
        ),
    ]
    return View("Overview", body, later=sharing.health)


def _calendar(days: Counter[str], first: date, last: date) -> Iterator[Node]:
    """A column for each week, under its month's name."""
    most = max(days.values(), default=1)
    for offset in range((last - first).days + 1):
        day = first + timedelta(offset)
        if not day.weekday():
            yield h("small", f"{day:%b}" if day.day <= 7 and (last - day).days > 7 else "")
        if count := days[day.isoformat()]:
            said = f"{counted(count, 'session')} on {day}"
            shade = f"--shade: {ceil(_SHADES * count / most) / _SHADES:.0%}"
            link = to("/sessions", day=day.isoformat())
            yield h("a", href=link, title=said, aria_label=said, style=shade, tabindex=-1)
        else:
            yield h("i")


def _contributor(person: Contributor, most: int) -> Node:
    return h(
        "a.contributor",
        parts.person(person.actor),
        h("small", counted(person.prompts, "prompt")),
        h("i", style=f"width: {person.prompts / (most or 1):.1%}"),
        href=to("/sessions", person=person.actor),
        style=f"--tone: {parts.tone_of(person.actor)}",
    )
