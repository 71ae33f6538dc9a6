"""What a request needs to know: the projects that this server shows, as they are now."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from backstory.config import teams
from backstory.model.errors import BackstoryError, Busy
from backstory.services import scoping, selection
from backstory.services.browsing import listing
from backstory.services.failures import explained
from backstory.services.project import Project
from backstory.services.searching import search
from backstory.system import files, locks

T = TypeVar("T")

_MOST_IDLE = 8


class Visit:
    """One thread's access to the projects. Nothing that holds one may outlive the visit."""

    def __init__(self, cwd: Path, asked: Sequence[str]) -> None:
        self.cwd, self.asked = cwd, tuple(asked)
        self._pointers = selection.pointers()
        self._signature = selection.signature(self._pointers)

    def is_current(self) -> bool:
        return self._signature == selection.signature(self._pointers)

    @cached_property
    def scope(self) -> list[Project]:
        """The teams asked for, else the active selection, else everything. It may be empty."""
        return selection.projects(self.asked, self.here)

    @cached_property
    def here(self) -> Project | None:
        """Where the server was started. If it is in `scope`, it is first."""
        return scoping.project_here(self.cwd)

    def checkout(self, project_id: str | None = None) -> Project:
        """For work on one repository, such as blame or adding knowledge."""
        return selection.checkout(self.scope, project_id, self.here)

    def close(self) -> None:
        for project in filter(None, [*vars(self).get("scope", ()), vars(self).get("here")]):
            project.close_index()


class Site:
    """Opening the indexes costs more than a search, so visits are used again while current."""

    def __init__(self, cwd: Path) -> None:
        self.cwd = cwd
        self._idle: list[Visit] = []
        self._guard = threading.Lock()

    @contextmanager
    def visit(self, teams: Sequence[str] = ()) -> Iterator[Visit]:
        """Whatever a person can act on is raised as a BackstoryError."""
        visit = None
        try:
            yield (visit := self._take(tuple(teams)))
        except BaseException as error:
            if visit:
                visit.close()
            if isinstance(error, Exception) and not isinstance(error, BackstoryError):
                raise explained(error) from None
            raise
        with self._guard:
            self._idle.append(visit)
            if len(self._idle) > _MOST_IDLE:
                self._idle.pop(0).close()

    def _take(self, asked: tuple[str, ...]) -> Visit:
        with self._guard:
            visit = next((each for each in reversed(self._idle) if each.asked == asked), None)
            if visit:
                self._idle.remove(visit)
        if visit and visit.is_current():
            return visit
        if visit:
            visit.close()
        return Visit(self.cwd, asked)

    def sweep(self) -> None:
        """Let go of whatever has been replaced, which may hold text that was forgotten."""
        with self._guard:
            stale = [visit for visit in self._idle if not visit.is_current()]
            for visit in stale:
                self._idle.remove(visit)
                visit.close()
        search.release_stale()

    async def run(self, work: Callable[[Visit], T], teams: Sequence[str] = ()) -> T:
        """A visit in a thread, so that the event loop is never held up."""

        def visiting() -> T:
            with self.visit(teams) as visit:
                return work(visit)

        return await asyncio.to_thread(visiting)

    async def run_quick(self, work: Callable[[Visit], T], teams: Sequence[str] = ()) -> T:
        """For a read so short that a thread would add to it. One that must mend still gets one."""
        with suppress(Busy), locks.refused(), self.visit(teams) as visit:
            return work(visit)
        return await self.run(work, teams)

    async def stamp(self) -> object:
        """Differs once any process has changed the teams, the selection or what it shows."""
        try:
            return await self.run(lambda v: (files.read(teams.path()), listing.version(v.scope)))
        except BackstoryError as error:
            return error.message
