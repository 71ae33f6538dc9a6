"""Knowledge across projects, filtered and then paged."""

from collections import Counter
from collections.abc import Sequence, Set
from functools import partial
from operator import attrgetter

from msgspec import Struct

from backstory.index import entities
from backstory.index.entities import Selection, Wanted
from backstory.index.index import Index
from backstory.model.knowledge.graph import Entity
from backstory.services import upkeep
from backstory.services.project import Project

INSIGHT = "Insight"
_OTHER_CLASSES = {
    name.lower(): name
    for name in "Component Detail Digest Observation Project SubComponent System".split()
}
_AGE = attrgetter("entity.updated", "entity.id")


class Listed(Struct, gc=False):
    entity: Entity
    project: str


class Page(Struct):
    rows: list[Listed]
    total: int
    kinds: Counter[str]
    """How many of each kind there would be, were no kinds asked for."""


def class_of(kind: str) -> str:
    """In the graph file's ontology, where every kind of lesson is an insight."""
    return _OTHER_CLASSES.get(kind, INSIGHT)


def page(scope: Sequence[Project], wanted: Wanted, offset: int = 0, limit: int = 0) -> Page:
    """Newest first. A limit of 0 is none."""
    most, class_ = offset + limit if limit else -1, wanted.class_.lower()

    def look(selection: Selection, index: Index) -> tuple[dict[str, int], int, list[Entity]]:
        counts = {
            kind: count
            for kind, count in selection.count_by_kind(index.catalogue).items()
            if class_ in ("", kind, class_of(kind).lower())
        }
        kinds = [kind for kind in counts if not wanted.kinds or kind in wanted.kinds]
        found = selection.newest(index.catalogue, kinds, most) if kinds else []
        return counts, sum(counts[kind] for kind in kinds), found

    whole = Page([], 0, Counter())
    for project, outdone in _outdone(scope).items():
        counts, total, found = upkeep.read(project, partial(look, Selection(wanted, outdone)))
        whole.kinds.update(counts)
        whole.total += total
        name = project.id
        whole.rows += [Listed(entity, name) for entity in found]
    whole.rows = sorted(whole.rows, key=_AGE, reverse=True)[offset:][: limit or None]
    return whole


def distinct(scope: Sequence[Project], wanted: Wanted, limit: int = 0) -> list[Entity]:
    """Newest first. Of an entry that several projects hold, only the latest version."""
    found: dict[str, Entity] = {}
    for row in page(scope, wanted, 0, limit * len(scope)).rows:
        found.setdefault(row.entity.id, row.entity)
    return list(found.values())[: limit or None]


def drawn_from(scope: Sequence[Project], sessions: Set[str]) -> dict[tuple[str, str], list[str]]:
    """The ids of the entries that stand, newest first, by project and session."""
    rows = [
        (updated, id_, project.id, session)
        for project, outdone in _outdone(scope).items()
        for session, id_, updated in upkeep.read(
            project, lambda index: entities.drawn_from(index.catalogue, sessions)
        )
        if id_ not in outdone
    ]
    found: dict[tuple[str, str], list[str]] = {}
    for _, id_, name, session in sorted(rows, reverse=True):
        found.setdefault((name, session), []).append(id_)
    return found


def _outdone(scope: Sequence[Project]) -> dict[Project, set[str]]:
    """Two checkouts of one project can both hold an entry; the later version stands."""
    outdone: dict[Project, set[str]] = {project: set() for project in scope}
    checkouts = Counter(project.id for project in scope)
    best: dict[tuple[str, str], tuple[int, Project]] = {}
    for project in (project for project in scope if checkouts[project.id] > 1):
        for id_, updated in upkeep.read(project, lambda index: entities.times(index.catalogue)):
            latest, holder = best.setdefault((project.id, id_), (updated, project))
            if updated > latest:
                outdone[holder].add(id_)
                best[project.id, id_] = updated, project
            elif holder is not project:
                outdone[project].add(id_)
    return outdone
