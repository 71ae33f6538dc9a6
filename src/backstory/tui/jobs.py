"""Work that must not hold up the screen. It runs in a thread, on projects of its own."""

import asyncio
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from backstory.model.errors import BackstoryError, BadUsage
from backstory.services import scoping
from backstory.services.failures import explained
from backstory.services.progress import Progress
from backstory.services.project import Project, project_at

T = TypeVar("T")


class Place(NamedTuple):
    """What the command line would be given: `--cwd` and `--team`."""

    cwd: Path
    teams: tuple[str, ...] = ()


class Job(Progress):
    """One thread's access to a place. An index's connection is never shared between threads."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.task, self.total, self.done = "", 0, 0

    @cached_property
    def scope(self) -> list[Project]:
        return scoping.for_person(*self.place)

    @property
    def cwd(self) -> Path:
        """For work on one repository."""
        if not scoping.is_in_repository(self.place.cwd):
            raise BadUsage("That works on one repository.", hint="Press P to choose one.")
        return self.place.cwd

    @cached_property
    def here(self) -> Project:
        return project_at(self.cwd)

    def start(self, task: str, total: int) -> None:
        self.task, self.total, self.done = task, total, 0

    def advance(self, amount: int) -> None:
        self.done += amount

    async def run(self, work: "Callable[[Job], T]") -> T | BackstoryError:
        return await asyncio.to_thread(self._run, work)

    def _run(self, work: "Callable[[Job], T]") -> T | BackstoryError:
        try:
            return work(self)
        except BackstoryError as error:
            return error
        except Exception as error:
            return explained(error)
        finally:
            for project in filter(None, [*vars(self).get("scope", ()), vars(self).get("here")]):
                project.close_index()
