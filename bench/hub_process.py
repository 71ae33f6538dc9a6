#!/usr/bin/env python3
"""A hub in a process of its own. Run as a program, this is `make hub`: one to try out."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import httpx
import psycopg
from postgres import INSTALLED, Postgres

from backstory.hub import database, tokens
from backstory.model.mubit import mubit_wire as wire

BACKSTORY = [sys.executable, "-m", "backstory"]


class HubProcess:
    """`env` is the process's whole environment, but for the database's address."""

    def __init__(self, database_url: str, env: Mapping[str, str], *options: str) -> None:
        self.database_url, self.options, self.port = database_url, options, 0
        self.env = {**env, database.VARIABLE: database_url}

    def start(self) -> None:
        """Again on the same port, if it has run before."""
        serve = ["hub", "serve", "--json", "--port", str(self.port), *self.options]
        self.process = subprocess.Popen([*BACKSTORY, *serve], env=self.env, stdout=subprocess.PIPE)
        with self.process.stdout as said:
            report = json.loads(said.readline() or '{"error": {"message": "it said nothing"}}')
        if "error" in report:
            self.process.wait()
            raise SystemExit(f"The hub did not start: {report['error']['message']}")
        self.url = report["url"]
        self.port = int(self.url.rpartition(":")[2])

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def token(self, actor: str, *projects: str, access: str = tokens.WRITE) -> str:
        with database.connected(self.database_url) as db:
            return tokens.add(db, actor, projects, access)[0]

    def client(self, actor: str, *projects: str, access: str = tokens.WRITE) -> httpx.Client:
        headers = {"authorization": f"Bearer {self.token(actor, *projects, access=access)}"}
        return httpx.Client(base_url=self.url, headers=headers, trust_env=False, timeout=60)

    def sql(self, query: str, *values: object) -> list[Any]:
        with psycopg.connect(self.database_url, autocommit=True) as db:
            cursor = db.execute(query, values or None)
            return cursor.fetchall() if cursor.description else []

    def wait_until_indexed(self, embedded: bool = False, seconds: float = 60) -> None:
        behind = "SELECT 1 FROM indexes JOIN projects ON number = project WHERE through < last_seq"
        behind += " UNION ALL SELECT 1 FROM waiting" * embedded
        wait_for(lambda: not self.sql(f"{behind} LIMIT 1"), seconds)

    def wait_for_model(self, client: httpx.Client, project: str) -> None:
        """The project must be embedded already."""
        body = {"run_id": f"{wire.MAIN}:{project}", "query": "ready"}
        wait_for(lambda: not client.post(self.url + wire.QUERY, json=body).json()["degraded"])

    def wait_until_healthy(self) -> None:
        wait_for(lambda: httpx.get(self.url + wire.HEALTH, trust_env=False, timeout=30).is_success)

    def __enter__(self) -> HubProcess:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


def wait_for(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"It did not happen in {seconds} seconds.")
        time.sleep(0.1)


def try_out(port: int, project: str) -> None:
    folder = INSTALLED.with_name("hub")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Postgres(folder) as postgres:
        hub = HubProcess(postgres.url(), os.environ)
        hub.port, actor = port, os.environ.get("USER", "alice")
        with hub:
            print(
                f"The hub is at {hub.url}, and keeps its data in {folder}. Ctrl-C stops.\n\n"
                f"To join it, in a repository:\n"
                f"  backstory init --project {project} --actor {actor} --mubit-endpoint {hub.url}"
                f" \\\n    --mubit-api-key {hub.token(actor, project)}\n\n"
                f"To let someone else in:\n"
                f"  export {database.VARIABLE}={hub.database_url}\n"
                f"  backstory hub token add bob --project {project}",
                flush=True,
            )
            hub.process.wait()


if __name__ == "__main__":
    try_out(int(sys.argv[1]), sys.argv[2])
