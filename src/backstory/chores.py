"""The worker's children: one captures, one pulls and pushes, and one embeds."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from backstory.config import installed, settings
from backstory.config.home import home
from backstory.model.errors import BackstoryError, Busy
from backstory.services import background
from backstory.services.project import Project, every_project
from backstory.system import files, wire
from backstory.system.locks import Lock

_TOLD_KEPT_SECONDS = 30 * 86_400


def _capture() -> int:
    from backstory.services.sharing import automation

    def capture(project: Project) -> None:
        automation.capture_queued(project)
        if automation.waiting(project):
            wire.wake(wire.CAPTURED)

    os.nice(10)
    # Lessons are drawn here too, so that they need not wait for a long run of embedding.
    code = _each((capture, background.learn))
    wire.wake(wire.CHANGED)
    if installed.load().hidden:
        from backstory.services.setup import git_hooks

        with installed.edited() as record:
            git_hooks.release_taken_over(record)
    return code


def _exchange() -> int:
    from backstory.services.sharing import automation

    os.nice(10)
    code = _each((automation.replay,))
    wire.wake(wire.CHANGED)
    return code


def _embed() -> int:
    from backstory.services import scoping
    from backstory.services.knowledge import learning
    from backstory.services.origins import sifting
    from backstory.services.searching import embedding
    from backstory.services.usage import usage_sums

    def ask_model(project: Project) -> None:
        if (model := settings.load().llm) and model.learn and not project.binding.clone_of:
            learning.with_model(project, None, unasked=True)

    os.nice(15)
    for path, (_, changed) in files.walk(home() / "told"):
        if time.time() - changed / 1e9 > _TOLD_KEPT_SECONDS:
            os.unlink(path)
    with contextlib.suppress(Busy), Lock(home() / "embedding.lock").held(wait=60):
        with contextlib.suppress(BackstoryError, OSError):
            usage_sums.prepare(*scoping.for_person(Path("/")))  # As outside any repository.
        # An import or a pull raises only this flag. After a capture, `learn` finds nothing due.
        # Quick work first, in every project: embedding a large one takes minutes.
        embed = partial(embedding.catch_up, in_background=True)
        return _each(
            (background.learn, usage_sums.prepare, sifting.prepare, _tidy, ask_model, embed)
        )
    return 1


def _tidy(project: Project) -> None:
    from backstory.services import upkeep
    from backstory.store.repository import Repository

    if (repository := Repository(project.store)).tidy_due.exists():
        with upkeep.changing(project):
            repository.tidy()


def _each(steps: Sequence[Callable[[Project], object]]) -> int:
    """One project's failure does not stop the others."""
    from backstory.store import sync_state

    code, projects = 0, sorted(every_project(), key=_last_change, reverse=True)
    for step in steps:
        for project in projects:
            try:
                step(project)
            except (BackstoryError, OSError) as error:
                code = max(code, Busy.exit_code if isinstance(error, Busy) else 1)
                with contextlib.suppress(OSError):
                    sync_state.log(project.store, "worker", error=type(error).__name__)
            project.close_index()
    return code


def _last_change(project: Project) -> float:
    return (files.stamp_of(project.state / "index/catalogue.db") or (0, 0))[1]


if __name__ == "__main__":
    chores = {wire.TRIGGERED: _capture, wire.CAPTURED: _exchange, wire.CHANGED: _embed}
    sys.exit(chores[sys.argv[1]]())
