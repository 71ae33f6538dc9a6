"""Spreading a large import over the cores. A small one stays in this thread, and starts sooner."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from backstory.model.errors import BackstoryError

if TYPE_CHECKING:
    from concurrent.futures import Future

    from backstory.services.reading import Batch, Reading

WORTH_SPREADING = 4 * 2**20


class Workers(ExitStack):
    """Make it before taking a lock or starting a thread: its processes are forked."""

    def __init__(self, size: int) -> None:
        super().__init__()
        cores = os.cpu_count() or 1
        self.spread = size > WORTH_SPREADING and cores > 1
        self._jobs: list[Future[None]] = []
        if not self.spread:
            return
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

        # Indexing and git need cores too, and more readers than this would outrun the writer.
        self._count = min(3, cores - 1)
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._pool = ProcessPoolExecutor(self._count, context, _end_with_parent)
        self.callback(self._pool.shutdown, cancel_futures=True)
        self._pool.submit(int).result()
        self._thread = self.enter_context(ThreadPoolExecutor(1))

    def batches(self, readings: Sequence["Reading"]) -> Iterator["Batch"]:
        """Each reading's batches, in order."""
        if not self.spread:
            for first in readings:
                rest: Reading | None = first
                while rest:
                    batch, rest = rest.next_batch()
                    yield batch
            return
        from concurrent.futures import BrokenExecutor

        waiting = deque(readings)
        running: deque[Future[tuple[Batch, Reading | None]]] = deque()
        try:
            while waiting or running:
                while waiting and len(running) < 4 + 2 * self._count:
                    running.append(self._pool.submit(waiting.popleft().next_batch))
                batch, rest = running.popleft().result()
                if rest:
                    running.appendleft(self._pool.submit(rest.next_batch))
                yield batch
        except BrokenExecutor:
            raise BackstoryError(
                "A process that was reading transcripts was killed. Nothing is lost.",
                hint="Check that there is free memory, then run `backstory import` again.",
            ) from None

    def later(self, job: Callable[..., None], *arguments: Any) -> None:
        """Run jobs in order, beside the reading if the import is large."""
        if self.spread:
            self._jobs.append(self._thread.submit(job, *arguments))
        else:
            job(*arguments)

    def wait(self) -> None:
        """For every job, even if one failed."""
        jobs, self._jobs = self._jobs, []
        for error in [job.exception() for job in jobs]:
            if error:
                raise error


def _end_with_parent() -> None:
    import multiprocessing
    import signal
    import threading

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
