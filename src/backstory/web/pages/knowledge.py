"""The knowledge graph, a stretch of its history at a time."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple
from zlib import crc32

from backstory.index.entities import Wanted
from backstory.model.knowledge import graph_display
from backstory.model.knowledge.graph import Entity, Triple
from backstory.model.sessions import one_line
from backstory.services import selection
from backstory.services.browsing import activity
from backstory.services.knowledge import entity_lists, neighbourhood
from backstory.services.knowledge.entity_lists import Listed, Page
from backstory.web.pages import entity, graph, parts
from backstory.web.pages.addresses import Address
from backstory.web.pages.tree import Content, Node, h, slot
from backstory.web.pages.view import View
from backstory.web.site import Visit

_ROWS, _LINKS, _NODES, _KINDS, _SESSIONS = 50, 1000, 200, 12, 200
_KEPT = ("kinds", "hide", "person", "session", "about", "retired")
_HIDDEN = "session"
_NONE_YET = (
    "Decisions, dead ends and gotchas are drawn from sessions as they arrive. "
    "`backstory kb extract` does so now."
)


class _Drawn(NamedTuple):
    entities: dict[str, Entity]
    links: list[Triple]
    named: Counter[str]
    """How many ends there are of each kind, whether or not it is hidden."""
    is_cut: bool


def view(visit: Visit, at: Address) -> View:
    passing = _passing(visit, at, asked := at.number("start"))
    if (start := parts.first_shown(at, _ROWS, passing.total)) != asked:
        passing = _passing(visit, at, start)
    rows = passing.rows
    chosen = neighbourhood.entries(visit.scope, [at["id"], at["about"]])
    entities = {row.entity.id: row.entity for row in [*rows, *chosen.values()]}
    # Choosing a session must not take the others off the timeline.
    others = _passing(visit, Address(at.changed(session=None))).rows if at["session"] else []
    behind = entities | {row.entity.id: row.entity for row in others}
    taught = Counter(source for each in behind.values() for source in each.sources)
    sessions = neighbourhood.sessions(visit.scope, [at["session"], *list(taught)[:_SESSIONS]])
    titles = {id_: session.title for id_, session in sessions.items()}
    drawn = _linked(visit, at, entities)

    # Another question gets a chart of its own, and so does not keep the last one's zoom.
    charts, name = {}, f"graph{crc32(at.changed(id=None, do=None, start=start).encode())}"
    if entities:
        charts[name] = graph.network(at, drawn.entities, drawn.links, titles)
    if sessions:
        charts["timeline"] = graph.timeline(at, sessions.values(), taught)
    shown = f"{len(rows):,} of {passing.total:,}, with their links."
    shown += " Some links are left out." * drawn.is_cut
    canvas = h(
        "section.card.canvas",
        h(".graph", slot(name) if entities else _nothing(at)),
        h("footer", _named(at, drawn.named), h("small", shown)) if entities else None,
        h(".timeline", h("h2", "Sessions behind these"), slot("timeline")) if sessions else None,
    )
    about = chosen[at["about"]].entity.text if at["about"] in chosen else at["about"]
    can_add = any(not project.binding.clone_of for project in visit.scope)
    add = h("a.button.primary", "Add knowledge", href=at.changed(do="add", id=None))
    side = entity.panel(visit, at, chosen.get(at["id"])), _history(at, rows, start, passing.total)
    body = [
        parts.heading("Knowledge", "What the team has learned.", add if can_add else None),
        _filters(visit, at, about, titles.get(at["session"], at["session"])),
        _kinds(at, passing.kinds),
        h(".split.wide", canvas, h("aside.side", side)) if any(side) else canvas,
    ]
    return View("Knowledge", body, charts, activity.knowledge_by_team())


def _passing(visit: Visit, at: Address, start: int = 0, among: Iterable[str] | None = None) -> Page:
    """A stretch of what passes the filters, or all of it that is `among` some ids."""
    scope = selection.narrowed(visit.scope, at["project"])
    ids = None if among is None else set(among)
    if at["about"]:
        near = {end for link in neighbourhood.links(scope, [at["about"]]) for end in link[::2]}
        ids = near if ids is None else near & ids
    kinds, retired = tuple(at.listed("kinds")), bool(at["retired"])
    wanted = Wanted(kinds, at["q"], at["person"], at["session"], retired, ids=ids)
    return entity_lists.page(scope, wanted, start, _ROWS if among is None else 0)


def _linked(visit: Visit, at: Address, entities: dict[str, Entity]) -> _Drawn:
    """Adds what they are linked to, the most linked first, unless the filters leave it out."""
    found = neighbourhood.links(visit.scope, entities, _LINKS)
    degrees = Counter(end for link in found for end in link[::2] if end not in entities)
    older = {row.entity.id: row.entity for row in _passing(visit, at, among=degrees).rows}
    kinds = graph.NAMED.keys() - at.listed("hide", _HIDDEN)
    wanted = [
        end for end, _ in degrees.most_common() if end in older or graph.kind_of(end) in kinds
    ]
    added = wanted[: _NODES - len(entities)]
    ends = {*entities, *added}
    return _Drawn(
        entities | {end: older[end] for end in added if end in older},
        [link for link in found[:_LINKS] if ends.issuperset(link[::2])],
        Counter(map(graph.kind_of, degrees)),
        len(found) >= _LINKS or added != wanted,
    )


def _nothing(at: Address) -> Node:
    if at.values.keys() - {"do", "id", "hide"}:
        return parts.empty("Nothing matches", h("a", "Show all knowledge", href="/knowledge"))
    return parts.empty("No knowledge yet", parts.with_commands(_NONE_YET))


def _filters(visit: Visit, at: Address, about: str, source: str) -> Node:
    projects = sorted({project.id for project in visit.scope})
    return parts.filters(
        at,
        parts.words(at, "q", "Filter by words"),
        parts.choice("project", at["project"], projects, "Any project")
        if len(projects) > 1 or at["project"]
        else None,
        parts.removable(at, "about", f"Linked to {one_line(about, 50)}"),
        parts.removable(at, "session", f"From {one_line(source, 50)}"),
        parts.removable(at, "person", f"By {at['person']}"),
        kept=_KEPT,
    )


def _kinds(at: Address, counts: Mapping[str, int]) -> Node:
    wanted, with_retired = set(at.listed("kinds")), bool(at["retired"])
    common = [kind for kind, _ in Counter(counts).most_common(_KINDS)]
    chips = [
        _chip(
            (parts.dot(graph.colour(kind)), kind),
            counts.get(kind, 0),
            at.changed(kinds=",".join(sorted(wanted ^ {kind}))),
            kind in wanted,
        )
        for kind in sorted({*common, *wanted})
    ]
    left = len(counts.keys() - {*common, *wanted})
    retired = at.changed(retired=None if with_retired else 1)
    return h(
        ".chips",
        _chip("All", sum(counts.values()), at.changed(kinds=None), not wanted),
        chips,
        h("small", f"and {left:,} rarer") if left else None,
        h("a.chip", "With retired", href=retired, aria_current=parts.current(with_retired)),
    )


def _named(at: Address, counts: Counter[str]) -> Node:
    hidden = set(at.listed("hide", _HIDDEN)) - {"none"}
    chips = (
        _chip(
            (h("span.dot", classes=f"is-{kind}"), label),
            counts[kind],
            at.changed(hide=",".join(sorted(hidden ^ {kind})) or "none", start=at["start"]),
            kind not in hidden,
        )
        for kind, label in graph.NAMED.items()
        if counts[kind]
    )
    return h(".chips", chips)


def _chip(label: Content, count: int, href: str, is_on: bool) -> Node:
    return h(
        "a.chip", label, h("small", f"{count:,}"), href=href, aria_current=parts.current(is_on)
    )


def _history(at: Address, rows: Sequence[Listed], start: int, total: int) -> Node | None:
    items = [
        h(
            "a.item",
            h("p", one_line(e.text, 200)),
            parts.facts(
                (parts.dot(graph.colour(e.kind)), e.kind),
                e.actor,
                graph_display.updated(e)[:10],
                *graph_display.marks(e),
            ),
            href=at.changed(id=e.id, do=None, start=start),
            aria_current=parts.current(e.id == at["id"]),
            data_row="",
            key=f"{row.project} {e.id}",
        )
        for row in rows
        for e in [row.entity]
    ]
    pager = parts.pager(at, start, _ROWS, total, "")
    return parts.card("History", h(".history", items), pager) if rows else None
