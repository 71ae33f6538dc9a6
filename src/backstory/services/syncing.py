"""`sync status`: what waits to be pushed, and how syncing has gone."""

from datetime import datetime
from pathlib import Path

from msgspec import Struct

from backstory.config import repos
from backstory.config.settings import Automation
from backstory.index.index import Index
from backstory.model import addresses, forgetting, layout
from backstory.model.errors import BadRecord
from backstory.model.forgetting import Card, Forgotten, SetAside
from backstory.services import automation, outbox, pulling, scoping, set_aside, upkeep
from backstory.services.outbox import Preview
from backstory.services.project import Project
from backstory.store import forgotten as records
from backstory.store import privacy, sync_state
from backstory.store.repository import PULLED, Repository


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
    automation: Automation
    auto_push: bool
    pending_triggers: list[str]
    remote_holds_forgotten: bool
    not_yet_purged: list[str]
    """Teammates whose last push did not confirm every forget record."""
    set_aside: list[SetAside]
    problems: dict[str, str]


class Glance(Struct):
    linked: bool
    unpushed: int
    """Sessions and knowledge changes."""
    failed: bool
    behind: bool
    """A turn has waited over a minute to be captured."""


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
            automation=automation.switches(project),
            auto_push=bool(answer and answer.auto_push),
            pending_triggers=sorted({each.name for each in automation.waiting(project).values()}),
            remote_holds_forgotten=state.remote_holds_forgotten,
            not_yet_purged=not_yet_purged(project, forgotten),
            set_aside=set_aside.listed(project),
            problems=state.problems,
        )

    return upkeep.read(project, look)


def at_a_glance(cwd: Path) -> Glance | None:
    """It takes no lock, opens no index and reads no session. None outside a set-up repository."""
    if (project := scoping.project_here(cwd)) is None:
        return None
    store, linked, unpushed = project.store, bool(pulling.address_of(project)), 0
    if linked and store.is_whole():
        tip = Repository(store).ref(PULLED)
        unpushed = outbox.count(project, records.load(store), tip)
    failed = bool(sync_state.load(store).last_error)
    return Glance(linked, unpushed, failed, automation.is_behind(project))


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
