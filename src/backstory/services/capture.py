"""Running an import: transcripts are read in order, recorded, committed, then ticked off."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain

from backstory.agents import transcripts
from backstory.agents.base import Identity
from backstory.agents.transcripts import Source
from backstory.config.places import Owner
from backstory.index.index import damage_detected
from backstory.model import events as ev
from backstory.model.errors import BadRecord, IndexDamaged
from backstory.services import upkeep
from backstory.services.import_plan import Plan
from backstory.services.importing import Imported
from backstory.services.progress import Progress
from backstory.services.project import Project
from backstory.services.reading import Batch, Reading
from backstory.services.recording import Recorder
from backstory.services.workers import Workers
from backstory.store.cursors import Cursors
from backstory.store.repository import Repository

_STAGE_EVERY = 24 * 2**20
_UNRECOGNISED = "holds no session that Backstory can read"


class Capture:
    def __init__(self, named: bool, progress: Progress) -> None:
        self.named, self.progress = named, progress
        self.identities: dict[str, Identity | str] = {}
        self.outside: dict[str, set[str]] = {}
        """For a transcript read whole in this run: where else it worked. Spares a scan."""

    def run(self, work: Sequence[tuple[Project, Imported, list[Source]]]) -> None:
        plans = [Plan(*item, self.named) for item in work]
        strangers: dict[Plan, list[Source]] = {plan: [] for plan in plans}
        homes = {plan: list(self._at_home(plan, strangers[plan])) for plan in plans}
        with Workers(_unread(list(chain(*homes.values())))) as workers:
            self._record_all(homes, workers)
            self._record_all({p: list(self._visiting(p, strangers[p])) for p in plans}, workers)

    def _identify(self, source: Source) -> Identity | str:
        """The session, or why there is none."""
        if source.path not in self.identities:
            try:
                found = transcripts.identify(source)
                source.agent, self.identities[source.path] = found or (source.agent, _UNRECOGNISED)
            except (OSError, BadRecord) as error:
                self.identities[source.path] = getattr(error, "strerror", None) or str(error)
        return self.identities[source.path]

    def _at_home(self, plan: Plan, strangers: list[Source]) -> Iterator[Reading]:
        for source in plan.sources:
            identity = self._identify(source)
            if isinstance(identity, str):
                plan.note(source, None, identity if plan.may_own(source) else "")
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

    def _record_all(self, work: dict[Plan, list[Reading]], workers: Workers) -> None:
        for readings in work.values():
            readings.sort(key=_originals_first)
        everything = list(chain(*work.values()))
        if everything:
            self.progress.start("Importing", _unread(everything))
        batches = workers.batches(everything)
        try:
            for plan, readings in work.items():
                if readings:
                    self._record(plan, readings, batches, workers)
        except IndexDamaged as error:
            workers.wait()
            with upkeep.changing(plan.project, rebuild=True, progress=self.progress):
                error.hint = "It has been rebuilt. Run `backstory import` again."
            raise
        finally:
            workers.wait()
        for plan in work:
            # Last of all: a crash before this only repeats work, which ids make harmless.
            if plan.advanced:
                Cursors(plan.project.state).save(plan.advanced)
                plan.advanced = {}

    def _record(
        self, plan: Plan, readings: list[Reading], batches: Iterator[Batch], workers: Workers
    ) -> None:
        project = plan.project
        with ExitStack() as stack:
            stack.enter_context(upkeep.changing(project, progress=self.progress))
            indexer = stack.enter_context(upkeep.indexing(project))
            recorder = Recorder(project, indexer)
            # After a failure, the lock must outlast any staging that is under way.
            stack.push(lambda failure, *_: workers.wait() if failure else None)
            for reading in readings:
                whole = not reading.resume_at.offset
                before = reading.resume_at.damaged
                for batch in batches:
                    for session, lines in batch.events.items():
                        own = session == reading.identity.session
                        identity = reading.identity if own else Identity(session)
                        with damage_detected():
                            recorder.record(reading.source.agent, identity, lines)
                    plan.report.unknown_records += batch.unknown
                    self.progress.advance(batch.size)
                    if recorder.unstaged_bytes > _STAGE_EVERY:
                        workers.later(_stage, recorder, recorder.take_unstaged())
                    if batch.finished:
                        break
                if whole:
                    self.outside[reading.source.path] = batch.outside
                plan.report.transcripts += reading.at_home or bool(batch.reached.events)
                plan.report.damaged_lines += max(0, batch.reached.damaged - before)
                plan.note(reading.source, batch, _problem(reading, batch))
            plan.report.sessions += len(recorder.sessions)
            plan.report.events += recorder.events
            plan.report.redactions += recorder.redactions
            workers.later(_stage, recorder, recorder.take_unstaged())
            with damage_detected():
                indexer.commit()
            workers.later(_finish, project, recorder, stack.pop_all())


def _stage(recorder: Recorder, paths: set[str]) -> None:
    Repository(recorder.store).stage(paths)
    recorder.staged |= paths


def _finish(project: Project, recorder: Recorder, lock: ExitStack) -> None:
    try:
        if recorder.written:
            project.store.flush(recorder.written)
            count = len(recorder.sessions)
            message = f"Capture {count} session{'s' * (count != 1)}"
            upkeep.commit(project, recorder.written - recorder.staged, message)
    finally:
        lock.close()


def _originals_first(reading: Reading) -> tuple[bool, bool, str, int]:
    """The first session to bring an event keeps it, so a copy must come after its original."""
    identity = reading.identity
    subagent = identity.relation == ev.SUBAGENT
    return subagent, identity.holds_copies, identity.started, reading.source.size


def _unread(readings: list[Reading]) -> int:
    return sum(max(0, reading.source.size - reading.resume_at.offset) for reading in readings)


def _problem(reading: Reading, batch: Batch) -> str:
    reached = batch.reached
    if batch.problem:
        return batch.problem
    if reached.damaged == 1:
        return f"line {reached.first_damaged} is damaged or over 64 MiB, and was skipped"
    if reached.damaged:
        first = reached.first_damaged
        return f"{reached.damaged} damaged lines were skipped, from line {first} on"
    return "holds no conversation" if reading.at_home and not reached.events else ""
