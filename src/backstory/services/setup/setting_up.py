"""`init`, `setup` and `purge`: starting, adjusting and ending Backstory in a repository."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from backstory.config import bindings, identity, models, repos, settings
from backstory.config.bindings import JOINED, Binding, Choice
from backstory.config.home import made_home
from backstory.config.settings import Settings
from backstory.model import addresses, history, layout
from backstory.model.errors import BackstoryError, BadRecord
from backstory.model.names import checked_label, project_of_origin
from backstory.model.redaction.redact import Redactor
from backstory.services import mending, upkeep
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project, all_projects, checkout_of
from backstory.store.cursors import Cursors
from backstory.store.repository import PULLED, Repository
from backstory.system import files, git_dirs
from backstory.system.checkouts import Checkout, checkout_around
from backstory.system.git import Git
from backstory.system.locks import Lock


class InitPlan(Struct):
    checkout: Checkout
    binding: Binding
    is_new: bool
    shares_id_with: str | None
    """An unrelated checkout that has this project id. Going on needs the person's word."""


def plan_init(
    cwd: Path, project_id: str | None, actor: str | None, auto_sync: bool | None, share: str | None
) -> InitPlan:
    checkout = checkout_of(cwd)
    git, chosen = Git(checkout.git_dir), settings.load()
    known = bindings.of_checkout(checkout)
    root = Path(known.root) if known else checkout.main or checkout.top
    if (
        git.run("ls-tree", "--name-only", "HEAD", layout.STORE, check=False).out
        or (root / layout.STORE).is_symlink()
    ):
        raise BackstoryError(
            f"{root / layout.STORE} is tracked by this repository, or is a link.",
            hint="Backstory keeps private history there. Remove it from the repository first.",
        )
    origin_url = git.setting("remote.origin.url")
    project = identity.stated("project", project_id) or (known and known.project)
    if known and known.project.source == JOINED:
        _check_not_joined(known, project_id)
        project = known.project
    project = project or identity.project(root, origin_url, chosen)
    person = identity.stated("actor", actor) or (known and known.actor)
    person = person or identity.actor(git, chosen)
    earlier = known or _orphan(root, project)
    if earlier and earlier.project.source == JOINED:
        project = earlier.project
    shared_before = not (root / layout.STORE / layout.KNOWLEDGE_ONLY).exists()
    shared_before = earlier.shares_sessions if earlier else shared_before
    binding = Binding(
        writer=earlier.writer if earlier else _writer_with_backup(checkout) or os.urandom(16).hex(),
        root=str(root),
        git_dir=str(checkout.git_dir),
        project=project,
        actor=person,
        origin=project_of_origin(origin_url) or "",
        origin_address=addresses.label(origin_url),
        auto_sync=(not known or known.auto_sync) if auto_sync is None else auto_sync,
        shares_sessions=share == "sessions" if share else shared_before,
        other_roots=sorted({earlier.root, *earlier.other_roots} - {str(root)}) if earlier else [],
    )
    chosen_here = project.source in (identity.FLAG, identity.SETTINGS, JOINED)
    is_new_id = not known or known.project.value != project.value
    stranger = identity.stranger_with_same_id(binding) if is_new_id and not chosen_here else None
    return InitPlan(checkout, binding, known is None, stranger)


def init(plan: InitPlan, progress: Progress = SILENT) -> Project:
    with Lock(made_home() / "lock").held():
        binding = plan.binding
        if plan.is_new and (first := bindings.of_checkout(plan.checkout)):
            binding = first  # Another `init` got there first.
        project = Project(binding)
        project.store.manifest()  # A newer format stops us before anything is written.
        mending.exclude_store(project)
        former = git_dirs.writer_of(plan.checkout.git_dir)
        if former not in ("", binding.writer) and bindings.load(former) is None:
            _adopt(project, former)
        bindings.save(binding)
    return _rebound(bindings.relocated(binding, plan.checkout), progress)


def _check_not_joined(binding: Binding, project_id: str | None) -> None:
    if binding.project.source == JOINED and project_id not in (None, binding.project.value):
        raise BackstoryError(
            f"This repository shares the history of {binding.project.value}, so it has that id.",
            hint="Run `backstory init --local` first, to stop sharing.",
        )


def _adopt(project: Project, former: str) -> None:
    """Take over what a writer whose home folder is lost never pushed, or nobody would push it."""
    store, repository = project.store, Repository(project.store)
    with store.lock.held():
        pulled = repository.ref(PULLED) if repository.git.git_dir.exists() else None
        for path in (path for path in store.history() if f".{former}." in path):
            data = store.read(path)
            if data == (shared := repository.file_at(pulled, path)):
                continue
            try:
                header, length = history.read_header(path, data, None)
            except BadRecord:
                continue
            store.begin()
            header.writer = store.writer
            store.write(
                path.replace(former, store.writer), history.header_line(header) + data[length:]
            )
            store.write(path, shared)


def _rebound(binding: Binding, progress: Progress = SILENT) -> Project:
    bindings.save(binding)
    project = Project(binding)
    upkeep.mend_thoroughly(project, progress=progress)
    return project


def _orphan(root: Path, project: Choice) -> Binding | None:
    """The checkout that was deleted from this place, if it was of the same project.

    A checkout that is missing from some other place may only have moved, and still be writing.
    """
    if project.source == identity.PATH_HASH:  # Any repository here would get that id.
        return None
    for binding in bindings.load_all():
        same = binding.root == str(root) and project.value in (
            binding.project.value,
            binding.origin,
        )
        if same and not binding.has_checkout:
            return binding
    return None


def _writer_with_backup(checkout: Checkout) -> str:
    """The checkout's writer, if only its binding was lost."""
    writer = git_dirs.writer_of(checkout.git_dir)
    lost = writer and bindings.load(writer) is None
    return writer if lost and (made_home() / "stores" / writer / "backup").exists() else ""


def change_settings(
    cwd: Path,
    actor: str | None = None,
    project_id: str | None = None,
    redact: Sequence[str] = (),
    output_limit: int | None = None,
    embedding_model: str | None = None,
) -> Settings:
    """Save what is given. A new name applies from now on, wherever no flag or variable set one."""
    chosen = settings.load()
    checkout = checkout_of(cwd) if project_id is not None else checkout_around(cwd)
    here = bindings.of_checkout(checkout) if checkout else None
    chosen.redact = list(dict.fromkeys([*chosen.redact, *redact]))
    Redactor(chosen.redact)
    if output_limit is not None:
        chosen.tool_output_limit = output_limit
    if embedding_model is not None:
        if models.is_folder(embedding_model) or os.path.isdir(embedding_model):
            embedding_model = str(Path(embedding_model).expanduser().resolve())
            models.fetched(embedding_model, show_progress=False)
        chosen.embedding_model = embedding_model
    if actor is not None:
        chosen.actor = checked_label("the actor's id", actor)
    if project_id is not None and checkout:
        project_id = checked_label("the project's id", project_id)
        if here:
            _check_not_joined(here, project_id)
        root = here.root if here else str(checkout.main or checkout.top)
        chosen.editable(Path(root)).project = project_id
    if chosen != settings.load():
        settings.save(chosen)
    for binding in (project.binding for project in all_projects()):
        is_here = here is not None and binding.writer == here.writer
        stated = binding.actor.source.startswith((identity.FLAG, identity.ENVIRONMENT))
        if actor and chosen.actor and (is_here or not stated):
            binding.actor = Choice(chosen.actor, identity.SETTINGS)
            bindings.save(binding)
        if project_id and is_here and binding.project.source != JOINED:
            binding.project = Choice(project_id, identity.SETTINGS)
            _rebound(binding)
    return chosen


def add_former_path(project: Project, path: Path) -> None:
    """Claim the sessions that ran where the checkout was before it was set up."""
    binding = project.binding
    with project.store.lock.held():
        binding.other_roots = sorted({*binding.other_roots, str(path.resolve())} - {binding.root})
        bindings.save(binding)
        Cursors(project.state).clear()


def purge(project: Project) -> None:
    """Delete the store, its backup and its index. The agents' transcripts stay."""
    with project.store.lock.held():
        project.close_index()
        # In this order, a crash leaves either a whole backup or a checkout that is not set up.
        files.remove_tree(project.store.root)
        Path(project.binding.git_dir, git_dirs.POINTER).unlink(missing_ok=True)
        files.remove_tree(project.state)
        repos.remember(project.binding, None)
        mending.exclude_store(project, wanted=False)
