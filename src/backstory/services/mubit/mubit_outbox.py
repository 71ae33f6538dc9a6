"""What waits to go to a Mubit service: the part of this writer's state that it lacks."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from backstory.model import history, layout
from backstory.model.errors import BadRecord, GitFailed
from backstory.model.events import REDACTED, Event, Header
from backstory.model.forgetting import Forgotten
from backstory.model.knowledge import graph
from backstory.model.knowledge.graph import Graph, Triple, Version
from backstory.model.mubit import mubit_copies, mubit_keys
from backstory.model.mubit import mubit_records as records
from backstory.model.stamps import MAX_STAMP
from backstory.services.project import Project
from backstory.services.sharing import outbox, remote_graph
from backstory.services.sharing.outbox import Amount, Outbox, Preview
from backstory.store.mubit_state import MubitState
from backstory.store.repository import BRANCH, Difference, Repository


class Row(NamedTuple):
    event: Event
    line: bytes
    after: str


class File(NamedTuple):
    change: Difference
    header: Header
    rows: list[Row]


class MubitOutbox:
    """A hub credits whatever it is sent to the token's owner, so others' work never goes there."""

    def __init__(self, project: Project, state: MubitState, forgotten: Forgotten) -> None:
        self.project, self.state, self.forgotten = project, state, forgotten
        self.repository = Repository(project.store)
        self.hub = state.facts.hub
        self.names = {"", project.actor, *state.facts.names}
        self.may_write = not self.hub or self.hub.access == "write"
        self.held_back = 0

    def changed_files(self) -> list[Difference]:
        """This writer's history, and the graph. Notes the commit if there are none."""
        store, head = self.project.store, self.repository.ref(BRANCH)
        settled = self.state.files([BRANCH]).get(BRANCH)
        if settled == head or not self.may_write:
            return []
        try:
            changes = self.repository.differences(settled, head)
        except GitFailed:  # Old local commits get pruned.
            changes = self.repository.differences(None, head)
        graphs = layout.graph_paths(self.project.id)
        ours = [
            change._replace(old=None)
            for change in changes
            if change.path in graphs
            or (store.is_own(change.path) and layout.history_name(change.path))
        ]
        done = self.state.files(change.path for change in ours)
        found = [change for change in ours if change.new not in (None, done.get(change.path))]
        if not found:
            self._settle([Difference(BRANCH, None, head, True)])
        return found

    def listed(self) -> Outbox:
        changes = self.changed_files()
        parts = [change for change in changes if not layout.history_name(change.path)]
        blobs = dict(self.repository.read_blobs(change.new or "" for change in parts))
        graphs, settled = [], []
        for change in parts:
            part = remote_graph.parsed(self.project, blobs.get(change.new or ""))
            held_back = self.held_back
            graphs.append(self._lacking(self.forgotten.graph(part)))
            if graphs[-1] == Graph() and held_back == self.held_back:
                settled.append(change)
        self._settle(settled)
        return Outbox([c for c in changes if layout.history_name(c.path)], graph.merge_all(graphs))

    def waiting(self) -> tuple[Outbox, Preview]:
        waiting, preview = self.listed(), Preview(forget_records=len(self.records_due()))
        changes, waiting.files = waiting.files, []
        settled: list[Difference] = []

        def amounts() -> Iterator[tuple[str, str, Amount]]:
            for files in self.by_session(changes):
                new = [b"".join(row.line for row in self.due(file)) for file in files]
                if not any(new) and not self.summary_due(files):
                    settled.extend(file.change for file in files)
                    continue
                for file, lines in zip(files, new, strict=True):
                    waiting.files.append(file.change)
                    yield file.change.path, file.header.session, outbox.amount(lines)

        outbox.describe_files(self.project, preview, amounts())
        outbox.describe_knowledge(preview, waiting.graph)
        self._settle(settled)
        return waiting, preview

    def records_due(self) -> list[str]:
        ids = {records.forgetting_id(layout.name_of(path)): path for path in self.forgotten.names}
        held = self.state.held(ids) if self.may_write else ids
        return [path for id_, path in ids.items() if id_ not in held]

    def by_session(self, changes: Iterable[Difference]) -> Iterator[list[File]]:
        """Each session's files in order, with the rows that may leave."""

        def name(change: Difference) -> tuple[str, int]:
            found = layout.history_name(change.path)
            return (found.escaped_session, found.part) if found else ("", 0)

        by_blob = {change.new or "": change for change in sorted(changes, key=name)}
        blobs = self.repository.read_blobs(by_blob)
        files = filter(None, (self.opened(by_blob[blob], data or b"") for blob, data in blobs))
        return (list(group) for _, group in groupby(files, lambda file: name(file.change)[0]))

    def opened(self, change: Difference, data: bytes) -> File | None:
        data = self.forgotten.history(data)
        try:
            header = history.read_header(change.path, data, self.project.id)[0]
        except BadRecord:
            return None
        # Another tool's copy can be of anyone's work, and so can the usage that came with it.
        doubtful = self.hub and (header.via or layout.is_ledger(change.path))
        rows: list[Row] = []
        for event, line in history.events_in(data):
            if doubtful and event.actor not in self.names:
                self.held_back += 1
            else:
                rows.append(Row(event, line, rows[-1].event.id if rows else ""))
        return File(change, header, rows)

    def due(self, file: File) -> list[Row]:
        """Activity that is still to be appended is found by the session's summary being due."""
        ids = [records.line_id(file.change.path, row.event.id) for row in file.rows]
        held = self.state.held(ids)
        return [row for row, id_ in zip(file.rows, ids, strict=True) if id_ not in held]

    def summary_due(self, files: list[File]) -> str | None:
        """Its id. It goes last, so a session whose summary is there is whole."""
        last = files[-1]
        if layout.is_ledger(last.change.path) or not last.rows:
            return None
        id_ = mubit_copies.summary_id(row.event for row in last.rows)
        return None if self.state.held([id_]) else id_

    def _lacking(self, whole: Graph) -> Graph:
        ids = {records.knowledge_id(*slot): slot for slot in records.slots(whole)}
        held = self.state.held(ids)
        lacking = [slot for id_, slot in ids.items() if id_ not in held]
        if self.hub:
            ours = [slot for slot in lacking if self._is_ours(*slot)]
            lacking, self.held_back = ours, self.held_back + len(lacking) - len(ours)
        return records.graph_of(lacking)

    def _is_ours(self, key: str | Triple, version: Version) -> bool:
        """Or is a teammate's whose words the hub has, and so will leave under their name."""
        actor = graph.opened(version)[2].get("actor") or ""
        if str(actor) in self.names:
            return True
        entities = graph.live_entities(records.graph_of([(key, version)]))
        return any(self.state.held([mubit_keys.words(it)]) or self._is_due(it) for it in entities)

    def _is_due(self, entity: graph.Entity) -> bool:
        """As a scrub left it, and in place of a version of its author's that the hub had."""
        is_scrubbed = REDACTED in entity.text and entity.updated <= self._scrubbed_at.get(
            entity.id, -1
        )
        return is_scrubbed and bool(self.state.held([mubit_keys.authorship(entity)]))

    @cached_property
    def _scrubbed_at(self) -> dict[str, int]:
        """The latest stamp that a scrub can have given each entity. Any, until the hub is told."""
        stamps: dict[str, int] = {}
        due = self.records_due()
        for path, record in self.forgotten.records.items():
            at = MAX_STAMP if path in due else math.ceil(record.at.timestamp() * 1000)
            for id_, cutoff in record.entities.items():
                stamps[id_] = max(at, cutoff + 1, stamps.get(id_, 0))
        return stamps

    def _settle(self, changes: list[Difference]) -> None:
        if changes:
            self.state.settle((change.path, change.new) for change in changes)
