"""One piece of knowledge: where it came from, what it is linked to, and changing it."""

from collections.abc import Iterator

from backstory.learning.insights import KINDS
from backstory.model.display import inert
from backstory.model.errors import BadUsage
from backstory.model.knowledge import graph_display
from backstory.model.sessions import one_line
from backstory.services.knowledge import knowledge, neighbourhood
from backstory.services.knowledge.entity_lists import Listed
from backstory.web.pages import addresses, graph, parts, prose
from backstory.web.pages.addresses import Address
from backstory.web.pages.tree import Content, Node, h
from backstory.web.pages.view import Action, Done
from backstory.web.site import Visit

_LINKS = 20
_CHANGED = "It has changed since you began. Saving replaces what it now says:"


def panel(visit: Visit, at: Address, listed: Listed | None) -> Node | None:
    body: Content
    # An edit's address says which version it began from.
    doing, _, began = at["do"].partition("-")
    if doing == "add":
        projects = [project.id for project in visit.scope if not project.binding.clone_of]
        where = parts.choice("project", at["project"], projects)
        title, body = "New knowledge", _form("add", "", KINDS[0], where, _closed(at))
    elif listed is None:
        if not at["id"]:
            return None
        title, body = "Not here", h("p.note", "It was deleted, or its team is not selected.")
    elif doing == "edit":
        entity, back = listed.entity, at.changed(do=None, start=at["start"])
        which = parts.hidden("id", entity.id), parts.hidden("seen", str(entity.updated))
        is_changed = began not in ("", str(entity.updated))
        now = h("p.note", _CHANGED), h("blockquote", entity.text[: knowledge.MAX_TEXT])
        form = _form("edit", entity.text, entity.kind, which, back)
        title, body = "Edit", (h(".meanwhile", now if is_changed else None), form)
    else:
        title, body = "Details", list(_details(visit, at, listed))
    return h(
        "section.card.details",
        h("header", h("h2", title), h("a.quiet", "Close", href=_closed(at))),
        body,
        data_target="",
        tabindex=-1,
        key=f"{at['id']} {at['do']}",
    )


def _closed(at: Address) -> str:
    return at.changed(id=None, do=None, start=at["start"])


def _form(action: str, text: str, kind: str, where: Content, back: str) -> Node:
    field = h(
        "textarea",
        name="text",
        defaultValue=text,
        rows=7,
        required=True,
        placeholder="One fact, with its reason",
        aria_label="Text",
    )
    buttons = h("button.primary", "Save"), h("a.button", "Cancel", href=back)
    kinds = parts.choice("kind", kind, [*KINDS, "note"])
    return parts.action(action, field, kinds, where, buttons)


def _details(visit: Visit, at: Address, listed: Listed) -> Iterator[Content]:
    entity, standing = listed.entity, neighbourhood.standing_of(visit.scope, listed)
    marks = graph_display.marks(entity, standing.stale) + ["private"] * standing.private
    yield h(".chips", parts.dot(graph.colour(entity.kind)), entity.kind, map(parts.badge, marks))
    yield prose.markdown(entity.text[: knowledge.MAX_TEXT])
    if len(entity.text) > knowledge.MAX_TEXT:
        yield h("p.note", parts.with_commands("It goes on: see `backstory kb show`."))
    yield h("p.note", f"{standing.stale}.") if standing.stale else None
    yield parts.facts(parts.person(entity.actor), listed.project, graph_display.updated(entity))
    yield h("dl.links", _links(visit, at, listed))
    if standing.read_only:
        yield h("p.note", "Its project is not checked out here, so it is read-only.")
        return
    yield h(
        ".toolbar",
        h("a.button", "Edit", href=at.changed(do=f"edit-{entity.updated}", start=at["start"])),
        (
            parts.action(name, h("button", labels[is_on]), id=entity.id, on="" if is_on else "1")
            for name, labels, is_on in (
                ("pin", ("Pin", "Unpin"), entity.is_pinned),
                ("retire", ("Retire", "Restore"), entity.is_retired),
            )
        ),
        parts.action(
            "delete",
            h("button.danger", "Delete"),
            confirm="Delete it, text and all? Teammates lose it with your next push.",
            id=entity.id,
        ),
    )


def _links(visit: Visit, at: Address, listed: Listed) -> Iterator[Content]:
    entity = listed.entity
    links = [("derived from", f"session:{source}") for source in entity.sources[: _LINKS + 1]]
    for source, type_, target in neighbourhood.links(visit.scope, [entity.id], _LINKS + 1):
        label = type_.replace("_", " ")
        links.append((label, target) if source == entity.id else (f"← {label}", source))
    links = list(dict.fromkeys(links))
    ends = [end for _, end in links[:_LINKS]]
    entries = neighbourhood.entries(visit.scope, ends)
    sessions = neighbourhood.sessions(visit.scope, (end.removeprefix("session:") for end in ends))
    for label, end in links[:_LINKS]:
        kind, name = graph.kind_of(end), end.partition(":")[2]
        if end in entries:
            text, href = entries[end].entity.text, at.changed(id=end, start=at["start"])
        elif kind == "session" and name in sessions:
            session, is_first = sessions[name], entity.sources[:1] == (name,)
            event = knowledge.source_event(visit.scope, entity) if is_first else None
            text, href = session.title or name, addresses.session(session.project, name, at=event)
        elif kind == "file":
            text, href = name, addresses.blame(listed.project, name)
        else:
            text, href = name if kind else end, addresses.to("/knowledge", about=end)
        yield h("dt", label), h("dd", h("a", one_line(text), href=href))
    more = "More links are left out. " * (len(links) > _LINKS)
    around = addresses.to("/knowledge", about=entity.id, id=entity.id)
    yield h("dt"), h("dd", more, h("a", "Show only its neighbours", href=around))


def _add(visit: Visit, _at: Address, fields: dict[str, str]) -> Done:
    added = knowledge.add(visit.checkout(fields.get("project")), fields["text"], fields["kind"])
    return Done("Added.", addresses.entity(added.id))


def _edit(visit: Visit, at: Address, fields: dict[str, str]) -> Done:
    """A field that was left alone is not written: new text counts as a correction."""
    project = knowledge.holder(visit.scope, fields["id"])
    old = neighbourhood.entries([project], [fields["id"]])[fields["id"]].entity
    if fields["seen"] != str(old.updated):
        raise BadUsage("It has just been changed elsewhere.", hint="Read it, then save again.")
    text = None if inert(fields["text"]) == inert(old.text) else fields["text"]
    kind = None if fields["kind"] == inert(old.kind) else fields["kind"]
    if (text, kind) != (None, None):
        knowledge.edit(project, old.id, text, kind)
    return Done("Saved.", at.changed(do=None))


def _marking(mark: str) -> Action:
    def act(visit: Visit, _at: Address, fields: dict[str, str]) -> Done:
        project = knowledge.holder(visit.scope, fields["id"])
        knowledge.mark(project, fields["id"], **{mark: bool(fields["on"]) or None})
        return Done()

    return act


def _delete(visit: Visit, at: Address, fields: dict[str, str]) -> Done:
    knowledge.delete(knowledge.holder(visit.scope, fields["id"]), fields["id"])
    return Done("Deleted.", _closed(at))


ACTIONS: dict[str, Action] = {
    "add": _add,
    "edit": _edit,
    "pin": _marking("pinned"),
    "retire": _marking("retired"),
    "delete": _delete,
}
