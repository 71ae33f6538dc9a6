"""Teams are walls: the one rule for which repositories something may see."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct


class Repo(Struct, frozen=True):
    """A checkout that is set up here, or a pull-only clone of a history remote."""

    key: str
    project: str
    folder_name: str = ""
    addresses: frozenset[str] = frozenset()
    """Its folder, its history remote and its origin, each in canonical form."""
    is_clone: bool = False


class Team(Struct, frozen=True):
    addresses: tuple[str, ...] = ()
    projects: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    lists_nothing: bool = False
    """It has neither `repos` nor `include`, so it is the repository that is named like it."""


Members = dict[str, str]
"""Why each repository is in, by its key."""


def members(name: str, team: Team, repos: Sequence[Repo]) -> Members:
    found: Members = {}
    checkouts = [repo for repo in repos if not repo.is_clone]
    for repo in repos:
        if not repo.addresses.isdisjoint(team.addresses):
            found[repo.key] = "listed"
    for repo in checkouts:
        if repo.project.casefold() in team.projects:
            found.setdefault(repo.key, "listed by id")
        elif glob := next(
            (g for g in team.include if fnmatchcase(repo.folder_name.casefold(), g)), None
        ):
            found.setdefault(repo.key, f"its folder matches {glob}")
    if team.lists_nothing:
        named = [repo for repo in checkouts if repo.folder_name.casefold() == name]
        # Two repositories with one name would be mixed without anyone having said so.
        if len({repo.project for repo in named}) == 1:
            found[named[0].key] = "its folder has the team's name"
    return _with_other_checkouts(found, repos)


def _with_other_checkouts(found: Members, repos: Sequence[Repo]) -> Members:
    """A project is whole wherever it is checked out. A clone's id is only its remote's claim."""
    checkouts = [repo for repo in repos if not repo.is_clone]
    projects = {repo.project for repo in checkouts if repo.key in found}
    others = {r.key: "another checkout of that project" for r in checkouts if r.project in projects}
    return others | found


def own(here: Repo, repos: Sequence[Repo]) -> Members:
    return _with_other_checkouts({here.key: "this repository"}, repos)


def of_selection(names: Iterable[str], teams: Mapping[str, Team], repos: Sequence[Repo]) -> Members:
    """A name that is no team's is taken as a project's id."""
    found: Members = {}
    for name in names:
        for key, why in members(name, teams.get(name) or Team(projects=(name,)), repos).items():
            found.setdefault(key, f"team {name}: {why}" if name in teams else "selected by id")
        if name not in teams:
            alike = [repo for repo in repos if repo.project.casefold() == name]
            if all(repo.is_clone for repo in alike):
                found |= {repo.key: "selected by id" for repo in alike}
    return found


def teams_of(here: Repo, teams: Mapping[str, Team], repos: Sequence[Repo]) -> list[str]:
    return [name for name, team in teams.items() if here.key in members(name, team, repos)]


def for_agent(
    here: Repo | None, teams: Mapping[str, Team], repos: Sequence[Repo], only: Collection[str] = ()
) -> Members:
    """Its repository and that repository's teams. `only` narrows those; nothing widens them."""
    if here is None:
        return {}
    names = [name for name in teams_of(here, teams, repos) if not only or name in only]
    return of_selection(names, teams, repos) | own(here, repos)


def for_person(
    here: Repo | None,
    teams: Mapping[str, Team],
    repos: Sequence[Repo],
    asked: Sequence[str],
    active: Sequence[str],
) -> Members:
    """This repository, widened by the teams asked for. Outside any, the active selection."""
    if here is not None:
        return of_selection(asked, teams, repos) | own(here, repos)
    if asked or active:
        return of_selection(asked or active, teams, repos)
    return {repo.key: "no team is selected" for repo in repos}
