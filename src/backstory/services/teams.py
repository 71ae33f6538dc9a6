"""`teams`: editing teams, finding repositories, and cloning those that are not checked out."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from backstory.config import bindings, repos, teams
from backstory.config.bindings import Binding, Choice
from backstory.config.home import home, made_home
from backstory.config.teams import Entry
from backstory.model import addresses, layout, scope
from backstory.model.errors import BackstoryError, BadUsage, NotFound, RemoteRefused
from backstory.model.scope import Members
from backstory.services import intake, pulling, scoping
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.services.scoping import World
from backstory.system import files
from backstory.system.checkouts import checkout_around, checkout_at
from backstory.system.locks import Lock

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


class Clone(Struct):
    remote: str
    project: str | None = None
    sessions: int = 0
    error: str | None = None


def overview() -> tuple[list[TeamView], list[str]]:
    """The teams, and the active selection."""
    world = World(teams.load())
    active = teams.selection(world.file.active)
    views = []
    for name, entry in world.file.teams.items():
        found = _members(world, scope.members(name, world.teams[name], world.repos))
        missing = [_spelled(repo) for repo in entry.repos if not _is_here(world, repo)]
        about = name, entry.label, entry.kind, entry.description, name in active
        views.append(TeamView(*about, found, missing, [*map(_spelled, entry.repos)], entry.include))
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
        scope.teams_of(here, world.teams, world.repos) if here else [],
        _members(world, agent),
        _members(world, person),
    )


def add(
    cwd: Path,
    name: str,
    places: Sequence[str],
    include: Sequence[str],
    label: str | None,
    kind: str | None,
) -> None:
    name, world = teams.checked_name(name), World(teams.load())
    if (places or include) and name in world.teams and world.teams[name].lists_nothing:
        # Once it lists anything, its name no longer stands for a checkout.
        named = scope.members(name, world.teams[name], world.repos)
        places = [*(world.bindings[key].root for key in named), *places]
    written = [_to_write(cwd, place) for place in places]
    with teams.edited(name) as document:
        team = _child(_child(document, "teams", {}), name, {})
        for key, value in (("label", label), ("kind", kind)):
            if value:
                team[teams.key_in(team, key)] = value
        have = (
            {world.address_of(repo) for repo in world.file.teams[name].repos if repo.place}
            if name in world.teams
            else set()
        )
        for place in written:
            if (address := world.address_of(Entry(place))) not in have:
                have.add(address)
                _list(team, "repos").append(place)
        for glob in include:
            if glob not in (globs := _list(team, "include")):
                globs.append(glob)


def put(name: str, **fields: Any) -> None:
    edit({name: fields})


def edit(
    changes: Mapping[str, Mapping[str, Any] | None], active: Sequence[str] | None = None
) -> None:
    """All or nothing. A team is made, or has the fields given replaced; None deletes it."""
    changes = {teams.checked_name(name): fields for name, fields in changes.items()}
    with teams.edited(*changes) as document:
        file = teams.load()
        for name, fields in changes.items():
            all_teams = _child(document, "teams", {})
            if fields is None:
                all_teams.pop(teams.key_in(all_teams, name), None)
                continue
            team = _child(all_teams, name, {})
            for key, value in fields.items():
                if key == "repos":
                    listed = file.teams[name].repos if name in file.teams else []
                    old = dict(zip(map(_spelled, listed), _list(team, key), strict=True))
                    value = [old.get(place) or _to_write(Path.home(), place) for place in value]
                _replace(team, key, value)
        gone = [name for name, fields in changes.items() if fields is None]
        if active is not None:
            wanted = list(dict.fromkeys(name.lower() for name in active))
            if unknown := [n for n in wanted if n in gone or n not in {*file.teams, *changes}]:
                raise _no_such(unknown[0])
            _replace(document, "active", wanted)
        elif (kept := [name for name in file.active if name not in gone]) != file.active:
            if not kept:
                raise BadUsage(
                    f"{file.active[-1]} is the only active team, and with none active you would "
                    "see every team.",
                    hint="Choose another with `backstory teams use`, or run it with no name for "
                    "all.",
                )
            _replace(document, "active", kept)


def remove(cwd: Path, name: str, places: Sequence[str]) -> None:
    """Those repositories or globs, or with none the whole team."""
    name, world = name.lower(), World(teams.load())
    if name not in world.teams:
        raise _no_such(name)
    if not places:
        edit({name: None})
        return
    entry = world.file.teams[name]
    with teams.edited(name) as document:
        team, doomed = _child(_child(document, "teams", {}), name, {}), set()
        for place in places:
            if place in entry.include:
                _list(team, "include").remove(place)
                continue
            address = world.address_of(Entry(repos.resolved(place, cwd)))
            found = {
                i
                for i, repo in enumerate(entry.repos)
                if place in (repo.place, repo.id)
                or (repo.place and world.address_of(repo) == address)
            }
            if not found:
                raise NotFound(
                    f"The team {name} does not list {place}.", hint=f"See {teams.path()}."
                )
            doomed |= found
        for number in sorted(doomed, reverse=True):
            del _list(team, "repos")[number]


def use(names: Sequence[str]) -> None:
    edit({}, names)


def _no_such(name: str) -> NotFound:
    return NotFound(f"There is no team {name[:80]!r}.", hint="See `backstory teams list`.")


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
        Discovered(
            path,
            project.id if project else None,
            scope.teams_of(repo, world.teams, world.repos)
            if (repo := world.repo_of(project))
            else [],
        )
        for path, project in sorted(found.items())
    ]


def sync(progress: Progress = SILENT, only: Sequence[str] | None = None) -> list[Clone]:
    """Clone or pull each listed remote that no checkout stands for, and drop the other clones."""
    with Lock(made_home() / "teams.lock").held():
        world = World(teams.load())
        checked_out = {a for repo in world.repos if not repo.is_clone for a in repo.addresses}
        listed = {
            address: (name, repo.place)
            for name, team in sorted(
                world.file.teams.items(), key=lambda item: item[0] in (only or ())
            )
            for repo in team.repos
            if _is_remote(repo.place) and (address := world.address_of(repo)) not in checked_out
        }
        clones = {}
        for repo in (repo for repo in world.repos if repo.is_clone):
            (address,) = repo.addresses
            if address in listed:
                clones[address] = world.bindings[repo.key]
            else:
                _drop(world.bindings[repo.key])
        wanted = {a: place for a, (name, place) in listed.items() if only is None or name in only}
        return [_pull(place, clones.get(address), progress) for address, place in wanted.items()]


def drop_clones_of(project: Project) -> None:
    """A checkout stands for its remote. A clone left beside it would miss what it forgets."""
    address = pulling.address_of(project)
    with Lock(made_home() / "teams.lock").held():
        for clone in (binding for binding in bindings.load_all() if binding.clone_of):
            if address and scoping.canonical(clone.clone_of) == scoping.canonical(address):
                _drop(clone)


def sync_for(project: Project, progress: Progress = SILENT) -> list[Clone]:
    """The clones of this repository's teams."""
    world = World(teams.load())
    here = world.repo_of(project)
    names = scope.teams_of(here, world.teams, world.repos) if here else []
    return sync(progress, names) if names else []


def _pull(place: str, binding: Binding | None, progress: Progress) -> Clone:
    clone, is_new = Clone(addresses.label(place)), binding is None
    try:
        address = repos.resolved(place, Path.home())
        if binding is None:
            writer = os.urandom(16).hex()
            root = home() / "shared" / writer
            binding = Binding(
                writer,
                str(root),
                str(root),
                Choice("unknown", "a clone"),
                Choice("reader", "a clone"),
            )
        binding.clone_of = address
        bindings.save(binding)
        project = Project(binding)
        with pulling.exchange(project, "pull", progress) as current:
            tip = current.fetch()
            if is_new and intake.project_of(current.repository, tip) is None:
                raise RemoteRefused(f"{clone.remote} holds no Backstory history.")
            current.take_in(tip)
        clone.project, clone.sessions = project.id, current.pulled.sessions
    except BackstoryError as error:
        clone.error = error.message
        if is_new and binding:
            _drop(binding)
    return clone


def _drop(clone: Binding) -> None:
    files.remove_tree(clone.folder)
    files.remove_tree(Path(clone.root))


def _is_remote(place: str) -> bool:
    path = addresses.local_path(place)
    return path is None or (Path.home() / os.path.expanduser(path) / "objects").is_dir()


def _spelled(entry: Entry) -> str:
    return addresses.label(entry.place) or entry.id or ""


def _is_here(world: World, entry: Entry) -> bool:
    address, id_ = entry.place and world.address_of(entry), (entry.id or "").casefold()
    return any(
        address in r.addresses or (r.project.casefold() == id_ and not r.is_clone)
        for r in world.repos
    )


def _members(world: World, members: Members) -> list[Member]:
    found = ((world.bindings[key], why) for key, why in members.items())
    return [
        Member(b.project.value, addresses.label(b.clone_of) if b.clone_of else b.root, why)
        for b, why in found
    ]


def _to_write(cwd: Path, place: str) -> str:
    address = repos.resolved(place, cwd)
    if addresses.local_path(address) is None:
        return address
    if not os.path.isdir(address):
        raise NotFound(
            f"There is no folder {address}.", hint="Give a checkout's path, or a remote."
        )
    checkout = None if _is_remote(address) else checkout_around(Path(address))
    path = (checkout.main or checkout.top) if checkout else Path(address)
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)


def _child(mapping: Any, name: str, empty: Any) -> Any:
    key = teams.key_in(mapping, name)
    if mapping.get(key) is None:
        mapping[key] = empty
    return mapping[key]


def _list(team: Any, name: str) -> Any:
    if not isinstance(value := _child(team, name, []), list):
        value = team[teams.key_in(team, name)] = [value]
    return value


def _replace(mapping: Any, name: str, value: Any) -> None:
    """A list is changed in place, which keeps its style and its comments."""
    if isinstance(old := mapping.get(key := teams.key_in(mapping, name)), list):
        old[:] = value
    else:
        mapping[key] = value
