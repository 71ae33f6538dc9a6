"""Knowledge across projects, filtered and then paged."""

from collections import Counter
from collections.abc import Collection, Sequence

from msgspec import Struct

from backstory.model import graph
from backstory.model.graph import Entity, Relation
from backstory.services import upkeep
from backstory.services.project import Project
from backstory.store import forgotten, knowledge


class Wanted(Struct, frozen=True):
    kinds: tuple[str, ...] = ()
    words: str = ""
    """Each must be in its text, in any case."""
    actor: str | None = None
    session: str | None = None
    retired: bool = False
    """Whether retired entries count too."""


class Listed(Struct, gc=False):
    entity: Entity
    project: str


class Page(Struct):
    rows: list[Listed]
    total: int
    kinds: dict[str, int]
    """How many of each kind there would be, were no kinds asked for."""
    projects: dict[str, int]
    """How many of the total each has."""


def page(scope: Sequence[Project], wanted: Wanted, offset: int = 0, limit: int = 0) -> Page:
    """Newest first. A limit of 0 is none."""
    everything = [
        Listed(entity, project.id)
        for project in scope
        for entity in upkeep.read(project, lambda index: index.catalogue.entities().values())
    ]
    everything.sort(key=lambda row: (row.entity.updated, row.entity.id))
    latest = {(row.project, row.entity.id): row for row in everything}
    words, actor = wanted.words.casefold().split(), (wanted.actor or "").casefold()
    rows = [
        row
        for row in everything[::-1]
        if latest[row.project, (entity := row.entity).id] is row
        and (wanted.retired or not entity.is_retired)
        and (not actor or entity.actor.casefold() == actor)
        and (not wanted.session or wanted.session in entity.sources)
        and all(word in entity.text.casefold() for word in words)
    ]
    kinds = Counter(row.entity.kind for row in rows)
    rows = [row for row in rows if not wanted.kinds or row.entity.kind in wanted.kinds]
    projects = Counter(row.project for row in rows)
    return Page(rows[offset:][: limit or None], len(rows), kinds, projects)


def relations(scope: Sequence[Project], touching: Collection[str]) -> list[Relation]:
    """Those with an end among these ids. An end may also be a name, such as `file:app.py`."""
    ids, found = set(touching), {}
    for project in scope:
        upkeep.read(project, lambda _: None)
        whole = knowledge.load(project.store, forgotten.load(project.store))
        near = {t: v for t, v in whole.relations.items() if t[0] in ids or t[2] in ids}
        for relation in graph.live_relations(graph.Graph(whole.entities, near)):
            found[relation.from_id, relation.type, relation.to_id] = relation
    return list(found.values())
