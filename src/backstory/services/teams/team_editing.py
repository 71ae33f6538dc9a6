"""Changing `teams.yaml`, which keeps its comments and its style."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from backstory.config import repos, teams
from backstory.config.teams import Entry
from backstory.model import addresses, scope
from backstory.model.errors import BadUsage, NotFound
from backstory.services.scoping import World
from backstory.system.checkouts import checkout_around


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
                    old = dict(zip((repo.label for repo in listed), _list(team, key), strict=True))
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


def _to_write(cwd: Path, place: str) -> str:
    address = repos.resolved(place, cwd)
    if addresses.local_path(address) is None:
        return address
    if not os.path.isdir(address):
        raise NotFound(
            f"There is no folder {address}.", hint="Give a checkout's path, or a remote."
        )
    checkout = None if Entry(address).is_remote else checkout_around(Path(address))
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
