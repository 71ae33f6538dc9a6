"""Whether knowledge should still be told: it may be muted, overruled or stale."""

import os
from collections.abc import Sequence, Set
from functools import cached_property, lru_cache
from pathlib import Path

from backstory.config import settings
from backstory.learning import insights
from backstory.learning.observations import Observation
from backstory.model.knowledge.graph import Entity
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
    verdicts: dict[str, str | None] = {}
    for project in reversed(scope):
        checkout, held = (
            Checkout(project),
            project.index.catalogue.knowledge_crcs(e.id for e in found),
        )
        verdicts |= {entity.id: checkout.why_stale(entity) for entity in found if entity.id in held}
    return verdicts


def why_stale(project: Project, entity: Entity) -> str | None:
    return Checkout(project).why_stale(entity)


class Checkout:
    """The files that knowledge is about, for one reading of it."""

    def __init__(self, project: Project) -> None:
        self._top, self._is_here = project.worktree, not project.binding.clone_of
        self._text = lru_cache(maxsize=256)(self._read)

    def why_stale(self, entity: Entity) -> str | None:
        """It is never stored, since checkouts differ."""
        return insights.why_stale(entity, self._text) if self._is_here else None

    def find(self, path: str) -> Path | None:
        """People and agents often give only the end of a path."""
        if not os.path.isfile(self._top / path):
            end = self._listed.find(b"/%b\0" % path.encode(errors="replace"))
            if end < 0:
                return None
            path = os.fsdecode(self._listed[self._listed.rfind(b"\0", 0, end) + 1 : end + 1]) + path
        return self._top / path if os.path.isfile(self._top / path) else None

    @cached_property
    def _listed(self) -> bytes:
        return Git(self._top / ".git", self._top).run("ls-files", "-z", check=False).out

    def _read(self, path: str) -> str | None:
        if (found := self.find(path)) is None:
            return None
        with open(found, errors="replace") as file:
            return file.read(2**21)
