"""Appending new events to a project's store and index. The caller holds the lock."""

from datetime import datetime

import msgspec

from backstory.agents.base import Identity
from backstory.index.catalogue import Entry
from backstory.index.index import damage_detected
from backstory.index.indexer import Indexer, Row
from backstory.model import events as ev
from backstory.model import history, layout
from backstory.model.events import Event, Header
from backstory.model.redact import MARK
from backstory.services import upkeep
from backstory.services.project import Project
from backstory.store import forgotten, privacy
from backstory.store.repository import Repository

_MARK = MARK.encode()
_encode = msgspec.json.Encoder().encode


class Recorder:
    def __init__(self, project: Project, indexer: Indexer) -> None:
        self.project, self.store = project, project.store
        self.indexer, self.catalogue = indexer, indexer.catalogue
        self.forgotten = forgotten.load(self.store)
        self.private = privacy.private_sessions(self.store)
        self.repository = Repository(self.store)
        self.written: set[str] = set()
        self._unsecured: set[str] = set()
        self._blobs: dict[str, str | None] = {}
        self._failed = False
        self.sessions: set[str] = set()
        self.events = self.redactions = 0
        self._copied_from: dict[str, str] = {}

    def record(self, agent: str, identity: Identity, events: list[Event]) -> None:
        """Keep the events that no file holds yet."""
        if self._is_forgotten(identity):
            return
        if gone := self.forgotten.events:
            events = [event for event in events if event.id not in gone]
        keys = [ev.key_of(event.id) for event in events]
        held = self.catalogue.holders(keys)
        session, entries = self._session(agent, identity)
        if held and not entries:
            # Nothing else shows that an unmarked copy continues another session.
            owner = held[next(key for key in reversed(keys) if key in held)][2]
            self._copied_from[session] = owner
        new = [pair for pair in zip(events, keys, strict=True) if pair[1] not in held]
        if not new or session in self.forgotten.sessions:
            return
        self.store.begin()
        parent = identity.parent or self._copied_from.get(session)
        if parent in self.private and not entries:
            # A subagent or a fork goes on with its parent's context, so it starts private too.
            self.private.add(session)
            privacy.mark(self.store, [session], True)
        relation = identity.relation or (ev.FORK if parent else None)
        header = Header(
            ev.FORMAT, self.project.id, session, agent, self.store.writer, parent, relation
        )
        own = [entry for entry in entries if self.store.is_own(entry.path)]
        entry = max(own, key=_part, default=None)
        chunk: list[bytes] = []
        rows: list[Row] = []
        size = entry.length if entry else 0
        for event, key in new:
            if entry is None or size >= layout.ROLL_AT:
                self._append(entry, chunk, rows)
                entry = self._new_file(header, entry, event.ts)
                chunk, rows = [history.header_line(entry.header or header)], []
                size = len(chunk[0])
            line = _encode(event) + b"\n"
            chunk.append(line)
            rows.append((event, key, size, len(line)))
            size += len(line)
        self._append(entry, chunk, rows)
        self.sessions.add(session)

    def _is_forgotten(self, identity: Identity) -> bool:
        sessions = self.forgotten.sessions
        if identity.relation == ev.SUBAGENT and identity.parent in sessions:
            sessions.add(identity.session)
        return identity.session in sessions

    def _session(self, agent: str, identity: Identity) -> tuple[str, list[Entry]]:
        """The session's id here, and its files.

        The id is the agent's own unless another session has it: some versions of Claude Code
        gave subagents only seven hexadecimal digits.
        """
        entries = self.catalogue.entries(identity.session)
        header = entries[0].header if entries else None
        if header and header.agent != agent:
            session = f"{identity.session}-{agent}"
        elif (
            header
            and identity.relation == ev.SUBAGENT
            and identity.parent
            and header.parent not in (None, identity.parent)
        ):
            session = f"{identity.session}-{identity.parent[:8]}"
        else:
            return identity.session, entries
        return session, self.catalogue.entries(session)

    def _new_file(self, header: Header, last: Entry | None, started: datetime) -> Entry:
        part = _part(last) + 1 if last else 1
        while True:
            path = layout.history_path(header.session, header.writer, part, started)
            path = privacy.placed(self.store, path, self.private)
            if not self.catalogue.entry(path):  # A damaged file keeps its name.
                break
            part += 1
        entry = self.catalogue.new_entry(path)
        entry.header = last.header if last else header
        return entry

    def _append(self, entry: Entry | None, chunk: list[bytes], rows: list[Row]) -> None:
        if entry is None or not rows:
            return
        data = b"".join(chunk)
        self.store.append(entry.path, entry.length, data)
        self.indexer.appended(entry, data, rows)
        self.written.add(entry.path)
        self._unsecured.add(entry.path)
        self.events += len(rows)
        self.redactions += data.count(_MARK)

    def take_unsecured(self) -> set[str]:
        paths, self._unsecured = self._unsecured, set()
        return paths

    def secure(self, paths: set[str]) -> None:
        """Make these files durable and store them in git. May run beside `record`."""
        failed, self._failed = self._failed, True
        for path in paths:
            data = self.store.secure(path)
            if not path.startswith(layout.PRIVATE):
                self._blobs[path] = self.repository.write_blob(data)
        self._failed = failed

    def commit(self) -> None:
        """Once every file is secured. If one was not, the next command takes over from here."""
        if self.written and not self._failed:
            self.store.flush_folders(self.written)
            with damage_detected():
                self.indexer.commit()
            self.repository.commit(self._blobs)
            upkeep.finish(self.project)


def _part(entry: Entry) -> int:
    name = layout.history_name(entry.path)
    return name.part if name else 0
