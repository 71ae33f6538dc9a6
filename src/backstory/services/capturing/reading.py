"""From a transcript's bytes to one repository's redacted events."""

import posixpath
from collections.abc import Iterator
from typing import IO
from zlib import crc32

import msgspec
from msgspec import Struct

from backstory.agents import transcripts
from backstory.agents.base import Identity
from backstory.agents.registry import AGENTS
from backstory.agents.transcripts import Source
from backstory.config import redaction
from backstory.config.places import Owner, Places, absolute
from backstory.model import events as ev
from backstory.model import loose_json
from backstory.model.errors import BadRecord
from backstory.model.events import Event
from backstory.model.redaction.sanitise import sanitise
from backstory.store.cursors import Position

BATCH_BYTES = 2**20
_TAIL = 256
_FILE_ARGUMENTS = {"file_path", "notebook_path", "absolute_path", "filePath"}
_PATH_ARGUMENTS = {"path", "workdir", "dir_path", *_FILE_ARGUMENTS}
_DAMAGED = (*ev.UNREADABLE, TypeError, AttributeError, OverflowError)


class Rules(Struct, frozen=True):
    actor: str
    patterns: tuple[str, ...]
    output_limit: int
    take_all: bool
    """Keep even what happened in another repository, because the person named this file."""


class Reading:
    """One pass over a transcript."""

    def __init__(
        self,
        source: Source,
        identity: Identity,
        places: Places,
        rules: Rules,
        at_home: bool,
        position: Position | None,
    ) -> None:
        self.source, self.identity, self.places, self.rules = source, identity, places, rules
        self.at_home = at_home
        """Whether the session began in this repository. If not, only its work here is kept."""
        if not position or identity.document or position.session != identity.session:
            position = Position(session=identity.session)
        self.resume_at = position
        """The end of the last pass that left no call without its result."""
        self.reached = position
        self.reader = AGENTS[source.agent](identity)
        self.problem = ""
        self.outside: set[str] = set()
        """Folders that the session worked in, and that are not ours."""
        self._last_prompt: Event | None = None

    def batches(self) -> Iterator[list[tuple[Identity, list[Event]]]]:
        """Events by session, from about `BATCH_BYTES` of the transcript at a time."""
        try:
            position = self.reached = self._start()
            for _ in self._feed_archived(position) if self.source.archive else self._feed(position):
                yield self._take_events()
        except (OSError, BadRecord) as error:
            self.problem = transcripts.cause(error)
        settled = self.reader.settled
        if not (self.problem and self.source.archive):  # Its last message may lack parts.
            try:
                self.reader.flush()
            except BadRecord as error:
                self.problem = error.message
        yield self._take_events()
        if settled and not self._last_prompt and not self.problem:
            state = msgspec.json.encode(self.reader.state)
            self.resume_at = msgspec.structs.replace(
                self.reached, state=state, own_jobs=tuple(self.reader.own_jobs)
            )

    def _start(self) -> Position:
        if self._tail_crc(self.resume_at.offset) != self.resume_at.tail_crc:
            self.resume_at = Position(session=self.identity.session)  # It was rewritten.
        self.reader = AGENTS[self.source.agent](self.identity, self.resume_at.state)
        self.reader.own_jobs = list(self.resume_at.own_jobs)
        return msgspec.structs.replace(self.resume_at)

    def _tail_crc(self, offset: int) -> int:
        if not (length := min(offset, _TAIL)):
            return 0
        with transcripts.opened(self.source.path, offset - length) as file:
            return crc32(file.read(length))

    def _feed(self, position: Position) -> Iterator[None]:
        """Pauses after each batch but the last."""
        with transcripts.opened(self.source.path, position.offset) as file:
            while not self._feed_batch(file, position):
                yield
        position.tail_crc = self._tail_crc(position.offset)

    def _feed_archived(self, position: Position) -> Iterator[None]:
        """Records have no fixed place in an archive: the reader's state says where to go on."""
        position.damaged = size = 0
        for record in transcripts.archived_records(self.source, position.state):
            try:
                self.reader.feed(record)
            except _DAMAGED:
                position.damaged += not self._understood(record)
            if (size := size + len(record)) >= BATCH_BYTES:
                size = 0
                yield

    def _feed_batch(self, file: IO[bytes], position: Position) -> bool:
        """Read about `BATCH_BYTES`. Returns whether that reached the end."""
        if self.identity.document:
            content = file.read(transcripts.MAX_RECORD)
            position.offset = len(content)
            # A command that prints a document may announce it first.
            if not self._understood(content[content.find(b"{") :]):
                raise BadRecord("is not valid JSON")
            return True
        feed, stop = self.reader.feed, position.offset + BATCH_BYTES
        for line, length in transcripts.lines(file):
            try:
                feed(line or b"")
            except _DAMAGED:
                if line is None or not (line.isspace() or self._understood(line)):
                    if line and not line.endswith(b"\n"):
                        return True  # Still being written.
                    position.damaged += 1
                    position.first_damaged = position.first_damaged or position.line + 1
            position.offset += length
            position.line += line is None or line.endswith(b"\n")
            if position.offset >= stop:
                return False
        return True

    def _understood(self, record: bytes) -> bool:
        try:
            # A crash can leave zeros before a record.
            self.reader.feed(loose_json.repaired(record.lstrip(b"\0")))
        except _DAMAGED:
            return False
        return True

    def _take_events(self) -> list[tuple[Identity, list[Event]]]:
        reader, rules, own = self.reader, self.rules, self.identity.session
        groups = [*reader.copies, (own, reader.events), *reader.subagents.items()]
        identities = {
            session: Identity(session, parent=own, relation=ev.SUBAGENT)
            for session in reader.subagents
        } | {own: self.identity}
        reader.copies, reader.events, reader.subagents = [], [], {}
        by_session: dict[str, dict[str, Event]] = {}
        for session, events in groups:
            latest = by_session.setdefault(session, {})
            for event in events:
                if not event.tokens:
                    latest[event.id] = event
                elif (old := latest.get(event.response)) is None or _total(event) > _total(old):
                    latest[event.response] = event
        redactor = redaction.redactor(rules.patterns)
        taken = {
            session: self._ours(list(events.values())) for session, events in by_session.items()
        }
        for events in taken.values():
            self.reached.events += len(events)
            for event in events:
                event.actor = rules.actor
                sanitise(event, redactor, rules.output_limit)
        return [(identities.get(s) or Identity(s), events) for s, events in taken.items()]

    def _ours(self, events: list[Event]) -> list[Event]:
        """The events that belong to this repository, with paths made relative to it."""
        places, kept = self.places, []
        recorded_cwd: str | None = None
        for event in events:
            if event.cwd != recorded_cwd:
                recorded_cwd = event.cwd
                cwd = absolute(recorded_cwd or self.identity.cwd)
                cwd_owner, inside = places.folder(cwd)
            owner, folder, event.cwd = cwd_owner, cwd, ""
            if event.kind == ev.EDIT:
                full = absolute(event.path, cwd)
                owner, event.path = places.file(full)
                folder = posixpath.dirname(full)
                event.old_path = event.old_path and places.file(absolute(event.old_path, cwd))[1]
            elif event.kind == ev.CALL:
                event.cwd = inside
                shorten_paths(event.args, places)
            if owner is not Owner.OURS:
                self.outside.add(folder)
            if (
                owner is Owner.OURS
                or self.rules.take_all
                or (self.at_home and owner is Owner.NOBODY)
            ):
                # An edit made from outside still needs the prompt that caused it.
                if self._last_prompt and event.kind == ev.EDIT:
                    kept.append(self._last_prompt)
                if event.kind in (ev.EDIT, ev.PROMPT):
                    self._last_prompt = None
                kept.append(event)
            elif event.kind == ev.PROMPT:
                self._last_prompt = event
        return kept


def shorten_paths(args: object, places: Places) -> None:
    if not isinstance(args, dict):
        return
    for name, value in args.items():
        if name in _PATH_ARGUMENTS and isinstance(value, str) and value.startswith("/"):
            locate = places.file if name in _FILE_ARGUMENTS else places.folder
            owner, inside = locate(absolute(value))
            if owner is Owner.OURS:
                args[name] = inside or "."


def _total(event: Event) -> int:
    return event.tokens.total if event.tokens else 0
