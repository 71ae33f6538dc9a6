"""Slow work that mostly waits on the disk or runs outside the interpreter's lock."""

import queue
import threading
from collections.abc import Callable
from typing import Any, Self


class Background:
    """Runs jobs in order on one thread. Leaving the block waits, then raises the first failure.

    `concurrent.futures` would do, but importing it takes longer than a small import.
    """

    def __init__(self) -> None:
        self._jobs: queue.Queue[Callable[[], object] | None] = queue.Queue()
        self._failures: list[BaseException] = []
        self._thread = threading.Thread(target=self._work)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._jobs.put(None)
        self._thread.join()
        if self._failures:
            raise self._failures[0]

    def run(self, job: Callable[..., object], *arguments: Any) -> None:
        self._jobs.put(lambda: job(*arguments))

    def _work(self) -> None:
        while job := self._jobs.get():
            try:
                job()
            except BaseException as failure:
                self._failures.append(failure)
