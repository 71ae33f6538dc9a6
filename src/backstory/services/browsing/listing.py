"""The list of sessions a stretch at a time, with whether each has been shared."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct

from backstory.index import listing
from backstory.index.index import Index
from backstory.model import layout
from backstory.model.errors import NotFound
from backstory.model.sessions import Session
from backstory.services import upkeep
from backstory.services.project import Project
from backstory.services.sharing import links
from backstory.store import sync_state
from backstory.store.repository import PULLED, Repository

if TYPE_CHECKING:
    from backstory.model.turns import Turn

SHARED, WAITING, PRIVATE, LOCAL = "shared", "to push", "private", "local"


class Row(Struct):
    session: Session
    sharing: str


def rows(scope: Sequence[Project], actor: str | None, start: int, stop: int) -> list[Row]:
    """Newest first. Only these are decoded."""
    skip = start if len(scope) == 1 else 0
    wanted = [key[1:] for key in _keys(scope, actor, skip, stop - skip)[start - skip : stop - skip]]
    return rows_of(scope, wanted)


def rows_of(scope: Sequence[Project], wanted: Sequence[tuple[str, str]]) -> list[Row]:
    """Each is a session's id and its project's."""
    best: dict[tuple[str, str], Row] = {}
    for project in scope:
        ids = [id_ for id_, name in wanted if name == project.id]
        for row in upkeep.read(project, partial(_rows, project, ids)):
            # Two checkouts of one project can both hold a session; the fuller copy stands.
            known = best.setdefault(key := (row.session.id, project.id), row)
            best[key] = max(known, row, key=lambda copy: copy.session.ended)
    return [best[key] for key in wanted if key in best]


def count(scope: Sequence[Project], actor: str | None, newer_than: Session | None = None) -> int:
    after = (newer_than.started.timestamp(), newer_than.id) if newer_than else listing.OLDEST
    if len({project.id for project in scope}) < len(scope):
        return sum(key[:2] > after for key in _keys(scope, actor, 0, -1))
    return sum(upkeep.read(p, lambda i: listing.count(i.catalogue, actor, after)) for p in scope)


def actors(scope: Sequence[Project]) -> list[str]:
    found = {name for p in scope for name in upkeep.read(p, lambda index: index.catalogue.actors())}
    return sorted(found, key=str.casefold)


def require(scope: Sequence[Project], session: str) -> None:
    """Other services take an id for a prefix, and would find another session in its place."""
    if not any(upkeep.read(p, lambda index: index.catalogue.session(session)) for p in scope):
        raise NotFound(
            "That session is no longer here.", hint="It was forgotten, or is in another project."
        )


def turns(scope: Sequence[Project], session: str, whole_thread: bool = False) -> list["Turn"]:
    """Of the session with exactly this id."""
    from backstory.services.browsing import sessions

    require(scope, session)
    return sessions.turns(scope, session, whole_thread)


def first_turns(scope: Sequence[Project], session: str) -> list["Turn"]:
    """All of them, unless the session is long."""
    from backstory.services.browsing import chapters

    require(scope, session)
    return chapters.read(scope, session, lambda whole: whole.turns_in(0))


def version(scope: Sequence[Project]) -> object:
    """Differs once any process has changed what these projects would show. It costs little."""

    def look(project: Project, index: Index) -> object:
        store, catalogue = project.store, index.catalogue
        linked = links.labels(links.of(project))
        pulled = Repository(store).ref(PULLED), sync_state.load(store), linked
        return (
            project.binding,
            catalogue.version(),
            catalogue.fact("sessions"),
            store.mark(),
            pulled,
        )

    return [upkeep.read(project, partial(look, project)) for project in scope]


def _keys(
    scope: Sequence[Project], actor: str | None, skip: int, limit: int
) -> list[tuple[float, str, str]]:
    """Each session's start, id and project, in the list's order."""
    starts = {
        (id_, project.id): started
        for project in scope
        for started, id_ in upkeep.read(
            project, lambda index: listing.keys(index.catalogue, actor, skip, limit)
        )
    }
    return sorted(((started, *key) for key, started in starts.items()), reverse=True)


def _rows(project: Project, ids: list[str], index: Index) -> list[Row]:
    linked = [link.unsent() for link in links.of(project)] if ids else []

    def sharing(session: Session) -> str:
        own = list(filter(project.store.is_own, index.catalogue.paths(session.id)))
        if not own:
            return SHARED
        if any(map(layout.is_local, own)):
            return PRIVATE
        if not linked:
            return LOCAL
        return SHARED if all(unsent.isdisjoint(own) for unsent in linked) else WAITING

    return [Row(s, sharing(s)) for s in map(index.catalogue.session, ids) if s]
