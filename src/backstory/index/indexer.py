"""Keeping the index equal to the files, however and in whatever order they changed."""

import heapq
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from zlib import crc32

import tantivy

from backstory.index import provenance, relations, retellings, text
from backstory.index.catalogue import Entry
from backstory.index.index import Index
from backstory.model import events as ev
from backstory.model import history, layout, retelling
from backstory.model.errors import BadRecord
from backstory.model.events import Event, Header
from backstory.model.knowledge import graph
from backstory.model.knowledge.graph import Graph
from backstory.model.redaction.sanitise import capped
from backstory.model.usage import calls
from backstory.system import files
from backstory.system.files import Stamp

# Less makes many small segments, whose merging then adds a seventh to a large import.
_HEAP = 90_000_000
_MAX_TEXT = 2_000_000

Row = tuple[Event, int, int, int]
"""An event with its key, its offset and its length."""


class Indexer:
    """One transaction. When files repeat an event, the one whose path sorts first holds it.

    A turn that a fuller telling holds is known by its ids, but neither searched nor counted.
    """

    def __init__(self, index: Index, root: Path, project: str) -> None:
        self.index, self.catalogue = index, index.catalogue
        self.root, self.project = root, project
        self.changed_sessions: set[str] = set()
        self._writer: tantivy.IndexWriter | None = None
        self._uncovered: set[tuple[str, str]] = set()
        self._settled: dict[tuple[str, str], retelling.Switches] = {}

    @property
    def writer(self) -> tantivy.IndexWriter:
        if self._writer is None:
            threads = 1 if (os.cpu_count() or 1) <= 2 else 2
            self._writer = self.index.fulltext.writer(_HEAP, threads)
        return self._writer

    def appended(self, entry: Entry, data: bytes, rows: Sequence[Row]) -> None:
        """Take in bytes just written to a file, whose events are known to be new."""
        entry.length, entry.crc = entry.length + len(data), crc32(data, entry.crc)
        self._add(entry, rows)
        self._save(entry)

    def catch_up(self, paths: Iterable[str], progress: Callable[[int], None] | None = None) -> None:
        """Look again at files that may have appeared, changed or gone."""
        queue = sorted(set(paths))
        gone = [path for path in queue if not (self.root / path).exists()]
        for path in self._remove(gone):
            heapq.heappush(queue, path)
        while queue:
            for path in self._read(heapq.heappop(queue), progress):
                heapq.heappush(queue, path)

    def set_knowledge(self, part: Graph, is_whole: bool = True) -> None:
        """A part must have every slot that a change affected, and the ends of its relations."""
        if is_whole:
            self.catalogue.keep_overruled(part.entities)
        self._set_entities(part, is_whole)
        relations.replace(self.catalogue, part, is_whole)
        repeats = graph.repeats(part)
        self.catalogue.follow_overruled(
            {a: b for a, b in repeats.items() if a not in part.entities}
        )

    def _set_entities(self, part: Graph, is_whole: bool) -> None:
        known = self.catalogue.knowledge_crcs(None if is_whole else part.entities)
        live = {id_: crc32(v.json) for id_, v in part.entities.items() if not v.deleted}
        self.catalogue.set_overruled(list(part.entities.keys() - live.keys()), True)
        for id_, (key, crc) in known.items():
            if live.get(id_) != crc:
                self.catalogue.remove_entity(key)
                self.writer.delete_documents_by_term(text.TAGS, text.tag("entity", key))
        for id_, crc in live.items():
            if known.get(id_, (0, None))[1] != crc and (entity := graph.entity(part, id_)):
                key = ev.key_of(ev.id_from(id_))
                self.catalogue.put_entity(key, crc, entity)
                self.catalogue.set_overruled(
                    [id_], entity.is_retired or bool(entity.details.get("corrected"))
                )
                if entity.is_retired:
                    continue
                labels = [
                    ("entity", key),
                    ("kind", ev.KNOWLEDGE),
                    ("actor", entity.actor.casefold()),
                ]
                labels += [("session", source) for source in entity.sources]
                tags = " ".join(text.tag(*label) for label in labels)
                self.writer.add_document(
                    text.document(
                        text.PROSE, text.prepared(entity.text), tags, key, entity.written // 1000
                    )
                )

    def _settle_copies(self) -> None:
        """Index again each copy whose turns a fuller telling has come to hold, or ceased to."""
        catalogue = self.catalogue
        near = self._uncovered | retellings.copies_near(catalogue, self.changed_sessions)
        stale = []
        for session in self.changed_sessions | {session for session, _ in near}:
            for entry in catalogue.entries(session):
                if entry.header and entry.left_out is not None:
                    copy = session, entry.header.via
                    self._settled[copy] = self._left_out(*copy)
                    stale += [entry.path] if entry.left_out != self._settled[copy] else []
        self.catch_up(self._remove(stale))
        self._uncovered, self._settled = set(), {}

    def _left_out(self, session: str, via: str) -> retelling.Switches:
        if (settled := self._settled.get((session, via))) is not None:
            return settled
        return retellings.left_out(self.catalogue, session, via)

    def commit(self) -> None:
        if self.changed_sessions:
            if self.catalogue.fact("copies"):
                self._settle_copies()
            self.catalogue.set_fact("sessions", os.urandom(8).hex())
            self.catalogue.resummarise(self.changed_sessions)
        if self._writer:
            self.catalogue.set_fact("opstamp", self._writer.commit())
        self.catalogue.db.commit()
        self.close()

    def close(self) -> None:
        """Drop whatever is not committed."""
        writer, self._writer = self._writer, None
        self.catalogue.db.rollback()
        if writer:
            # Merging is only tidying, and its failure must not hide the one that brought us here.
            with suppress(ValueError):
                writer.wait_merging_threads()
            self.index.fulltext.reload()

    def _read(self, path: str, progress: Callable[[int], None] | None) -> list[str]:
        """Index what is new in one file. Returns the files that must be read again."""
        stamp = files.stamp_of(self.root / path)
        if stamp is None:
            return []
        data = files.read(self.root / path)
        entry = self.catalogue.entry(path)
        if entry and (not entry.header or crc32(memoryview(data)[: entry.length]) != entry.crc):
            return self._remove([path])
        entry = entry or self.catalogue.new_entry(path)
        start = entry.length
        if progress:
            progress(len(data) - start)
        if not entry.header:
            try:
                entry.header, start = history.read_header(path, data, self.project)
            except BadRecord as problem:
                entry.problem = problem.message
                self.catalogue.save_entry(entry, stamp)
                return []
        rows: dict[int, Row] = {}
        is_ledger, listed = layout.is_ledger(path), []
        for offset, line in history.whole_lines(data, start):
            if is_ledger and (call := calls.parse(line)):
                listed.append(call)
            elif not is_ledger and (event := ev.parse_event(line)):
                key = ev.key_of(event.id)
                rows.setdefault(key, (event, key, offset, len(line)))
            elif line.strip():
                entry.damaged_lines += 1
                entry.problem = f"damaged lines skipped: {entry.damaged_lines}"
        self.catalogue.calls.add(entry.id, listed)
        holders = self.catalogue.holders(list(rows))
        again = self._remove({other for _, other, _ in holders.values() if other > path})
        for key, (holder, other, _) in holders.items():
            if other <= path:
                del rows[key]
                if other != path:
                    self.catalogue.note_repeat(holder, entry.id)
        entry.length = data.rfind(b"\n") + 1
        entry.crc = crc32(memoryview(data)[: entry.length])
        self._add(entry, list(rows.values()))
        self._save(entry, stamp)
        return again

    def _remove(self, paths: Iterable[str]) -> list[str]:
        """Take files out, with those whose repeats they hid. Returns all of them."""
        removed: list[str] = []
        while entries := list(filter(None, map(self.catalogue.entry, set(paths)))):
            for entry in entries:
                removed.append(entry.path)
                self.writer.delete_documents_by_term(text.TAGS, text.tag("file", entry.id))
                if entry.header:
                    self.changed_sessions.add(entry.header.session)
            sessions = {entry.header.session for entry in entries if entry.header}
            self._uncovered |= retellings.copies_near(self.catalogue, sessions)
            paths = self.catalogue.remove_files([entry.id for entry in entries])
        return removed

    def _save(self, entry: Entry, stamp: Stamp | None = None) -> None:
        self.catalogue.save_entry(entry, stamp or files.stamp_of(self.root / entry.path) or (0, 0))
        if entry.header and not layout.is_ledger(entry.path):
            self.changed_sessions.add(entry.header.session)

    def _add(self, entry: Entry, rows: Sequence[Row]) -> None:
        assert entry.header
        if not rows:
            return
        self.catalogue.add_events(entry.id, [row[1:] for row in rows])
        retellings.add(self.catalogue, entry.id, entry.header, (row[0] for row in rows))
        if entry.header.via:
            if entry.left_out is None:
                self.catalogue.set_fact("copies", True)
                entry.left_out = self._left_out(entry.header.session, entry.header.via)
            rows = [row for row in rows if not retelling.is_left_out(row[0], entry.left_out)]
        events = [row[0] for row in rows]
        entry.tally.add(events)
        self.catalogue.calls.add(entry.id, calls.in_events(entry.header, events))
        provenance.add(self.catalogue, entry.id, entry.header.session, rows)
        tags: dict[tuple[str, str, str], str] = {}
        add = self.writer.add_document
        for event, key, _, _ in rows:
            if event.kind == ev.PROMPT:
                entry.last_prompt = key
            if event.kind not in ev.SEARCHABLE or not (body := event.searchable_text()):
                continue
            labels = event.kind, event.actor, event.branch
            if labels not in tags:
                tags[labels] = _tags(entry.id, entry.header, *labels)
            document = text.document(
                text.field_of(event.kind),
                text.prepared(capped(body, _MAX_TEXT)),
                tags[labels],
                key,
                int(event.ts.timestamp()),
            )
            if event.kind in (ev.PROMPT, ev.ANSWER) and entry.last_prompt is not None:
                document.add_integer(text.TURN, entry.last_prompt)
            add(document)


def _tags(file: int, header: Header, kind: str, actor: str, branch: str) -> str:
    values = {"file": file, "session": header.session, "agent": header.agent, "kind": kind}
    values |= {"actor": actor.casefold(), "branch": branch}
    return " ".join(text.tag(name, value) for name, value in values.items())
