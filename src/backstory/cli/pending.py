"""Work that hooks queued, which a command does if the worker has not got to it."""

from contextlib import suppress
from pathlib import Path

from backstory.model.errors import BackstoryError
from backstory.services import background
from backstory.services.project import Project, project_at
from backstory.system import triggers


def before_command() -> None:
    """So that a turn which has ended is there to be found. A failure is not this command's."""
    with suppress(BackstoryError, OSError):
        project = project_at(Path.cwd())
        if any(facts.get("session") for facts in triggers.waiting(project.state).values()):
            from backstory.services import automation

            project.store.lock.patience = 2
            automation.capture_queued(project)
            background.wake()


def after_change(project: Project) -> None:
    if triggers.waiting(project.state):
        from backstory.services import automation

        # Its failure is in `sync status`, and is not this command's.
        with suppress(BackstoryError):
            automation.replay(project)
    background.wake()
