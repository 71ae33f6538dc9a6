"""The operating system's file locks, which end with their process and so never go stale."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from backstory.model.errors import Busy
from backstory.system import flocks

PATIENCE = 30.0

_refusing = ContextVar("refusing", default=False)


@contextmanager
def refused() -> Iterator[None]:
    """For a caller that cannot wait: every lock is busy, so that no slow change can begin."""
    token = _refusing.set(True)
    try:
        yield
    finally:
        _refusing.reset(token)


class Lock:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.patience = PATIENCE
        # While it is held: what a child process inherits to keep it held.
        self.descriptors: tuple[int, ...] = ()

    def is_taken(self) -> bool:
        with self._opened() as descriptor:
            return flocks.is_taken(descriptor)

    @contextmanager
    def held(self, wait: float | None = None) -> Iterator[None]:
        with self._opened() as descriptor:
            deadline = time.monotonic() + (self.patience if wait is None else wait)
            while (refuse := _refusing.get()) or not flocks.take(descriptor):
                if refuse or time.monotonic() >= deadline:
                    raise Busy(
                        "Another Backstory command is working on this repository's history.",
                        hint="Try again when it has finished.",
                    )
                time.sleep(0.02)
            self.descriptors = (descriptor,)
            try:
                yield
            finally:
                self.descriptors = ()

    @contextmanager
    def _opened(self) -> Iterator[int]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
