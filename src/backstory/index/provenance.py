"""The catalogue's tables for attribution: what wrote to each file, and where the prompts are."""

from collections.abc import Iterable

from backstory.index.database import Database
from backstory.model import events as ev
from backstory.model.events import Event

SCHEMA = """
-- Paths are reversed, so that those with one ending are neighbours.
CREATE TABLE writes (
    reversed TEXT, key INTEGER, file INTEGER, PRIMARY KEY (reversed, key)) WITHOUT ROWID;
CREATE TABLE prompts (
    session TEXT, time REAL, offset INTEGER, key INTEGER, file INTEGER, content_free INTEGER,
    PRIMARY KEY (session, time, offset, key)) WITHOUT ROWID;
CREATE INDEX prompts_by_time ON prompts (time, offset, key, content_free);
"""
_KINDS = frozenset((ev.PROMPT, ev.EDIT, ev.CALL))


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
    catalogue.db.executemany("REPLACE INTO writes VALUES (?, ?, ?)", writes)
    catalogue.db.executemany("REPLACE INTO prompts VALUES (?, ?, ?, ?, ?, ?)", prompts)


def writes_to(catalogue: Database, path: str) -> list[tuple[str, int]]:
    """The recorded path and the key of each write to a path that ends, or ends with, this one.

    An agent that ran in a subfolder, or in a worktree that is gone, knew the file by such a path.
    """
    parts, back = path.split("/"), path[::-1]
    endings = ["/".join(parts[start:])[::-1] for start in range(len(parts))]
    rows = catalogue.db.execute(
        f"""SELECT reversed, key FROM writes
            WHERE reversed IN ({",".join("?" * len(endings))}) OR reversed BETWEEN ? AND ?""",
        (*endings, f"{back}/", f"{back}/\U0010ffff"),
    )
    return [(name[::-1], key) for name, key in rows]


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


def knowledge_naming(catalogue: Database, *names: str) -> list[int]:
    """The keys of the entities whose record has one of these anywhere, as a source or a file."""
    query = f"SELECT key FROM knowledge WHERE {' OR '.join(['instr(entity, ?)'] * len(names))}"
    return catalogue.column(query, *map(str.encode, names))
