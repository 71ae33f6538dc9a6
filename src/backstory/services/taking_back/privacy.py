"""`private`: keeping a session, and the knowledge drawn from it, on this machine."""

from msgspec import Struct

from backstory.index.index import Index
from backstory.model import layout
from backstory.model.errors import BackstoryError
from backstory.services import mending, upkeep
from backstory.services.browsing import sessions
from backstory.services.capturing import importing
from backstory.services.project import Project
from backstory.services.sharing import links
from backstory.store import privacy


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
    for holder in holders.values():
        with upkeep.changing(holder):
            paths = [path.removeprefix(layout.PRIVATE) for path in _own_files(holder, ids)]
            pushed |= any(link.has_any(paths) for link in links.of(holder))
            holder.store.begin()
            privacy.mark(holder.store, ids, private)
            if private:
                mending.mend(holder)
    # Only once no store has the mark, or one would put it back for the rest.
    for holder in () if private else holders.values():
        upkeep.mend_if_due(holder)
    return Privacy(ids, private, pushed)


def _own_files(project: Project, ids: list[str]) -> list[str]:
    paths = (path for id_ in ids for path in project.index.catalogue.paths(id_))
    return list(filter(project.store.is_own, paths))


def private_sessions(project: Project) -> list[str]:
    marked = privacy.private_sessions(project.store)
    return upkeep.read(project, lambda index: sorted(filter(index.catalogue.session, marked)))
