"""A few entities and what they are linked to, from the index alone."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from backstory.index import relations
from backstory.model.knowledge.graph import REPEATED_AS, Triple
from backstory.model.sessions import Session
from backstory.services import upkeep
from backstory.services.knowledge import standing
from backstory.services.knowledge.entity_lists import Listed
from backstory.services.project import Project
from backstory.store import privacy


class Standing(Struct):
    private: bool
    stale: str | None
    read_only: bool


def links(scope: Sequence[Project], ids: Iterable[str], limit: int = -1) -> list[Triple]:
    """Up to `limit` from each project. An end may be a name, such as `file:app.py`."""
    wanted = list(ids)
    found = (
        link.triple
        for project in scope
        for link in upkeep.read(project, lambda i: relations.touching(i.catalogue, wanted, limit))
    )
    return [triple for triple in dict.fromkeys(found) if triple[1] != REPEATED_AS]


def entries(scope: Sequence[Project], ids: Iterable[str]) -> dict[str, Listed]:
    """An id that several projects have stands for the first one's."""
    wanted = set(ids)
    return {
        entity.id: Listed(entity, project.id)
        for project in reversed(scope)
        for entity in upkeep.read(project, lambda i: list(map(i.catalogue.entity, wanted)))
        if entity
    }


def sessions(scope: Sequence[Project], ids: Iterable[str]) -> dict[str, Session]:
    """Those that are here. A teammate may share knowledge without its sessions."""
    wanted = set(ids)
    return {
        session.id: session
        for project in reversed(scope)
        for session in upkeep.read(project, lambda i: list(map(i.catalogue.session, wanted)))
        if session
    }


def standing_of(scope: Sequence[Project], listed: Listed) -> Standing:
    holders = [project for project in scope if project.id == listed.project]
    project = min(holders, key=lambda holder: bool(holder.binding.clone_of))
    return Standing(
        not privacy.private_sessions(project.store).isdisjoint(listed.entity.sources),
        standing.why_stale(project, listed.entity),
        bool(project.binding.clone_of),
    )
