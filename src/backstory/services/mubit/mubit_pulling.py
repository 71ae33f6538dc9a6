"""Reading a project's runs from a Mubit service. Nothing there is trusted. Needs the lock."""

import os
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from backstory.model import layout
from backstory.model.mubit import mubit_activity, mubit_keys
from backstory.model.mubit import mubit_records as records
from backstory.model.mubit import mubit_wire as wire
from backstory.model.mubit.mubit_records import Copy, Line, Metadata
from backstory.model.mubit.mubit_wire import Entry, ListRequest, Run
from backstory.model.retelling import Retold
from backstory.model.stamps import iso
from backstory.remotes import mubit_reading as reading
from backstory.remotes.mubit_client import Client
from backstory.services.mubit.codaph_arrivals import CodaphArrivals
from backstory.services.mubit.mubit_intake import MubitIntake
from backstory.services.sharing.links import Reach
from backstory.store import forgotten as forget_records
from backstory.store.mubit_state import Cursor, Health

_MARK = layout.LOCAL + "mubit"
_GLANCE = 16
_CHUNK_BYTES = 32 * 2**20


class MubitPull:
    """A hub lists all of a project's runs as one, whose id here is empty."""

    def __init__(self, intake: MubitIntake, client: Client, reach: Reach) -> None:
        self.intake, self.client, self.reach = intake, client, reach
        self.project, self.store, self.state = intake.project, intake.store, intake.state
        self.facts, self.hub = self.state.facts, bool(self.state.facts.hub)
        mark = self.store.read(_MARK).decode(errors="replace")
        self.starts_over = reach.refresh or not mark or mark != self.facts.store_mark
        self.from_start = self.facts.rereading = self.facts.rereading or self.starts_over
        self.codaph = CodaphArrivals(self.state, self.from_start)
        self.forgotten = forget_records.load(self.store)
        prefixes = wire.MAIN, wire.PROMPTS, wire.SUMMARIES, wire.DIFFS
        self.shared = [""] if self.hub else [str(Run(it, self.project.id)) for it in prefixes]
        self.health = Health()
        self.limit = reach.timeline_limit or reading.TIMELINE_LIMIT
        self.arrived: dict[str, Metadata] = {}
        self.keys: set[str] = set()
        self.cursors: dict[str, Cursor] = {}
        self.size = 0

    def run(self) -> None:
        authored = forget_records.authored(self.store)
        # Only a full reading finds what Mubit has of something that was just forgotten.
        if self.starts_over or not (self.hub or set(authored) <= set(self.facts.swept)):
            self.state.rewind()
        if self.starts_over:
            self.facts.store_mark = os.urandom(8).hex()
            self.store.write(_MARK, self.facts.store_mark.encode())
        for run in self.shared:
            self._read(run)
        for run in () if self.hub else sorted(set(self.state.due_runs()) - set(self.shared)):
            self._read(run)
        self._read_earlier_parts(self.codaph.continued())
        self._flush(self.codaph.sessions())
        self.state.hold(self.codaph.keys)
        for run, cursor in self.cursors.items():
            self.state.set_cursor(run, cursor)
        self.facts.swept, self.facts.rereading = authored, False
        self._sum_up()

    def _read(self, run: str) -> None:
        cursor, latest = self.state.cursor(run)
        request = (
            ListRequest(run, page_token=cursor)
            if self.hub
            else ListRequest(run, created_after=cursor)
        )
        is_listed = not run.startswith(f"{wire.PROMPTS}:")
        for entries, later in self._pages(request) if is_listed else ():
            self.health.received_timeline_count += len(entries)
            for place, id_, metadata, entry in self._ours_in(entries):
                self._take(place, id_, metadata, entry)
                self.size += len(entry.metadata_json)
            cursor = later or cursor
            if self.size > _CHUNK_BYTES:
                self._flush()
                # A session of Codaph's is taken in only once all of it has been read.
                if self.hub and not self.codaph.keys:
                    self.state.set_cursor(run, Cursor(cursor))
        self.cursors[run] = Cursor(cursor, "" if self.hub else self._read_timeline(run, latest))

    def _pages(self, request: ListRequest) -> Iterator[reading.Page]:
        return reading.pages(self.client, request, self.project.id, self.hub)

    def _read_timeline(self, run_id: str, before: str) -> str:
        """It is unknown whether Mubit lists appended activity, or gives metadata back intact."""
        limit = self.reach.timeline_limit or _GLANCE
        reply = reading.snapshot(self.client, run_id, limit, self.reach.refresh)
        latest = [entry.id for entry in reply.timeline]
        # A timeline has no cursor, so more is asked for only if its end does not meet the last.
        if limit <= len(latest) < self.limit and {*filter(None, before.split("\n"))}.isdisjoint(
            latest
        ):
            reply = reading.snapshot(self.client, run_id, limit := self.limit)
        run = wire.run_of(run_id) or Run(wire.MAIN, self.project.id)
        told = [pair for pair in reading.in_timeline(reply) if self._is_here(pair[1])]
        self.health.received_timeline_count += len(reply.timeline)
        self.health.last_skipped += len(reply.timeline) - len(told)
        # A run that does not change is no sign of a cap. Lacking prompts that it once had is.
        counts = run.prefix == wire.PROMPTS and reply.timeline_available
        known = self.state.count(mubit_keys.APPENDED + mubit_keys.key(run, "")) if counts else 0
        self.health.suspected_server_cap |= len(reply.timeline) < min(known, limit)
        for id_, metadata in told:
            self.keys.add(mubit_keys.APPENDED + mubit_keys.key(run, id_))
            self._take(run, id_, metadata, None)
        return "\n".join(latest)

    def _read_earlier_parts(self, continued: dict[str, int]) -> None:
        """No text is cached, so the start of a session of Codaph's is read again as it grows."""
        if not continued:
            return
        main = Run(wire.MAIN, self.project.id)
        starts = {"" if self.hub else str(main): min(continued.values())}
        if not self.hub:
            starts |= {str(main._replace(session=id_)): since for id_, since in continued.items()}
        for run, since in starts.items():
            for entries, _ in self._pages(ListRequest(run, created_after=iso(since - 1))):
                for _, id_, metadata, entry in self._ours_in(entries):
                    if metadata.backstory is None:
                        self.codaph.add(id_, metadata, entry, earlier=True)

    def _is_here(self, metadata: Metadata) -> bool:
        return self.project.id in (metadata.repo_id, metadata.project_id)

    def _ours_in(self, entries: list[Entry]) -> Iterator[tuple[Run, str, Metadata, Entry]]:
        for entry in entries:
            run, found = wire.run_of(entry.run_id), mubit_activity.in_entry(entry)
            if run and run.project == self.project.id and found and self._is_here(found[1]):
                yield run, *found, entry
            else:
                self.health.last_skipped += 1

    def _take(self, run: Run, id_: str, metadata: Metadata, entry: Entry | None) -> None:
        ours = metadata.backstory
        self.health.last_max_ts = max(self.health.last_max_ts or "", metadata.ts[:40]) or None
        if ours:  # By its content, whatever the server calls it.
            id_ = mubit_keys.id_of(metadata)
        if self.forgotten and records.is_forgotten(metadata, self.forgotten):
            if entry and not self.hub:
                self._note_stale(run, id_ if ours else "")
            return
        if self._is_misplaced(run, metadata):
            self.health.last_skipped += 1
            return
        if ours is None:
            is_new = self.codaph.add(id_, metadata, entry)
        else:
            is_new = run.prefix == wire.SUMMARIES and not self.state.held([id_])
            self.keys.add(mubit_keys.key(run, id_))
            if not isinstance(ours, Copy):
                self.arrived.setdefault(id_, metadata)
        item = metadata.payload.get("item")
        if is_new and run.prefix == wire.SUMMARIES and isinstance(item, dict) and not self.hub:
            # A summary is the only sign that a session's own run has grown.
            own = str(Run(wire.MAIN, run.project, metadata.session_id[:200]))
            if item.get("run_id", own) == own:
                self.state.set_cursor(own, self.state.cursor(own), due=True)

    def _is_misplaced(self, run: Run, metadata: Metadata) -> bool:
        """Either would pass for a record of this writer's that the service already has."""
        match metadata.backstory:
            case Line(path) if self.hub and metadata.actor_id not in self.facts.names:
                return self.store.is_own(path)
            case Copy():
                return run.prefix != wire.PROMPTS and not isinstance(
                    metadata.payload.get("item"), dict
                )
        return False

    def _note_stale(self, run: Run, id_: str) -> None:
        """An empty id stands for the whole run."""
        if run.session in self.forgotten.sessions:
            self.state.set_stale(str(run), "", True)
        if id_:
            self.state.set_stale(str(run), id_, True)

    def _flush(self, retold: Iterable[Retold] = ()) -> None:
        """Files first: a crash before the state is saved only repeats work."""
        held = set() if self.from_start else self.state.held(self.arrived)
        new = {id_: metadata for id_, metadata in self.arrived.items() if id_ not in held}
        # Mubit keeps one item for each id, so there ours would overwrite the other.
        rivals = self.intake.rivals(new) if self.hub else set()
        self.health.last_skipped += len(rivals)
        self.intake.take_in((new[id_] for id_ in new if id_ not in rivals), retold)
        self.state.hold(self.keys - rivals)
        self.state.save()
        self.arrived, self.keys, self.size = {}, set(), 0
        self.forgotten = forget_records.load(self.store)

    def _sum_up(self) -> None:
        health, before = self.health, self.facts.health
        shared = (c for run, c in self.cursors.items() if run in self.shared)
        seen = "\n".join(cursor.listed if self.hub else cursor.timeline for cursor in shared)
        fingerprint = records.digest(seen.encode(errors="replace"))
        repeated = health.received_timeline_count - self.intake.imported - health.last_skipped
        is_same = fingerprint == before.last_snapshot_fingerprint
        self.facts.health = replace(
            health,
            last_run_at=before.last_run_at,
            last_success_at=before.last_run_at,
            last_trigger_source=self.reach.trigger,
            requested_timeline_limit=None if self.hub else self.limit,
            suspected_server_cap=health.suspected_server_cap
            or (before.suspected_server_cap and not self.from_start),
            last_imported=self.intake.imported,
            last_deduplicated=max(0, repeated),
            last_max_ts=max(health.last_max_ts or "", before.last_max_ts or "") or None,
            last_snapshot_fingerprint=fingerprint,
            consecutive_same_snapshot_count=(before.consecutive_same_snapshot_count + 1) * is_same,
        )
