"""OpenCode's two stores, a database and the files that came before it, as one stream of records.

A session's records are its header, then each message followed by its parts.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from backstory.model.errors import BadRecord
from backstory.system import files

_SESSION_FILE = r"/session/[^/]+/(ses_[^/]+)\.json$"
_LATEST = "FROM message WHERE session_id = s.id ORDER BY time_created DESC, id DESC LIMIT 1"
# A session's own time stands still while its answer is written. Recent versions count every
# change in `event_sequence`; before that, the last message and its parts have to tell.
_PARTS_CHANGED = f"(SELECT max(time_updated) FROM part WHERE message_id = (SELECT id {_LATEST}))"
_CHANGES = "(SELECT seq FROM event_sequence WHERE aggregate_id = s.id)"
# A session held only in this table is listed, so that the user hears that it was not read.
_OTHER_MESSAGES = "(SELECT 0 FROM session_message WHERE session_id = s.id AND type = 'user')"
_FAMILY = """WHERE s.id IN (WITH RECURSIVE family(id) AS (
    SELECT ? UNION SELECT session.id FROM session JOIN family ON parent_id = family.id
) SELECT id FROM family)"""
_HEADER = """SELECT json_object('messages', json_array(), 'info', json_object(
    'id', id, 'parentID', parent_id, 'directory', directory, 'title', title,
    'time', json_object('created', time_created))) FROM session WHERE id = ?"""
_MESSAGES = """SELECT id, CAST(data AS BLOB) FROM message
    WHERE session_id = ? AND time_created >= ? ORDER BY time_created, id"""
_PARTS = "SELECT CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id"


def folder(env: Mapping[str, str], home: Path) -> Path:
    return Path(env.get("XDG_DATA_HOME") or home / ".local/share", "opencode")


def databases(env: Mapping[str, str], home: Path) -> list[Path]:
    """Each release channel has its own."""
    data = folder(env, home)
    chosen = [data / name] if (name := env.get("OPENCODE_DB")) else []
    return sorted({*data.glob("opencode*.db"), *filter(Path.is_file, chosen)})


def is_store(path: str) -> bool:
    if path.endswith((".json", ".jsonl")):
        return bool(re.search(_SESSION_FILE, path))
    if path.endswith(".db") or not os.access(path, os.R_OK):
        return path.endswith(".db")
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def sessions(path: str, family: str) -> list[tuple[str, files.Stamp]]:
    if named := re.search(_SESSION_FILE, path):
        return _file_session(path, path[: named.start()], named[1])
    from backstory.agents.database import snapshot

    with snapshot(path) as db:
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        if not tables >= {"session", "message", "part"}:
            raise BadRecord("is not a database of a kind that Backstory can read")
        changes = _CHANGES if "event_sequence" in tables else "NULL"
        other = _OTHER_MESSAGES if "session_message" in tables else "NULL"
        query = f"""SELECT id, coalesce({changes}, {_PARTS_CHANGED} % 65536, 0) + 1,
            max(time_updated, coalesce((SELECT time_updated {_LATEST}), {other})) * 1000000
            FROM session s {_FAMILY if family else ""}"""
        rows = db.execute(query, [family] if family else []).fetchall()
    # A session with no message has no time.
    return [(session, (count, time)) for session, count, time in rows if isinstance(time, int)]


def records(path: str, session: str, since: int) -> Iterator[bytes]:
    """May leave out the messages created before `since`."""
    if named := re.search(_SESSION_FILE, path):
        yield from _file_records(Path(path), Path(path[: named.start()]), session)
        return
    from backstory.agents.database import snapshot

    with snapshot(path) as db:
        for (header,) in db.execute(_HEADER, [session]):
            yield header.encode()
        for message, data in db.execute(_MESSAGES, [session, since]):
            yield _record(message, b"message", data)
            for (part,) in db.execute(_PARTS, [message]):
                yield _record(message, b"part", part)


def _record(message: str, kind: bytes, data: bytes) -> bytes:
    return b'{"id":%b,"%b":%b}' % (msgspec.json.encode(message), kind, data or b"")


def _file_session(path: str, storage: str, session: str) -> list[tuple[str, files.Stamp]]:
    messages = f"{storage}/message/{session}"
    stamps = [files.stamp_of(path), files.stamp_of(messages)]
    if not all(stamps):
        return []
    if not os.path.exists(f"{storage}/../opencode.db"):  # The files are still being written.
        stamps.append(files.stamp_of(f"{messages}/{max(os.listdir(messages), default='')}"))
    sizes, times = zip(*filter(None, stamps), strict=True)
    return [(session, (sum(sizes), max(times)))]


def _file_records(path: Path, storage: Path, session: str) -> Iterator[bytes]:
    yield b'{"messages":[],"info":%b}' % path.read_bytes()
    for message in sorted((storage / "message" / session).glob("*.json")):
        yield _record(message.stem, b"message", message.read_bytes())
        for part in sorted((storage / "part" / message.stem).glob("*.json")):
            yield _record(message.stem, b"part", part.read_bytes())
