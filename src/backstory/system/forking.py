"""Answering each caller of a socket in a process of its own, with the libraries already loaded."""

import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_TICK = 1.0


@contextmanager
def serving(
    name: str, load: Callable[[], None], answer: Callable[[socket.socket], None]
) -> Iterator[None]:
    """Enter it before starting a thread or opening a database, neither of which survives a fork.

    `name` is in the working directory. `load` runs before each fork, and must not do either.
    """
    address, owner = Path(name).absolute(), os.getpid()
    address.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(name)
        listener.listen(256)
        if not (server := os.fork()):
            try:
                _serve(listener, owner, load, answer)
            finally:
                os._exit(0)
    try:
        os.setpgid(server, server)
        yield
    finally:
        address.unlink(missing_ok=True)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(server, signal.SIGKILL)
        os.waitpid(server, 0)


def _serve(
    listener: socket.socket,
    owner: int,
    load: Callable[[], None],
    answer: Callable[[socket.socket], None],
) -> None:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # The owner's may be a lock.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener.settimeout(_TICK)
    while os.getppid() == owner:
        with suppress(TimeoutError), listener.accept()[0] as connection:
            load()
            if not os.fork():
                listener.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # Or git's status would be lost.
                answer(connection)
                return
