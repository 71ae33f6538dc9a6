"""Doing the work that hooks queued: capture at once, and pull when the cooldown allows."""

import os
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct, field

from backstory.config import repos, settings
from backstory.config.settings import Automation
from backstory.model.errors import BackstoryError, Busy
from backstory.remotes.git_remote import GitRemote
from backstory.services import background, importing, pulling
from backstory.services.importing import Imported
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.services.pulling import Pulled
from backstory.store import sync_state
from backstory.store.repository import Repository
from backstory.system import triggers

MANUAL, LAUNCH, OPEN, WATCH = "manual", "launch", "tui-startup", "watch"
_SWITCHES = {
    "session-start": "session_start",
    "agent-complete": "agent_complete",
    "session-end": "agent_complete",
    "post-commit": "git_post_commit",
    "pre-push": "git_pre_push",
}
_MILESTONES = ("session-end", "post-commit", "pre-push")


class Trigger(Struct):
    name: str = "unknown"
    hook: str = ""
    """The agent, or `git`, whose hook fired. Only those have a switch."""
    session: str = ""
    path: str = ""
    places: dict[str, str] = field(default_factory=dict)
    mend: bool = False


class Synced(Struct):
    imported: Imported
    pulled: Pulled | None


def switches(project: Project) -> Automation:
    return settings.load().automation(project.binding)


def waiting(project: Project) -> dict[str, Trigger]:
    found = triggers.waiting(project.state)
    return {file: Trigger(**facts) for file, facts in found.items()}


def sync(project: Project, name: str | None = MANUAL, progress: Progress = SILENT) -> Synced:
    """The work of the trigger `name`, if any, and of all that wait."""
    queued = waiting(project)
    due = [*_switched_on(project, queued.values()), *([Trigger(name)] if name else [])]
    names = sorted({trigger.name for trigger in due})
    synced = Synced(_capture(project, due, progress), None)
    background.learn_if_no_worker(project)
    try:
        if name == MANUAL:
            linked = pulling.address_of(project) and switches(project).auto_pull_on_sync
            synced.pulled = pulling.pull(project, progress) if linked else None
        elif names:
            synced.pulled = _exchange(project, names)
    except Busy:
        queued = {}
        raise
    finally:
        _remove(queued)
    if synced.imported.events or synced.pulled or name != WATCH:
        sync_state.log(project.store, "sync", triggers=names, events=synced.imported.events)
    return synced


def trigger(project: Project, name: str) -> Synced | None:
    """For automation, which never waits: None if the work was left for the lock's holder."""
    triggers.add(project.state, name)
    project.store.lock.patience = 0
    try:
        return replay(project)
    except Busy:
        return None


def replay(project: Project) -> Synced | None:
    """Run the triggers that wait. Call it without the lock."""
    synced = None
    while waiting(project):
        synced = sync(project, None)
    return synced


def capture_queued(project: Project, everything: bool = False) -> None:
    """With no network. Unless `everything`, only the turns that have ended."""
    queued = {file: each for file, each in waiting(project).items() if each.session or everything}
    _capture(project, _switched_on(project, queued.values()), SILENT)
    # A trigger that is to pull or push stays for the worker.
    _remove(f for f, each in queued.items() if each.session and not _pushes(project, [each.name]))


def on_open(project: Project) -> Synced:
    """For an interface that has just started."""
    return sync(project, OPEN)


def cooldown_left(project: Project) -> float:
    """Seconds. It runs from the last attempt, so that a remote which is down is not hammered."""
    last = sync_state.load(project.store).last_attempt
    since = (datetime.now(UTC) - last).total_seconds() if last else -1
    return max(0, switches(project).remote_pull_cooldown_sec - since) if since >= 0 else 0


def _switched_on(project: Project, queued: Iterable[Trigger]) -> list[Trigger]:
    chosen = switches(project)
    return [
        trigger
        for trigger in queued
        if not trigger.hook or (chosen.enabled and getattr(chosen, _SWITCHES[trigger.name]))
    ]


def _capture(project: Project, due: list[Trigger], progress: Progress) -> Imported:
    report = Imported(project.id, str(project.root))
    if any(trigger.mend for trigger in due):
        from backstory.services import search

        search.check_index(project)
    if project.binding.clone_of:
        return report
    for env in _environments([trigger for trigger in due if not trigger.session]):
        found = importing.import_sessions([project], progress=progress, env=env)[0]
        report = found if found.events >= report.events else report
    ended = {(t.hook, t.session, t.path): os.environ | t.places for t in due if t.session}
    if ended:
        importing.import_ended(project, report, ended)
    return report


def _environments(due: list[Trigger]) -> Iterator[dict[str, str]]:
    for places in dict.fromkeys(tuple(sorted(trigger.places.items())) for trigger in due):
        yield os.environ | dict(places)


def _exchange(project: Project, names: list[str]) -> Pulled | None:
    """Nobody is watching, so a failure goes to `status` and the log."""
    chosen, address = switches(project), pulling.address_of(project)
    wanted = any(
        chosen.auto_warm_tui_on_open if name == OPEN else chosen.auto_pull_on_sync
        for name in names
        if name != "mend"
    )
    is_due = wanted and (LAUNCH in names or not cooldown_left(project))
    pushes = _pushes(project, _MILESTONES if is_due else names)
    if not (is_due or pushes):
        return None
    pulled = None
    try:
        if address:
            # Without the lock, which a remote that hangs would keep from the person's commands.
            GitRemote(address, Repository(project.store).git).refs(timeout=20)
            pulled = _push(project) if pushes else pulling.pull(project)
        from backstory.services import teams

        teams.sync_for(project)
        if not address:
            sync_state.note_attempt(project.store, None)
    except Busy:
        raise
    except BackstoryError as error:
        sync_state.note_attempt(project.store, error)
        sync_state.log(project.store, "pull", triggers=names, error=error.kind)
    return pulled


def _pushes(project: Project, names: Iterable[str]) -> bool:
    if not any(name in _MILESTONES for name in names) or project.binding.clone_of:
        return False
    answer = repos.answer_for(project.binding)
    return bool(answer and answer.remote and answer.auto_push and switches(project).enabled)


def _push(project: Project) -> Pulled:
    from backstory.services import pushing

    background.learn(project)
    plan = pushing.plan(project)
    pushing.push(project, plan)
    return plan.pulled


def _remove(files: Iterable[str]) -> None:
    for file in files:
        Path(file).unlink(missing_ok=True)
