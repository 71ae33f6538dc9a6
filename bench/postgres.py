#!/usr/bin/env python3
"""A PostgreSQL with pgvector in a folder of its own, for tests, benchmarks and `make hub`.

Run as a program, it installs one if there is none.
"""

from __future__ import annotations

import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psycopg

INSTALLED = Path(__file__).resolve().parent.parent / ".venv/postgres"
OLDEST_PGVECTOR = (0, 7)
MISSING = (
    "No PostgreSQL with pgvector 0.7 or later was found. Put one's `bin` folder on PATH, or "
    "install micromamba and run `make postgres`, which fetches both from conda-forge."
)


def find() -> Path | None:
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [*map(Path, os.get_exec_path()), *debians, INSTALLED / "bin"]
    return next(filter(_has_pgvector, folders), None)


def _has_pgvector(folder: Path) -> bool:
    if not all(os.access(folder / name, os.X_OK) for name in ("postgres", "pg_config")):
        return False
    shared = subprocess.check_output([folder / "pg_config", "--sharedir"], text=True).strip()
    control = Path(shared, "extension/vector.control")
    version = control.exists() and re.search(r"'(\d+)\.(\d+)", control.read_text())
    return bool(version) and tuple(map(int, version.groups())) >= OLDEST_PGVECTOR


def install() -> Path:
    if not find() and shutil.which("micromamba"):
        print(f"Installing PostgreSQL and pgvector in {INSTALLED}", flush=True)
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", INSTALLED]
        channel = ["--override-channels", "--channel", "conda-forge"]
        subprocess.run([*create, *channel, "postgresql", "pgvector>=0.7"], check=False)
    return programs()


def programs() -> Path:
    if not (folder := find()):
        raise SystemExit(MISSING)
    return folder


@cache
def _not_as_root() -> list[str]:
    """PostgreSQL refuses root. In a user namespace it has another id, and can reach our files."""
    if os.geteuid():
        return []
    prefix = ["unshare", "--user", "--map-user=65534", "--map-group=65534"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], check=False).returncode:
        raise SystemExit(
            "PostgreSQL does not run as root. Run this as another user, or allow user namespaces."
        )
    return prefix


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    """It listens on loopback only, and has a password, since other users can reach that."""

    def __init__(self, folder: Path, **settings: str) -> None:
        self.folder, self.settings, self.port = folder, settings, free_port()
        self.data, self.bin = folder / "data", programs()
        password = folder / "password"
        if not (self.data / "PG_VERSION").exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            password.write_text(secrets.token_hex(16))
            options = "--username=hub --auth=scram-sha-256 --encoding=UTF8 --locale=C --no-sync"
            command = [self.bin / "initdb", self.data, f"--pwfile={password}", *options.split()]
            subprocess.run([*_not_as_root(), *command], check=True, stdout=subprocess.DEVNULL)
        self.password = password.read_text()

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://hub:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        name = f"hub_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self) -> None:
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, **self.settings}
        options = [f"--{name}={value}" for name, value in settings.items()]
        command = [self.bin / "postgres", "-D", self.data, "-k", "", *options]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*_not_as_root(), *command], stdout=log, stderr=log, start_new_session=True
            )
        while self.process.poll() is None:
            with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
                return
            time.sleep(0.05)
        raise SystemExit(f"PostgreSQL did not start:\n{(self.folder / 'log').read_text()[-1000:]}")

    def kill(self) -> None:
        """Every process at once, with no chance to write anything."""
        self.process.send_signal(signal.SIGSTOP)
        listed = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True).splitlines()
        pairs = [tuple(map(int, line.split())) for line in listed]
        children = [pid for pid, parent in pairs if parent == self.process.pid]
        for pid in (*children, self.process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()
        time.sleep(1)  # A new server refuses to start while any of them holds the shared memory.

    def __enter__(self) -> Postgres:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.send_signal(signal.SIGINT)
        self.process.wait()


if __name__ == "__main__":
    print(f"PostgreSQL with pgvector is in {install()}")
