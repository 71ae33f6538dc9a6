"""Choosing a project or a team, and setting up another repository."""

import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from rich.text import Text
from textual.binding import BindingType
from textual.containers import Container
from textual.widget import Widget

from backstory.model.errors import NotFound
from backstory.services import scoping
from backstory.services.project import all_projects, checkout_of
from backstory.services.teams import teams
from backstory.system import wire
from backstory.tui.jobs import Job, Place
from backstory.tui.keys import key
from backstory.tui.pane import Pane
from backstory.tui.texts import cell, group_heading, line, tail
from backstory.tui.view import Dialog

if TYPE_CHECKING:
    from backstory.tui.app import Backstory

_PROJECTS, _TEAMS = "Projects", "Teams"


class Choice(NamedTuple):
    group: str
    name: str
    about: str
    place: Place
    is_current: bool


class Places(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "choose", "Go there", "go"),
        key("a", "app.add_project", "Set up another repository", "add"),
        key("escape,P,q", "back", "Go back", "back"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.list = Pane[Choice]("places", "Projects and teams", _row, lead=self._group)

    def body(self) -> Iterable[Widget]:
        yield Container(self.list, id="box")

    def load(self) -> None:
        def show(choices: list[Choice]) -> None:
            at = next((n for n, choice in enumerate(choices) if choice.is_current), 0)
            none = "No repository is set up. Press `a` to set one up."
            self.list.show(choices, None if self.list.items else at, none)

        first = self.app.first_place
        self.read("places", lambda job: _projects(job) + _teams(job, first), show)

    def action_choose(self) -> None:
        if choice := self.list.selected:
            self.app.go_to(choice.place)

    def _group(self, index: int, width: int) -> list[Text]:
        return group_heading([row.group for row in self.list.items], index)


def next_project(app: "Backstory") -> None:
    def go(projects: list[Choice]) -> None:
        at = next((n for n, choice in enumerate(projects) if choice.is_current), -1)
        if len(projects) > (at >= 0):
            app.go_to(projects[(at + 1) % len(projects)].place)
        else:
            app.say("There is no other project. Press a to set one up.")

    app.browse.read("projects", _projects, go)


async def add_project(app: "Backstory") -> None:
    from backstory.tui.editor import Editor

    def checked(job: Job, typed: str) -> tuple[Path, bool]:
        folder = job.place.cwd / Path(typed.strip("'\"")).expanduser()
        if not folder.is_dir():
            raise NotFound(f"There is no folder {folder}.", hint="Give a git repository's path.")
        return checkout_of(folder.resolve()).top, scoping.project_here(folder.resolve()) is not None

    def go(found: tuple[Path, bool]) -> None:
        folder, is_set_up = found
        if not is_set_up:
            # The command itself, so that its questions about remotes and hooks are asked.
            with app.suspend(), suppress(KeyboardInterrupt, EOFError):
                command = wire.command("init")
                subprocess.run(command, cwd=folder, env=app.environment)
                input("\nPress Enter to go back. ")
        app.go_to(Place(folder))

    about = "A git repository's folder. If it is not set up, `backstory init` runs there."
    await app.show(Editor("Add a project", about, str(app.place.cwd), checked, go))


def _projects(job: Job) -> list[Choice]:
    here = None if job.place.teams else scoping.project_here(job.place.cwd)
    return [
        Choice(
            _PROJECTS,
            project.id,
            str(project.root),
            Place(project.root),
            here is not None and here.binding.writer == project.binding.writer,
        )
        for project in all_projects()
    ]


def _teams(job: Job, first: Place) -> list[Choice]:
    """A team widens the current repository's view, as `--team` does."""
    found = [
        (view.label, [member.project for member in view.projects], Place(job.place.cwd, (view.id,)))
        for view in teams.overview()[0]
    ]
    if not scoping.is_in_repository(first.cwd) and all_projects():
        found.append(("As at the start", [p.id for p in scoping.for_person(*first)], first))
    return [
        Choice(_TEAMS, name, ", ".join(dict.fromkeys(members)), place, place == job.place)
        for name, members, place in found
    ]


def _row(choice: Choice, width: int) -> list[Text]:
    size = min(32, width // 2)
    about = tail(choice.about, width - size - 3) if choice.group == _PROJECTS else choice.about
    mark = "● " if choice.is_current else "  "
    return [line((mark, "good"), cell(choice.name, size), " ", (about, "muted"))]
