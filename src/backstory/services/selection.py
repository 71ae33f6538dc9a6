"""What a person has chosen to look at, wherever they are. No agent's scope depends on it."""

import os
from collections.abc import Sequence
from contextlib import suppress

from backstory.config import bindings, teams
from backstory.model import scope
from backstory.model.errors import BadUsage, NotFound
from backstory.model.names import words_in
from backstory.services.project import Project, not_checked_out
from backstory.services.scoping import World
from backstory.system import wire
from backstory.system.git_dirs import POINTER

_IN_A_STORE = ("binding.json", "index/catalogue.db", "index/text/meta.json")


def projects(asked: Sequence[str], first: Project | None = None) -> list[Project]:
    """The teams or projects asked for, else the active teams, else everything."""
    world = World(teams.load())
    names = words_in(*asked)
    world.check_known(names)
    active = teams.selection(world.file.active)
    members = scope.for_person(None, world.teams, world.repos, names, active)
    return world.projects(members, first if first and first.binding.writer in members else None)


def pointers() -> list[str]:
    """The files that say which checkouts are still there."""
    return [f"{binding.git_dir}/{POINTER}" for binding in bindings.load_all()]


def signature(pointers: Sequence[str]) -> object:
    """Differs once `projects` could, or an index that is open is behind. It reads no file."""
    folder = wire.home()
    paths = [f"{folder}/teams.yaml", f"{folder}/repos.yaml", *pointers]
    with suppress(FileNotFoundError):
        for store in os.scandir(f"{folder}/stores"):
            paths += [f"{store.path}/{name}" for name in _IN_A_STORE]
    return [(path, _identity(path)) for path in paths]


def _identity(path: str) -> object:
    """A clock may tick too seldom to tell two writes apart, but each makes a new file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def narrowed(shown: Sequence[Project], project_id: str | None) -> list[Project]:
    return [p for p in shown if not project_id or p.id.casefold() == project_id.casefold()]


def checkout(shown: Sequence[Project], project_id: str | None, here: Project | None) -> Project:
    """The project named, else the one that the person is in, else the only one."""
    found = narrowed(shown, project_id)
    if not found:
        raise NotFound(
            f"The selection has no project {project_id[:80]!r}."
            if project_id
            else "The selection has no project.",
            hint="See `backstory teams list`.",
        )
    checkouts = [project for project in found if not project.binding.clone_of]
    if not checkouts:
        raise not_checked_out(found[0].id, "it is read-only")
    if checkouts[0] is not here and len(ids := sorted({p.id for p in checkouts})) > 1:
        raise BadUsage("That works on one project.", hint=f"Name one of: {', '.join(ids)}.")
    return checkouts[0]
