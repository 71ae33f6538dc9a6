"""Handing slow work to this user's worker, or doing it here when there is none."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from backstory.config.home import home
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.system import files, wire
from backstory.system.locks import Lock

answering = ContextVar("answering", default=False)
"""Whether this is the worker, running a command for a caller."""


class LeftToCaller(BaseException):
    """The caller runs the command itself, from the start."""


def not_in_worker() -> None:
    """For work that would hold up every agent's prompt. Call it before changing anything."""
    if answering.get():
        raise LeftToCaller


@contextmanager
def seen_through() -> Iterator[None]:
    """For work after a change, which a caller that started again could not report."""
    token = answering.set(False)
    try:
        yield
    finally:
        answering.reset(token)


def wake() -> None:
    """Say that there may be something new to embed, starting the worker if there is none."""
    if not answering.get():
        wire.wake(wire.CHANGED)


def has_worker() -> bool:
    return Lock(home() / wire.LOCK).is_taken()


def worker_pid() -> int | None:
    reply = wire.call({"ping": True}, 1)
    return reply["pid"] if reply else None


def stop() -> None:
    """Returns once the worker and its children have gone. One that is starting cannot hear yet."""
    deadline = time.monotonic() + 15
    while has_worker() and time.monotonic() < deadline:
        wire.call({"stop": True}, 5)
        time.sleep(0.02)


def learn_if_no_worker(*projects: Project) -> None:
    """With no worker to do it, a command that shows knowledge first draws what is due."""
    if not wire.worker_allowed():
        learn(*projects)


def learn(*projects: Project, progress: Progress = SILENT) -> None:
    from backstory.services import upkeep

    for project in projects:
        version = upkeep.read(project, lambda index: index.catalogue.fact("sessions"))
        if version and files.read(project.state / "learned") != version.encode():
            from backstory.services.knowledge import learning

            learning.catch_up(project, progress)
