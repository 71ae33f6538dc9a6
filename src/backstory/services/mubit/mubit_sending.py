"""Sending what a person approved to a Mubit service. Needs the lock.

Each item is noted as soon as the service has stored it, so a push that stops loses nothing.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import msgspec

from backstory.model import events as ev
from backstory.model import history, layout
from backstory.model.errors import RemoteFailed
from backstory.model.events import Event
from backstory.model.forgetting import Forgotten
from backstory.model.knowledge.graph import Graph
from backstory.model.mubit import codaph, mubit_activity, mubit_copies, mubit_keys
from backstory.model.mubit import mubit_records as records
from backstory.model.mubit import mubit_wire as wire
from backstory.model.mubit.mubit_records import Metadata
from backstory.model.mubit.mubit_wire import Item, Run
from backstory.model.redaction.sanitise import capped
from backstory.model.stamps import read_stamp
from backstory.remotes import mubit_delivery as delivery
from backstory.remotes.mubit_client import NO_ROUTE, Client, Refused
from backstory.services.mubit.mubit_outbox import File, MubitOutbox, Row
from backstory.services.progress import Progress
from backstory.services.sharing import pushing
from backstory.services.sharing.outbox import Outbox
from backstory.store.repository import Difference

_GROUP = 2000
_APPENDING = 4
_ENVELOPE_BYTES = 32 * 2**10


class Outgoing(NamedTuple):
    run: Run
    id: str
    metadata: Metadata


def card(box: MubitOutbox) -> tuple[str, Metadata]:
    return records.of_card(box.project.store.writer, pushing.card(box.project, box.forgotten))


def has_news_of_forgetting(box: MubitOutbox) -> bool:
    return bool(box.forgotten and (box.state.stale() or not box.state.held([card(box)[0]])))


class Sending:
    def __init__(self, box: MubitOutbox, client: Client, by_session: bool) -> None:
        self.box, self.client, self.by_session = box, client, by_session
        self.project, self.state, self.hub = box.project, box.state, box.hub
        self.forgotten: Forgotten = box.forgotten
        self.limits = self.hub.limits if self.hub else wire.Limits()
        self.main = Run(wire.MAIN, self.project.id)
        self.stored = 0
        self.failures: dict[str, str] = {}

    def send(self, approved: Outbox, progress: Progress) -> int:
        """Forget records and this writer's card go along with anything. Returns what was stored."""
        pushing.check_still_shared(self.project, approved)
        leaving = self.forgotten.graph(approved.graph)
        if self.hub:  # It leaves a scrubbed note its author's only while it has the old words.
            scrubbed = leaving.entities.keys() & self.forgotten.entities.keys()
            self._send_knowledge(Graph({id_: leaving.entities[id_] for id_ in scrubbed}))
        self._tell_of_forgetting()
        if len(approved.files) > 1:
            progress.start("Pushing", len(approved.files))
        unread, group, size = set(approved.files), [], 0
        for files in self.box.by_session(approved.files):
            group.append(files)
            unread.difference_update(file.change for file in files)
            if (size := size + sum(len(file.rows) for file in files)) >= _GROUP:
                self._send_sessions(group, progress)
                group, size = [], 0
        self._send_sessions(group, progress)
        self._send_knowledge(leaving)
        if self.failures:
            raise RemoteFailed(
                f"{self.client.endpoint} did not store {len(self.failures):,} of the items: "
                f"{next(iter(self.failures.values()))}",
                hint="The rest went. `backstory push` offers these again.",
            )
        self._deliver([Outgoing(self.main, *card(self.box))])
        if unread:
            raise pushing.changed()
        self.box.changed_files()  # So that the next push looks only at what changes after this.
        return self.stored

    def _tell_of_forgetting(self) -> None:
        for path in self.box.records_due():
            name, record = layout.name_of(path), self.forgotten.records[path]
            if self.hub:
                request = wire.ForgetRequest(self.project.id, record, name)
                self.client.call(wire.FORGET, request, wire.ForgetReply)
                self.state.hold([records.forgetting_id(name)])
                self.stored += 1
            else:
                self._deliver([Outgoing(self.main, *records.of_forgetting(name, record))])
        self._deliver(self._new_versions())
        stale: dict[str, list[str]] = {}
        for run_id, id_ in self.state.stale():
            stale.setdefault(run_id, []).append(id_)
        for run_id, ids in stale.items():
            self._erase(run_id, ids)

    def _new_versions(self) -> Iterator[Outgoing]:
        """Only of events that the service had, so nothing new leaves."""
        replaced = {records.line_id("", old): old for old in self.forgotten.replaced}
        wanted = {self.forgotten.latest(replaced[id_]) for id_ in self.state.held(replaced)}
        places = self.project.index.catalogue.locate([ev.key_of(id_) for id_ in wanted])
        store = self.project.store
        for path in sorted({place.path for place in places.values()}):
            file = self.box.opened(Difference(path, None, None, True), store.read(path))
            for row in file.rows if file and not layout.is_local(path) else ():
                is_ours = store.is_own(path) or row.event.actor in self.box.names
                if file and is_ours and row.event.id in wanted:
                    # To the project's run, which is read with no summary to announce it.
                    yield self._line(file, row)._replace(run=self.main)

    def _erase(self, run_id: str, ids: list[str]) -> None:
        """As far as Mubit allows: an entry can be replaced, and a session's own run deleted."""
        blanks = [
            Item(
                f"{id_}-forgotten", "text/plain", "[forgotten]", "{}", intent="log", upsert_key=id_
            )
            for id_ in filter(None, ids)
        ]
        salt = self.state.facts.salt + str(len(self.forgotten.names))
        for item, failure in delivery.ingest(self.client, run_id, blanks, salt, self.limits):
            if failure:
                self.failures[item.item_id] = failure
            else:
                self.state.set_stale(run_id, item.upsert_key, False)
                self.stored += 1
        if "" in ids:
            with suppress(Refused):
                self.client.call(wire.DELETE_RUN, {"run_id": run_id}, msgspec.Raw)
            self.state.set_stale(run_id, "", False)

    def _send_sessions(self, group: list[list[File]], progress: Progress) -> None:
        summaries, outgoing = [], []
        for files in group:
            outgoing += [self._line(file, row) for file in files for row in file.rows]
            if id_ := self.box.summary_due(files):
                *copies, summary = self._copies(id_, files)
                outgoing += copies
                summaries.append(summary)
        failed = self._deliver(outgoing)
        failed |= self._deliver(s for s in summaries if s.metadata.session_id not in failed)
        for files in group:
            if not {files[0].header.session, ""} & failed:
                self.state.set_files((file.change.path, file.change.new) for file in files)
            progress.advance(len(files))
        self.state.save()

    def _line(self, file: File, row: Row) -> Outgoing:
        (event, line, after), path = row, file.change.path
        room = min(self.limits.item_bytes, self.limits.body_bytes // 3) - _ENVELOPE_BYTES
        if len(line) > room > 0:  # Or it could never be sent.
            whole = event.text or "\n".join(ev.strings_in(event.args))
            cut = capped(whole, room // 6)
            event = msgspec.structs.replace(event, text=event.text and cut, args=event.args and cut)
            line = msgspec.json.encode(event)
        id_, metadata = records.of_line(path, file.header, event, line, after)
        run = self.main if layout.is_ledger(path) else self._run_of(file)
        return self._once_for_codaph(file, Outgoing(run, id_, metadata))

    def _run_of(self, file: File) -> Run:
        return self.main._replace(session=file.header.session * self.by_session)

    def _copies(self, summary_id: str, files: list[File]) -> Iterator[Outgoing]:
        """The summary comes last."""
        last, project = files[-1], self.project.id
        header, events = last.header, self._whole_session(files)
        found = [
            Outgoing(Run(wire.PROMPTS, project), *mubit_copies.of_prompt(header, event))
            for event in events
            if event.kind == ev.PROMPT
        ]
        parts = mubit_copies.diff_parts(header, events)
        found += [Outgoing(Run(wire.DIFFS, project), *part) for part in parts]
        found = [self._once_for_codaph(last, copy) for copy in found]
        yield from (copy for copy in found if copy.metadata.event_type)
        summary = mubit_copies.summary(summary_id, header, events, str(self._run_of(last)))
        yield self._once_for_codaph(
            last, Outgoing(Run(wire.SUMMARIES, project), summary_id, summary)
        )

    def _whole_session(self, files: list[File]) -> list[Event]:
        """What is leaving, with what this writer's other files have sent before."""
        store, header = self.project.store, files[-1].header
        parts = {f.change.path: [r.event for r in f.rows] for f in files if f.header == header}
        for entry in self.project.index.catalogue.entries(header.session):
            if entry.header == header and entry.path not in parts:
                events = [event for event, _ in history.events_in(store.read(entry.path))]
                held = self.state.held(records.line_id("", event.id) for event in events)
                parts[entry.path] = [e for e in events if records.line_id("", e.id) in held]
        return [event for path in sorted(parts) for event in parts[path]]

    def _once_for_codaph(self, file: File, outgoing: Outgoing) -> Outgoing:
        """Its users would see twice what Codaph itself has sent."""
        if outgoing.metadata.event_type:
            span = self.state.span(file.header.session)
            told = span and read_stamp(outgoing.metadata.ts) <= span.last
            if told or file.header.via == codaph.VIA:
                outgoing.metadata.event_type = ""
        return outgoing

    def _send_knowledge(self, leaving: Graph) -> None:
        project, slots = self.project, records.slots(leaving)
        versions = (
            records.of_knowledge(project.id, project.actor, records.graph_of([s])) for s in slots
        )
        if not self._deliver(Outgoing(self.main, *version) for version in versions):
            self.state.hold(key for slot in slots for key in mubit_keys.of_version(*slot))

    def _deliver(self, outgoing: Iterable[Outgoing]) -> set[str]:
        """Those that the service lacks. Returns the sessions of which any failed."""
        runs: dict[Run, dict[str, Outgoing]] = {}
        for each in outgoing:
            runs.setdefault(each.run, {})[mubit_keys.key(each.run, each.id)] = each
        failed = set()
        for run, by_key in runs.items():
            self.state.know_run(str(run))
            # Mubit gets a prompt's copy only as activity. A hub makes its activity from items.
            is_item = self.hub or run.prefix != wire.PROMPTS
            held = self.state.held(by_key) if is_item else by_key
            new = {each.id: each for key, each in by_key.items() if key not in held}
            items = [self._item(each) for each in new.values()]
            salt = self.state.facts.salt
            for item, failure in delivery.ingest(self.client, str(run), items, salt, self.limits):
                key = mubit_keys.key(run, item.item_id)
                if failure:
                    self.failures[item.item_id] = failure
                    failed.add(by_key.pop(key).metadata.session_id)
                else:
                    self.state.hold([key])
                    self.state.drop([mubit_keys.APPENDED + key])
                    self.stored += 1
            self.state.save()
            if not self.hub and self.state.facts.appends:
                self._append(run, by_key)
        return failed

    def _item(self, outgoing: Outgoing) -> Item:
        item = records.item(outgoing.id, outgoing.metadata)
        item.upsert_key = "" if self.hub else item.item_id
        return item

    def _append(self, run: Run, by_key: dict[str, Outgoing]) -> None:
        """Each is noted at once, since nothing stops Mubit from taking one twice."""
        wanted = {mubit_keys.APPENDED + key: each for key, each in by_key.items()}
        held, done = self.state.held(wanted), []

        def append(key: str) -> None:
            _, id_, metadata = wanted[key]
            if activity := mubit_activity.activity(str(run), id_, metadata, whole=True):
                delivery.append(self.client, str(run), activity)
                done.append(key)

        due = [key for key, it in wanted.items() if key not in held and it.metadata.event_type]
        try:
            with ThreadPoolExecutor(_APPENDING) as pool:
                # In rounds, or the others could push one off the timeline before it is looked for.
                for start in range(0, len(due), _APPENDING):
                    list(pool.map(append, due[start : start + _APPENDING]))
                    self.state.hold(done[-_APPENDING:])
                    self.state.save()
        except Refused as error:
            if error.status not in NO_ROUTE:
                raise
            self.state.facts.appends = False
        finally:
            self.state.hold(done)
            self.stored += len(done)
