"""Progress bars, shown on a terminal once work has gone on long enough to notice."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from backstory.services.progress import SILENT, Progress

if TYPE_CHECKING:
    import rich.progress

_DELAY = 0.3


class _Bar(Progress):
    def __init__(self) -> None:
        self.began = time.monotonic()
        self.task, self.total, self.done = "", 0, 0
        self.shown: rich.progress.Progress | None = None

    def start(self, task: str, total: int) -> None:
        self.task, self.total, self.done = task, total, 0

    def advance(self, amount: int) -> None:
        self.done += amount
        now = time.monotonic()
        if now - self.began < (0.1 if self.shown else _DELAY):
            return
        self.began = now
        if self.shown is None:
            import rich.console
            import rich.progress

            console = rich.console.Console(stderr=True)
            self.shown = rich.progress.Progress(
                console=console, transient=True, auto_refresh=False, redirect_stdout=False
            )
            self.shown.add_task("")
            self.shown.start()
        task = self.shown.task_ids[0]
        self.shown.update(
            task, description=self.task, total=self.total, completed=self.done, refresh=True
        )


@contextmanager
def progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield SILENT
        return
    bar = _Bar()
    try:
        yield bar
    finally:
        if bar.shown:
            bar.shown.stop()
