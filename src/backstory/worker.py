"""One background process for each user, started on demand and gone when idle.

It keeps the model and the vectors loaded to answer searches, one at a time. Learning and embedding
run in a child of low priority, so that they never delay an answer or the user's own work.
"""

import contextlib
import io
import os
import signal
import socket
import subprocess
import sys
import time
from functools import partial
from typing import TYPE_CHECKING, Any

from backstory.config.home import home, made_home
from backstory.model.errors import BackstoryError, Busy
from backstory.system import wire
from backstory.system.locks import Lock

if TYPE_CHECKING:
    from backstory.services.project import Project

IDLE_SECONDS = 600
# After a failure, such as being offline with no model.
_RETRY_SECONDS = 300


class Worker:
    def __init__(self) -> None:
        self.build = wire.build()
        self.idle = float(os.environ.get("BACKSTORY_WORKER_IDLE") or IDLE_SECONDS)
        self.last_used = time.monotonic()
        self.embedding: subprocess.Popen[bytes] | None = None
        self.embedding_due, self.not_before = True, 0.0
        self.running = True

    def serve(self) -> None:
        os.chdir(made_home())
        with socket.socket(socket.AF_UNIX) as listener:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(wire.SOCKET)
            listener.bind(wire.SOCKET)
            listener.listen(256)
            listener.settimeout(min(1.0, self.idle))
            address = home() / wire.SOCKET
            try:
                while (
                    self.running
                    and address.exists()
                    and time.monotonic() - self.last_used < self.idle
                ):
                    self._tend_embedding()
                    with contextlib.suppress(OSError), listener.accept()[0] as connection:
                        connection.settimeout(5)
                        wire.send(connection, self._answer(wire.receive(connection) or {}))
            finally:
                address.unlink(missing_ok=True)
                if self.embedding:
                    self.embedding.kill()
                    self.embedding.wait()

    def _answer(self, request: dict[str, Any]) -> dict[str, Any]:
        self.last_used = time.monotonic()
        if request.get("stop") or request.get("build", self.build) != self.build:
            self.running = False
            return {"pid": os.getpid()} if request.get("stop") else {}
        if "run" in request:
            return _run(request)
        self.embedding_due |= bool(request.get("embed"))
        return {"pid": os.getpid()}

    def _tend_embedding(self) -> None:
        if self.embedding:
            self.last_used = time.monotonic()
            if (code := self.embedding.poll()) is None:
                return
            self.embedding, self.not_before = None, time.monotonic() + _RETRY_SECONDS * bool(code)
        if self.embedding_due and time.monotonic() >= self.not_before:
            self.embedding_due = False
            command = [sys.executable, "-P", "-m", "backstory.worker", "embed"]
            self.embedding = subprocess.Popen(command, cwd="/")


def _run(request: dict[str, Any]) -> dict[str, Any]:
    """Run a command as the caller would have. An empty reply has the caller run it instead."""
    from backstory.cli import main, output
    from backstory.config import settings

    for name, value in request["env"].items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})
    time.tzset()
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    try:
        if request["run"][0] == "ask" and settings.load().llm:
            return {}  # A model would hold up every search, and its key is the caller's.
        with (
            contextlib.chdir(request["cwd"]),
            contextlib.redirect_stdout(streams[0]),
            contextlib.redirect_stderr(streams[1]),
            output.for_terminal(request["terminal"]),
        ):
            code = main.run(request["run"])
    except Exception:  # The caller then shows the fault itself.
        return {}
    out, err = (stream.buffer.getvalue() for stream in streams)
    overflows = bool(request["terminal"]) and out.count(b"\n") >= request["terminal"][1] > 0
    return {"code": code, "out": out, "err": err, "overflows": overflows}


def _last_change(project: "Project") -> float:
    with contextlib.suppress(OSError):
        return (project.state / "index/catalogue.db").stat().st_mtime
    return 0


def _embed_everything() -> int:
    from backstory.config import settings
    from backstory.services import background, embedding, learning
    from backstory.services.project import every_project

    os.nice(15)
    failed, projects = False, sorted(every_project(), key=_last_change, reverse=True)

    def ask_model(project: "Project") -> None:
        if (model := settings.load().llm) and model.learn and not project.binding.clone_of:
            learning.with_model(project, None, unasked=True)

    # Quick work first, in every project: embedding a large one takes minutes.
    for step in (background.learn, ask_model, partial(embedding.catch_up, in_background=True)):
        for project in projects:
            try:
                step(project)
            except BackstoryError:
                failed = True
            project.close_index()
    return int(failed)


def main() -> int:
    if sys.argv[1:] == ["embed"]:
        with contextlib.suppress(Busy), Lock(home() / "embedding.lock").held(wait=60):
            return _embed_everything()
        return 1
    os.environ["BACKSTORY_IS_WORKER"] = "1"
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with contextlib.suppress(Busy), Lock(made_home() / "worker.lock").held(wait=0.5):
        Worker().serve()
    return 0


if __name__ == "__main__":
    sys.exit(main())
