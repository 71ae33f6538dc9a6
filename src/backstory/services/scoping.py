"""Which projects a person or an agent may see from here. Every interface asks this module."""

import os
from collections.abc import Sequence
from pathlib import Path

from backstory.config import bindings, repos, teams
from backstory.config.bindings import Binding
from backstory.config.teams import Entry, TeamEntry, Teams
from backstory.model import addresses, scope
from backstory.model.errors import BadSettings, NotFound, NotSetUp
from backstory.model.scope import Members, Repo, Team
from backstory.services.project import Project, project_at
from backstory.system.checkouts import checkout_around, checkout_at


class World:
    """The repositories on this machine and the teams, as they are now. Nothing is stored."""

    def __init__(self, file: Teams) -> None:
        self.file = file
        self.bindings = {b.writer: b for b in bindings.load_all() if b.has_checkout}
        self.repos = [_repo(binding, bool(file.teams)) for binding in self.bindings.values()]
        self.teams = {name: self._team(entry) for name, entry in file.teams.items()}

    def repo_of(self, project: Project | None) -> Repo | None:
        return next((r for r in self.repos if project and r.key == project.binding.writer), None)

    def teams_of(self, project: Project | None) -> list[str]:
        repo = self.repo_of(project)
        return scope.teams_of(repo, self.teams, self.repos) if repo else []

    def check_known(self, names: Sequence[str]) -> None:
        for name in names:
            if name not in self.teams and all(r.project.casefold() != name for r in self.repos):
                raise NotFound(
                    f"There is no team or project {name[:80]!r}.",
                    hint="See `backstory teams list`.",
                )

    def projects(self, members: Members, here: Project | None = None) -> list[Project]:
        others = [
            Project(b)
            for key, b in self.bindings.items()
            if key in members and not (here and key == here.binding.writer)
        ]
        return [here, *others] if here else others

    def address_of(self, entry: Entry) -> str:
        """For a path: the checkout that is there, in any worktree; or else a remote on disk."""
        typed = addresses.local_path(entry.place)
        if typed is None:
            return addresses.canonical(entry.place)
        path = _as_it_is_on_disk(Path.home() / os.path.expanduser(typed))
        checkout = checkout_at(path) if os.path.isdir(path) else None
        return addresses.canonical(str(checkout.git_dir if checkout else path))

    def _team(self, entry: TeamEntry) -> Team:
        places = [(self.address_of(repo) if repo.place else "", repo.id) for repo in entry.repos]
        known = {address for repo in self.repos for address in repo.addresses}
        # An id speaks only for a place that is not here. What is here has its own.
        ids = [id_.casefold() for address, id_ in places if id_ and address not in known]
        globs = tuple(glob.casefold() for glob in entry.include)
        return Team(
            tuple(address for address, _ in places if address),
            tuple(ids),
            globs,
            entry.lists_nothing,
        )


def for_person(cwd: Path, asked: Sequence[str] = ()) -> list[Project]:
    """This repository comes first."""
    inside = is_in_repository(cwd)
    here = project_here(cwd) if asked or not inside else project_at(cwd)
    # Without --team, a mistake in teams.yaml does not matter inside a repository.
    world = World(teams.load() if asked or not here else Teams())
    names = [name.strip().lower() for text in asked for name in text.split(",")]
    active = teams.selection(world.file.active)
    world.check_known(names or (() if here else active))
    found = world.projects(
        scope.for_person(world.repo_of(here), world.teams, world.repos, names, active), here
    )
    if not world.repos:
        raise NotSetUp("No repository is set up.", hint="Run `backstory init` in one.")
    return found


def for_agent(cwd: Path) -> list[Project]:
    """Nothing outside a set-up repository. With a broken teams.yaml, only that repository."""
    if (here := project_here(cwd)) is None:
        return []
    try:
        world = World(teams.load())
    except (BadSettings, OSError):
        world = World(Teams())
    members = scope.for_agent(world.repo_of(here), world.teams, world.repos, teams.selection([]))
    return world.projects(members, here)


def is_in_repository(cwd: Path) -> bool:
    return checkout_around(cwd) is not None


def project_here(cwd: Path) -> Project | None:
    try:
        return project_at(cwd)
    except NotSetUp:
        return None


def _repo(binding: Binding, with_addresses: bool) -> Repo:
    places = {binding.origin_address, binding.clone_of}
    if with_addresses and not binding.clone_of:
        answer = repos.answer_for(binding)
        places |= {binding.git_dir, (answer.remote if answer else None) or ""}
    known = frozenset(canonical(place) for place in places if place)
    return Repo(
        binding.writer,
        binding.project.value,
        Path(binding.root).name,
        known,
        bool(binding.clone_of),
    )


def canonical(address: str) -> str:
    return addresses.canonical(os.path.realpath(address) if address.startswith("/") else address)


def _as_it_is_on_disk(path: Path) -> Path:
    """Another letter case is forgiven only where just one folder could be meant."""
    if not os.path.exists(path) and path.parent != path:
        parent = _as_it_is_on_disk(path.parent)
        names = os.listdir(parent) if os.access(parent, os.R_OK) and os.path.isdir(parent) else []
        alike = [name for name in names if name.casefold() == path.name.casefold()]
        path = parent / (alike[0] if len(alike) == 1 else path.name)
    return path.resolve()
