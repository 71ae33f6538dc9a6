"""`kb`: writing knowledge, and staying in charge of what is drawn from sessions."""

import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from backstory.config import redaction
from backstory.index import relations, wordings
from backstory.index.catalogue import Catalogue
from backstory.index.entities import Wanted
from backstory.index.index import Index, damage_detected
from backstory.learning import insights
from backstory.model.errors import BadUsage, IndexDamaged, NotFound
from backstory.model.knowledge import graph, graph_edits
from backstory.model.knowledge.graph import Entity, Graph, Relation
from backstory.services import upkeep
from backstory.services.browsing import sessions
from backstory.services.knowledge import entity_lists, standing
from backstory.services.project import Project, not_checked_out
from backstory.store import forgotten as records
from backstory.store import knowledge, overruled, privacy
from backstory.store.repository import Repository

MAX_TEXT = 20_000
About = Callable[[Catalogue], Collection[str]]


class Detail(Struct):
    entity: Entity
    private: bool
    stale: str | None
    relations: list[Relation]
    project: str = ""


class Reloaded(Struct):
    added: int
    removed: int
    replaced: int


def entities(
    scope: Sequence[Project], kind: str | None = None, retired: bool = False, limit: int = 0
) -> list[Entity]:
    """Newest first. A limit of 0 is none."""
    kinds = () if kind is None else (_word("kind", kind),)
    return entity_lists.distinct(scope, Wanted(kinds, retired=retired), limit)


def show(scope: Sequence[Project], short: str) -> Detail:
    def look(index: Index) -> Entity | None:
        catalogue = index.catalogue
        return catalogue.entity(short) or catalogue.entity(_id(_named(short)(catalogue), short))

    for project in scope:
        if entity := upkeep.read(project, look):
            return Detail(
                entity,
                entity.is_private(privacy.private_sessions(project.store)),
                standing.why_stale(project, entity),
                _relations(project, entity.id),
                project.id,
            )
    raise _no_such(short)


def _relations(project: Project, id_: str) -> list[Relation]:
    found = upkeep.read(project, lambda index: relations.touching(index.catalogue, [id_]))
    return sorted(found, key=lambda relation: relation.triple)


def holder(scope: Sequence[Project], id_: str) -> Project:
    """The checkout in which an entry can be changed."""
    found = [p for p in scope if upkeep.read(p, lambda i: i.catalogue.entity_key(id_)) is not None]
    if not found:
        raise _no_such(id_)
    if checkout := next((project for project in found if not project.binding.clone_of), None):
        return checkout
    raise not_checked_out(found[0].id, "its knowledge is read-only")


def source_event(scope: Sequence[Project], entity: Entity) -> str:
    """The event in its first source that an insight was drawn from. Empty for a person's entry."""
    transcript = sessions.transcript(scope, entity.sources[0])
    forgotten = records.load(transcript.project.store)
    drawn = (e.id for e in transcript.events() if insights.id_for(e.id, forgotten) == entity.id)
    return next(drawn, "")


def _no_such(short: str) -> NotFound:
    return NotFound(f"No knowledge has the id {short[:80]!r}.", hint="See `backstory kb list`.")


def add(
    project: Project,
    text: str,
    kind: str,
    source_prefixes: Sequence[str] = (),
    name: str | None = None,
) -> Entity:
    """Its name is by default the start of its text."""
    sources = upkeep.read(
        project, lambda index: [sessions.find(index, p).id for p in source_prefixes]
    )
    id_ = graph.new_id(_now(), os.urandom(10))
    fields: dict[str, Any] = {"text": _clean(text), "kind": _word("kind", kind), "sources": sources}
    fields["name"] = _clean(name) if name else None
    whole = change(
        project,
        lambda old: graph_edits.put_entity(
            old, id_, project=project.id, **fields, **_signed(project)
        ),
        _named(),
    )
    return _find(whole, id_)


def edit(
    project: Project,
    short: str,
    text: str | None,
    kind: str | None,
    name: str | None = None,
    marks: Mapping[str, object] = {},
    keeps_name: bool = False,
) -> Entity:
    """What is None stays, except that new text brings a new name. `marks` are as for `mark`.

    `keeps_name` is for a caller that shows names: one that was given then outlasts the text.
    """
    text, name = (None if each is None else _clean(each) for each in (text, name))
    kind = None if kind is None else _word("kind", kind)

    def edited(old: Graph) -> Graph:
        entity, fields = _find(old, short), _signed(project)
        details = {key: value or None for key, value in marks.items()}
        if text not in (None, entity.text):
            details["corrected"] = True
        if name not in (None, entity.name):
            fields["name"] = name
        elif keeps_name and entity.name != graph_edits.name_for(entity.text):
            fields["name"] = entity.name
        return graph_edits.put_entity(
            old, entity.id, project=project.id, text=text, kind=kind, details=details, **fields
        )

    return _find(change(project, edited, _named(short), incoming=False), short)


def remember(project: Project, text: str, kind: str, session: str | None) -> Entity:
    """A lesson that an agent records. One that is known, even if retired, is not added again."""
    text, kind, found = _clean(text), _word("kind", kind), []
    if session in privacy.forgotten_by_user(project.store):
        raise BadUsage("This session was forgotten, so nothing from it is kept.")

    def remembered(old: Graph) -> Graph:
        known = insights.Duplicates(
            graph.live_entities(old), privacy.private_sessions(project.store)
        )
        if twin := known.find(text, session):
            found.append(twin)
            return old
        if overruled.has(project.store, text):
            raise BadUsage(
                "A person has deleted or corrected this lesson, so it was not recorded again.",
                hint="Go on without it.",
            )
        found.append(graph.new_id(_now(), os.urandom(10)))
        fields: dict[str, Any] = _signed(project) | {"text": text, "kind": kind, "by_person": False}
        fields |= {"sources": [session] if session else [], "details": {"origin": "agent"}}
        return graph_edits.put_entity(old, found[0], project=project.id, **fields)

    return _find(change(project, remembered, lambda c: wordings.alike(c, text)), found[0])


def mark(project: Project, short: str, **details: object) -> Entity:
    """Pin or retire it; None takes a mark off."""
    return edit(project, short, None, None, marks=details)


def supersede(project: Project, short: str, text: str) -> Entity:
    """Retire it, in favour of a new entry of the same kind that links to it."""
    text, id_ = _clean(text), graph.new_id(_now(), os.urandom(10))

    def superseded(whole: Graph) -> Graph:
        old = _find(whole, short)
        common: dict[str, Any] = _signed(project) | {"project": project.id}
        # It may reword the old, so it is kept private or forgotten with the same sessions.
        whole = graph_edits.put_entity(
            whole, id_, text=text, kind=old.kind, sources=old.sources, **common
        )
        whole = graph_edits.put_entity(
            whole, old.id, details={"retired": True, "supersededBy": id_}, **common
        )
        return graph_edits.link(whole, (id_, "supersedes", old.id), **common)

    return _find(change(project, superseded, _named(short), incoming=False), id_)


def delete(project: Project, short: str) -> Entity:
    found = []

    def deleted(old: Graph) -> Graph:
        found.append(_find(old, short))
        return graph_edits.delete_entity(old, found[0].id, **_signed(project))

    change(project, deleted, _named(short))
    return found[0]


def link(project: Project, first: str, type_: str, second: str, remove: bool) -> graph.Triple:
    triples = []

    def linked(old: Graph) -> Graph:
        triple = (
            _find(old, first).id,
            _word("relation", type_).replace("-", "_"),
            _find(old, second).id,
        )
        triples.append(triple)
        if remove:
            return graph_edits.unlink(old, triple, **_signed(project))
        return graph_edits.link(old, triple, project=project.id, **_signed(project))

    change(project, linked, _named(first, second), incoming=False)
    return triples[0]


def reload(scope: Sequence[Project]) -> Reloaded:
    """Take in the graph's files as they are now, however they were changed."""
    done = Reloaded(0, 0, 0)
    for project in scope:
        before = {}
        with suppress(IndexDamaged), damage_detected():
            if upkeep.looks_in_step(project):
                continue
            before = project.index.catalogue.knowledge_crcs()
        with upkeep.changing(project, thorough=True):
            after = project.index.catalogue.knowledge_crcs()
        done.added += len(after.keys() - before)
        done.removed += len(before.keys() - after)
        done.replaced += sum(before.get(id_, version) != version for id_, version in after.items())
    return done


def change(
    project: Project,
    edit: Callable[[Graph], Graph],
    about: About | None = None,
    incoming: bool = True,
) -> Graph:
    """Read the files, merge in what `edit` writes, then index and commit, all under the lock.

    With `about`, it may be given no more than those entities, their relations and their ends.
    Doing without the `incoming` relations spares a scan of the whole graph.
    """
    store = project.store
    with upkeep.changing(project):
        ids = None
        with upkeep.rebuilding_if_damaged(project):
            ids = about(project.index.catalogue) if about else None
        stored = knowledge.GraphFiles(store, records.load(store))
        old = stored.whole if ids is None else stored.about(ids, incoming)
        if (new := edit(old)) == old:
            return old
        store.begin()
        merged = stored.merge(graph.delta(old, new))
        with upkeep.rebuilding_if_damaged(project), upkeep.indexing(project) as indexer:
            indexer.set_knowledge(merged.after, merged.is_whole)
            indexer.commit()
        repository = Repository(store)
        repository.commit(repository.blobs_of(merged.paths))
        upkeep.finish(project)
    return new


def _named(*shorts: str) -> About:
    return lambda catalogue: [
        i for short in shorts for i in catalogue.entities_ending(short.strip())
    ]


def _find(whole: Graph, short: str) -> Entity:
    live = (id_ for id_, version in whole.entities.items() if not version.deleted)
    if entity := graph.entity(whole, short if short in whole.entities else _id(live, short)):
        return entity
    raise _no_such(short)


def _id(ids: Iterable[str], short: str) -> str:
    """The one with `short` at either end, if any. Ids made close in time differ only at the end."""
    short = short.strip()
    found = [id_ for id_ in ids if short and (id_.endswith(short) or id_.startswith(short))]
    if len(found) > 1:
        raise BadUsage(f"Several entries match {short!r}.", hint="Give more of the id.")
    return found[0] if found else ""


def _clean(text: str) -> str:
    text = text.replace("\r\n", "\n").strip()
    if not 0 < len(text) <= MAX_TEXT:
        raise BadUsage(
            f"Knowledge must have 1 to {MAX_TEXT:,} characters.", hint="Keep to one fact each."
        )
    return redaction.redactor().text(text)


def _word(what: str, text: str) -> str:
    word = re.sub(r"[ _]", "-", text.strip().lower())
    if not re.fullmatch(r"[a-z][a-z-]{0,31}", word):
        raise BadUsage(f"{text[:40]!r} cannot be a {what}.", hint="Use a word or two of letters.")
    return word


def _now() -> int:
    return time.time_ns() // 1_000_000


def _signed(project: Project) -> dict[str, Any]:
    return {"now_ms": _now(), "actor": project.actor, "by_person": True}
