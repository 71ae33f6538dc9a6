"""`sync` and `push` as a person asks for them, whole, through any interface."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from backstory.model.errors import BackstoryError
from backstory.services import background
from backstory.services.progress import Progress
from backstory.services.project import Project
from backstory.system import triggers, wire

if TYPE_CHECKING:
    from backstory.index.index import Index
    from backstory.services.sharing.automation import Synced
    from backstory.services.sharing.links import Link
    from backstory.services.sharing.sharing import Plans
    from backstory.services.teams.clones import Clone


def sync(project: Project, progress: Progress) -> "tuple[Synced, list[Clone]]":
    from backstory.services.sharing import automation
    from backstory.services.teams import clones

    synced = automation.sync(project, progress=progress)
    pulls = automation.switches(project).auto_pull_on_sync
    return synced, clones.sync_for(project, progress) if pulls else []


def plan_push(project: Project, progress: Progress, only: "Sequence[Link]" = ()) -> "Plans":
    """Capture and learn first, so that the preview is of everything. Raises Unverified."""
    from backstory.services.capturing import importing
    from backstory.services.sharing import sharing

    importing.import_sessions([project], progress=progress)
    background.learn(project, progress=progress)
    return sharing.plan(project, progress, only)


def footing(project: Project, plan: "Plans") -> object:
    """Differs once something is forgotten or scrubbed, or knowledge in the plan is corrected."""
    from backstory.services import upkeep
    from backstory.store import forgotten

    def texts(index: "Index") -> list[str | None]:
        entities = (index.catalogue.entity(waiting.id) for waiting in plan.preview.knowledge)
        return [entity.text if entity else None for entity in entities]

    return upkeep.read(project, texts), forgotten.load(project.store).names


def after_change(project: Project) -> bool:
    """Run the triggers that waited for the lock, and wake the worker. True if they pushed."""
    synced, waiting = None, triggers.waiting(project.state)
    if background.answering.get():  # What waits may need the network, so it is for the children.
        wire.wake(wire.TRIGGERED if waiting else wire.CHANGED)
        return False
    if waiting:
        from backstory.services.sharing import automation

        # Its failure is in `sync status`, and is not this command's.
        with suppress(BackstoryError):
            synced = automation.replay(project)
    background.wake()
    return bool(synced and synced.pushed)
