"""The operating system's file locks, which end with their process and so never go stale."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from backstory.model.errors import Busy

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
        try:
            with self.held(wait=0):
                return False
        except Busy:
            return True

    @contextmanager
    def held(self, wait: float | None = None) -> Iterator[None]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            deadline = time.monotonic() + (self.patience if wait is None else wait)
            # A look, such as `is_taken`, still gets the truth.
            while (refuse := _refusing.get() and wait != 0) or not _take(descriptor):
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
        finally:
            os.close(descriptor)


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
