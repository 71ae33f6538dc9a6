"""Fixtures for a real hub on a real PostgreSQL. Tests that use them are marked `real`.

Add `pytest_plugins = ["hub_support"]` to a test file. Then `hub.url` is the endpoint and
`hub.token("alice", "acme/shop")` makes a token. `hub.kill()` and `hub.start()` make an outage.
"""

import os
import time

import httpx
import psycopg
import pytest
from hub_process import HubProcess
from postgres import Postgres

from backstory.hub import database
from backstory.model import mubit_wire as wire

TABLES = "projects tokens records forgotten jobs indexes owners passages waiting vectors".split()


class Hub(HubProcess):
    def client(self, actor, *projects, **options):
        headers = {"authorization": f"Bearer {self.token(actor, *projects, **options)}"}
        return httpx.Client(base_url=self.url, headers=headers, trust_env=False, timeout=60)

    def sql(self, query, *values):
        with psycopg.connect(self.database_url, autocommit=True) as db:
            cursor = db.execute(query, values or None)
            return cursor.fetchall() if cursor.description else []

    def holds(self, text):
        """Whether any row of any table has it."""
        rows = (row for table in TABLES for row in self.sql(f"SELECT * FROM {table}"))
        return any(text in repr(row) for row in rows)

    def wait_until_indexed(self, embedded=False):
        behind = "SELECT 1 FROM indexes JOIN projects ON number = project WHERE through < last_seq"
        wait_for(lambda: not self.sql(behind + " UNION SELECT 1 FROM waiting" * embedded))

    def wait_until_healthy(self):
        wait_for(lambda: httpx.get(self.url + wire.HEALTH, trust_env=False, timeout=30).is_success)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)


def hub_env(home):
    """Session fixtures run before `scratch_home`, so this makes a clean environment of its own."""
    return {"PATH": os.environ["PATH"], "HOME": str(home), "BACKSTORY_EMBEDDING_MODEL": "off"}


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def running_hub(postgres, tmp_path_factory):
    env = hub_env(tmp_path_factory.mktemp("hub-home"))
    with Hub(postgres.new_database(), env, "--rate", "0") as process:
        yield process


@pytest.fixture
def hub(running_hub):
    """It searches by keyword only, and has no tokens and no records."""
    if running_hub.process.poll() is not None:
        running_hub.start()
    with database.connected(running_hub.database_url) as db, db.transaction():
        db.execute("SELECT FROM indexes FOR UPDATE")
        for table in TABLES:
            db.execute(f"DELETE FROM {table}")
    return running_hub
