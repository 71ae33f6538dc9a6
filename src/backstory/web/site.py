"""What a request needs to know: the projects that this server shows, as they are now."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from backstory.config import teams
from backstory.model.errors import BackstoryError
from backstory.services import listing, scoping, selection
from backstory.services.failures import explained
from backstory.services.project import Project
from backstory.system import files

T = TypeVar("T")


class Visit:
    """One thread's access to the projects. Nothing that holds one may outlive the visit."""

    def __init__(self, cwd: Path, asked: Sequence[str]) -> None:
        self.cwd, self._asked = cwd, asked

    @cached_property
    def scope(self) -> list[Project]:
        """The teams asked for, else the active selection, else everything. It may be empty."""
        return selection.projects(self._asked, self.here)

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
    def __init__(self, cwd: Path) -> None:
        self.cwd = cwd

    @contextmanager
    def visit(self, teams: Sequence[str] = ()) -> Iterator[Visit]:
        """Whatever a person can act on is raised as a BackstoryError."""
        visit = Visit(self.cwd, teams)
        try:
            yield visit
        except BackstoryError:
            raise
        except Exception as error:
            raise explained(error) from None
        finally:
            visit.close()

    async def run(self, work: Callable[[Visit], T], teams: Sequence[str] = ()) -> T:
        """A visit in a thread, so that the event loop is never held up."""

        def visiting() -> T:
            with self.visit(teams) as visit:
                return work(visit)

        return await asyncio.to_thread(visiting)

    async def stamp(self) -> object:
        """Differs once any process has changed the teams, the selection or what it shows."""
        try:
            return await self.run(lambda v: (files.read(teams.path()), listing.version(v.scope)))
        except BackstoryError as error:
            return error.message
