"""Who has contributed, and the way to their work."""

from backstory.index.catalogue import Contributor
from backstory.services.browsing import sessions
from backstory.web.pages import parts
from backstory.web.pages.addresses import Address, to
from backstory.web.pages.tree import Node, h
from backstory.web.pages.view import View
from backstory.web.site import Visit

_ROWS = 100
_COLUMNS = ("Person", "Sessions", "Prompts", "Files edited", "Last active", "")


def view(visit: Visit, at: Address) -> View:
    people = sessions.contributors(visit.scope)
    start = parts.first_shown(at, _ROWS, len(people))
    table = parts.table(_COLUMNS, map(_row, people[start : start + _ROWS]))
    advice = parts.with_commands("People appear with their sessions. Run `backstory import`.")
    body = [
        parts.heading("People", "Everyone whose sessions are here, by number of prompts."),
        h("section.card", table) if people else parts.empty("Nobody yet", advice),
        parts.pager(at, start, _ROWS, len(people), "people"),
    ]
    return View("People", body)


def _row(person: Contributor) -> Node:
    name = parts.person(person.actor, True)
    name.attributes["data-row"] = ""
    links = (
        h("a", label, href=to(path, person=person.actor))
        for label, path in (("Knowledge", "/knowledge"), ("Usage", "/usage"))
    )
    return h(
        "tr",
        h("th", name, scope="row"),
        (h("td", f"{count:,}") for count in (person.sessions, person.prompts, person.files)),
        h("td", parts.day(person.last_active)),
        h("td.links", links),
    )
