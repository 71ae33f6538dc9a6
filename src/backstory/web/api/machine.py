"""This machine's teams and stores."""

from importlib.metadata import version
from typing import Literal

from msgspec import Struct
from pydantic import ConfigDict, Field

from backstory.services import background
from backstory.services.knowledge import knowledge
from backstory.services.knowledge.knowledge import Reloaded
from backstory.services.sharing import links
from backstory.services.teams import clones, team_editing, team_matrix, teams
from backstory.services.teams.clones import Clone
from backstory.services.teams.team_matrix import Matrix
from backstory.web.api import parameters as p
from backstory.web.api.routing import Routes
from backstory.web.site import Visit

route = Routes("This machine")

VERSION = version("backstory")


class Health(Struct):
    status: str
    version: str


class TeamEdit(p.Body):
    """A misspelt field is refused, since ignoring it could leave a repository in a team."""

    model_config = ConfigDict(extra="forbid")

    label: p.Name | None = None
    kind: Literal["team", "project"] | None = None
    description: p.Name | None = None
    repos: list[p.Name] | None = Field(None, max_length=1000)
    include: list[p.Name] | None = Field(None, max_length=1000)


class TeamsEdit(p.Body):
    model_config = ConfigDict(extra="forbid")

    teams: dict[p.Name, TeamEdit | None] = Field({}, max_length=100)
    active: list[p.Name] | None = Field(None, max_length=1000)


class Repositories(Struct):
    repositories: list[teams.Discovered]


class Clones(Struct):
    clones: list[Clone]


class Place(Struct, rename="camel"):
    project: str
    kind: Literal["linked", "local", "shared"]
    repo: str
    remote: str | None
    kb_dir: str
    file: str


class Layout(Struct):
    projects: dict[str, Place]


@route("GET", "/health")
def health() -> Health:
    """Say that the server is up"""
    return Health("ok", VERSION)


@route("GET", "/api/teams")
def list_teams() -> Matrix:
    """List the teams, their projects and the active selection"""
    return team_matrix.matrix()


@route("PUT", "/api/teams")
def edit_teams(body: TeamsEdit) -> Matrix:
    """Change teams or the active selection

    The fields that are sent replace a team's own, and null deletes the team. `active` is what you
    look at, and never changes what agents are told."""
    team_editing.edit(body.model_dump(exclude_none=True)["teams"], body.active)
    return team_matrix.matrix()


@route("POST", "/api/teams/discover")
def discover_repositories() -> Repositories:
    """Find the repositories on this machine that hold agent history"""
    return Repositories(teams.discover())


@route("POST", "/api/teams/sync")
def sync_teams() -> Clones:
    """Clone or pull the teams' remotes that are not checked out here"""
    pulled = clones.sync()
    background.wake()
    return Clones(pulled)


@route("GET", "/api/kb/layout")
def get_layout(visit: Visit) -> Layout:
    """Say where each project's knowledge is kept"""
    places: dict[str, Place] = {}
    for project in sorted(visit.scope, key=lambda project: bool(project.binding.clone_of)):
        store, remote = project.store, links.labels(links.of(project)) or None
        place = Place(
            project.id,
            "shared" if project.binding.clone_of else "linked" if remote else "local",
            str(project.root),
            remote,
            str(store.root / "kb"),
            str(store.root / store.graph_paths()[0]),
        )
        places.setdefault(project.id, place)
    return Layout(places)


@route("POST", "/api/kb/reload")
def reload_knowledge(visit: Visit) -> Reloaded:
    """Take in graph files that were changed by hand

    It counts entities. What Backstory's own commands change shows without it."""
    done = knowledge.reload(visit.scope)
    background.wake()
    return done
