"""Talking to this user's worker. It is on every search's path, so it imports almost nothing."""

import _socket
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SOCKET = "worker.sock"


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


def start_worker() -> None:
    """It ends at once if there already is one."""
    import subprocess

    subprocess.Popen(
        [sys.executable, "-P", "-m", "backstory.worker"],
        cwd="/",
        env={**os.environ, "BACKSTORY_HOME": home()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
