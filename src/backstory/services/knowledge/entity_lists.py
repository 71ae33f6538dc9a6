"""Knowledge across projects, filtered and then paged."""

from collections import Counter
from collections.abc import Sequence, Set
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from backstory.index import entities
from backstory.index.entities import Selection, Stored, Wanted
from backstory.index.index import Index
from backstory.model.knowledge.graph import Entity
from backstory.services import upkeep
from backstory.services.project import Project

INSIGHT = "Insight"
_OTHER_CLASSES = {
    name.lower(): name
    for name in "Component Detail Digest Observation Project SubComponent System".split()
}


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


def page(
    scope: Sequence[Project], wanted: Wanted, offset: int = 0, limit: int = 0, once: bool = False
) -> Page:
    """Newest first. A limit of 0 is none. With `once`, several projects do not repeat an entry."""
    skip, class_ = offset if len(scope) == 1 else 0, wanted.class_.lower()
    most = offset - skip + limit if limit else -1

    def look(selection: Selection, index: Index) -> tuple[dict[str, int], int, list[Stored]]:
        counts = {
            kind: count
            for kind, count in selection.count_by_kind(index.catalogue).items()
            if class_ in ("", kind, class_of(kind).lower())
        }
        kinds = [kind for kind in counts if not wanted.kinds or kind in wanted.kinds]
        total = sum(counts[kind] for kind in kinds)
        found = selection.newest(index.catalogue, kinds, skip, most, total) if kinds else []
        return counts, total, found

    whole, rows = Page([], 0, Counter()), list[tuple[Stored, str]]()
    for project, outdone in _outdone(scope, once).items():
        counts, total, found = upkeep.read(project, partial(look, Selection(wanted, outdone)))
        whole.kinds.update(counts)
        whole.total += total
        name = project.id
        rows += [(stored, name) for stored in found]
    rows.sort(key=lambda row: row[0][:2], reverse=True)
    shown = rows[offset - skip :][: limit or None]
    whole.rows = [Listed(stored.entity(), name) for stored, name in shown]
    return whole


def position(scope: Sequence[Project], wanted: Wanted, id_: str) -> int | None:
    """Where it is among the pages that list each entry once."""
    for row in page(scope, replace(wanted, ids=[id_]), once=True).rows:
        return page(scope, replace(wanted, newer_than=row.entity), 0, 1, once=True).total
    return None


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


def _outdone(scope: Sequence[Project], across: bool = False) -> dict[Project, set[str]]:
    """Two checkouts of one project, or `across` any, can both hold an entry. The later stands."""
    outdone: dict[Project, set[str]] = {project: set() for project in scope}
    groups = {project: "" if across else project.id for project in scope}
    sizes = Counter(groups.values())
    best: dict[tuple[str, str], tuple[int, Project]] = {}
    for project, group in (pair for pair in groups.items() if sizes[pair[1]] > 1):
        for id_, updated in upkeep.read(project, lambda index: entities.times(index.catalogue)):
            latest, holder = best.setdefault((group, id_), (updated, project))
            if updated > latest:
                outdone[holder].add(id_)
                best[group, id_] = updated, project
            elif holder is not project:
                outdone[project].add(id_)
    return outdone
