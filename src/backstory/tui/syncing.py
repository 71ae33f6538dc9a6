"""Syncing and pulling in the background, and saying what came of it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from backstory.model.display import counted
from backstory.services import scoping
from backstory.services.sharing import errands
from backstory.services.sharing import sync_wording as wording
from backstory.tui.jobs import Job

if TYPE_CHECKING:
    from backstory.services.sharing.automation import Synced
    from backstory.tui.app import Backstory

Report = tuple[list[str], list[str]]
"""News, and warnings."""


def on_open(app: "Backstory") -> None:
    def work(job: Job) -> Report:
        if not scoping.project_here(job.place.cwd):
            return [], []
        from backstory.services.sharing import automation

        return _report(job, automation.on_open(job.here))

    _start(app, "Catching up", work, [])


def sync(app: "Backstory") -> None:
    def work(job: Job) -> Report:
        synced, clones = errands.sync(job.here, job)
        news, warnings = _report(job, synced)
        news += [wording.clone_news(clone) for clone in clones if clone.sessions]
        return news, warnings + [clone.error for clone in clones if clone.error]

    _start(app, "Syncing", work, ["Nothing new."])


def pull(app: "Backstory") -> None:
    def work(job: Job) -> Report:
        from backstory.services.sharing import sharing

        pulled = sharing.pull(job.here, job)
        pushed = [wording.AUTO_PUSHED] * errands.after_change(job.here)
        return wording.pull_news(pulled) + pushed, wording.pull_warnings(pulled)

    _start(app, "Pulling", work, [wording.NOTHING_PULLED])


def _start(app: "Backstory", doing: str, work: Callable[[Job], Report], idle: list[str]) -> None:
    def tell(report: Report) -> None:
        app.say(*(report[0] or idle))
        app.say(*report[1], severity="warning")

    if (doing, app.place) not in app.under_way:
        app.change(doing, work, tell)


def _report(job: Job, synced: "Synced") -> Report:
    imported, pulled = synced.imported, synced.pulled
    news = [f"Captured new work in {counted(imported.sessions, 'session')}."] * bool(
        imported.events
    )
    news += [wording.AUTO_PUSHED] * (errands.after_change(job.here) or bool(synced.pushed))
    warnings = [f"{problem.path}: {problem.message}" for problem in imported.problems[:3]]
    if pulled:
        return news + wording.pull_news(pulled), warnings + wording.pull_warnings(pulled)
    return news, warnings
