"""`forget`: taking a session back, here and on the remote."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct, field

from backstory.index.index import Index
from backstory.model import history
from backstory.model.errors import BackstoryError, NotFound, RemoteFailed, RemoteRefused
from backstory.model.events import FORMAT
from backstory.model.forgetting import Record
from backstory.model.knowledge import coding_knowledge
from backstory.model.knowledge.graph import Graph
from backstory.model.usage import calls
from backstory.services import mending, upkeep
from backstory.services.browsing import sessions
from backstory.services.capturing import importing
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.services.sharing import links, sharing, syncing
from backstory.services.sharing.links import Told
from backstory.services.taking_back import set_aside
from backstory.services.teams import clones
from backstory.services.usage import usage_files
from backstory.store import forgotten as records
from backstory.store import knowledge, privacy

_STATES = ("clean", "rewritten", "deleted", "kept", "partly", "refused", "waiting")


class Target(Struct):
    """What is about to be taken back."""

    sessions: dict[str, str]
    """Titles by id."""
    knowledge: int
    remotes: dict[str, str]
    """What it means for each, by label."""
    teammates_sessions: dict[str, str] = field(default_factory=dict)
    """Actors by id: sessions that hold the string too, and that only they can scrub."""
    shared_events: dict[str, list[str]] = field(default_factory=dict)
    """Event ids, by the other session that holds them."""
    brought: dict[str, int] = field(default_factory=dict)
    """The stamps of `coding`'s records of it, by id."""


class Receipt(Struct):
    project: str
    sessions: list[str]
    events: int
    knowledge: int
    remotes: list[Told] = field(default_factory=list)
    remote: str | None = None
    remote_state: str = "none"
    """Of the remote where it went worst."""
    not_yet_purged: list[str] = field(default_factory=list)
    teammates_sessions: dict[str, str] = field(default_factory=dict)


def catch_up(project: Project, progress: Progress = SILENT) -> None:
    """Capture and pull first, so that the record covers everything. Offline is no obstacle."""
    clones.drop_those_of(project)
    # An import checks few files. What only the backup still has would be missed, and then restored.
    upkeep.mend_thoroughly(project, progress=progress)
    importing.import_sessions([project], progress=progress)
    if links.of(project):
        with suppress(RemoteFailed, RemoteRefused):
            sharing.pull(project, progress)


def holders(project: Project, prefix: str) -> list[tuple[Project, str]]:
    """This project and any other that holds part of the session, each with the session's id."""
    try:
        session = upkeep.read(project, lambda index: sessions.find(index, prefix).id)
    except NotFound:
        # One that a teammate forgot first, or that waits to leave the remote.
        gone = {item.session for item in set_aside.listed(project)} | records.load(
            project.store
        ).sessions
        matches = (
            [prefix] if prefix in gone else [s for s in gone if prefix and s.startswith(prefix)]
        )
        if len(matches) != 1:
            raise
        session = matches[0]
    return [(holder, session) for holder in (project, *sessions.other_holders(project, session))]


def plan_forget(project: Project, session: str) -> Target:
    def look(index: Index) -> Target:
        found = index.catalogue.session(session)
        titles = (
            {s.id: s.label for s in sessions.with_subagents(index, found)}
            if found
            else {session: ""}
        )
        shared = sessions.disputed_events(project, index, found) if found else {}
        # A copy that tells nothing else goes whole, with what was drawn from it.
        titles |= {id_: "(copy)" for id_ in shared if not index.catalogue.session(id_)}
        entities = index.catalogue.entities().values()
        has_brought = any(e.actor == coding_knowledge.AUTHOR for e in entities)
        brought = _brought_from(project, index, set(titles)) if has_brought else {}
        drawn = [
            e for e in entities if e.id in brought or (e.sources and titles.keys() >= {*e.sources})
        ]
        target = new_target(project, titles, len(drawn))
        target.brought = brought
        target.shared_events = {id_: ids for id_, ids in shared.items() if id_ not in titles}
        return target

    return upkeep.read(project, look)


def _brought_from(project: Project, index: Index, ids: set[str]) -> dict[str, int]:
    moments = (
        (session.agent, event.ts.timestamp())
        for session in filter(None, map(index.catalogue.session, ids))
        for event in sessions.Transcript(project, index, session).events()
    )
    known = knowledge.load(project.store, records.load(project.store))
    return coding_knowledge.drawn_from(known, ids, moments)


def forget(project: Project, target: Target, progress: Progress = SILENT) -> Receipt:
    store = project.store
    with upkeep.changing(project, progress=progress):
        usage_files.take_in_spool(project)
        catalogue = project.index.catalogue
        paths = [path for id_ in target.sessions for path in catalogue.paths(id_)]
        events = {event.id for path in paths for event, _ in history.events_in(store.read(path))}
        events.update(*target.shared_events.values())
        before = catalogue.knowledge_count()
        # Confirming a teammate's record covers all of it, subagents included.
        earlier = [
            r for r in records.load(store).records.values() if target.sessions.keys() & r.sessions
        ]
        gone = sorted(
            {*target.sessions, *(session for record in earlier for session in record.sessions)}
        )
        ids = events | _proxied(project.index, set(target.sessions))
        store.begin()
        record = new_record(project, sessions=gone, events=sorted(ids), entities=target.brought)
        records.add(store, record)
        privacy.mark_forgotten(store, gone)
        mending.mend(project, progress=progress)
        receipt = Receipt(
            project.id, gone, len(events), before - project.index.catalogue.knowledge_count()
        )
    return tell_remotes(project, receipt, {}, progress)


def _proxied(index: Index, ids: set[str]) -> set[str]:
    """The proxy's records of these sessions' calls, which would otherwise count in their place."""
    found: set[str] = set()
    for session in filter(None, map(index.catalogue.session, ids)):
        near = index.catalogue.calls.around(session.started.timestamp(), session.ended.timestamp())
        found |= calls.measured_in((call for _, call in near), ids)
    return found


def new_record(project: Project, **what: Any) -> Record:
    return Record(
        FORMAT, project.id, project.store.writer, project.actor, datetime.now(UTC), **what
    )


def new_target(project: Project, titles: dict[str, str], knowledge: int) -> Target:
    return Target(
        titles, knowledge, {link.label: link.on_forgetting() for link in links.of(project)}
    )


def tell_remotes(
    project: Project, receipt: Receipt, scrubbed: Mapping[str, Graph], progress: Progress
) -> Receipt:
    """Push the records, and nothing else but each remote's `scrubbed` knowledge."""
    for link in links.of(project):
        try:
            told = link.take_back(scrubbed.get(link.label, Graph()), progress)
        except BackstoryError as error:
            told = Told(link.label, "waiting", error.message)
        receipt.remotes.append(told)
    if receipt.remotes:
        worst = max(receipt.remotes, key=lambda told: _STATES.index(told.state))
        receipt.remote, receipt.remote_state = worst.remote, worst.state
        receipt.not_yet_purged = syncing.not_yet_purged(project, records.load(project.store))
    return receipt
