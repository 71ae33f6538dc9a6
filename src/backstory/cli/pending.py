"""When a command that changed a store ends: run the triggers that waited, and wake the worker."""

from contextlib import suppress

from backstory.model.errors import BackstoryError
from backstory.services import background
from backstory.services.project import Project


def after_change(project: Project) -> None:
    if project.store.listed("pending", project.state):
        from backstory.services import syncing

        # Its failure is in `sync status`, and is not this command's.
        with suppress(BackstoryError):
            syncing.replay(project)
    background.wake()
