"""`sync status`: what waits to be pushed, and how syncing has gone."""

from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import Struct

from backstory.config.settings import Automation
from backstory.index.index import Index
from backstory.model import forgetting, layout
from backstory.model.errors import BadRecord
from backstory.model.forgetting import Card, Forgotten, SetAside
from backstory.services import scoping, upkeep
from backstory.services.project import Project
from backstory.services.sharing import automation, links, outbox
from backstory.services.sharing.outbox import Preview
from backstory.services.taking_back import set_aside
from backstory.store import forgotten as records
from backstory.store import privacy, sync_state


class SyncStatus(Struct):
    project: str
    root: str
    remote: str | None
    """With two, both."""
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
    mubit: dict[str, Any] | None


class Glance(Struct):
    linked: bool
    unpushed: int
    """Sessions and knowledge changes."""
    failed: bool
    behind: bool
    """A turn has waited over a minute to be captured."""


def status(project: Project) -> SyncStatus:
    """Uses no network."""
    store, linked = project.store, links.of(project)

    def look(index: Index) -> SyncStatus:
        state, forgotten = sync_state.load(store), records.load(store)
        waiting = outbox.combined(link.waiting(forgotten) for link in linked) if linked else None
        pending = automation.waiting_names(project)
        return SyncStatus(
            project=project.id,
            root=str(project.root),
            remote=links.labels(linked) or None,
            shares="sessions" if store.shares_sessions else "knowledge",
            waiting=waiting,
            private_sessions=len(
                list(filter(index.catalogue.session, privacy.private_sessions(store)))
            ),
            last_pull=state.last_pull,
            last_push=state.last_push,
            last_error=state.last_error,
            automation=automation.switches(project),
            auto_push=any(link.auto_push for link in linked),
            pending_triggers=pending,
            remote_holds_forgotten=state.remote_holds_forgotten,
            not_yet_purged=not_yet_purged(project, forgotten),
            set_aside=set_aside.listed(project),
            problems=state.problems,
            mubit=next(filter(None, (link.health(pending) for link in linked)), None),
        )

    return upkeep.read(project, look)


def at_a_glance(cwd: Path) -> Glance | None:
    """It takes no lock, opens no index and reads no session. None outside a set-up repository."""
    if (project := scoping.project_here(cwd)) is None:
        return None
    store, linked, unpushed = project.store, links.of(project), 0
    if linked and store.is_whole():
        forgotten = records.load(store)
        unpushed = outbox.count(link.listed(forgotten) for link in linked)
    failed = bool(sync_state.load(store).last_error)
    return Glance(bool(linked), unpushed, failed, automation.is_behind(project))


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
