"""`private`: keeping a session, and the knowledge drawn from it, on this machine."""

from msgspec import Struct

from backstory.model import layout
from backstory.model.errors import BackstoryError
from backstory.services import importing, mending, sessions, upkeep
from backstory.services.project import Project
from backstory.store import privacy
from backstory.store.repository import PULLED, Repository


class Privacy(Struct):
    sessions: list[str]
    private: bool
    already_pushed: bool


def set_private(project: Project, prefix: str, private: bool) -> Privacy:
    """Subagents follow their session."""
    importing.import_sessions([project])
    store, repository = project.store, Repository(project.store)
    with upkeep.changing(project):
        index = project.index
        ids = [s.id for s in sessions.with_subagents(index, sessions.find(index, prefix))]
        own = [path for id_ in ids for path in index.catalogue.paths(id_) if store.is_own(path)]
        if not own:
            raise BackstoryError(
                "That session was captured on another machine, and is already shared.",
                hint=f"`backstory forget {ids[0]}` takes it back.",
            )
        pulled = repository.ref(PULLED)
        pushed = any(repository.file_at(pulled, p.removeprefix(layout.PRIVATE)) for p in own)
        store.begin()
        privacy.mark(store, ids, private)
        mending.mend(project)
    return Privacy(ids, private, pushed)


def private_sessions(project: Project) -> list[str]:
    marked = privacy.private_sessions(project.store)
    return upkeep.read(project, lambda index: sorted(filter(index.catalogue.session, marked)))
