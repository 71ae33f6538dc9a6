"""One background process for each user, started on demand and gone when idle.

It keeps the model and the vectors loaded to answer searches and hooks, one at a time. Capturing,
pulling and embedding each have a child of low priority, so that none delays another, or an answer.
"""

import contextlib
import gc
import io
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

from backstory.config.home import home, made_home
from backstory.model.errors import Busy
from backstory.services import background
from backstory.system import wire

IDLE_SECONDS = 600
_TICK = 0.2
_MODEL = "BACKSTORY_EMBEDDING_MODEL"


class Chore:
    """Work for a child, which is due when its flag is raised."""

    def __init__(self, flag: str, retry_seconds: int) -> None:
        self.flag, self.retry_seconds = flag, retry_seconds
        self.child: subprocess.Popen[bytes] | None = None
        self.due, self.not_before = False, 0.0

    def tend(self) -> bool:
        """Returns whether it has just finished."""
        if self.child:
            if (code := self.child.poll()) is None:
                return False
            self.stop()
            self.child, self.due = None, code == Busy.exit_code
            self.not_before = time.monotonic() + self.retry_seconds * (code == 1)
            return True
        with contextlib.suppress(FileNotFoundError):
            os.unlink(home() / self.flag)
            self.due = True
        if self.due and time.monotonic() >= self.not_before:
            self.due = False
            self.child = subprocess.Popen(
                wire.command(self.flag, module="backstory.chores"),
                cwd="/",
                stdin=subprocess.DEVNULL,
                env=wire.unattended(),
                process_group=0,
            )
        return False

    def stop(self) -> None:
        """With any git or ssh that it runs, or left behind."""
        if self.child:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()


class Worker:
    def __init__(self, warm: str) -> None:
        self.build, self.warm = wire.build(), warm
        self.idle = float(os.environ.get("BACKSTORY_WORKER_IDLE") or IDLE_SECONDS)
        self.last_used = time.monotonic()
        self.capturing = Chore(wire.TRIGGERED, 2)
        self.embedding = Chore(wire.CHANGED, 300)  # It fails when offline with no model.
        self.chores = self.capturing, Chore(wire.CAPTURED, 2), self.embedding
        self.capturing.due = True  # It ends by raising the others' flags.
        self.running = True

    def serve(self) -> None:
        os.chdir(made_home())
        address = home() / wire.SOCKET
        address.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            try:
                self.capturing.tend()
                self._warm_up()  # Meanwhile callers find no socket, and so do not wait.
                listener.bind(wire.SOCKET)
                listener.listen(256)
                listener.settimeout(_TICK)
                while self.running and address.exists() and self._tend():
                    with contextlib.suppress(OSError), listener.accept()[0] as connection:
                        connection.settimeout(5)
                        self._answer(connection, wire.receive(connection) or {})
            finally:
                address.unlink(missing_ok=True)
                for chore in self.chores:
                    chore.stop()

    def _tend(self) -> bool:
        """Returns whether to stay."""
        if self.embedding in [chore for chore in self.chores if chore.tend()]:
            self._warm_up()
        if self.capturing.due or any(chore.child for chore in self.chores):
            self.last_used = time.monotonic()
        return time.monotonic() - self.last_used < self.idle

    def _answer(self, connection: socket.socket, request: dict[str, Any]) -> None:
        self.last_used = time.monotonic()
        if request.get("stop") or request.get("build", self.build) != self.build:
            self.running = False
            return
        if "environ" not in request:
            wire.send(connection, {"pid": os.getpid()})
            return
        with _as_caller(request["environ"]):
            if "hook" in request:
                self._answer_hook(connection, request["hook"], request["until"])
            else:
                wire.send(connection, _run(request))

    def _answer_hook(self, connection: socket.socket, call: dict[str, Any], until: float) -> None:
        from backstory.services.recalling import injecting

        self.warm = call["cwd"]
        with contextlib.suppress(Exception):  # The hook then does the work itself.
            if time.time() < until:
                context = injecting.context(call, by_meaning=True)
                wire.send(connection, {"text": context.text})
                context.delivered()
        if call["moment"] == "session-start":
            self._warm_up()

    def _warm_up(self) -> None:
        """Load what the next prompt will need, where an agent was last at work."""
        if self.warm:
            from backstory.services.recalling import injecting

            call = {"moment": "prompt", "cwd": self.warm, "prompt": "warming caches"}
            with contextlib.suppress(Exception):
                injecting.context(call, by_meaning=True)


@contextlib.contextmanager
def _as_caller(environ: dict[str, str]) -> Iterator[None]:
    """Only its choice of model lasts, so that the child embeds with the one that is searched by."""
    own = {**os.environ, _MODEL: environ.get(_MODEL, "")}
    try:
        _take_on(environ)
        yield
    finally:
        _take_on(own)


def _take_on(environ: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environ)
    time.tzset()


def _run(request: dict[str, Any]) -> dict[str, Any]:
    """Run a command as the caller would have. An empty reply has the caller run it instead."""
    from backstory.cli import main, output

    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    try:
        with (
            contextlib.chdir(request["cwd"]),
            contextlib.redirect_stdout(streams[0]),
            contextlib.redirect_stderr(streams[1]),
            output.for_terminals(request["terminals"]),
        ):
            code = main.run(request["run"])
    except (Exception, background.LeftToCaller):  # The caller then shows any fault itself.
        return {}
    out, err = (stream.buffer.getvalue() for stream in streams)
    overflows = out.count(b"\n") >= request["terminals"].get(1, (0, 0))[1] > 0
    return {"code": code, "out": out, "err": err, "overflows": overflows}


def main() -> None:
    """`wire.wake` starts it, with the worker's lock as its standard input."""
    os.closerange(3, 4096)  # An agent or git may wait for a pipe that we inherited to close.
    background.answering.set(True)
    gc.set_threshold(200_000)  # A collection in the middle of an answer makes the slowest ones.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    worker = Worker(sys.argv[1])
    worker.serve()
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    # A hook that fired as we were leaving found the lock taken, and started nobody.
    if worker.running and (home() / wire.TRIGGERED).exists():
        wire.wake()


if __name__ == "__main__":
    main()
