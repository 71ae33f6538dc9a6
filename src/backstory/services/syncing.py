"""`sync`: capture, commit and pull, and say what waits. It never pushes."""

from datetime import datetime

from msgspec import Struct

from backstory.config import repos
from backstory.index.index import Index
from backstory.model import addresses, forgetting, layout
from backstory.model.errors import BadRecord, Busy
from backstory.model.forgetting import Card, Forgotten, SetAside
from backstory.services import background, importing, outbox, pulling, set_aside, upkeep
from backstory.services.importing import Imported
from backstory.services.outbox import Preview
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.services.pulling import Pulled
from backstory.store import forgotten as records
from backstory.store import privacy, sync_state
from backstory.store.repository import PULLED, Repository

_UNFINISHED = "unfinished-sync"


class SyncStatus(Struct):
    project: str
    root: str
    remote: str | None
    shares: str
    waiting: Preview | None
    """As of the last pull. None if there is no remote."""
    private_sessions: int
    last_pull: datetime | None
    last_push: datetime | None
    last_error: str | None
    pending_triggers: list[str]
    remote_holds_forgotten: bool
    not_yet_purged: list[str]
    """Teammates whose last push did not confirm every forget record."""
    set_aside: list[SetAside]
    problems: dict[str, str]


class Synced(Struct):
    imported: Imported
    pulled: Pulled | None


def sync(project: Project, trigger: str = "manual", progress: Progress = SILENT) -> Synced:
    """This also does the work of every trigger that was waiting."""
    store = project.store
    waiting = [name for name in sync_state.pending(store) if name != _UNFINISHED]
    # Cleared first, so that a trigger that comes meanwhile is not lost; one stands in for them.
    sync_state.add_pending(store, _UNFINISHED)
    sync_state.clear_pending(store, waiting)
    try:
        imported = importing.import_sessions([project], progress=progress)[0]
        background.learn_if_no_worker(project)
        pulled = pulling.pull(project, progress) if pulling.address_of(project) else None
    except Busy:
        for name in waiting:
            sync_state.add_pending(store, name)
        raise
    finally:
        sync_state.clear_pending(store, [_UNFINISHED])
    sync_state.log(store, "sync", trigger=trigger, replayed=waiting, events=imported.events)
    return Synced(imported, pulled)


def trigger(project: Project, name: str) -> Synced | None:
    """For automation, which never waits: None if the work was left for the lock's holder."""
    sync_state.add_pending(project.store, name)
    project.store.lock.patience = 0
    try:
        return replay(project)
    except Busy:
        return None


def replay(project: Project) -> Synced | None:
    """Run the triggers that found the lock taken. Call it after releasing the lock."""
    synced = None
    while waiting := sync_state.pending(project.store):
        synced = sync(project, waiting[0])
    return synced


def status(project: Project) -> SyncStatus:
    """Uses no network."""
    store, answer = project.store, repos.answer_for(project.binding)
    remote = addresses.label(answer.remote) if answer and answer.remote else None

    def look(index: Index) -> SyncStatus:
        state, forgotten = sync_state.load(store), records.load(store)
        waiting = None
        if remote:
            waiting = outbox.waiting(project, forgotten, Repository(store).ref(PULLED))[1]
        return SyncStatus(
            project=project.id,
            root=str(project.root),
            remote=remote,
            shares="sessions" if store.shares_sessions else "knowledge",
            waiting=waiting,
            private_sessions=len(
                list(filter(index.catalogue.session, privacy.private_sessions(store)))
            ),
            last_pull=state.last_pull,
            last_push=state.last_push,
            last_error=state.last_error,
            pending_triggers=sync_state.pending(store),
            remote_holds_forgotten=state.remote_holds_forgotten,
            not_yet_purged=not_yet_purged(project, forgotten),
            set_aside=set_aside.listed(project),
            problems=state.problems,
        )

    return upkeep.read(project, look)


def not_yet_purged(project: Project, forgotten: Forgotten) -> list[str]:
    """One entry for each writer. A teammate who has never pushed is unknown to us."""
    store, behind = project.store, []
    for path in store.listed(layout.WRITERS) if forgotten else ():
        try:
            card = forgetting.parse(Card, store.read(path), project.id)
        except BadRecord:
            continue
        if path != layout.card_path(store.writer) and not set(forgotten.names) <= set(card.applied):
            behind.append(card.actor + " (another machine)" * (card.actor == project.actor))
    return sorted(behind)
