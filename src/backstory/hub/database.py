"""Connecting to PostgreSQL, and bringing its tables up to date."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from backstory.model.errors import BackstoryError, BadSettings, NewerFormat

VARIABLE = "BACKSTORY_HUB_DATABASE_URL"
Db: TypeAlias = psycopg.Connection[Any]
Pool: TypeAlias = ConnectionPool[Db]

_MIGRATING = int.from_bytes(b"backstor")
_CONNECT_SECONDS = 5
# A hub that hangs must not hold a project's lock, and a reply must mean that a write is on disk.
# Every statement has an index meant for it, which stale statistics must not talk the planner out
# of: a scan of the table would read other projects' rows.
_SETTINGS = """
    SET statement_timeout = '120s';
    SET idle_in_transaction_session_timeout = '120s';
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off';
    SET enable_seqscan = off;
    SET jit = off;
    SET max_parallel_workers_per_gather = 0;
    SET work_mem = '32MB';
"""


class DatabaseFailed(BackstoryError):
    kind = "database"


def address() -> str:
    example = f"Set {VARIABLE} like postgresql://hub:PASSWORD@localhost/backstory."
    if not (url := os.environ.get(VARIABLE, "").strip()):
        raise BadSettings("The hub has no database.", hint=example)
    try:
        conninfo_to_dict(url)
    except psycopg.ProgrammingError:  # Its message would quote the password.
        raise BadSettings(f"{VARIABLE} is not a PostgreSQL address.", hint=example) from None
    return url


@contextmanager
def connected(url: str) -> Iterator[Db]:
    """For one command. The tables are up to date."""
    try:
        with psycopg.connect(url, autocommit=True, connect_timeout=_CONNECT_SECONDS) as db:
            migrate(db, migrations())
            yield db
    except psycopg.Error as error:
        raise DatabaseFailed(
            f"The hub's database cannot be used: {' '.join(str(error).split())[:300]}",
            hint=f"Check {VARIABLE}. It needs PostgreSQL 15 or later, where a superuser has run "
            "`CREATE EXTENSION vector` (pgvector 0.7 or later).",
        ) from None


def pool(url: str, size: int) -> Pool:
    return ConnectionPool(
        url,
        # A prepared statement would keep a plan that was made for another project's size.
        kwargs={"autocommit": True, "connect_timeout": _CONNECT_SECONDS, "prepare_threshold": None},
        min_size=1,
        max_size=size,
        configure=_configure,
        timeout=_CONNECT_SECONDS,
        reconnect_timeout=3,
        open=False,
    )


def _configure(db: Db) -> None:
    db.execute(_SETTINGS)


def migrations() -> list[str]:
    found = sorted((files(__package__) / "migrations").iterdir(), key=lambda path: path.name)
    return [path.read_text() for path in found if path.name.endswith(".sql")]


def migrate(db: Db, steps: Sequence[str]) -> None:
    """All or nothing. Hubs that start together take turns."""
    with db.transaction():
        db.execute("SELECT pg_advisory_xact_lock(%s)", [_MIGRATING])
        db.execute("CREATE TABLE IF NOT EXISTS migrations (number integer PRIMARY KEY)")
        [done] = one(db, "SELECT count(*) FROM migrations")
        if done > len(steps):
            raise NewerFormat(
                "The hub's database was set up by a newer Backstory.", hint="Upgrade this one."
            )
        for number, step in enumerate(steps[done:], done + 1):
            db.execute(step)
            db.execute("INSERT INTO migrations VALUES (%s)", [number])


def rows(db: Db, query: str, *values: object, **named: object) -> list[Any]:
    return db.execute(query, named or values, binary=True).fetchall()


def one(db: Db, query: str, *values: object, **named: object) -> Any:
    """The first row, or None."""
    return db.execute(query, named or values, binary=True).fetchone()


def numbers(values: Sequence[int]) -> str:
    """An array for `%s::bigint[]`. The library takes many times as long to write a list."""
    return f"{{{','.join(map(str, values))}}}"
