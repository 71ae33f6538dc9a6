"""What a Mubit service is known to hold, and how far it has been read.

A cache with no text. Losing it only repeats work, which items' ids make harmless.
"""

import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from backstory.model.events import id_from
from backstory.model.mubit.mubit_records import ID_PREFIX
from backstory.model.mubit.mubit_wire import WhoAmI
from backstory.store.store import Store

_PATIENCE = 30
_LAST = "\U0010ffff"
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA secure_delete = ON;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS facts (id INTEGER PRIMARY KEY, value);
CREATE TABLE IF NOT EXISTS held (key TEXT PRIMARY KEY) WITHOUT ROWID;
-- Files of which nothing more is to be sent, as they were then.
CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, blob) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS runs (run TEXT PRIMARY KEY, listed, timeline, due) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS spans (session TEXT PRIMARY KEY, created, first, last) WITHOUT ROWID;
-- Forgotten items that the service still has.
CREATE TABLE IF NOT EXISTS stale (run, item, PRIMARY KEY (run, item)) WITHOUT ROWID;
"""


class Health(Struct, rename="camel"):
    """The keys are spelt as in Codaph's status."""

    last_run_at: datetime | None = None
    last_success_at: datetime | None = None
    last_trigger_source: str | None = None
    requested_timeline_limit: int | None = None
    received_timeline_count: int = 0
    last_imported: int = 0
    last_deduplicated: int = 0
    last_skipped: int = 0
    last_max_ts: str | None = None
    last_snapshot_fingerprint: str | None = None
    consecutive_same_snapshot_count: int = 0
    suspected_server_cap: bool = False


class Facts(Struct):
    hub: WhoAmI | None = None
    appends: bool = True
    """False once the service has said that it takes no activity."""
    names: list[str] = field(default_factory=list)
    """That this writer's person has gone by."""
    salt: str = ""
    """Changes the idempotency keys, so that all is sent anew."""
    store_mark: str = ""
    """Kept in the store too. If that is lost, so is what was pulled."""
    rereading: bool = False
    """Until a reading from the start ends, an item that the service holds may be missing here."""
    records: list[str] = field(default_factory=list)
    """The forget records that `held` has been cleared for."""
    swept: list[str] = field(default_factory=list)
    """Those for which a service with no way to forget has been searched."""
    health: Health = field(default_factory=Health)


class Cursor(NamedTuple):
    listed: str = ""
    timeline: str = ""
    """The ids of its latest entries, a line each."""


class Span(NamedTuple):
    """Of a session that Codaph sent, in milliseconds: when it was first stored, began and ended."""

    created: int
    first: int
    last: int


class MubitState:
    """Changes last from the next `save`."""

    def __init__(self, store: Store, endpoint: str) -> None:
        name = id_from(f"{endpoint} {store.project}")
        self.path = store.state / f"mubit-{name}.db"
        try:
            self.facts = self._open()
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            self.db.close()
            if isinstance(error, sqlite3.OperationalError):
                raise
            self.path.unlink()
            self.facts = self._open()

    def _open(self) -> Facts:
        self.db = sqlite3.connect(self.path, timeout=_PATIENCE)
        self.db.executescript(_SCHEMA)
        row = self.db.execute("SELECT value FROM facts").fetchone()
        return msgspec.json.decode(row[0], type=Facts) if row else Facts()

    def save(self) -> None:
        self.db.execute("REPLACE INTO facts VALUES (1, ?)", (msgspec.json.encode(self.facts),))
        self.db.commit()

    def close(self) -> None:
        self.db.close()

    def held(self, keys: Iterable[str]) -> set[str]:
        query = "SELECT key FROM held WHERE key IN (SELECT value FROM json_each(?))"
        return {row[0] for row in self.db.execute(query, (_json(keys),))}

    def hold(self, keys: Iterable[str]) -> None:
        self.db.execute("INSERT OR IGNORE INTO held SELECT value FROM json_each(?)", (_json(keys),))

    def release(self, start: str, but: Iterable[str] = ()) -> None:
        """The keys that begin with `start`."""
        self.db.execute(
            "DELETE FROM held WHERE key BETWEEN ? AND ?"
            " AND key NOT IN (SELECT value FROM json_each(?))",
            (start, start + _LAST, _json(but)),
        )

    def count(self, start: str) -> int:
        query = "SELECT count(*) FROM held WHERE key BETWEEN ? AND ?"
        return int(self.db.execute(query, (start, start + _LAST)).fetchone()[0])

    def drop(self, keys: Iterable[str]) -> None:
        self.db.executemany("DELETE FROM held WHERE key = ?", ((key,) for key in keys))

    def files(self, paths: Iterable[str]) -> dict[str, str | None]:
        query = "SELECT path, blob FROM files WHERE path IN (SELECT value FROM json_each(?))"
        return dict(self.db.execute(query, (_json(paths),)))

    def set_files(self, blobs: Iterable[tuple[str, str | None]]) -> None:
        self.db.executemany("REPLACE INTO files VALUES (?, ?)", blobs)

    def settle(self, blobs: Iterable[tuple[str, str | None]]) -> None:
        """Like `set_files`, for a reader, which must not wait for a push to end."""
        self.db.execute("PRAGMA busy_timeout = 0")
        with suppress(sqlite3.OperationalError), self.db:
            self.set_files(blobs)
        self.db.execute(f"PRAGMA busy_timeout = {1000 * _PATIENCE}")

    def cursor(self, run: str) -> Cursor:
        row = self.db.execute("SELECT listed, timeline FROM runs WHERE run = ?", (run,)).fetchone()
        return Cursor(*row or ())

    def set_cursor(self, run: str, cursor: Cursor, due: bool = False) -> None:
        self.db.execute("REPLACE INTO runs VALUES (?, ?, ?, ?)", (run, *cursor, due))

    def know_run(self, run: str) -> None:
        """So that a reading from the start includes it."""
        self.db.execute("INSERT OR IGNORE INTO runs VALUES (?, '', '', 0)", (run,))

    def due_runs(self) -> list[str]:
        return [row[0] for row in self.db.execute("SELECT run FROM runs WHERE due")]

    def rewind(self) -> None:
        self.db.execute("UPDATE runs SET listed = '', timeline = '', due = 1")

    def start_over(self, salt: str) -> None:
        """Doubt all but the activity, which a capped timeline could not show again."""
        self.release(ID_PREFIX)
        if self.facts.hub:
            self.release("")
        self.db.execute("DELETE FROM files")
        self.facts.salt, self.facts.store_mark, self.facts.appends = salt, "", True
        self.save()

    def span(self, session: str) -> Span | None:
        query = "SELECT created, first, last FROM spans WHERE session = ?"
        row = self.db.execute(query, (session,)).fetchone()
        return Span(*row) if row else None

    def set_span(self, session: str, span: Span) -> None:
        self.db.execute("REPLACE INTO spans VALUES (?, ?, ?, ?)", (session, *span))

    def stale(self) -> list[tuple[str, str]]:
        return self.db.execute("SELECT run, item FROM stale").fetchall()

    def set_stale(self, run: str, item: str, stale: bool) -> None:
        if stale:
            self.db.execute("REPLACE INTO stale VALUES (?, ?)", (run, item))
        else:
            self.db.execute("DELETE FROM stale WHERE run = ? AND item = ?", (run, item))


def _json(keys: Iterable[str]) -> str:
    return msgspec.json.encode(list(keys)).decode()
