"""One writer can never destroy another's only copy: it waits here, unindexed and unshared."""

from collections.abc import Callable
from urllib.parse import unquote

import msgspec

from backstory.model import history, layout
from backstory.model.events import Event, Header
from backstory.model.forgetting import Forgotten, SetAside
from backstory.model.knowledge import graph, graph_file, graph_rewrites
from backstory.model.knowledge.graph import Graph
from backstory.services.project import Project
from backstory.services.sharing import remote_graph
from backstory.store import forgotten as records
from backstory.store import knowledge
from backstory.store.repository import PULLED, Repository
from backstory.system import files

_GRAPH = f"{layout.SET_ASIDE}knowledge.json"


def keep_history(project: Project, path: str, data: bytes) -> None:
    aside = layout.SET_ASIDE + path.removeprefix(layout.PRIVATE)
    there = files.read(project.store.backup / aside)
    project.store.write(aside, history.united(path, there, data) if there else data)


def capture(project: Project, header: Header, events: list[Event]) -> None:
    """A session that someone else forgot goes on being captured, until its owner agrees."""
    paths = [path for path, session in _histories(project) if session == header.session]
    path = min(paths, default=None) or layout.history_path(
        header.session, header.writer, 1, events[0].ts
    )
    keep_history(
        project, path, history.header_line(header) + msgspec.json.Encoder().encode_lines(events)
    )


def keep_knowledge(project: Project, ours: Forgotten, forgotten: Forgotten) -> None:
    """What came from a session of ours that is set aside, or we wrote and have never pushed."""
    store, repository = project.store, Repository(project.store)
    whole = knowledge.load(store, ours)
    lost = (
        whole.entities.keys()
        - graph_rewrites.without_sources(whole, forgotten.sessions).entities.keys()
    )
    if not lost:
        return
    shared = remote_graph.whole(project, repository.ref(PULLED))
    sessions, kept = {session for _, session in _histories(project)}, {}
    for entity in filter(None, (graph.entity(whole, id_) for id_ in lost)):
        only_ours = (
            entity.by_person and entity.actor == project.actor and entity.id not in shared.entities
        )
        if only_ours or not sessions.isdisjoint(entity.sources):
            kept[entity.id] = whole.entities[entity.id]
    if kept:
        store.write(_GRAPH, graph_file.dump(graph.merge(_graph(project), Graph(kept))))


def scrub_knowledge(project: Project, rewrite: Callable[[str], str]) -> None:
    if (whole := _graph(project)).entities:
        project.store.write(_GRAPH, graph_file.dump(graph_rewrites.scrub(whole, rewrite, now_ms=0)))


def listed(project: Project) -> list[SetAside]:
    sessions = {session for _, session in _histories(project)}
    sessions |= {
        source for version in _graph(project).entities.values() for source in version.sources
    }
    known = records.load(project.store).records.values() if sessions else ()
    found = []
    for session in sorted(sessions):
        forgetters = [record.actor for record in known if session in record.sessions]
        found.append(SetAside(session, min(forgetters, default="someone"), not forgetters))
    return found


def _histories(project: Project) -> list[tuple[str, str]]:
    """The path that each file would have in the store, with its session."""
    paths = (
        p.removeprefix(layout.SET_ASIDE)
        for p in project.store.listed(layout.SET_ASIDE, project.store.backup)
    )
    return [
        (path, unquote(name.escaped_session))
        for path in paths
        if (name := layout.history_name(path))
    ]


def _graph(project: Project) -> Graph:
    return graph_file.parse(files.read(project.store.backup / _GRAPH), None)[0]
