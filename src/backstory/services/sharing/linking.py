"""Choosing where a repository's history goes. Linking pulls, and never pushes."""

import os
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from backstory.agents.copies import layout as copies
from backstory.config import bindings, identity, project_file, repos
from backstory.config.bindings import JOINED, Choice
from backstory.config.repos import Answer
from backstory.config.variables import variable
from backstory.model import addresses, layout
from backstory.model.errors import RemoteFailed, RemoteRefused, Unconfirmed
from backstory.remotes.git_remote import BRANCH, GitRemote
from backstory.remotes.visibility import Visibility, visibility
from backstory.services import upkeep
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.services.sharing import intake, pulling
from backstory.services.sharing.pulling import Exchange, Pulled
from backstory.services.switching import former_settings
from backstory.store import sync_state
from backstory.store.repository import FETCHED, PULLED, Repository
from backstory.store.sync_state import SyncState
from backstory.system.git import Git


class Linked(Struct):
    remote: str
    created: bool
    pulled: Pulled


def is_undecided(project: Project) -> bool:
    return repos.answer_for(project.binding) is None


def suggestion(project: Project, trust_checkout: bool) -> Choice | None:
    """A cloned project file is offered only to a person who will see it and confirm."""
    if trust_checkout and (remote := project_file.load(project.root).remote):
        return Choice(addresses.checked(remote), project_file.NAME)
    origin = _code_git(project).setting("remote.origin.url")
    if template := variable("remote_template"):
        name = addresses.canonical(origin).rpartition("/")[2] or project.root.name
        offer = Choice(template[0].replace("{project}", name), template[1])
    elif origin:
        offer = Choice(addresses.beside(origin), "the origin")
    else:
        return None
    return instead_of(offer) if _is_codings(project, offer.value) else offer


def instead_of(offer: Choice) -> Choice:
    """Teammates arrive at the same name, whether or not they ever used `coding`."""
    return Choice(addresses.beside_codings(offer.value), offer.source)


def link_suggested(project: Project, offer: Choice, progress: Progress) -> Linked:
    try:
        return link(project, offer.value, {Missing.kind}, progress)
    except CodingsRemote:
        return link(project, instead_of(offer).value, {Missing.kind}, progress)


def _is_codings(project: Project, address: str) -> bool:
    theirs = former_settings.coding_remote(project.root)
    ours = repos.resolved(address, Path.cwd()) if theirs else ""
    return bool(theirs) and addresses.canonical(theirs) == addresses.canonical(ours)


def wants_auto_link() -> bool:
    found = variable("auto_link")
    return found is not None and found[0].lower() in ("yes", "y", "true", "1")


def keep_local(project: Project) -> None:
    from backstory.services.mubit import mubit_linking

    mubit_linking.unlink(project)
    with upkeep.changing(project):
        if pulling.address_of(project):
            _start_over(project)
            Repository(project.store).configure()
        repos.remember(project.binding, Answer(skip=True))


def link(project: Project, typed: str, confirmed: set[str], progress: Progress = SILENT) -> Linked:
    """Raises Unconfirmed for each doubt whose kind is not in `confirmed`."""
    address = repos.resolved(typed, Path.cwd())
    earlier = repos.answer_for(project.binding)
    same = earlier is not None and earlier.remote == address
    vouched = Unverified.kind in confirmed or bool(same and earlier and earlier.vouched)
    with pulling.exchange(project, "link", progress, address) as current:
        remote = current.remote
        _refuse_code_remotes(project, remote)
        if not same and _is_codings(project, address):
            raise _codings(remote)
        try:
            refs = remote.refs()
        except RemoteFailed as error:
            error.hint = "Check the address, and that git itself can reach it. Then try again."
            raise
        if refs is None:
            if Missing.kind not in confirmed:
                raise Missing(
                    f"There is no {remote.label}, or it is hidden from you. Create it?",
                    hint="Check the address, or pass --yes to create it.",
                )
            remote.create()
        elif refs and BRANCH not in refs:
            raise _not_a_store(remote, "has branches, but none called main")
        elif not refs and remote.path:
            # So that a plain `git clone` checks out the branch that we are going to push.
            Git(Path(remote.path)).run("symbolic-ref", "HEAD", BRANCH, check=False)
        unverified = _check_visibility(remote, vouched)
        if not same:
            _start_over(project)
        try:
            tip = current.fetch()
            _check_store(current, tip, confirmed)
        except BaseException:
            if not same:
                _start_over(project)
                current.repository.shred()
                upkeep.finish(project)
            raise
        auto_push = bool(same and earlier and earlier.auto_push)
        answer = Answer(address, False, unverified, auto_push, earlier.mubit if earlier else None)
        repos.remember(project.binding, answer)
        current.repository.configure(remote.label)
        current.take_in(tip)
        # Not as an attempt, whose cooldown would keep the first agent's session from pulling.
        state = sync_state.load(project.store)
        state.last_pull = datetime.now(UTC)
        sync_state.save(project.store, state)
    return Linked(remote.label, refs is None, current.pulled)


class CodingsRemote(RemoteRefused):
    pass


class Missing(Unconfirmed):
    """A mistyped address would otherwise start a second history, apart from the team's."""

    kind = "missing_remote"


class Unverified(Unconfirmed):
    kind = "unverified_remote"


class OtherProject(Unconfirmed):
    kind = "other_project"


class SharedId(Unconfirmed):
    kind = "shared_project_id"


def check_destination(project: Project, remote: GitRemote) -> None:
    """Before each push, since a repository can be made public at any time."""
    _refuse_code_remotes(project, remote)
    answer = repos.answer_for(project.binding)
    _check_visibility(remote, bool(answer and answer.vouched))


def vouch(project: Project) -> None:
    if answer := repos.answer_for(project.binding):
        repos.remember(project.binding, msgspec.structs.replace(answer, vouched=True))


def write_project_file(project: Project) -> bool:
    """Returns whether it names somewhere to share: it holds no credential, and no local path."""
    address = pulling.address_of(project)
    shareable = address and addresses.local_path(address) is None
    remote = addresses.label(address) if address and shareable else None
    answer = repos.answer_for(project.binding)
    mubit = answer.mubit.endpoint if answer and answer.mubit else None
    project_file.save(project.root, project_file.Suggestion(project.id, remote, mubit))
    return bool(remote or mubit)


def _check_visibility(remote: GitRemote, vouched: bool) -> bool:
    """Returns whether it rests on the person's word."""
    found = {visibility(address) for address in remote.destinations()}
    if Visibility.PUBLIC in found:
        raise RemoteRefused(
            f"Anyone can read {remote.label}, so no prompts or code were sent there.",
            hint="Make it private, or choose another remote.",
        )
    if Visibility.UNKNOWN in found and not vouched:
        raise Unverified(
            f"Backstory cannot tell whether {remote.label} is public. Is it private?",
            hint=f"If it is, run `backstory init --yes --remote {remote.label}`.",
        )
    return Visibility.UNKNOWN in found


def _refuse_code_remotes(project: Project, remote: GitRemote) -> None:
    listed = _code_git(project).run("remote", "-v", as_user=True, check=False).text.splitlines()
    code = [row.partition("\t")[2].rpartition(" (")[0] for row in listed]

    def place(address: str) -> str:
        path = addresses.local_path(address)
        return addresses.canonical(os.path.realpath(project.root / path) if path else address)

    taken = {
        place(address) for address in (*code, project.binding.git_dir, str(project.store.root))
    }
    inside = remote.path and Path(remote.path).resolve().is_relative_to(project.root)
    if inside or taken & set(map(place, {remote.address, *remote.destinations()})):
        what = "inside this checkout" if inside else "where the code lives"
        raise RemoteRefused(
            f"{remote.label} is {what}. History needs a repository of its own.",
            hint=f"Try {addresses.beside(str(project.root) if inside else remote.address)}.",
        )


def _check_store(current: Exchange, tip: str | None, confirmed: set[str]) -> None:
    project, remote = current.project, current.remote
    theirs = intake.project_of(current.repository, tip)
    if theirs is None:
        paths = [entry.path for entry in current.repository.differences(None, tip)]
        ours = any(layout.history_name(path) or layout.is_card(path) for path in paths)
        if not ours and any(map(copies.is_codings, paths)):
            raise _codings(remote)
        if not ours and not all(map(intake.is_harmless, paths)):
            raise _not_a_store(remote, "holds files that are not Backstory's")
    elif theirs != project.id:
        check_joining(project, theirs, remote.label, confirmed)


def check_joining(project: Project, theirs: str, label: str, confirmed: set[str]) -> None:
    """Whether the project may take the id that a remote has."""
    if project.binding.project.source == identity.FLAG:
        raise RemoteRefused(
            f"{label} holds the history of {theirs}, not of {project.id}.",
            hint=f"Choose another remote, or join it with --project {theirs}.",
        )
    if project.binding.origin not in ("", theirs) and OtherProject.kind not in confirmed:
        raise OtherProject(
            f"{label} holds the history of {theirs}, and this is {project.id}. Join it?",
            hint="Pass --yes beside its address to join it.",
        )
    joined = msgspec.structs.replace(project.binding, project=Choice(theirs, JOINED))
    if (stranger := identity.stranger_with_same_id(joined)) and SharedId.kind not in confirmed:
        raise SharedId(
            f"{label} holds the history of {theirs}, as does the unrelated {stranger}. "
            "Treat both as one project?",
            hint=f"Choose another remote, or join it with --project {theirs}.",
        )


def _start_over(project: Project) -> None:
    """Drop all that ties the store to its last remote. Its files stay."""
    store, repository, binding = project.store, Repository(project.store), project.binding
    if binding.project.source == JOINED:
        binding.project = Choice(project.id, "an earlier remote")
        bindings.save(binding)
    sync_state.save(store, SyncState())
    if repository.ref(FETCHED) or repository.ref(PULLED):
        store.begin()
        repository.move_onto(None, repository.blobs_of([*store.other_shared(), *store.history()]))
        upkeep.finish(project)


def _not_a_store(remote: GitRemote, why: str) -> RemoteRefused:
    return RemoteRefused(
        f"{remote.label} {why}, so it does not look like a history store.",
        hint="Give an empty private repository, or the one that your team uses.",
    )


def _codings(remote: GitRemote) -> CodingsRemote:
    return CodingsRemote(
        f"{remote.label} is `coding`'s, and Backstory needs a remote of its own.",
        hint=f"Try {addresses.beside_codings(remote.address)}. "
        f"`backstory import {remote.label}` reads the old one.",
    )


def _code_git(project: Project) -> Git:
    return Git(Path(project.binding.git_dir))
