"""The SQLite half of the index: which file holds each event, and each session's figures."""

import sqlite3
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import msgspec
from msgspec import Struct, field

from backstory.index import calls, entity_tables, mentions, provenance, relations, totals, wordings
from backstory.index.database import EACH, as_json
from backstory.index.totals import LISTED
from backstory.model import layout
from backstory.model.errors import IndexDamaged
from backstory.model.events import SUBAGENT, Header
from backstory.model.sessions import Session, Tally, summarise
from backstory.model.usage.calls import stand_in
from backstory.system.files import Stamp

VERSION = 16

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value);
CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT UNIQUE, size, mtime_ns, session TEXT,
    problem TEXT, entry BLOB);
CREATE INDEX files_by_session ON files (session);
CREATE INDEX files_with_problems ON files (problem) WHERE problem != '';
CREATE TABLE events (key INTEGER PRIMARY KEY, file INTEGER, offset INTEGER, length INTEGER);
-- `file` repeats events that `holder`, whose path sorts first, also has.
CREATE TABLE repeats (holder INTEGER, file INTEGER, PRIMARY KEY (holder, file)) WITHOUT ROWID;
CREATE TABLE sessions (
    id TEXT PRIMARY KEY, started REAL, ended REAL, subagent INTEGER, parent TEXT, agent TEXT,
    stamp INTEGER, summary BLOB);
CREATE INDEX sessions_by_time ON sessions (started, id, subagent, parent);
CREATE INDEX sessions_by_parent ON sessions (parent);
CREATE TABLE work (
    session TEXT, folded_actor TEXT, actor TEXT, prompts INTEGER, thoughts INTEGER, ended REAL,
    PRIMARY KEY (session, actor)) WITHOUT ROWID;
CREATE TABLE edited (session TEXT, actor TEXT, path TEXT, PRIMARY KEY (session, actor, path))
    WITHOUT ROWID;
CREATE INDEX edited_by_path ON edited (path);
CREATE INDEX work_by_actor ON work (actor, ended);
-- Every prompt of every telling, for `retellings`.
CREATE TABLE asked (session TEXT, via TEXT, time REAL, mark TEXT, file INTEGER);
CREATE INDEX asked_by_session ON asked (session, via);
CREATE INDEX asked_by_time ON asked (time);
CREATE INDEX asked_in_copies ON asked (via) WHERE via != '';
{calls.SCHEMA}
{entity_tables.SCHEMA}
{mentions.SCHEMA}
{provenance.SCHEMA}
{relations.SCHEMA}
{totals.SCHEMA}
{wordings.SCHEMA}
PRAGMA user_version = {VERSION};
COMMIT;
"""
BY_ACTOR = "EXISTS (SELECT 1 FROM work WHERE session = s.id AND folded_actor = ?)"
_LAST_ACTIVE = "(SELECT max(ended) FROM work WHERE actor = people.actor)"
_BY_KEY = """FROM json_each(?) wanted CROSS JOIN events ON events.key = wanted.value
    JOIN files ON files.id = file"""


class Entry(Struct):
    """One history file, as far as it has been indexed."""

    id: int
    path: str
    header: Header | None = None
    length: int = 0
    crc: int = 0
    damaged_lines: int = 0
    problem: str = ""
    tally: Tally = field(default_factory=Tally)
    left_out: list[float] | None = None
    """For another tool's copy: its `retelling.Switches` when it was indexed."""
    last_prompt: int | None = None
    """Its key."""


class Location(NamedTuple):
    session: str
    path: str
    offset: int
    length: int


class Filters(Struct, frozen=True):
    actor: str | None = None
    agent: str | None = None
    file: str | None = None
    kinds: tuple[str, ...] = ()
    branch: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    session: str | None = None


class Contributor(Struct):
    actor: str
    sessions: int
    prompts: int
    thoughts: int
    files: int
    last_active: datetime


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _entry(blob: bytes) -> Entry:
    return msgspec.msgpack.decode(blob, type=Entry)


def _session(blob: bytes) -> Session:
    return msgspec.msgpack.decode(blob, type=Session)


class Catalogue(entity_tables.EntityTables):
    def __init__(self, path: Path, create: bool = False) -> None:
        if not create and not path.exists():
            raise IndexDamaged("There is no index yet.")
        self.db = sqlite3.connect(path, timeout=30, check_same_thread=False)
        self.db.execute("PRAGMA synchronous = NORMAL")
        self.db.execute("PRAGMA cache_size = -20000")
        self.calls = calls.CallTables(self.db)
        if create:
            self.db.executescript(_SCHEMA)
        elif self.one("PRAGMA user_version") != VERSION:
            self.db.close()
            raise IndexDamaged("The index is from another version of Backstory.")

    def stamps(self) -> dict[str, tuple[int, int]]:
        return {
            row[0]: row[1:] for row in self.db.execute("SELECT path, size, mtime_ns FROM files")
        }

    def entry(self, path: str) -> Entry | None:
        blob = self.one("SELECT entry FROM files WHERE path = ?", path)
        return _entry(blob) if blob else None

    def entries(self, session: str) -> list[Entry]:
        query = "SELECT entry FROM files WHERE session = ? ORDER BY path"
        return [_entry(blob) for blob in self.column(query, session)]

    def paths(self, session: str) -> list[str]:
        """Without a copy that stays on this machine, once shared files tell all that it does."""
        paths = self.column("SELECT path FROM files WHERE session = ?", session)
        copies = filter(None, (self.entry(path) for path in paths if layout.is_others(path)))
        idle = {entry.path for entry in copies if not entry.tally.started}
        return [path for path in paths if path not in idle] or paths

    def is_shared(self, session: str) -> bool:
        """Not if any of it is private, a local copy, or kept back by sharing only knowledge."""
        return not any(map(layout.is_local, self.paths(session)))

    def new_entry(self, path: str) -> Entry:
        return Entry(
            self.db.execute("INSERT INTO files (path) VALUES (?)", (path,)).lastrowid or 0, path
        )

    def save_entry(self, entry: Entry, stamp: Stamp) -> None:
        session = entry.header.session if entry.header else None
        self.db.execute(
            "UPDATE files SET (size, mtime_ns, session, problem, entry) = (?, ?, ?, ?, ?)"
            " WHERE id = ?",
            (*stamp, session, entry.problem, msgspec.msgpack.encode(entry), entry.id),
        )

    def problems(self) -> list[tuple[str, str]]:
        return self.db.execute("SELECT path, problem FROM files WHERE problem != ''").fetchall()

    def holders(self, keys: list[int]) -> dict[int, tuple[int, str, str]]:
        """The id, path and session of the file that holds each event that is already known."""
        rows = self.db.execute(
            f"SELECT events.key, files.id, files.path, session {_BY_KEY}",
            (as_json(keys),),
        )
        return {row[0]: row[1:] for row in rows}

    def add_events(self, file: int, places: Iterable[tuple[int, int, int]]) -> None:
        """Each place is a key, an offset and a length. One statement is twice as fast as many."""
        packed = {key: offset << 32 | length for key, offset, length in places}
        self.db.execute(
            "INSERT INTO events SELECT CAST(key AS INTEGER), ?, value >> 32, value & 0xffffffff"
            " FROM json_each(?)",
            (file, msgspec.json.encode(packed).decode()),
        )

    def note_repeat(self, holder: int, file: int) -> None:
        self.db.execute("INSERT OR IGNORE INTO repeats VALUES (?, ?)", (holder, file))

    def has_repeats(self, sessions: list[str]) -> bool:
        """Whether any of their events is counted for another file."""
        query = f"SELECT 1 FROM repeats CROSS JOIN files ON id = file WHERE session IN {EACH}"
        return bool(self.one(query, as_json(sessions)))

    def remove_files(self, ids: list[int]) -> list[str]:
        """Returns the paths of the files whose repeated events now have no holder."""
        each = as_json(ids)
        self.calls.remove(ids)
        uncovered = self.column(
            f"SELECT path FROM repeats JOIN files ON id = file WHERE holder IN {EACH}", each
        )
        owned = dict.fromkeys(("events", "asked", "writes", "prompts"), "file")
        owned |= {"repeats": "holder", "files": "id"}
        for table, column in owned.items():
            self.db.execute(f"DELETE FROM {table} WHERE {column} IN {EACH}", (each,))
        return uncovered

    def locate(self, keys: list[int]) -> dict[int, Location]:
        rows = self.db.execute(
            f"SELECT events.key, session, files.path, offset, length {_BY_KEY}",
            (as_json(keys),),
        )
        return {row[0]: Location(*row[1:]) for row in rows}

    def resummarise(self, sessions: Collection[str]) -> None:
        with totals.following(self, sessions):
            for session in sessions:
                self._resummarise(session)

    def _resummarise(self, session_id: str) -> None:
        db = self.db
        for table, column in (("sessions", "id"), ("work", "session"), ("edited", "session")):
            db.execute(f"DELETE FROM {table} WHERE {column} = ?", (session_id,))
        entries = self.entries(session_id)
        session = summarise((entry.header, entry.tally) for entry in entries if entry.header)
        self.calls.remove((entry.id for entry in entries), only_unrecorded=True)
        if session is None:
            return
        if session.tokens is None:
            self.calls.add(entries[0].id, [stand_in(session)], unrecorded=True)
        db.execute(
            "INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                session.id,
                session.started.timestamp(),
                session.ended.timestamp(),
                session.relation == SUBAGENT,
                session.parent,
                session.agent,
                crc32(str([(entry.crc, entry.left_out) for entry in entries]).encode()),
                msgspec.msgpack.encode(session),
            ),
        )
        for work in session.contributors:
            row = session.id, work.actor.casefold(), work.actor, work.prompts, work.thoughts
            db.execute(
                "INSERT INTO work VALUES (?, ?, ?, ?, ?, ?)", (*row, session.ended.timestamp())
            )
            edited = ((session.id, work.actor, path) for path in work.files)
            db.executemany("INSERT INTO edited VALUES (?, ?, ?)", edited)

    def session(self, session_id: str) -> Session | None:
        blob = self.one("SELECT summary FROM sessions WHERE id = ?", session_id)
        return _session(blob) if blob else None

    def ids_starting(self, prefix: str, limit: int) -> list[str]:
        query = "SELECT id FROM sessions WHERE id >= ? AND id < ? ORDER BY id LIMIT ?"
        return self.column(query, prefix, prefix + "\U0010ffff", limit)

    def neighbours(self, session_id: str) -> list[str]:
        """The ids that sort next to this one, and so share its longest prefix."""
        before = self.one("SELECT max(id) FROM sessions WHERE id < ?", session_id)
        after = self.one("SELECT min(id) FROM sessions WHERE id > ?", session_id)
        return [other for other in (before, after) if other]

    def children(self, session_id: str) -> list[Session]:
        query = "SELECT summary FROM sessions WHERE parent = ? ORDER BY started, id"
        return [_session(blob) for blob in self.column(query, session_id)]

    def sessions(self, filters: Filters, subagents: bool, limit: int) -> list[Session]:
        """Newest first."""
        conditions: list[tuple[str, object]] = [(f"(? OR {LISTED})", subagents)]
        if filters.agent:
            conditions.append(("agent = ?", filters.agent.lower()))
        if filters.actor:
            conditions.append((BY_ACTOR, filters.actor.casefold()))
        if filters.file:
            conditions.append((f"id IN {EACH}", as_json(self.sessions_that_edited(filters.file))))
        if filters.since:
            conditions.append(("ended >= ?", filters.since.timestamp()))
        if filters.until:
            conditions.append(("started < ?", filters.until.timestamp()))
        where = " AND ".join(condition for condition, _ in conditions)
        query = (
            f"SELECT summary FROM sessions s WHERE {where} ORDER BY started DESC, id DESC LIMIT ?"
        )
        blobs = self.column(query, *(value for _, value in conditions), limit or -1)
        return [_session(blob) for blob in blobs]

    def sessions_that_edited(self, pattern: str) -> list[str]:
        from backstory.model.paths import literal_start, path_matcher

        query = "SELECT DISTINCT path FROM paths WHERE instr(path, ?)"
        paths = filter(path_matcher(pattern), self.column(query, literal_start(pattern)))
        return self.column(
            f"SELECT DISTINCT session FROM edited WHERE path IN {EACH}", as_json(paths)
        )

    def contributors(self) -> list[Contributor]:
        rows = self.db.execute(
            f"""SELECT actor, listed, prompts, thoughts,
                    (SELECT count(*) FROM paths WHERE actor = people.actor), {_LAST_ACTIVE}
                FROM people ORDER BY 3 DESC, 1"""
        )
        return [
            Contributor(actor, sessions, prompts, thoughts, files, _moment(last))
            for actor, sessions, prompts, thoughts, files, last in rows
        ]

    def sessions_by_agent(self) -> dict[str, int]:
        return dict(self.db.execute("SELECT agent, listed FROM agents"))

    def version(self) -> str:
        """Changes with every commit."""
        return f"{self.fact('built')} {self.fact('opstamp')}"

    def owner_stamps(self) -> dict[str, int]:
        """A number for each session and entity that changes with it. The most urgent are last."""
        return self.session_stamps() | dict(self.db.execute("SELECT id, crc FROM knowledge"))

    def session_stamps(self) -> dict[str, int]:
        return dict(self.db.execute("SELECT id, stamp FROM sessions ORDER BY ended"))

    def owner_stamp(self, owner: str) -> int | None:
        query = """SELECT stamp FROM sessions WHERE id = :id
                   UNION ALL SELECT crc FROM knowledge WHERE id = :id"""
        return next((row[0] for row in self.db.execute(query, {"id": owner})), None)

    def groups(self, owners: list[str]) -> dict[str, str]:
        """The session that each stands for: itself, or an entity's first source."""
        query = f"""SELECT id, id FROM sessions WHERE id IN {EACH}
                    UNION ALL SELECT id, ifnull(source, id) FROM knowledge WHERE id IN {EACH}"""
        return dict(self.db.execute(query, [as_json(owners)] * 2))

    def actors(self) -> list[str]:
        return self.column("SELECT actor FROM people ORDER BY 1")

    def last_activity(self) -> datetime | None:
        ended = self.one(f"SELECT max({_LAST_ACTIVE}) FROM people")
        return None if ended is None else _moment(ended)

    def event_count(self) -> int:
        return int(self.one("SELECT count(*) FROM events"))

    def is_sound(self) -> bool:
        return bool(self.one("PRAGMA quick_check") == "ok")
