"""Looking into an agent's SQLite database, which the agent may be writing."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from backstory.model.errors import BadRecord
from backstory.system import files

_PATIENCE = 2
_Pool = dict[tuple[str, files.Stamp | None], sqlite3.Connection]
_pool: ContextVar[_Pool | None] = ContextVar("pool", default=None)


@contextmanager
def reusing_connections() -> Iterator[None]:
    """Connecting costs more than reading a session does."""
    pool: _Pool = {}
    token = _pool.set(pool)
    try:
        yield
    finally:
        _pool.reset(token)
        for db in pool.values():
            db.close()


@contextmanager
def snapshot(path: str) -> Iterator[sqlite3.Connection]:
    """One consistent view, through which nothing can be written. Raises BadRecord."""
    real = os.path.realpath(path)
    before = files.stamp_of(real)
    # With no log beside it, nobody is writing, and an ordinary reader would leave a log behind.
    idle = not any(os.path.exists(real + log) for log in ("-wal", "-journal"))
    address = f"{Path(real).as_uri()}?mode=ro&immutable={idle:d}"
    pool, key = _pool.get(), (real, before if idle else None)
    try:
        db = (pool or {}).pop(key, None) or sqlite3.connect(address, _PATIENCE, uri=True)
        try:
            db.execute("BEGIN")
            yield db
        finally:
            db.rollback()
            if pool is None or pool.setdefault(key, db) is not db:
                db.close()
    except sqlite3.Error as error:
        raise BadRecord(f"cannot be read ({error})") from None
    if idle and files.stamp_of(real) != before:
        raise BadRecord("changed while it was read; the next import reads it again")
