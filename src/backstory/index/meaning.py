"""The index of passages and their vectors. It trails the main index, and is as disposable.

An *owner* is a session or an entity. Its passages are replaced together when its stamp changes,
and keep the vectors of any whose text is the same.
"""

import os
import sqlite3
from collections.abc import Mapping
from pathlib import Path

from backstory.index.database import Database
from backstory.system import files
from backstory.system.locks import Lock

VERSION = 1
CONTEXTS, WORDINGS = "contexts", "wordings"

_SCHEMA = f"""

BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value);
-- `stamp` is what the passages were made from, and `kept` what the vectors were.
CREATE TABLE IF NOT EXISTS owners (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, stamp INTEGER, kept INTEGER);
CREATE TABLE IF NOT EXISTS passages (
    row INTEGER PRIMARY KEY AUTOINCREMENT, owner INTEGER, time INTEGER, actor TEXT, hash BLOB,
    spans BLOB);
CREATE TABLE IF NOT EXISTS parts (key INTEGER, row INTEGER, PRIMARY KEY (key, row)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS parts_by_row ON parts (row);
CREATE INDEX IF NOT EXISTS passages_by_owner ON passages (owner);
-- `row` is null while a vector waits for its passage to be indexed again.
CREATE TABLE IF NOT EXISTS vectors (
    serial INTEGER PRIMARY KEY AUTOINCREMENT, row INTEGER UNIQUE, owner INTEGER, hash BLOB,
    vector BLOB);
CREATE INDEX IF NOT EXISTS vectors_by_owner ON vectors (owner);
CREATE TABLE IF NOT EXISTS waiting (row INTEGER PRIMARY KEY, urgency REAL, text TEXT);
CREATE INDEX IF NOT EXISTS waiting_by_urgency ON waiting (urgency);
INSERT OR IGNORE INTO facts VALUES ('epoch', hex(randomblob(8)));
PRAGMA user_version = {VERSION};
COMMIT;
"""


def exists(folder: Path) -> bool:
    return (folder / "passages.db").exists()


def lock_of(folder: Path) -> Lock:
    """Held for each short step, so that a purge is never undone by work under way."""
    return Lock(folder.with_suffix(".lock"))


class Meaning(Database):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.db = sqlite3.connect(folder / "passages.db", timeout=30, check_same_thread=False)
        self.db.execute("PRAGMA journal_mode = WAL")
        self.db.execute("PRAGMA synchronous = NORMAL")
        version = self.one("PRAGMA user_version")
        if not version:
            self.db.executescript(_SCHEMA)
        elif version != VERSION:
            raise sqlite3.DatabaseError("it is from another version of Backstory")

    def close(self) -> None:
        self.db.close()

    def stamps(self) -> dict[str, int | None]:
        return dict(self.db.execute("SELECT id, stamp FROM owners"))

    def has_waiting(self) -> bool:
        return self.one("SELECT 1 FROM waiting LIMIT 1") is not None

    def outdated(self, keep: Mapping[str, int]) -> list[str]:
        """The owners whose vectors were not made from these stamps."""
        owners = self.db.execute("SELECT id, kept FROM owners")
        return [id_ for id_, stamp in owners if keep.get(id_) != stamp]

    def remove_owner(self, owner: str) -> int | None:
        """Returns the number that it had."""
        number: int | None = self.one("SELECT number FROM owners WHERE id = ?", owner)
        if number is None:
            return None
        rows = "(SELECT row FROM passages WHERE owner = ?)"
        for table in ("waiting", "parts"):
            self.db.execute(f"DELETE FROM {table} WHERE row IN {rows}", (number,))
        self.db.execute("DELETE FROM vectors WHERE owner = ?", (number,))
        self.db.execute("DELETE FROM passages WHERE owner = ?", (number,))
        self.db.execute("DELETE FROM owners WHERE number = ?", (number,))
        return number

    def start_over(self, keep: Mapping[str, int]) -> None:
        """Drop all but the vectors of owners that still have these stamps."""
        with self.db:
            for owner in self.outdated(keep):
                self.remove_owner(owner)
            for table in ("passages", "parts", "waiting"):
                self.db.execute(f"DELETE FROM {table}")
            self.db.execute("UPDATE vectors SET row = NULL")
            self.db.execute("UPDATE owners SET stamp = NULL")
            self.db.execute("DELETE FROM facts WHERE name != 'model'")
            self.set_fact("epoch", os.urandom(8).hex())
        for name in (CONTEXTS, WORDINGS):
            files.remove_tree(self.folder / name)
