"""`teams`: who is in each team, what can be seen from here, and which repositories there are."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from backstory.config import teams
from backstory.config.bindings import Binding
from backstory.config.teams import Entry
from backstory.model import addresses, layout, scope
from backstory.model.scope import Members
from backstory.services import scoping
from backstory.services.scoping import World
from backstory.system.checkouts import checkout_at

_MARKS = (layout.STORE, ".coding", ".codaph", ".specstory/history")


class Member(Struct):
    project: str
    place: str
    why: str


class TeamView(Struct):
    id: str
    label: str
    kind: str
    description: str
    active: bool
    projects: list[Member]
    missing: list[str]
    """Listed, but neither set up nor cloned here."""
    repos: list[str]
    include: list[str]


class Explanation(Struct):
    project: str | None
    teams: list[str]
    agent: list[Member]
    person: list[Member]


class Discovered(Struct):
    path: str
    project: str | None
    teams: list[str]


def overview() -> tuple[list[TeamView], list[str]]:
    """The teams, and the active selection."""
    world = World(teams.load())
    active = teams.selection(world.file.active)
    views = []
    for name, entry in world.file.teams.items():
        found = _members(world, scope.members(name, world.teams[name], world.repos))
        missing = [repo.label for repo in entry.repos if not _is_here(world, repo)]
        about = name, entry.label, entry.kind, entry.description, name in active
        listed = [repo.label for repo in entry.repos]
        views.append(TeamView(*about, found, missing, listed, entry.include))
    return views, active


def explain(cwd: Path) -> Explanation:
    world, project = World(teams.load()), scoping.project_here(cwd)
    here = world.repo_of(project)
    agent = scope.for_agent(here, world.teams, world.repos, teams.selection([]))
    person = scope.for_person(
        here, world.teams, world.repos, (), teams.selection(world.file.active)
    )
    if project is None and scoping.is_in_repository(cwd):
        person = {}
    return Explanation(
        project.id if project else None,
        world.teams_of(project),
        _members(world, agent),
        _members(world, person),
    )


def discover() -> list[Discovered]:
    """Repositories that hold agent history, of ours or of a tool that we succeed."""
    world = World(teams.load())
    settings, found = world.file.discovery, {}

    def walk(folder: Path, depth: int) -> Iterator[Path]:
        if checkout_at(folder) and any((folder / mark).exists() for mark in _MARKS):
            yield folder
        if depth and os.access(folder, os.R_OK | os.X_OK) and folder.is_dir():
            for entry in os.scandir(folder):
                if (
                    entry.is_dir(follow_symlinks=False)
                    and entry.name[0] != "."
                    and entry.name not in settings.ignore
                ):
                    yield from walk(Path(entry.path), depth - 1)

    for root in settings.roots:
        for folder in walk((Path.home() / os.path.expanduser(root)).resolve(), settings.depth):
            found[str(folder)] = scoping.project_here(folder)
    world = World(world.file)  # Finding a checkout that has moved is what updates its binding.
    return [
        Discovered(path, project.id if project else None, world.teams_of(project))
        for path, project in sorted(found.items())
    ]


def place_of(binding: Binding) -> str:
    return addresses.label(binding.clone_of) if binding.clone_of else binding.root


def _is_here(world: World, entry: Entry) -> bool:
    address, id_ = entry.place and world.address_of(entry), (entry.id or "").casefold()
    return any(
        address in r.addresses or (r.project.casefold() == id_ and not r.is_clone)
        for r in world.repos
    )


def _members(world: World, members: Members) -> list[Member]:
    found = ((world.bindings[key], why) for key, why in members.items())
    return [Member(b.project.value, place_of(b), why) for b, why in found]
