"""Taking in what teammates pushed to the git remote. Nothing on a remote is trusted."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct, field

from backstory.config import repos
from backstory.model.errors import BackstoryError, NotSetUp, RemoteFailed
from backstory.model.forgetting import SetAside
from backstory.remotes.git_remote import GitRemote
from backstory.services import upkeep
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.store import sync_state
from backstory.store.repository import FETCHED, PULLED, Repository


class Pulled(Struct):
    sessions: int = 0
    knowledge: int = 0
    usage: int = 0
    """Writers whose totals changed."""
    forgotten: int = 0
    """Forget and scrub records that arrived and were applied."""
    joined: str | None = None
    """The id that the project took from the remote."""
    set_aside: list[SetAside] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    """Why one remote could not be reached, while another could."""


class Exchange:
    """A project and its remote, while the lock is held."""

    def __init__(self, project: Project, address: str, progress: Progress) -> None:
        self.project, self.store, self.progress = project, project.store, progress
        self.repository = Repository(project.store)
        self.remote = GitRemote(address, self.repository.git)
        self.pulled = Pulled()
        self.tainted: set[str] = set()
        """The objects in the remote's history that hold something forgotten."""

    def fetch(self) -> str | None:
        """The remote's tip, or None if it is empty."""
        try:
            found = self.remote.fetch(FETCHED)
        except RemoteFailed as error:
            # A killed command leaves git's lock behind, or its fetch goes on and moves the ref.
            if ".lock" not in error.message and "cannot lock ref" not in error.message:
                raise
            self.repository.clear_leftovers()
            found = self.remote.fetch(FETCHED)
        return self.repository.ref(FETCHED) if found else None

    def pull(self) -> str | None:
        tip = self.fetch()
        self.take_in(tip)
        return tip

    def take_in(self, tip: str | None) -> None:
        self.tainted = set()
        if tip != self.repository.ref(PULLED) or self.store.shred_due.exists():
            from backstory.services.sharing.intake import Intake

            self.tainted = Intake(self.project, self.pulled, self.progress).take_in(tip)


def address_of(project: Project) -> str | None:
    if project.binding.clone_of:
        return project.binding.clone_of
    answer = repos.answer_for(project.binding)
    return answer.remote if answer else None


def not_linked() -> NotSetUp:
    return NotSetUp(
        "This repository's history is not linked to a remote.",
        hint="Run `backstory init --remote URL`, with a private git repository, or "
        "`backstory init --mubit-endpoint URL`.",
    )


@contextmanager
def exchange(
    project: Project, action: str, progress: Progress = SILENT, address: str | None = None
) -> Iterator[Exchange]:
    """Hold the lock for one exchange with the remote, and record how it went."""
    linked = address is None
    if not (address := address or address_of(project)):
        raise not_linked()
    with upkeep.changing(project, progress=progress):
        current = Exchange(project, address, progress)
        if linked:
            current.repository.configure(current.remote.label)
        kind = sync_state.GIT if linked else None
        with recorded(project, kind, current.remote.label, action, current.pulled):
            yield current


@contextmanager
def recorded(
    project: Project, kind: str | None, label: str, action: str, pulled: Pulled
) -> Iterator[None]:
    """With no `kind`, it is not linked yet, and only the log is told."""
    error = None
    try:
        yield
    except BackstoryError as failure:
        error = failure
        raise
    finally:
        if kind:
            sync_state.note_attempt(project.store, kind, error, pulled=not error)
        cause = error and os.fsencode(error.message).decode(errors="replace")
        counts = {"sessions": pulled.sessions, "knowledge": pulled.knowledge}
        sync_state.log(project.store, action, remote=label, error=cause, **counts)


def pull(project: Project, progress: Progress = SILENT) -> Pulled:
    with exchange(project, "pull", progress) as current:
        current.pull()
    return current.pulled
