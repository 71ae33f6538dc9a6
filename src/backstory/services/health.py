"""`status` and `doctor`: what is set up, and whether all of it is sound."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from backstory.config import bindings, models, settings
from backstory.index import meaning
from backstory.index.catalogue import Filters
from backstory.index.index import Index, damage_detected
from backstory.index.keywords import Keywords
from backstory.index.meaning import Meaning
from backstory.model.display import counted, stamp
from backstory.model.errors import BackstoryError, IndexDamaged
from backstory.model.redact import Redactor
from backstory.services import automation, background, syncing, upkeep
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.store import sync_state
from backstory.store.cursors import Cursors
from backstory.store.repository import Repository
from backstory.system import files
from backstory.system.git import Git

if TYPE_CHECKING:
    from backstory.services.installing import Hook

OK, WARNING, FAULT = "ok", "warning", "fault"
_SYNC = "Run `backstory sync`, then `backstory push`."
_FIX = "Run `backstory doctor --fix`."


class Status(Struct):
    project: str
    project_source: str
    actor: str
    actor_source: str
    writer: str
    root: str
    store: str
    backup: str
    sessions: int
    agents: dict[str, int]
    last_activity: datetime | None
    problems: int
    search: str
    """`hybrid`, `embedding` while vectors are still to come, or `keyword` if they are off."""
    worker: int | None
    sync: syncing.SyncStatus


class KnownProject(Struct):
    project: str
    root: str
    actor: str
    present: bool
    """False if the checkout has moved or gone. Its backup is kept."""
    backup: str
    other_roots: list[str]


class Check(Struct):
    name: str
    state: str
    message: str
    hint: str = ""
    hook: dict[str, bool] | None = None
    """For a hook: whether it is installed, is trusted and has fired."""
    mubit: dict[str, Any] | None = None
    """As in `status`."""


def status(project: Project) -> Status:
    sync = syncing.status(project)

    def look(index: Index) -> Status:
        binding, agents = project.binding, index.catalogue.sessions_by_agent()
        return Status(
            project=project.id,
            project_source=binding.project.source,
            actor=project.actor,
            actor_source=binding.actor.source,
            writer=binding.writer,
            root=binding.root,
            store=str(project.store.root),
            backup=str(project.store.backup),
            sessions=sum(agents.values()),
            agents=agents,
            last_activity=index.catalogue.last_activity(),
            problems=len(index.catalogue.problems())
            + len(_transcript_problems(project))
            + len(sync.problems),
            search=_search_state(project, index),
            worker=background.worker_pid(),
            sync=sync,
        )

    return upkeep.read(project, look)


def _search_state(project: Project, index: Index) -> str:
    if not models.chosen():
        return "keyword"
    if not meaning.exists(project.meaning):
        return "embedding"
    with suppress(IndexDamaged), damage_detected(), closing(Meaning(project.meaning)) as passages:
        if passages.fact("through") == index.catalogue.version() and not passages.has_waiting():
            return "hybrid"
    return "embedding"


def known_projects() -> list[KnownProject]:
    return [
        KnownProject(
            project=binding.project.value,
            root=binding.root,
            actor=binding.actor.value,
            present=binding.has_checkout,
            backup=str(binding.folder / "backup"),
            other_roots=binding.other_roots,
        )
        for binding in bindings.load_all()
        if not binding.clone_of
    ]


def reindex(project: Project, rebuild: bool, progress: Progress = SILENT) -> int:
    """Returns the number of events indexed."""
    with upkeep.changing(project, rebuild, progress, thorough=True):
        return project.index.catalogue.event_count()


def doctor(project: Project, fix: bool, progress: Progress = SILENT) -> list[Check]:
    if fix:
        with project.store.lock.held():
            project.store.manifest()
            project.store.begin()
            if _git(project, whole=True).state != OK:
                # The files are the truth, so the repository can start again from them.
                files.remove_tree(project.store.root / ".git")
        reindex(project, True, progress)
    with project.store.lock.held():
        project.close_index()
        checks = [_settings(), _store(project), _git(project), _hidden(project), *_index(project)]
    checks += _hooks(project, fix)
    for path, problem in _transcript_problems(project):
        checks.append(Check("transcript", WARNING, f"{path}: {problem}"))
    for path, problem in sync_state.load(project.store).problems.items():
        checks.append(Check("remote", WARNING, f"On the remote, {path} {problem}"))
    return checks + list(_mubit(project))


def _mubit(project: Project) -> Iterator[Check]:
    from backstory.services import mubit_linking

    if not mubit_linking.service_of(project):
        return
    link = mubit_linking.link_of(project)
    facts = link.health(sorted({each.name for each in automation.waiting(project).values()}))
    state = f"Mubit runtime: enabled, at {link.label}, in the run {facts['runId']}"
    try:
        link.check()
    except BackstoryError as error:
        yield Check("mubit", FAULT, f"{state}. {error.message}", error.hint, mubit=facts)
        return
    yield Check("mubit", OK, state, mubit=facts)
    if facts["lastError"]:
        yield Check("mubit-sync", WARNING, f"The last sync failed: {facts['lastError']}", _SYNC)
    if facts["suspectedServerCap"]:
        capped = "Mubit caps its timelines, so Codaph's users may not get older events"
        yield Check("mubit-timeline", WARNING, capped, "Backstory also reads its paged list.")
    if not facts["visibleToCodaph"]:
        unseen = "Mubit takes no activity, so Codaph's users do not see your sessions"
        yield Check("mubit-activity", WARNING, unseen, "`backstory mubit backfill` tries again.")


def _hooks(project: Project, fix: bool) -> Iterator[Check]:
    from backstory.services import installing

    if not project.binding.auto_sync or (
        _settings().state == OK and not automation.switches(project).enabled
    ):
        yield Check("hooks", OK, "Hooks are off here. `backstory sync setup` turns them on")
        return
    hooks = installing.install(project) if fix else installing.survey(project)
    if not installing.is_program_current():
        yield Check("hooks", FAULT, "The hooks do not start this installation of Backstory", _FIX)
    for hook in hooks:
        facts = {"installed": hook.installed, "trusted": hook.trusted, "fired": bool(hook.fired)}
        yield Check(hook.name, *_verdict(hook), hook=facts)


def _verdict(hook: "Hook") -> tuple[str, str, str]:
    if hook.installed and not hook.present:
        return (
            OK,
            f"{hook.label}: not on this machine; hooks are installed for when it is",
            hook.hint,
        )
    if hook.problem:
        state = "installed, but will not run" if hook.installed else "not installed"
        return WARNING, f"{hook.label}: {state}. {hook.problem}", hook.hint
    if not hook.installed:
        return WARNING, f"{hook.label}: not installed in {hook.path}", _FIX
    if hook.failed:
        moment, cause = min(hook.failed.items())
        return WARNING, f"{hook.label}: the {moment} hook last failed with {cause}", _FIX
    if not hook.fired:
        hint = "If you have used it here since `init`, restart it, and check that its hooks are on."
        hint = "" if hook.label.startswith("git") else hint
        return WARNING, f"{hook.label}: installed, but has never fired here", hint
    if "prompt" in hook.fired and "agent-complete" not in hook.fired:
        return WARNING, f"{hook.label}: has fired at a prompt, but never at the end of a turn", ""
    moments = f" ({', '.join(sorted(hook.fired))})" * (hook.name not in hook.fired)
    return OK, f"{hook.label}: installed, last fired {stamp(max(hook.fired.values()))}{moments}", ""


def _transcript_problems(project: Project) -> list[tuple[str, str]]:
    return [
        (path, problem)
        for path, problem in Cursors(project.state).problems()
        if os.path.exists(path) or os.path.isfile(path.rpartition("#")[0])
    ]


def _settings() -> Check:
    try:
        Redactor(settings.load().redact)
    except BackstoryError as error:
        return Check("settings", FAULT, error.message, error.hint)
    return Check("settings", OK, "The settings are valid")


def _store(project: Project) -> Check:
    store = project.store
    if not store.is_whole() or store.was_interrupted:
        return Check("store", FAULT, "The store is incomplete", _FIX)
    own = set(filter(store.is_own, [*store.history(), *store.history(store.backup)]))
    if differing := sum(store.read(path) != files.read(store.backup / path) for path in own):
        return Check("store", FAULT, f"Files that differ from their backup: {differing}", _FIX)
    return Check("store", OK, f"The backup matches the store ({counted(len(own), 'file')})")


def _git(project: Project, whole: bool = False) -> Check:
    """`whole` reads every object, and also objects to odd names that a teammate pushed."""
    git = Repository(project.store).git
    for command in (
        ("fsck", "--full" if whole else "--connectivity-only", "--no-dangling"),
        ("diff-tree", "--quiet", "HEAD", "HEAD"),
    ):
        if (done := git.run(*command, check=False)).code:
            cause = done.err.partition("\n")[0]
            return Check("git", FAULT, f"The store's git repository is damaged: {cause}", _FIX)
    return Check("git", OK, "The store's git repository is sound")


def _hidden(project: Project) -> Check:
    git = Git(Path(project.binding.git_dir), project.root)
    env = {"GIT_LITERAL_PATHSPECS": "0"}
    if git.run("check-ignore", "-q", ".backstory/store.json", env=env, check=False).code:
        return Check("hidden", FAULT, "The store could be committed with your code", _FIX)
    return Check("hidden", OK, "The store is hidden from your code's repository")


def _index(project: Project) -> Iterator[Check]:
    try:
        with damage_detected():
            index = project.index
            index.check_halves_agree()
            Keywords(index, "the", Filters()).top(1)
            if (
                not index.catalogue.is_sound()
                or index.catalogue.stamps() != project.store.history()
            ):
                raise IndexDamaged("The index does not match the store.")
            yield Check(
                "index", OK, f"The index holds {counted(index.catalogue.event_count(), 'event')}"
            )
            for path, problem in index.catalogue.problems():
                yield Check("history", WARNING, f"{path}: {problem}")
    except IndexDamaged as error:
        yield Check("index", FAULT, error.message, _FIX)
