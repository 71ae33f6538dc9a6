"""Pull-only clones of the remotes that a team lists and that are not checked out here."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from backstory.config import bindings, repos, teams
from backstory.config.bindings import Binding, Choice
from backstory.config.home import home, made_home
from backstory.model import addresses
from backstory.model.errors import BackstoryError, RemoteRefused
from backstory.services import scoping
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.services.scoping import World
from backstory.services.sharing import intake, pulling
from backstory.system import files
from backstory.system.locks import Lock


class Clone(Struct):
    remote: str
    project: str | None = None
    sessions: int = 0
    error: str | None = None


def sync(progress: Progress = SILENT, only: Sequence[str] | None = None) -> list[Clone]:
    """Clone or pull each listed remote that no checkout stands for, and drop the other clones."""
    with _lock().held():
        world = World(teams.load())
        checked_out = {a for repo in world.repos if not repo.is_clone for a in repo.addresses}
        listed = {
            address: (name, repo.place)
            for name, team in sorted(
                world.file.teams.items(), key=lambda item: item[0] in (only or ())
            )
            for repo in team.repos
            if repo.is_remote and (address := world.address_of(repo)) not in checked_out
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


def drop_those_of(project: Project) -> None:
    """A checkout stands for its remote. A clone left beside it would miss what it forgets."""
    address = pulling.address_of(project)
    with _lock().held():
        for clone in (binding for binding in bindings.load_all() if binding.clone_of):
            if address and scoping.canonical(clone.clone_of) == scoping.canonical(address):
                _drop(clone)


def sync_for(project: Project, progress: Progress = SILENT) -> list[Clone]:
    """The clones of this repository's teams."""
    names = World(teams.load()).teams_of(project)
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


def _lock() -> Lock:
    return Lock(made_home() / "teams.lock")
