"""`doctor`: whether the store, its backup, the index, the hooks and the remotes are sound."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from backstory.agents.registry import AGENTS
from backstory.config import redaction
from backstory.index.catalogue import Filters
from backstory.index.index import damage_detected
from backstory.index.keywords import Keywords
from backstory.model.display import counted, stamp
from backstory.model.errors import BackstoryError, IndexDamaged
from backstory.services.mubit import mubit_linking
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.services.setup import health, installing, registering
from backstory.services.setup.installing import Hook
from backstory.services.sharing import automation
from backstory.store import sync_state
from backstory.store.repository import Repository
from backstory.system import files
from backstory.system.git import Git

OK, WARNING, FAULT = "ok", "warning", "fault"
_SYNC = "Run `backstory sync`, then `backstory push`."
_FIX = "Run `backstory doctor --fix`."


class Check(Struct):
    name: str
    state: str
    message: str
    hint: str = ""
    hook: dict[str, bool] | None = None
    """For a hook: whether it is installed, is trusted and has fired."""
    mubit: dict[str, Any] | None = None
    """As in `status`."""


def checks(project: Project, fix: bool, progress: Progress = SILENT) -> list[Check]:
    if fix:
        with project.store.lock.held():
            project.store.manifest()
            project.store.begin()
            if _git(project, whole=True).state != OK:
                # The files are the truth, so the repository can start again from them.
                files.remove_tree(project.store.root / ".git")
        health.reindex(project, True, progress)
    with project.store.lock.held():
        project.close_index()
        found = [_settings(), _store(project), _git(project), _hidden(project), *_index(project)]
    found += (*_hooks(project, fix), *_mcp_entries(fix))
    for path, problem in health.transcript_problems(project):
        found.append(Check("transcript", WARNING, f"{path}: {problem}"))
    found += (Check("transcript", WARNING, unread) for unread in health.unread_sessions(project))
    return [*found, *_remote(project), *_mubit(project)]


def _remote(project: Project) -> Iterator[Check]:
    state = sync_state.load(project.store)
    if failure := state.errors.get(sync_state.GIT):
        hint = "Try `backstory pull`. In the background, git must get in with no password to type."
        yield Check("sync", WARNING, f"The last sync failed: {failure}", hint)
    for path, problem in state.problems.items():
        yield Check("remote", WARNING, f"On the remote, {path} {problem}")


def _mubit(project: Project) -> Iterator[Check]:
    if not mubit_linking.service_of(project):
        return
    link = mubit_linking.link_of(project)
    facts = link.health(automation.waiting_names(project))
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


def _mcp_entries(fix: bool) -> Iterator[Check]:
    for name in registering.stranded():
        cause = f"{AGENTS[name].label}'s MCP entry starts an installation that is gone"
        if not fix:
            yield Check("mcp", FAULT, cause, _FIX)
            continue
        try:
            registering.register(name)
        except BackstoryError as error:
            yield Check("mcp", WARNING, f"{cause}. {error.message}", error.hint)


def _verdict(hook: Hook) -> tuple[str, str, str]:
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


def _settings() -> Check:
    try:
        redaction.redactor()
    except BackstoryError as error:
        return Check("settings", FAULT, error.message, error.hint)
    return Check("settings", OK, "The settings are valid")


def _store(project: Project) -> Check:
    store = project.store
    if store.is_whole() and store.was_interrupted:
        return Check("store", FAULT, "A command was stopped partway. Nothing is lost", _FIX)
    if not store.is_whole():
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
