"""Whether knowledge should still be told: it may be muted, overruled or stale."""

import os
from collections.abc import Sequence, Set
from pathlib import Path

from backstory.config import settings
from backstory.learning import insights
from backstory.learning.observations import Observation
from backstory.model.graph import Entity
from backstory.model.names import checked_label
from backstory.services.project import Project
from backstory.store import forgotten as records
from backstory.system.git import Git


def mute(name: str, wanted: bool) -> list[str]:
    """For this user only: keep a person's, or one writer's, work from their agents."""
    chosen, name = settings.load(), checked_label("a name", name)
    chosen.muted = [other for other in chosen.muted if other.casefold() != name.casefold()] + [
        name
    ] * wanted
    settings.save(chosen)
    return chosen.muted


def is_muted(entity: Entity, muted: Set[str]) -> bool:
    return entity.actor.casefold() in muted or str(entity.details.get("writer")) in muted


def muted() -> set[str]:
    return {name.casefold() for name in settings.load().muted}


def is_muted_work(project: Project, session: str, actor: str, muted: Set[str]) -> bool:
    paths = project.index.catalogue.paths(session) if muted else []
    return actor.casefold() in muted or any(f".{name}." in p for name in muted for p in paths)


def was_overruled(project: Project, turn: Observation) -> bool:
    """Whether a person retired, corrected or deleted an insight that came from this turn."""
    if not project.index.catalogue.has_overruled():
        return False
    forgotten = records.load(project.store)
    ids = [insights.id_for(event, forgotten) for event in turn.events]
    return project.index.catalogue.any_overruled(ids)


def staleness(scope: Sequence[Project], found: Sequence[Entity]) -> dict[str, str | None]:
    """Each entity is checked against the checkout of the project that it belongs to."""
    return {
        entity.id: why_stale(project, entity)
        for project in reversed(scope)
        for entity in found
        if project.index.catalogue.entity_key(entity.id) is not None
    }


def why_stale(project: Project, entity: Entity) -> str | None:
    """Worked out on each reading and never stored, since checkouts differ."""

    def read(path: str) -> str | None:
        if (found := in_checkout(project, path)) is None:
            return None
        with open(found, errors="replace") as file:
            return file.read(2**21)

    return None if project.binding.clone_of else insights.why_stale(entity, read)


def in_checkout(project: Project, path: str) -> Path | None:
    """People and agents often give only the end of a path."""
    top = project.worktree
    if not os.path.isfile(top / path):
        git, globs = Git(top / ".git", top), {"GIT_LITERAL_PATHSPECS": "0"}
        listed = git.run("ls-files", "-z", "--", f"*/{path}", env=globs, check=False)
        path = listed.text.partition("\0")[0]
    return top / path if os.path.isfile(top / path) else None
