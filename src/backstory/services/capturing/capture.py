"""Running an import: transcripts are read in order, recorded, committed, then ticked off."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain

from backstory.agents import transcripts
from backstory.agents.base import Identity
from backstory.agents.database import reusing_connections
from backstory.agents.registry import AGENTS
from backstory.agents.transcripts import Source
from backstory.config.places import Owner
from backstory.index.index import damage_detected
from backstory.model import events as ev
from backstory.model.display import counted
from backstory.model.errors import BadRecord, IndexDamaged
from backstory.services import drift, upkeep
from backstory.services.background import seen_through
from backstory.services.capturing.import_plan import Plan
from backstory.services.capturing.importing import Imported
from backstory.services.capturing.reading import Reading
from backstory.services.capturing.recording import Recorder
from backstory.services.progress import Progress
from backstory.services.project import Project
from backstory.store.cursors import Cursors
from backstory.system.background import Background

_UNRECOGNISED = "holds no session that Backstory can read"


class Capture:
    def __init__(self, named: bool, progress: Progress) -> None:
        self.named, self.progress = named, progress
        self.identities: dict[str, Identity | str] = {}
        self.outside: dict[str, set[str]] = {}
        """For a transcript read whole in this run: where else it worked. Spares a scan."""
        self._noticed: dict[Plan, list[tuple[str, ev.Event]]] = {}

    def catch_up(
        self, projects: Sequence[tuple[Project, Imported]], sources: list[Source], full: bool
    ) -> None:
        """Mend each store, then run on the transcripts that changed since it last saw them."""
        stamps = [
            (os.fsencode(s.path), (s.size, s.mtime_ns, AGENTS[s.agent].version)) for s in sources
        ]
        listed = {os.fsencode(s.archive) for s in sources if s.archive and not s.problem}
        work = []
        for project, report in projects:
            cursors = Cursors(project.state)
            with upkeep.changing(project, progress=self.progress, thorough=full) as restored:
                report.restored_files = len(restored + drift.mend_folders(project, self.progress))
                if full:
                    cursors.clear()
            known = cursors.stamps()
            if mended := listed & known.keys():
                cursors.remove(mended)
            pairs = zip(sources, stamps, strict=True)
            work.append(
                (project, report, [s for s, (path, stamp) in pairs if known.get(path) != stamp])
            )
        self.run(work)

    def run(self, work: Sequence[tuple[Project, Imported, list[Source]]]) -> None:
        plans = [Plan(*item, self.named) for item in work]
        strangers: dict[Plan, list[Source]] = {plan: [] for plan in plans}
        with reusing_connections():
            homes = {plan: list(self._at_home(plan, strangers[plan])) for plan in plans}
            self._record_all(homes)
            self._record_all({plan: list(self._visiting(plan, strangers[plan])) for plan in plans})

    def _identify(self, source: Source) -> Identity | str:
        """The session, or why there is none."""
        if source.path not in self.identities:
            try:
                found = transcripts.identify(source)
                source.agent, self.identities[source.path] = found or (source.agent, _UNRECOGNISED)
            except (OSError, BadRecord) as error:
                self.identities[source.path] = transcripts.cause(error)
        return self.identities[source.path]

    def _at_home(self, plan: Plan, strangers: list[Source]) -> Iterator[Reading]:
        for source in plan.sources:
            identity = self._identify(source)
            if isinstance(identity, str):
                plan.note(source, None, identity if plan.may_own(source) else "", failed=True)
            elif plan.is_anothers(source, identity):
                plan.note(source, None)
            elif places := plan.home_of(identity):
                yield plan.reading(source, identity, places)
            else:
                strangers.append(source)

    def _visiting(self, plan: Plan, strangers: list[Source]) -> Iterator[Reading]:
        """Sessions that began elsewhere and may have worked here."""
        for source in strangers:
            folders, identity = self.outside.get(source.path), self._identify(source)
            if folders is None:
                visited = plan.is_mentioned(source)
            else:
                visited = any(plan.places.folder(f)[0] is Owner.OURS for f in folders)
            if visited and not isinstance(identity, str):
                yield plan.reading(source, identity, None)
            else:
                plan.note(source, None)

    def _record_all(self, work: dict[Plan, list[Reading]]) -> None:
        if total := _unread(list(chain(*work.values()))):
            self.progress.start("Importing", total)
        with Background() as background:
            for plan, readings in work.items():
                if readings:
                    self._record(plan, sorted(readings, key=_originals_first), background)
        for plan in work:
            if noticed := self._noticed.pop(plan, None):
                from backstory.services.capturing import aftermath

                with seen_through():
                    aftermath.follow(plan.project, noticed)
            # Last of all: a crash before this only repeats work, which ids make harmless.
            if plan.advanced:
                Cursors(plan.project.state).save(plan.advanced)
                plan.advanced = {}

    def _record(self, plan: Plan, readings: list[Reading], background: Background) -> None:
        project, report = plan.project, plan.report
        held = ExitStack()
        held.callback(project.close_index)
        try:
            held.enter_context(upkeep.changing(project, progress=self.progress))
            sessions = {reading.identity.session for reading in readings}
            with damage_detected():
                paths = [path for id_ in sessions for path in project.index.catalogue.paths(id_)]
            report.restored_files += len(drift.mend_files(project, paths, self.progress))
            recorder = Recorder(project, held.enter_context(upkeep.indexing(project)))
            with damage_detected():
                for reading in readings:
                    self._read(plan, reading, recorder)
                    background.run(recorder.secure, recorder.take_unsecured())
            self._noticed[plan] = recorder.noticed
            report.sessions += len(recorder.sessions)
            report.events += recorder.events
            report.redactions += recorder.redactions
            background.run(recorder.commit)
        except IndexDamaged as error:
            project.discard_index()
            error.hint = "Run the command again, which rebuilds it. Nothing is lost."
            raise
        finally:
            background.run(held.close)

    def _read(self, plan: Plan, reading: Reading, recorder: Recorder) -> None:
        start = reading.resume_at
        done = start.offset
        for batch in reading.batches():
            for identity, events in batch:
                recorder.record(reading.source.agent, identity, events)
            self.progress.advance(reading.reached.offset - done)
            done = reading.reached.offset
        if reading.source.archive:
            self.progress.advance(reading.source.size)
        if not start.offset and not start.state:
            self.outside[reading.source.path] = reading.outside
        report = plan.report
        report.transcripts += reading.at_home or bool(reading.reached.events)
        report.agents |= {reading.source.agent} if reading.reached.events else set()
        report.unknown_records += reading.reader.unknown
        report.damaged_lines += max(0, reading.reached.damaged - start.damaged)
        plan.note(reading.source, reading.resume_at, _problem(reading), bool(reading.problem))


def _originals_first(reading: Reading) -> tuple[bool, bool, str, int]:
    """The first session to bring an event keeps it, so a copy must come after its original."""
    identity = reading.identity
    subagent = identity.relation == ev.SUBAGENT
    return subagent, identity.holds_copies, identity.started, reading.source.size


def _unread(readings: list[Reading]) -> int:
    return sum(max(0, reading.source.size - reading.resume_at.offset) for reading in readings)


def _problem(reading: Reading) -> str:
    reached = reading.reached
    if reading.problem:
        return reading.problem
    if reached.damaged and reading.source.archive:
        return f"skipped {counted(reached.damaged, 'damaged record')}"
    if reached.damaged == 1:
        return f"line {reached.first_damaged} is damaged or over 64 MiB, and was skipped"
    if reached.damaged:
        first = reached.first_damaged
        return f"{reached.damaged} damaged lines were skipped, from line {first} on"
    return "holds no conversation" if reading.at_home and not reached.events else ""
