"""Which repository is in which team, and changing one cell of that."""

from pathlib import Path

from msgspec import Struct

from backstory.config import teams as config
from backstory.model import scope
from backstory.model.errors import BadUsage, NotFound
from backstory.services.scoping import World
from backstory.services.teams import team_editing, teams
from backstory.services.teams.teams import TeamView


class Row(Struct):
    key: str
    project: str
    place: str
    pull_only: bool
    teams: dict[str, str]
    """Why it is in each of its teams."""


class Matrix(Struct):
    teams: list[TeamView]
    active: list[str]
    overridden: bool
    """BACKSTORY_TEAMS or CODING_TEAMS is set, so a selection that is saved does not show."""
    repos: list[Row]


def matrix() -> Matrix:
    world = World(config.load())
    members = {name: scope.members(name, team, world.repos) for name, team in world.teams.items()}
    rows = [
        Row(
            key,
            binding.project.value,
            teams.place_of(binding),
            bool(binding.clone_of),
            {name: found[key] for name, found in members.items() if key in found},
        )
        for key, binding in world.bindings.items()
    ]
    return Matrix(*teams.overview(), bool(config.selection([])), rows)


def set_member(name: str, key: str, wanted: bool) -> None:
    """Put the repository of that row into a team, or take it out."""
    world = World(config.load())
    if name not in world.teams or key not in world.bindings:
        raise NotFound("That team or repository is gone.", hint="See `backstory teams list`.")
    binding = world.bindings[key]
    if wanted:
        team_editing.add(Path.home(), name, [binding.clone_of or binding.root], (), None, None)
        return
    # Every entry that brings it in must go, or it would stay in after seeming to be taken out.
    entry = world.file.teams[name]
    for glob in entry.include:
        if key in scope.members(name, scope.Team(include=(glob.casefold(),)), world.repos):
            raise BadUsage(
                f"{binding.project.value} is in {name} because a folder matches {glob}.",
                hint=f"Remove that with: backstory teams remove {name} '{glob}'",
            )
    if entry.lists_nothing:
        if key in scope.members(name, world.teams[name], world.repos):
            team_editing.edit({name: {"repos": []}})
        return
    by_id, doomed = world.teams[name].projects, []
    for repo in entry.repos:
        alone = scope.Team(
            (world.address_of(repo),) if repo.place else (),
            tuple(id_ for id_ in by_id if id_ == (repo.id or "").casefold()),
        )
        if key in scope.members(name, alone, world.repos):
            doomed.append(repo.place or repo.id or "")
    if doomed:
        team_editing.remove(Path.home(), name, doomed)
