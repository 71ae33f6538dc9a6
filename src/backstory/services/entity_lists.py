"""Knowledge across projects, filtered and then paged."""

from collections import Counter
from collections.abc import Sequence, Set
from functools import partial
from itertools import chain
from operator import attrgetter
from weakref import WeakKeyDictionary

from msgspec import Struct

from backstory.index.index import Index
from backstory.model.graph import Entity
from backstory.services import upkeep
from backstory.services.project import Project

INSIGHT = "Insight"
_OTHER_CLASSES = {
    name.lower(): name
    for name in "Component Detail Digest Observation Project SubComponent System".split()
}
_AGE = attrgetter("entity.updated", "entity.id")


class Wanted(Struct, frozen=True):
    kinds: tuple[str, ...] = ()
    words: str = ""
    """Each must be in its name or text, in any case."""
    actor: str | None = None
    session: str | None = None
    retired: bool = False
    """Whether retired entries count too."""
    class_: str = ""
    """One that `class_of` gives, or a kind."""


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


_decoded = WeakKeyDictionary[Index, tuple[str, list[Listed]]]()
"""For as long as an index is open and has that version."""


def class_of(kind: str) -> str:
    """In the graph file's ontology, where every kind of lesson is an insight."""
    return _OTHER_CLASSES.get(kind, INSIGHT)


def page(scope: Sequence[Project], wanted: Wanted, offset: int = 0, limit: int = 0) -> Page:
    """Newest first. A limit of 0 is none."""
    words, actor = wanted.words.casefold().split(), (wanted.actor or "").casefold()
    class_ = wanted.class_.lower()
    rows = [
        row
        for row in _newest_first(scope)
        for e in [row.entity]
        if (wanted.retired or not e.is_retired)
        and (not actor or e.actor.casefold() == actor)
        and (not wanted.session or wanted.session in e.sources)
        and (not class_ or class_ in (e.kind, class_of(e.kind).lower()))
        and (not words or all(map(f"{e.name} {e.text}".casefold().__contains__, words)))
    ]
    kinds = Counter([row.entity.kind for row in rows])
    rows = [row for row in rows if row.entity.kind in wanted.kinds] if wanted.kinds else rows
    projects = Counter([row.project for row in rows])
    return Page(rows[offset:][: limit or None], len(rows), kinds, projects)


def drawn_from(scope: Sequence[Project], sessions: Set[str]) -> dict[tuple[str, str], list[str]]:
    """The ids of the entries that stand, by project and session."""
    found: dict[tuple[str, str], list[str]] = {}
    for row in _newest_first(scope):
        for source in row.entity.sources:
            if source in sessions and not row.entity.is_retired:
                found.setdefault((row.project, source), []).append(row.entity.id)
    return found


def _newest_first(scope: Sequence[Project]) -> list[Listed]:
    def look(project: Project, index: Index) -> list[Listed]:
        # The mark, because an entry that arrives retired leaves the text index as it was.
        version, name = f"{index.catalogue.version()} {index.catalogue.fact('mark')}", project.id
        if (kept := _decoded.get(index)) is None or kept[0] != version:
            rows = [Listed(entity, name) for entity in index.catalogue.entities().values()]
            kept = _decoded[index] = version, sorted(rows, key=_AGE, reverse=True)
        return kept[1]

    parts = [upkeep.read(project, partial(look, project)) for project in scope]
    if len(parts) == 1:
        return parts[0]
    # Two checkouts of one project can both hold an entry; the later version stands.
    latest: dict[tuple[str, str], Listed] = {}
    for row in sorted(chain(*parts), key=_AGE, reverse=True):
        latest.setdefault((row.project, row.entity.id), row)
    return list(latest.values())
