"""Search from anywhere, as it is typed."""

from collections.abc import Iterator
from contextlib import suppress

from backstory.index.catalogue import Filters
from backstory.model import events as ev
from backstory.model.errors import BackstoryError
from backstory.services.browsing import sessions
from backstory.services.searching import typing_search
from backstory.services.searching.candidates import Hit
from backstory.web.pages import addresses, parts
from backstory.web.pages.tree import Content, Node, h
from backstory.web.site import Visit

SLOT = "hits"
_LONGEST = 2000


def field() -> Node:
    hint = "Search sessions and knowledge"
    return h("input", placeholder=hint, aria_label=hint, autocomplete="off", maxlength=_LONGEST)


def nothing_typed(typed: str = "") -> Node:
    return _results(
        typed,
        parts.empty(
            "Prompts, answers, commands, diffs and knowledge",
            'Words in "double quotes" must appear together. A session\'s id opens it.',
        ),
    )


def hits(visit: Visit, typed: str) -> Node:
    if not typed.strip():
        return nothing_typed(typed)
    found = typing_search.hits(visit.scope, typed[:_LONGEST], Filters())
    rows = [*_by_id(visit, typed.strip()), *map(_row, found)]
    if not rows:
        return _results(typed, parts.empty("Nothing matches", "Try fewer words, or others."))
    is_cut = len(found) >= typing_search.MOST
    more = f"These are the best {len(found)}, one for each session. Add a word to narrow them."
    return _results(typed, rows, h("p.note", more) if is_cut else None)


def _results(typed: str, *content: Content) -> Node:
    return h(".hits", content, data_typed=typed, key=typed)


def _by_id(visit: Visit, typed: str) -> Iterator[Node]:
    with suppress(BackstoryError):
        if len(typed) >= sessions.SHORT_ID:
            found = sessions.locate(visit.scope, typed)[1]
            about = h("strong", found.title), parts.facts("session", found.id)
            yield h("a.item", about, href=addresses.session(found.project, found.id), data_row="")


def _row(hit: Hit) -> Node:
    pieces: list[Content] = []
    done = 0
    for start, end in hit.matches:
        pieces += hit.snippet[done:start], h("mark", hit.snippet[max(done, start) : end])
        done = max(done, end)
    link, agent = addresses.entity(hit.id), None
    if hit.session and hit.kind != ev.KNOWLEDGE:
        link, agent = addresses.session(hit.project, hit.session, at=hit.id), hit.agent
    return h(
        "a.item",
        h("strong", hit.title or "Untitled"),
        h("p", pieces, hit.snippet[done:]),
        parts.facts(parts.person(hit.actor), hit.kind, agent, hit.project, parts.day(hit.ts)),
        href=link,
        data_row="",
    )
