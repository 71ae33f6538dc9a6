"""Appending new events to a project's store and index. The caller holds the lock."""

from datetime import datetime

import msgspec

from backstory.agents.base import Identity
from backstory.index.catalogue import Entry
from backstory.index.index import damage_detected
from backstory.index.indexer import Indexer, Row
from backstory.model import events as ev
from backstory.model import handoff, history, layout
from backstory.model.errors import IndexDamaged
from backstory.model.events import Event, Header
from backstory.services import upkeep
from backstory.services.project import Project
from backstory.services.taking_back import set_aside
from backstory.services.usage import usage_files
from backstory.store import forgotten, privacy
from backstory.store.repository import Repository
from backstory.system import files

_MARK = ev.REDACTED.encode()
_encode = msgspec.json.Encoder().encode


class Recorder:
    def __init__(self, project: Project, indexer: Indexer) -> None:
        self.project, self.store = project, project.store
        self.indexer, self.catalogue = indexer, indexer.catalogue
        self.forgotten = forgotten.load(self.store)
        self._never_again = privacy.forgotten_by_user(self.store)
        self.forgotten.sessions |= self._never_again
        self.private = privacy.private_sessions(self.store)
        self.repository = Repository(self.store)
        self.written: set[str] = set()
        self._unsecured: set[str] = set()
        self._blobs: dict[str, str | None] = {}
        self._failed = self._must_move = False
        self.sessions: set[str] = set()
        self.events = self.redactions = 0
        self._copying: set[str] = set()
        self.noticed: list[tuple[str, Event]] = []
        """Calls to our own tools and compactions, each with its session."""

    def record(self, agent: str, identity: Identity, events: list[Event]) -> None:
        """Keep the events that no file holds yet."""
        if not events:
            return
        session, entries = self._session(agent, identity)
        entries = [entry for entry in entries if entry.header and not entry.header.via]
        known = next((entry.header for entry in entries if entry.header), None)
        header = known or Header(
            ev.FORMAT, self.project.id, session, agent, "", identity.parent, identity.relation
        )
        header = msgspec.structs.replace(header, writer=self.store.writer)
        noticed = [e for e in events if e.about == "summary" or "backstory" in e.tool]
        self.noticed += [(session, event) for event in noticed]
        continued = _take_handoffs(events)
        if continued and not known and not header.parent:
            header.parent, header.relation = continued, ev.HANDOFF
        if self._is_forgotten(header):
            if session not in self._never_again:
                set_aside.capture(self.project, header, events)
            return
        gone = self.forgotten.events
        # A subagent or a fork goes on with its parent's context, so it starts private too.
        inherits_secrets = (
            any(e.id in gone and e.id not in self.forgotten.replaced for e in events)
            if gone
            else False
        )
        events = [event for event in events if event.id not in gone] if gone else events
        keys = [ev.key_of(event.id) for event in events]
        held = self.catalogue.holders(keys)
        new = [pair for pair in zip(events, keys, strict=True) if pair[1] not in held]
        copies = (
            [
                e
                for e, key in zip(events, keys, strict=True)
                if key in held and held[key][2] != session
            ]
            if held
            else []
        )
        if copies and not identity.relation and (not known or session in self._copying):
            # Nothing else shows that an unmarked copy continues another session.
            self._copying.add(session)
            holder = held[ev.key_of(copies[-1].id)][2]
            header.parent, header.relation = header.parent or holder, ev.FORK
            note = _copy_event(session, holder, copies)
            new.insert(0, (note, ev.key_of(note.id)))
        if header.relation == ev.FORK or inherits_secrets:
            new = [pair for pair in new if pair[0].kind != ev.TITLE]  # It may be the parent's.
        takes_over = any(self._continues_private(e) for e in noticed if ev.key_of(e.id) not in held)
        self._must_move |= takes_over
        hidden_parent = header.parent in self.private or header.parent in self.forgotten.sessions
        if takes_over or (not known and (inherits_secrets or hidden_parent)):
            self.private.add(session)
            privacy.mark(self.store, [session], True)
        if new:
            self._write(header, entries, new)
            self.sessions.add(session)

    def _continues_private(self, call: Event) -> bool:
        prefix = call.args.get("session") if isinstance(call.args, dict) else None
        return bool(prefix and call.tool.endswith("handoff")) and any(
            session.startswith(str(prefix)) for session in self.private
        )

    def record_copy(self, header: Header, events: list[Event], local: bool) -> None:
        """Events of another tool's copy that no file holds. `local` ones are never shared."""
        entries = [
            entry
            for entry in self.catalogue.entries(header.session)
            if entry.header and entry.header.via == header.via
            if layout.is_others(entry.path) == local
        ]
        if header.session in self.private:
            privacy.mark(self.store, [header.session], True)
        self._write(header, entries, [(event, ev.key_of(event.id)) for event in events], local)

    def _write(
        self,
        header: Header,
        entries: list[Entry],
        new: list[tuple[Event, int]],
        local: bool = False,
    ) -> None:
        self.store.begin()
        own = [entry for entry in entries if self.store.is_own(entry.path)]
        entry = max(own, key=_part, default=None)
        chunk: list[bytes] = []
        rows: list[Row] = []
        size = entry.length if entry else 0
        for event, key in new:
            if entry is None or size >= layout.ROLL_AT:
                self._append(entry, chunk, rows)
                entry = self._new_file(header, entry, event.ts, local)
                chunk, rows = [history.header_line(entry.header or header)], []
                size = len(chunk[0])
            line = _encode(event) + b"\n"
            chunk.append(line)
            rows.append((event, key, size, len(line)))
            size += len(line)
        self._append(entry, chunk, rows)

    def _is_forgotten(self, header: Header) -> bool:
        for sessions in (self._never_again, self.forgotten.sessions):
            if header.relation == ev.SUBAGENT and header.parent in sessions:
                sessions.add(header.session)
        return header.session in self.forgotten.sessions

    def _session(self, agent: str, identity: Identity) -> tuple[str, list[Entry]]:
        """The session's id here, and its files.

        The id is the agent's own unless another session has it: some versions of Claude Code
        gave subagents only seven hexadecimal digits.
        """
        entries = self.catalogue.entries(identity.session)
        header = next((e.header for e in entries if e.header and not e.header.via), None)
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

    def _new_file(
        self, header: Header, last: Entry | None, started: datetime, local: bool
    ) -> Entry:
        part = _part(last) + 1 if last else 1
        while True:
            path = layout.history_path(header.session, header.writer, part, started)
            path = layout.OTHERS + path if local else privacy.placed(self.store, path, self.private)
            if not self.catalogue.entry(path):  # A damaged file, or another telling, has the name.
                break
            part += 1
        entry = self.catalogue.new_entry(path)
        entry.header = last.header if last else header
        return entry

    def _append(self, entry: Entry | None, chunk: list[bytes], rows: list[Row]) -> None:
        if entry is None or not rows:
            return
        if files.size_of(self.store.root / entry.path) < entry.length:
            raise IndexDamaged(f"{entry.path} was cut short after it was indexed.")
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
            if not layout.is_local(path):
                self._blobs[path] = self.repository.write_blob(data)
        self._failed = failed

    def commit(self) -> None:
        """Once every file is secured. If one was not, the next command takes over from here."""
        if self.written and not self._failed:
            self.store.flush_folders(self.written)
            with damage_detected():
                self.indexer.commit()
            self.repository.commit(self._blobs | usage_files.refresh(self.project))
            if not self._must_move:  # Then mending finishes, by moving a session's files.
                upkeep.finish(self.project)


def _take_handoffs(events: list[Event]) -> str | None:
    """The session that these continue. The brief is no prompt, and its body is already gone."""
    continued = None
    for event in events:
        if event.kind == ev.PROMPT and (found := handoff.opened(event.text)):
            continued, event.text = continued or found[0], found[1]
            if not event.text:
                event.kind, event.about = ev.NOTE, ev.HANDOFF
                event.text = f"Continues session {found[0]}."
    return continued


def _copy_event(session: str, holder: str, copies: list[Event]) -> Event:
    last = copies[-1]
    id_ = ev.id_from(session, last.id)
    return Event(
        id_, ev.COPY, last.ts, last.actor, about=holder, args=[event.id for event in copies]
    )


def _part(entry: Entry) -> int:
    name = layout.history_name(entry.path)
    return name.part if name else 0
