"""Drawing insights from this writer's own sessions into the graph."""

import time
from collections.abc import Iterator, Set
from typing import Any

import msgspec
from msgspec import Struct, field

from backstory.config import redaction, settings
from backstory.config.settings import LanguageModel
from backstory.index import relations, wordings
from backstory.index.catalogue import Catalogue
from backstory.learning import extraction, insights, suggestions
from backstory.learning.extraction import Draft
from backstory.learning.observations import component_of
from backstory.model import events as ev
from backstory.model.errors import ModelUnavailable
from backstory.model.events import Event
from backstory.model.knowledge import graph, graph_edits
from backstory.model.knowledge.graph import Graph
from backstory.services import language, upkeep
from backstory.services.browsing import sessions
from backstory.services.knowledge import knowledge
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.store import forgotten as records
from backstory.store import overruled, privacy
from backstory.system import files

_REPLY_TOKENS = 1500
_QUIET_SECONDS = 1800
_RETRY_SECONDS = 3600
_SESSIONS_A_RUN = 20
_FEW_DRAFTS = 40


class _Read(Struct):
    """The stamp of each session when the rules, and the model, last read it."""

    rules: dict[str, int] = field(default_factory=dict)
    model: dict[str, int] = field(default_factory=dict)
    drawn: dict[str, list[str]] = field(default_factory=dict)
    """The insights that the rules last found in each session."""
    failed: dict[str, float] = field(default_factory=dict)
    """When the model last failed on each session that it has not read since."""
    version: int = extraction.VERSION
    forgotten: bytes = b""


class Learned(Struct):
    sessions: int = 0
    insights: int = 0
    note: str | None = None


Found = dict[str, list[Draft]]
"""By session."""


def catch_up(project: Project, progress: Progress = SILENT) -> Learned:
    """By the rules alone. Nothing is sent anywhere."""
    if project.binding.clone_of:
        return Learned()
    version = upkeep.read(project, lambda index: index.catalogue.fact("sessions"))
    stamps, read = project.index.catalogue.session_stamps(), _load(project)
    due = [session for session, stamp in stamps.items() if read.rules.get(session) != stamp]
    found: Found = {}
    withdrawn: set[str] = set()
    forgotten = records.load(project.store)
    progress.start("Learning", len(due))
    for session in due:
        drafts = extraction.insights_in(_own_events(project, session))
        ids = [insights.id_for(draft.event.id, forgotten) for draft in drafts]
        if ids != read.drawn.get(session, []) or session not in read.rules:
            found[session] = drafts
            # A later turn overturned these.
            withdrawn.update(set(read.drawn.get(session, ())) - set(ids))
            read.drawn[session] = ids
        progress.advance(1)
    added = _keep(project, found, "rules", withdrawn)
    read.rules = stamps
    _save(project, read)
    files.replace(project.state / "learned", f"{version}".encode(), durable=False)
    return Learned(len(due), added)


def with_model(
    project: Project, prefix: str | None, progress: Progress = SILENT, unasked: bool = False
) -> Learned:
    """One session, or the newest that the model has not read. `unasked` skips live ones."""
    model = settings.load().llm
    if model is None:
        raise ModelUnavailable("No language model is set up.", hint="See `backstory setup --help`.")
    stamps, read = (
        upkeep.read(project, lambda index: index.catalogue.session_stamps()),
        _load(project),
    )
    due = [session for session in reversed(stamps) if read.model.get(session) != stamps[session]]
    if unasked and any(abs(time.time() - at) < _RETRY_SECONDS for at in read.failed.values()):
        return Learned()
    due.sort(key=lambda session: read.failed.get(session, 0))
    if prefix is not None:
        due = [sessions.locate([project], prefix)[1].id]
    due = [s for s in due if _may_send(project, model, s, unasked)][:_SESSIONS_A_RUN]
    learned, redactor = Learned(), redaction.redactor()
    progress.start("Asking the model", len(due))
    for session in due:
        events = [
            e for e in _own_events(project, session) if e.kind in (ev.PROMPT, ev.ANSWER, ev.EDIT)
        ]
        request = suggestions.request_for(events)
        try:
            reply = (
                language.complete(project, model, suggestions.INSTRUCTIONS, request, _REPLY_TOKENS)
                if request
                else ""
            )
        except ModelUnavailable as error:
            learned.note = error.with_hint
            read.failed[session] = time.time()
            _save(project, read)
            break
        drafts = suggestions.drafts_in(reply, events)
        for draft in drafts:
            draft.text = redactor.text(draft.text)
        learned.insights += _keep(project, {session: drafts}, "model")
        learned.sessions += 1
        read.model[session] = stamps[session]
        read.failed.pop(session, None)
        _save(project, read)
        progress.advance(1)
    return learned


def _may_send(project: Project, model: LanguageModel, session: str, unasked: bool) -> bool:
    catalogue = project.index.catalogue
    paths, found = catalogue.paths(session), catalogue.session(session)
    if not found or not found.prompts or not any(map(project.store.is_own, paths)):
        return False
    if unasked and time.time() - found.ended.timestamp() < _QUIET_SECONDS:
        return False
    return language.is_local(model) or catalogue.is_shared(session)


def _own_events(project: Project, session: str) -> Iterator[Event]:
    for entry in sorted(project.index.catalogue.entries(session), key=sessions.in_order):
        if project.store.is_own_work(entry.path):
            yield from (event for event, _ in sessions.lines_in(project, entry))


def _keep(project: Project, found: Found, origin: str, withdrawn: Set[str] = frozenset()) -> int:
    """Returns how many entities are new or improved."""
    every = [draft for drafts in found.values() for draft in drafts]
    if not every and not withdrawn:
        return 0
    count = 0

    def learn(old: Graph) -> Graph:
        nonlocal count
        for id_ in sorted(withdrawn & old.entities.keys()):
            old = graph_edits.delete_entity(
                old, id_, now_ms=0, actor=project.actor, by_person=False
            )
        private, catalogue = privacy.private_sessions(project.store), project.index.catalogue
        known = insights.Duplicates(graph.live_entities(old), private)
        forgotten = records.load(project.store)
        additions, repeats = [], graph.repeats(old)
        for session, drafts in found.items():
            # An event that was forgotten or scrubbed since we read it teaches nothing.
            present = catalogue.locate([ev.key_of(draft.event.id) for draft in drafts])
            for draft in (d for d in drafts if ev.key_of(d.event.id) in present):
                id_ = insights.id_for(draft.event.id, forgotten)
                if id_ in old.entities and not _improves(old, id_, origin):
                    continue
                if id_ not in old.entities and _person_ruled_on(old, repeats.get(id_)):
                    continue
                twin = None if id_ in old.entities else known.find(draft.text, session)
                if twin is None and overruled.has(project.store, draft.text):
                    continue
                if twin is None:
                    known.add(id_, draft.text, (session,))
                    count += 1
                additions.append(_records(project, old, session, draft, id_, twin, origin))
        return graph.merge_all([old, *additions])

    def about(catalogue: Catalogue) -> set[str]:
        forgotten = records.load(project.store)
        twins = (id_ for draft in every for id_ in wordings.alike(catalogue, draft.text))
        return {*withdrawn, *twins, *(insights.id_for(d.event.id, forgotten) for d in every)}

    knowledge.change(project, learn, about if len(every) <= _FEW_DRAFTS else None)
    return count


def _person_ruled_on(whole: Graph, id_: str | None) -> bool:
    version = whole.entities.get(id_ or "")
    return version is not None and graph.opened(version)[2].get("byPerson") is True


def _improves(whole: Graph, id_: str, origin: str) -> bool:
    entity = graph.entity(whole, id_)
    return (
        origin == "model"
        and entity is not None
        and not entity.by_person
        and entity.details.get("origin") == "rules"
    )


def _records(
    project: Project,
    old: Graph,
    session: str,
    draft: Draft,
    id_: str,
    twin: str | None,
    origin: str,
) -> Graph:
    """A near-duplicate adds only a link: as a source, it would keep forgotten words alive."""
    event = draft.event
    common: dict[str, Any] = {
        "project": project.id,
        "sources": [session],
        "actor": event.actor,
        "by_person": False,
    }
    common["now_ms"] = round(event.ts.timestamp() * 1000)
    part, ends = Graph(), [("derived_from", f"session:{session}")]
    if twin:
        ends.append((graph.REPEATED_AS, id_))
    else:
        paths = [path for path in draft.files if component_of(path) and len(path) < 500]
        details = {"files": paths, "origin": origin, "writer": project.store.writer}
        part = Graph({id_: old.entities[id_]} if id_ in old.entities else {})
        part = graph_edits.put_entity(
            part, id_, text=draft.text, kind=draft.kind, details=details, **common
        )
        ends += [
            ("captured_by", f"person:{event.actor}"),
            *(("mentions", f"file:{p}") for p in paths),
        ]
        ends += [("about", f"component:{component_of(path)}") for path in paths]
    for type_, end in ends:
        part = graph_edits.link(part, (twin or id_, type_, end), **common)
    return part


def _load(project: Project) -> _Read:
    """After a forget, a session is read again if nothing stands for one of its insights."""
    applied = files.read(project.state / "applied")
    try:
        read = msgspec.msgpack.decode(files.read(project.state / "read"), type=_Read)
    except msgspec.DecodeError:
        read = _Read()
    if (read.version, read.forgotten) != (extraction.VERSION, applied):
        same_rules = read.rules if read.version == extraction.VERSION else {}
        catalogue = project.index.catalogue
        standing = {*catalogue.knowledge_crcs(), *relations.repeated(catalogue)}
        read.rules = {
            session: stamp
            for session, stamp in same_rules.items()
            if standing.issuperset(read.drawn.get(session, ()))
        }
        read.version, read.forgotten = extraction.VERSION, applied
    return read


def _save(project: Project, read: _Read) -> None:
    files.replace(project.state / "read", msgspec.msgpack.encode(read), durable=False)
