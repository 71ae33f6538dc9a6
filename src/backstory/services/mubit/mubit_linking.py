"""Choosing a Mubit service or a hub for a repository. Linking pulls, and never pushes."""

import os
import re
from contextlib import closing, suppress

from msgspec import Struct

from backstory.config import bindings, keys, project_file, repos, settings
from backstory.config.bindings import JOINED, Choice
from backstory.config.identity import ENVIRONMENT, FLAG, SETTINGS
from backstory.config.repos import Answer, RunScope, Service
from backstory.config.variables import variable
from backstory.model import addresses
from backstory.model.errors import BadUsage, NotSetUp
from backstory.model.mubit import mubit_wire as wire
from backstory.model.mubit.mubit_wire import WhoAmI
from backstory.model.names import checked_label
from backstory.services import upkeep
from backstory.services.mubit.mubit_link import MubitLink, check_access
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.services.sharing import linking
from backstory.services.sharing.links import Reach
from backstory.services.sharing.pulling import Pulled
from backstory.store import sync_state

LINKED = "this repository's link"
_LONGEST_KEY = 4096


class MubitLinked(Struct):
    endpoint: str
    hub: WhoAmI | None
    is_new: bool
    pulled: Pulled


def service_of(project: Project) -> Service | None:
    answer = repos.answer_for(project.binding)
    return answer.mubit if answer else None


def link_of(project: Project) -> MubitLink:
    if service := service_of(project):
        return MubitLink(project, service)
    raise NotSetUp(
        "This repository is not linked to Mubit or a hub.",
        hint="Run `backstory init --mubit-endpoint URL --mubit-api-key KEY`.",
    )


def endpoint(project: Project | None, typed: str | None, key: str | None) -> Choice | None:
    """Only one whose source `is_approved` may be used without asking."""
    service = service_of(project) if project else None
    place, place_name = variable("mubit_endpoint") or (None, "")
    key, key_source = (key, FLAG) if key else variable("mubit_key") or ("", "")
    candidates = (
        (typed, FLAG),
        (service.endpoint if service else None, LINKED),
        (place, ENVIRONMENT + place_name),
        (project_file.load(project.root).mubit if project else None, project_file.NAME),
        (settings.load().mubit_endpoint, SETTINGS),
        (wire.HOSTED if re.match(wire.HOSTED_KEY, key.strip()) else None, key_source),
    )
    found = (Choice(addresses.endpoint(at), source) for at, source in candidates if at is not None)
    return next(found, None)


def is_approved(choice: Choice) -> bool:
    return choice.source in (FLAG, LINKED, SETTINGS)


def known_key(project: Project, choice: Choice) -> str | None:
    """A variable's key is for the variable's address, or else Mubit's or one that is typed now."""
    key, place = variable("mubit_key"), variable("mubit_endpoint")
    is_for_it = not place and (choice.source == FLAG or choice.value == wire.HOSTED)
    with suppress(BadUsage):
        is_for_it = addresses.endpoint(place[0]) == choice.value if place else is_for_it
    return key[0] if key and is_for_it else keys.key_for(choice.value, project.state)


def checked_key(key: str) -> str:
    key = key.strip().removeprefix("Bearer ")
    if not (0 < len(key) <= _LONGEST_KEY and key.isascii() and key.isprintable()) or " " in key:
        raise BadUsage(
            "That is not a key: a key is one word of plain characters.", "Copy it again."
        )
    return key


def run_scope(typed: str | None) -> RunScope | None:
    text, name = (typed, "--mubit-run-scope") if typed else variable("run_scope") or ("", "")
    if text.lower() not in ("", "project", "session"):
        raise BadUsage(f"{name} is {text[:40]!r}.", hint="Make it `project` or `session`.")
    return None if not text else "session" if text.lower() == "session" else "project"


def link(
    project: Project,
    address: str,
    key: str,
    scope: RunScope | None,
    confirmed: set[str],
    progress: Progress = SILENT,
) -> MubitLinked:
    """Raises Unconfirmed for each doubt whose kind is not in `confirmed`."""
    from backstory.remotes.mubit_client import Client

    joined, key = None, checked_key(key)
    with closing(Client(address, key)) as client:
        hub = client.whoami()
        if hub and len(hub.projects) == 1 and hub.projects[0] not in (project.id, "*"):
            joined = _join(project, hub.projects[0], address, confirmed, progress)
        check_access(project, client, hub)
    old = service_of(project)
    if is_new := not old or old.endpoint != address:
        unlink(project)
    service = Service(address, settings.load().mubit_run_scope) if is_new or not old else old
    service.run_scope = scope or service.run_scope
    keys.save(address, key, project.state)
    _remember(project, service)
    pulled = MubitLink(project, service).pull(Reach("init"), progress)
    pulled.joined = joined
    return MubitLinked(address, hub, is_new, pulled)


def unlink(project: Project) -> None:
    """What was pulled stays."""
    if service := service_of(project):
        with project.store.lock.held():
            keys.save(service.endpoint, None, project.state)
            _remember(project, None)
            sync_state.note_attempt(project.store, sync_state.MUBIT, None)


def change(project: Project, scope: RunScope | None = None, auto_push: bool = False) -> None:
    if service := service_of(project):
        changed = Service(
            service.endpoint, scope or service.run_scope, service.auto_push or auto_push
        )
        if changed != service:
            _remember(project, changed)


def set_defaults(
    project: Project | None, typed: str | None, key: str | None, scope: str | None
) -> None:
    """For `setup`. It links nothing, and renews the key of a link to that address."""
    chosen = settings.load()
    if scope and (wanted := run_scope(scope)):
        chosen.mubit_run_scope = wanted
        if project:
            change(project, wanted)
    if typed is not None or key is not None:
        key = None if key is None else checked_key(key)
        choice = endpoint(project, typed, key)
        if not choice or not is_approved(choice):
            raise no_address(choice)
        chosen.mubit_endpoint = choice.value
        if key:
            keys.save(choice.value, key)
            if project:
                keys.save(choice.value, None, project.state)
    settings.save(chosen)


def no_address(offer: Choice | None) -> BadUsage:
    if offer:
        return BadUsage(
            f"{offer.value} is from {offer.source}, and only you can approve a destination.",
            hint=f"To use it, pass --mubit-endpoint {offer.value}.",
        )
    return BadUsage(
        "There is no address to send that key to.",
        hint=f"Pass --mubit-endpoint: your hub's, or {wire.HOSTED} for Mubit's own service.",
    )


def doubted(project: Project) -> MubitLink:
    """For a service that lost things. Its next pull is a full one, and finds what it still has."""
    found = link_of(project)
    with project.store.lock.held(), found.state() as state:
        state.start_over(os.urandom(8).hex())
    return found


def _remember(project: Project, service: Service | None) -> None:
    answer = repos.answer_for(project.binding) or Answer()
    answer.mubit, answer.skip = service, not (service or answer.remote)
    repos.remember(project.binding, answer)


def _join(
    project: Project, theirs: str, address: str, confirmed: set[str], progress: Progress
) -> str | None:
    """A token for one project says which this is, unless a git remote already has."""
    if project.binding.project.source == JOINED:
        return None
    linking.check_joining(project, checked_label("a project's id", theirs), address, confirmed)
    with project.store.lock.held():
        project.binding.project = Choice(theirs, "the hub's token")
        bindings.save(project.binding)
    upkeep.mend_thoroughly(project, progress=progress)
    return theirs
