"""Asking a Mubit service about this project. Nothing that it says is written down."""

from datetime import datetime

import msgspec
from msgspec import Struct

from backstory.config import redaction
from backstory.model import events as ev
from backstory.model.errors import BadUsage, NotFound
from backstory.model.forgetting import Forgotten
from backstory.model.mubit import codaph, mubit_activity
from backstory.model.mubit import mubit_records as records
from backstory.model.mubit import mubit_wire as wire
from backstory.model.mubit.mubit_records import Metadata
from backstory.model.mubit.mubit_wire import Run
from backstory.model.stamps import read_stamp
from backstory.remotes import mubit_reading
from backstory.services import upkeep
from backstory.services.browsing import sessions
from backstory.services.mubit import mubit_linking
from backstory.services.project import Project
from backstory.store import forgotten as forget_records
from backstory.store import privacy

_LONGEST_QUESTION = 10_000
_TEXT = 2000
_MOST = 100


class Passage(Struct):
    id: str
    """Of the event or the entity here, if it has one."""
    kind: str
    actor: str
    session: str | None
    ts: datetime | None
    text: str
    score: float | None = None


class Queried(Struct):
    run_id: str
    mode: str
    answer: str | None
    evidence: list[Passage]


class Snapshot(Struct):
    run_id: str
    snapshot: wire.Summary
    timeline: list[Passage]
    timeline_available: bool


def query(
    project: Project,
    question: str,
    run_id: str | None = None,
    session: str | None = None,
    limit: int = 8,
    mode: str = wire.DIRECT,
) -> Queried:
    if not 0 < len(question.strip()) <= _LONGEST_QUESTION:
        raise BadUsage(
            f"A question must have 1 to {_LONGEST_QUESTION:,} characters.", "Rephrase it."
        )
    link, reader = mubit_linking.link_of(project), _Reader(project)
    session = session and _shared_session(project, session)
    run = _run(project, run_id, session if link.by_session else None)
    narrows = bool(session) and run.session != session
    request = wire.QueryRequest(
        str(run),
        reader.clean(question.encode(errors="replace").decode()),
        mode,
        wire.LANE,
        max(limit, _MOST) if narrows else limit,
        include_linked_runs=link.by_session and not run.session,
        prefer_current_run=True,  # Or Mubit adds lessons from other teams' runs.
    )
    with link.client() as client, link.state() as state:
        request.evidence_only = bool(state.facts.hub)  # A hub's answer only quotes its evidence.
        reply = client.query(request)
    found = [reader.of_evidence(evidence) for evidence in reply.evidence]
    kept = [it for it in found if it and (not narrows or it.session == session)][:limit]
    # The answer could repeat what was left out.
    answer = reader.clean(reply.final_answer) if len(kept) == len(found) else ""
    return Queried(str(run), reply.mode or mode, answer.strip() or None, kept)


def snapshot(project: Project, run_id: str | None, limit: int, refresh: bool) -> Snapshot:
    run, reader = _run(project, run_id, None), _Reader(project)
    with mubit_linking.link_of(project).client() as client:
        reply = mubit_reading.snapshot(client, str(run), limit, refresh)
    found = (reader.passage(*told) for told in mubit_reading.in_timeline(reply))
    timeline = sorted(filter(None, found), key=lambda passage: passage.ts or ev.EPOCH)
    summary = reader.summary(reply.snapshot or wire.Summary())
    return Snapshot(str(run), summary, timeline, reply.timeline_available)


def _run(project: Project, run_id: str | None, session: str | None) -> Run:
    run = wire.run_of(run_id.strip()) if run_id else Run(wire.MAIN, project.id, session or "")
    if run is None or run.project != project.id:
        raise BadUsage(
            f"{(run_id or '')[:80]!r} is not one of this project's runs.",
            hint=f"Its main run is {Run(wire.MAIN, project.id)}. For another project, use --cwd.",
        )
    return run


def _shared_session(project: Project, prefix: str) -> str:
    try:
        session = upkeep.read(project, lambda index: sessions.find(index, prefix).id)
    except NotFound:
        return prefix  # It may not have been pulled yet.
    if session in privacy.private_sessions(project.store):
        raise BadUsage("That session is private.", hint="`backstory ask --session` asks here.")
    return session


class _Reader:
    """Leaves out what is forgotten or is another project's, and redacts the rest."""

    def __init__(self, project: Project) -> None:
        self.project = project.id
        self.forgotten: Forgotten = forget_records.load(project.store)
        self.redactor = redaction.redactor()
        self.clean = self.redactor.text

    def summary(self, summary: wire.Summary) -> wire.Summary:
        return msgspec.convert(self.redactor.value(msgspec.to_builtins(summary)), wire.Summary)

    def of_evidence(self, evidence: wire.Evidence) -> Passage | None:
        run = wire.run_of(evidence.run_id)
        metadata = records.metadata_in(evidence.metadata_json) or Metadata()
        if run.project != self.project if run else evidence.run_id or not metadata.repo_id:
            return None
        metadata.repo_id = metadata.repo_id or self.project
        if passage := self.passage(evidence.reference_id, metadata, evidence.content):
            passage.score = evidence.score
        return passage

    def passage(self, id_: str, metadata: Metadata, content: str = "") -> Passage | None:
        is_here = self.project in (metadata.repo_id, metadata.project_id)
        if not is_here or records.is_forgotten(metadata, self.forgotten):
            return None
        ts = _moment(read_stamp(metadata.ts))
        found = Passage(
            "", metadata.event_type, metadata.actor_id or "", metadata.session_id, ts, ""
        )
        if entity := records.entity_in(metadata):
            source, ts = min(entity.sources, default=None), _moment(entity.written)
            found = Passage(entity.id, ev.KNOWLEDGE, entity.actor, source, ts, entity.text)
        elif event := records.event_in(metadata) or _retold(id_, metadata):
            if event.id in self.forgotten.events:
                return None
            found.id, found.kind, found.text = event.id, event.kind, event.searchable_text()
        found.text, found.session = self.clean(found.text or content)[:_TEXT], found.session or None
        return found


def _moment(milliseconds: int) -> datetime | None:
    return ev.moment_of(milliseconds) if milliseconds else None


def _retold(id_: str, metadata: Metadata) -> ev.Event | None:
    envelope = codaph.envelope(mubit_activity.envelope(id_, metadata))
    told = codaph.sessions_in([envelope]) if envelope and not metadata.backstory else []
    if not told:
        return None
    event = told[0].events[0]
    if id_.startswith(records.ID_PREFIX):  # A hub's timeline has only the envelope of our events.
        event.id = id_.removeprefix(records.ID_PREFIX)
    return event
