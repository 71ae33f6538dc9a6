"""What the index's SQLite files have in common. Each has a table of named facts."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from backstory.system import files

EACH = "(SELECT value FROM json_each(?))"
"""The values of a list that is bound as one parameter, by `as_json`."""


def as_json(values: Iterable[object]) -> str:
    return msgspec.json.encode(list(values)).decode()


def keep_if_free(db: sqlite3.Connection, query: str, rows: Iterable[tuple[object, ...]]) -> None:
    """For what a reader worked out. It holds no lock, and waits for nobody who does."""
    (patience,) = db.execute("PRAGMA busy_timeout").fetchone()
    db.execute("PRAGMA busy_timeout = 0")
    with suppress(sqlite3.OperationalError), db:
        db.executemany(query, rows)
    db.execute(f"PRAGMA busy_timeout = {patience}")


class Database:
    db: sqlite3.Connection

    def one(self, query: str, *values: object) -> Any:
        row = self.db.execute(query, values).fetchone()
        return row[0] if row else None

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.db.execute(query, values)]

    def fact(self, name: str) -> Any:
        return self.one("SELECT value FROM facts WHERE name = ?", name)

    def set_fact(self, name: str, value: object) -> None:
        self.db.execute("REPLACE INTO facts VALUES (?, ?)", (name, value))

    def copy_to(self, path: Path) -> None:
        """Without the deleted rows, which linger in free pages and in the log."""
        self.db.execute("VACUUM INTO ?", (str(path),))
        with closing(sqlite3.connect(path)) as copy:
            copy.execute("PRAGMA journal_mode = WAL")
        files.flush([path])
