"""Work that hooks queued, which a command does if the worker has not got to it."""

from contextlib import suppress
from pathlib import Path

from backstory.cli import output
from backstory.model.errors import BackstoryError
from backstory.services import background
from backstory.services.project import Project, project_at
from backstory.services.sharing import errands
from backstory.services.sharing.sync_wording import AUTO_PUSHED
from backstory.system import triggers, wire


def before_command() -> None:
    """So that a turn which has ended is there to be found. A failure is not this command's."""
    with suppress(BackstoryError, OSError):
        project = project_at(Path.cwd())
        queued = [t for t in triggers.waiting(project.state).values() if not t.get("captured")]
        # Looking at every transcript is left to the worker, if there is one.
        turns_only = bool(queued) and background.has_worker()
        if any(trigger.get("session") or not turns_only for trigger in queued):
            from backstory.services.sharing import automation

            project.store.lock.patience = 2
            automation.capture_queued(project, turns_only)
            wire.wake(wire.TRIGGERED)


def after_change(project: Project) -> None:
    if errands.after_change(project):
        output.say(AUTO_PUSHED, error=True)
