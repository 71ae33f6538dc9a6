"""Triggers that found a command holding the lock run when that command ends."""

from contextlib import suppress

from backstory.model.errors import BackstoryError
from backstory.services.project import Project


def replay_pending(project: Project) -> None:
    if project.store.listed("pending", project.state):
        from backstory.services import syncing

        # Its failure is in `sync status`, and is not this command's.
        with suppress(BackstoryError):
            syncing.replay(project)
