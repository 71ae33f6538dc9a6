"""`private`: keeping a session, and the knowledge drawn from it, on this machine."""

from contextlib import ExitStack

from msgspec import Struct

from backstory.index.index import Index
from backstory.model import layout
from backstory.model.errors import BackstoryError
from backstory.model.knowledge.graph import Graph
from backstory.services import drift, upkeep
from backstory.services.browsing import sessions
from backstory.services.capturing import importing
from backstory.services.project import Project
from backstory.services.sharing import links
from backstory.services.usage import usage_files
from backstory.store import forgotten as records
from backstory.store import privacy
from backstory.store.knowledge import GraphFiles
from backstory.store.repository import Repository


class Privacy(Struct):
    sessions: list[str]
    private: bool
    already_pushed: bool


def set_private(project: Project, prefix: str, private: bool) -> Privacy:
    """Subagents follow their session, in every repository that it worked in."""
    importing.import_sessions([project])

    def family(index: Index) -> list[str]:
        found = sessions.find(index, prefix)
        # Holding back this session's start means holding back the session that has it.
        twins = sessions.disputed_events(project, index, found) if private else {}
        firsts = [found, *filter(None, map(index.catalogue.session, twins))]
        ids = [session.id for first in firsts for session in sessions.with_subagents(index, first)]
        return list(dict.fromkeys([*ids, *twins]))

    ids = upkeep.read(project, family)
    if not _own_files(project, ids):
        raise BackstoryError(
            "That session was captured on another machine, and is already shared.",
            hint=f"`backstory forget {ids[0]}` takes it back.",
        )
    holders = {
        p.store.writer: p for id_ in ids for p in (project, *sessions.other_holders(project, id_))
    }
    pushed = False
    with ExitStack() as held:
        for _, holder in sorted(holders.items()):
            held.enter_context(upkeep.changing(holder))
            drift.mend_files(holder, paths := _own_files(holder, ids))
            shared = [path.removeprefix(layout.PRIVATE) for path in paths]
            pushed |= any(link.has_any(shared) for link in links.of(holder))
        for holder in holders.values():
            holder.store.begin()
            privacy.mark(holder.store, ids, private)
        # Only once every store agrees, or one would put an old mark back for the rest.
        for holder in holders.values():
            _move(holder, ids)
    return Privacy(ids, private, pushed)


def _move(project: Project, ids: list[str]) -> None:
    """What mending would do about these sessions' marks, without looking at any other."""
    store, repository = project.store, Repository(project.store)
    moved = privacy.place_all(store, _own_files(project, ids))
    merged = GraphFiles(store, records.load(store)).merge(Graph())
    with upkeep.rebuilding_if_damaged(project), upkeep.indexing(project) as indexer:
        indexer.catch_up(moved)
        indexer.set_knowledge(merged.after, merged.is_whole)
        indexer.commit()
    blobs = repository.blobs_of([*moved, *merged.paths])
    repository.commit(blobs | usage_files.refresh(project))
    upkeep.finish(project)


def _own_files(project: Project, ids: list[str]) -> list[str]:
    paths = (path for id_ in ids for path in project.index.catalogue.paths(id_))
    return list(filter(project.store.is_own, paths))


def private_sessions(project: Project) -> list[str]:
    marked = privacy.private_sessions(project.store)
    return upkeep.read(project, lambda index: sorted(filter(index.catalogue.session, marked)))
