"""Talking to this user's worker. It is on every search's path, so it imports almost nothing."""

import _socket
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SOCKET, LOCK = "worker.sock", "worker.lock"
TRIGGERED, CAPTURED, CHANGED = "worker.triggered", "worker.captured", "worker.changed"
"""Flags: some store has something to capture, to pull or push, or to embed."""


def home() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("BACKSTORY_HOME") or "~/.backstory"))


def worker_allowed() -> bool:
    return os.environ.get("BACKSTORY_WORKER", "").lower() not in ("0", "false", "no", "off")


def build() -> str:
    """Differs between installations and versions, which must not answer for each other."""
    return f"{__file__} {os.stat(__file__).st_mtime_ns}"


def call(request: "dict[str, Any]", timeout: float) -> "dict[str, Any] | None":
    """The worker's reply, or None if there is no worker or it did not answer in time."""
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        connection.settimeout(timeout)
        # By a relative name, because a socket's path can have only about 100 bytes.
        here = os.open(".", os.O_RDONLY)
        try:
            os.chdir(home())
            connection.connect(SOCKET)
        finally:
            os.fchdir(here)
            os.close(here)
        send(connection, {**request, "build": build()})
        return receive(connection)
    except OSError:
        return None
    finally:
        connection.close()


def send(connection: _socket.socket, message: "dict[str, Any]") -> None:
    connection.sendall(marshal.dumps(message))
    connection.shutdown(_socket.SHUT_WR)


def receive(connection: _socket.socket) -> "dict[str, Any] | None":
    """Only this user can reach the socket, whose folder has mode 0700."""
    chunks = []
    while chunk := connection.recv(2**16):
        chunks.append(chunk)
    try:
        return marshal.loads(b"".join(chunks)) or None
    except (EOFError, ValueError):
        return None


def command(*arguments: str, module: str = "backstory") -> list[str]:
    """-P keeps a repository's own `backstory` folder, or its `json.py`, from being imported."""
    return [sys.executable, "-P", "-m", module, *arguments]


def unattended() -> dict[str, str]:
    """An environment in which git asks nobody for a password, in a window either."""
    quiet = {"GCM_INTERACTIVE": "never", "SSH_ASKPASS_REQUIRE": "never", "GIT_ASKPASS": ""}
    return {**os.environ, **quiet, "BACKSTORY_HOME": home()}


def wake(flag: str | None = None, warm: str = "") -> None:
    """Raise one of the worker's flags, and start the worker if there is none. Never waits.

    `warm` is a folder where an agent is at work.
    """
    if not worker_allowed() or not os.path.isdir(home()):
        return
    from backstory.system import flocks

    if flag:
        os.close(os.open(f"{home()}/{flag}", os.O_WRONLY | os.O_CREAT, 0o600))
    lock = os.open(f"{home()}/{LOCK}", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        # Taken here and handed over, so that many hooks at once start one process.
        if not flocks.take(lock):
            return
        os.posix_spawn(
            sys.executable,
            command(warm, module="backstory.worker"),
            unattended(),
            file_actions=[
                (os.POSIX_SPAWN_DUP2, lock, 0),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
            setsid=True,
        )
    finally:
        os.close(lock)
