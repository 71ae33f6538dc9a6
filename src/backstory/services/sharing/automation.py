"""Doing the work that hooks queued: capture at once, and pull when the cooldown allows."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from backstory.config import settings
from backstory.config import teams as teams_file
from backstory.config.settings import Automation
from backstory.model.errors import BackstoryError, Busy
from backstory.services import background
from backstory.services.capturing import importing
from backstory.services.capturing.importing import Imported
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.services.sharing import links, sharing
from backstory.services.sharing.links import Reach
from backstory.services.sharing.pulling import Pulled
from backstory.store import sync_state
from backstory.system import files, triggers

MANUAL, LAUNCH, OPEN, WATCH = "manual", "launch", "tui-startup", "watch"
_SWITCHES = {
    "session-start": "session_start",
    "agent-complete": "agent_complete",
    "session-end": "agent_complete",
    "post-commit": "git_post_commit",
    "pre-push": "git_pre_push",
}
_SOON = 60
_TEAMS = "teams"
_MILESTONES = ("session-end", "post-commit", "pre-push")


class Trigger(Struct):
    name: str = "unknown"
    hook: str = ""
    """The agent, or `git`, whose hook fired. Only those have a switch."""
    session: str = ""
    path: str = ""
    places: dict[str, str] | None = None
    """None for this process's own."""
    captured: bool = False
    """Only its use of the network is left."""


class Synced(Struct):
    imported: Imported
    pulled: Pulled | None = None
    pushed: bool = False


def switches(project: Project) -> Automation:
    return settings.load().automation(project.binding)


def waiting(project: Project) -> dict[str, Trigger]:
    found = triggers.waiting(project.state)
    return {file: Trigger(**facts) for file, facts in found.items()}


def waiting_names(project: Project) -> list[str]:
    return sorted({each.name for each in waiting(project).values()})


def sync(project: Project, name: str | None = MANUAL, progress: Progress = SILENT) -> Synced:
    """The work of the trigger `name`, if any, and of all that wait."""
    synced = Synced(capture_queued(project, also=name, progress=progress))
    background.learn_if_no_worker(project)
    queued = {file: each.name for file, each in waiting(project).items() if each.captured}
    names = sorted({*queued.values(), *filter(None, [name])})
    try:
        if name == MANUAL and links.of(project) and switches(project).auto_pull_on_sync:
            synced.pulled = sharing.pull(project, progress)
        _exchange(project, list(queued.values()) if name == MANUAL else names, synced)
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


def capture_queued(
    project: Project, turns_only: bool = False, also: str | None = None, progress: Progress = SILENT
) -> Imported:
    """With no network. A trigger that is to pull or push as well goes on waiting, for that."""
    queued = waiting(project)
    taken = {f: t for f, t in queued.items() if not t.captured and (t.session or not turns_only)}
    due = _switched_on(project, taken.values())
    report = _capture(project, [*due, *([Trigger(also)] if also else [])], progress)
    for name in {t.name for t in due} - {t.name for t in queued.values() if t.captured}:
        if _pull_is_due(project, [name]) or _pushed_to(project, [name]):
            triggers.add(project.state, name, captured=True)
    _remove(taken)
    return report


def is_behind(project: Project) -> bool:
    """Whether something has kept a turn from being captured."""
    stamps = (files.stamp_of(file) for file, each in waiting(project).items() if not each.captured)
    return any(time.time() - stamp[1] / 1e9 > _SOON for stamp in stamps if stamp)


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
    if any(trigger.name == triggers.MEND for trigger in due):
        from backstory.services.searching import search

        search.check_index(project)
    if project.binding.clone_of:
        return report
    for trigger in {str(t.places): t for t in due if not t.session}.values():
        [found] = importing.import_sessions([project], progress=progress, env=_environment(trigger))
        report = found if found.events >= report.events else report
    if ended := {(t.hook, t.session, t.path): _environment(t) for t in due if t.session}:
        importing.import_ended(project, report, ended)
    return report


def _environment(trigger: Trigger) -> Mapping[str, str]:
    return os.environ if trigger.places is None else trigger.places


def _pull_is_due(project: Project, names: list[str]) -> bool:
    chosen = switches(project)
    wanted = any(
        chosen.auto_warm_tui_on_open if name == OPEN else chosen.auto_pull_on_sync
        for name in names
        if name != triggers.MEND
    )
    if not wanted or (LAUNCH not in names and cooldown_left(project)):
        return False
    return bool(links.of(project)) or teams_file.path().exists()


def _exchange(project: Project, names: list[str], synced: Synced) -> None:
    """Nobody is watching, so a failure goes to `status` and the log."""
    linked, is_due = links.of(project), _pull_is_due(project, names)
    pushing = _pushed_to(project, _MILESTONES if is_due and names != [OPEN] else names)
    if not (is_due or pushing):
        return
    reach = Reach(", ".join(names))
    for link in (link for link in linked if is_due or link.kind in pushing):
        with _noted(project, link.kind, names):
            link.probe()
            if link.kind in pushing:
                background.learn(project)
                plan = link.plan(reach, SILENT)
                pulled = plan.pulled
                synced.pushed |= not (plan.is_empty or link.push(plan, SILENT).is_empty)
            else:
                pulled = link.pull(reach, SILENT)
            synced.pulled = sharing.together(filter(None, (synced.pulled, pulled)))
    from backstory.services.teams import clones

    with _noted(project, _TEAMS, names):
        sync_state.note_attempt(project.store, _TEAMS, None)
        clones.sync_for(project)


@contextmanager
def _noted(project: Project, kind: str, names: list[str]) -> Iterator[None]:
    try:
        yield
    except Busy:
        raise
    except BackstoryError as error:
        sync_state.note_attempt(project.store, kind, error)
        sync_state.log(project.store, "pull", triggers=names, error=error.kind)


def _pushed_to(project: Project, names: Iterable[str]) -> list[str]:
    """The kinds of the remotes that these triggers push to."""
    if not (any(name in _MILESTONES for name in names) and switches(project).enabled):
        return []
    return [link.kind for link in links.of(project) if link.auto_push]


def _remove(queued: Iterable[str]) -> None:
    for file in queued:
        Path(file).unlink(missing_ok=True)
