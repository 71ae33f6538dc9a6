"""Fixtures for a real hub on a real PostgreSQL. Tests that use them are marked `real`.

Add `pytest_plugins = ["hub_support"]` to a test file. Then `hub.url` is the endpoint and
`hub.token("alice", "acme/shop")` makes a token. `hub.kill()` and `hub.start()` make an outage.
"""

import os

import pytest
from hub_process import HubProcess
from postgres import Postgres

from backstory.hub import database

TABLES = "projects tokens records forgotten jobs indexes owners passages waiting vectors".split()


class Hub(HubProcess):
    def holds(self, text, tables=TABLES):
        """Whether any row has it."""
        rows = (row for table in tables for row in self.sql(f"SELECT * FROM {table}"))
        return any(text in row or text.encode().hex() in row for row in map(repr, rows))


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
