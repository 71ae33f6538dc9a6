"""How far each transcript has been read. A cache: losing it only repeats work."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from backstory.model import layout


class Position(Struct, array_like=True):
    """A place between two records, and what the reader knew there."""

    offset: int = 0
    line: int = 0
    tail_crc: int = 0
    session: str = ""
    state: bytes = b""
    events: int = 0
    damaged: int = 0
    first_damaged: int = 0
    own_jobs: tuple[str, ...] = ()


class Cursor(Struct, array_like=True):
    size: int
    mtime_ns: int
    version: int
    position: Position | None
    """None if the first `size` bytes have nothing to do with this repository."""
    problem: str = ""


_SCHEMA = """CREATE TABLE IF NOT EXISTS cursors (
    path BLOB PRIMARY KEY, size, mtime_ns, version, problem, cursor) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS troubled ON cursors (problem) WHERE problem != '';"""


class Cursors:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "cursors.db"
        self.receipt = folder / layout.RECEIPT

    def stamps(self) -> dict[bytes, tuple[int, int, int]]:
        with self._open() as db:
            rows = db.execute("SELECT path, size, mtime_ns, version FROM cursors")
            return {row[0]: row[1:] for row in rows}
        return {}

    def load(self, paths: list[str]) -> dict[str, Cursor]:
        found = {}
        with self._open() as db:
            for path in paths:
                query = "SELECT cursor FROM cursors WHERE path = ?"
                if row := db.execute(query, (os.fsencode(path),)).fetchone():
                    found[path] = msgspec.msgpack.decode(row[0], type=Cursor)
        return found

    def problems(self) -> list[tuple[str, str]]:
        with self._open() as db:
            rows = db.execute("SELECT path, problem FROM cursors WHERE problem != ''")
            return [(os.fsdecode(path), problem) for path, problem in rows]
        return []

    def save(self, cursors: Mapping[str, Cursor]) -> None:
        rows = (
            (os.fsencode(path), c.size, c.mtime_ns, c.version, c.problem, msgspec.msgpack.encode(c))
            for path, c in cursors.items()
        )
        with self._open() as db, db:
            db.executemany("REPLACE INTO cursors VALUES (?, ?, ?, ?, ?, ?)", rows)

    def remove(self, paths: Iterable[bytes]) -> None:
        with self._open() as db, db:
            db.executemany("DELETE FROM cursors WHERE path = ?", ((path,) for path in paths))

    def clear(self) -> None:
        self.receipt.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path, timeout=30)) as db:
            try:
                db.execute("PRAGMA synchronous = OFF")
                db.executescript(_SCHEMA)
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:
                self.clear()
                with self._open() as fresh:
                    yield fresh
                return
            try:
                yield db
            except sqlite3.OperationalError:
                raise
            except (sqlite3.DatabaseError, msgspec.DecodeError):
                self.clear()
