"""The catalogue's tables for attribution: what wrote to each file, and where the prompts are."""

from collections.abc import Iterable
from typing import Any

import msgspec

from backstory.index.database import EACH, Database, as_json, keep_if_free
from backstory.model import events as ev
from backstory.model.events import Event

SCHEMA = """
-- Paths are reversed, so that those with one ending are neighbours. The columns from `time` on
-- are a sketch of the write, and null until a reader has made it.
CREATE TABLE writes (
    reversed TEXT, key INTEGER, file INTEGER, time REAL, runs BLOB, lines BLOB, undone BLOB,
    PRIMARY KEY (reversed, key)) WITHOUT ROWID;
CREATE TABLE prompts (
    session TEXT, time REAL, offset INTEGER, key INTEGER, file INTEGER, content_free INTEGER,
    PRIMARY KEY (session, time, offset, key)) WITHOUT ROWID;
CREATE INDEX prompts_by_time ON prompts (time, offset, key, content_free);
"""
_KINDS = frozenset((ev.PROMPT, ev.EDIT, ev.CALL))

Sketches = dict[tuple[str, int], tuple[float, bytes, bytes, bytes]]
"""By path and key."""


def add(
    catalogue: Database, file: int, session: str, rows: Iterable[tuple[Event, int, int, int]]
) -> None:
    from backstory.model.steering import is_content_free
    from backstory.model.writes import writes_of

    writes: list[tuple[str, int, int]] = []
    prompts = []
    for event, key, offset, _ in rows:
        if event.kind not in _KINDS:
            continue
        if event.kind == ev.PROMPT:
            prompts.append(
                (session, event.ts.timestamp(), offset, key, file, is_content_free(event.text))
            )
        else:
            writes += [(write.path[::-1], key, file) for write in writes_of(event)]
    catalogue.db.executemany("REPLACE INTO writes (reversed, key, file) VALUES (?, ?, ?)", writes)
    catalogue.db.executemany("REPLACE INTO prompts VALUES (?, ?, ?, ?, ?, ?)", prompts)


def writes_to(catalogue: Database, path: str, limit: int = -1) -> list[Any]:
    """The recorded path, key and sketch of each write to a path that ends, or ends with, this one.

    An agent that ran in a subfolder, or in a worktree that is gone, knew the file by such a path.
    """
    parts, back = path.split("/"), path[::-1]
    endings = ["/".join(parts[start:])[::-1] for start in range(len(parts))]
    rows = catalogue.db.execute(
        f"""SELECT reversed, key, time, runs, lines, undone FROM writes
            WHERE reversed IN ({",".join("?" * len(endings))}) OR reversed BETWEEN ? AND ?
            LIMIT ?""",
        (*endings, f"{back}/", f"{back}/\U0010ffff", limit),
    )
    return [(row[0][::-1], *row[1:]) for row in rows]


def unsketched(catalogue: Database, least: int) -> list[tuple[str, list[int]]]:
    """Each path that has so many such writes, with their keys."""
    query = """SELECT reversed, json_group_array(key) FROM writes WHERE time IS NULL
               GROUP BY reversed HAVING count(*) >= ?"""
    rows = catalogue.db.execute(query, (least,))
    return [(name[::-1], msgspec.json.decode(keys)) for name, keys in rows]


def keep_sketches(catalogue: Database, sketches: Sketches) -> None:
    query = """UPDATE writes SET (time, runs, lines, undone) = (?, ?, ?, ?)
               WHERE reversed = ? AND key = ?"""
    rows = ((*sketch, path[::-1], key) for (path, key), sketch in sketches.items())
    keep_if_free(catalogue.db, query, rows)


def first_time(catalogue: Database) -> float | None:
    """When the earliest session began."""
    time: float | None = catalogue.one("SELECT min(started) FROM sessions")
    return time


def prompts_before(
    catalogue: Database, session: str, time: float, offset: int, limit: int
) -> list[int]:
    """Latest first. The place in the file orders events that have one time."""
    query = """SELECT key FROM prompts WHERE session = ? AND (time, offset) <= (?, ?)
               ORDER BY time DESC, offset DESC LIMIT ?"""
    return catalogue.column(query, session, time, offset, limit)


def prompts_in(catalogue: Database, session: str) -> list[tuple[int, int, float, int]]:
    """The file, the offset, the time and the key of each."""
    query = "SELECT file, offset, time, key FROM prompts WHERE session = ?"
    return catalogue.db.execute(query, (session,)).fetchall()


def knowledge_from(catalogue: Database, *sessions: str) -> list[int]:
    """The keys of the entities that have one of these as a source."""
    return catalogue.column(f"SELECT key FROM sources WHERE session IN {EACH}", as_json(sessions))
