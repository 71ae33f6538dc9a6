"""What waits to be pushed: the part of this writer's state that the remote's tip lacks."""

from collections.abc import Mapping

from msgspec import Struct, field

from backstory.model import graph, graph_file, history, layout
from backstory.model.errors import BadRecord
from backstory.model.forgetting import Forgotten
from backstory.model.graph import Graph
from backstory.model.sessions import one_line
from backstory.services.project import Project
from backstory.store.repository import BRANCH, Difference, Repository

_MARK = b"[REDACTED"


class WaitingSession(Struct):
    id: str
    title: str
    events: int = 0
    bytes: int = 0
    redactions: int = 0


class WaitingEntity(Struct):
    id: str
    kind: str
    text: str


class Preview(Struct):
    sessions: list[WaitingSession] = field(default_factory=list)
    knowledge: list[WaitingEntity] = field(default_factory=list)
    relations: int = 0
    forget_records: int = 0
    usage: list[str] = field(default_factory=list)
    """The paths of this writer's usage file and ledgers."""
    unshared_calls: int = 0
    """New in those ledgers: the token counts of private sessions, the proxy and Backstory."""
    bytes: int = 0
    redactions: int = 0

    def __bool__(self) -> bool:
        return any((self.sessions, self.knowledge, self.relations, self.forget_records, self.usage))


class Outbox(Struct):
    """Git objects and graph records never change, so this stays exactly what was previewed."""

    files: list[Difference] = field(default_factory=list)
    graph: Graph = Graph()
    usage_file: str | None = None


def count(project: Project, forgotten: Forgotten, tip: str | None) -> int:
    """Sessions and knowledge changes. It reads no session, however many wait."""
    outbox = _listed(project, forgotten, tip)[0]
    names = filter(None, (layout.history_name(change.path) for change in outbox.files))
    return len({name.escaped_session for name in names}) + len(outbox.graph.entities)


def _listed(project: Project, forgotten: Forgotten, tip: str | None) -> tuple[Outbox, Preview]:
    store, repository = project.store, Repository(project.store)
    outbox, preview = Outbox(), Preview()
    for change in repository.differences(tip, repository.ref(BRANCH)):
        if not change.new or not change.regular:
            continue
        if change.path == layout.graph_path(project.id):
            blobs = dict(repository.read_blobs(filter(None, (change.old, change.new))))
            theirs, ours = (graph_in(project, forgotten, blobs.get(b or "")) for b in change[1:3])
            outbox.graph = delta(theirs, graph.merge(theirs, ours))
        elif change.path in forgotten.records:
            preview.forget_records += 1
        elif change.path == layout.usage_path(store.writer):
            outbox.usage_file = change.new
            preview.usage.append(change.path)
            preview.bytes += len(store.read(change.path))
        elif store.is_own(change.path) and layout.history_name(change.path):
            outbox.files.append(change)
    return outbox, preview


def waiting(project: Project, forgotten: Forgotten, tip: str | None) -> tuple[Outbox, Preview]:
    outbox, preview = _listed(project, forgotten, tip)
    _describe_sessions(project, outbox, preview)
    for id_, version in outbox.graph.entities.items():
        entity = graph.entity(outbox.graph, id_)
        kind, text = (entity.kind, one_line(entity.text)) if entity else ("deleted", "")
        preview.knowledge.append(WaitingEntity(id_, kind, text))
        preview.bytes += len(version.json)
        preview.redactions += version.json.count(_MARK)
    preview.relations = len(outbox.graph.relations)
    return outbox, preview


def graph_in(project: Project, forgotten: Forgotten, data: bytes | None) -> Graph:
    """A broken file counts as empty, so that the next push mends it."""
    try:
        return forgotten.graph(graph_file.parse(data or b"", project.id)[0])
    except BadRecord:
        return Graph()


def delta(old: Graph, new: Graph) -> Graph:
    changes = graph.changed(old, new)
    return Graph(
        {id_: new.entities[id_] for id_ in changes.entities if id_ in new.entities},
        {key: new.relations[key] for key in changes.relations if key in new.relations},
        {name: value for name, value in new.extras.items() if old.extras.get(name) != value},
    )


def _describe_sessions(project: Project, outbox: Outbox, preview: Preview) -> None:
    repository = Repository(project.store)
    sent: Mapping[str, tuple[int, int, int]] = {
        blob: _measure(data or b"")
        for blob, data in repository.read_blobs(c.old for c in outbox.files if c.old)
    }
    by_blob = {change.new or "": change for change in outbox.files}
    sessions: dict[str, WaitingSession] = {}
    for blob, data in repository.read_blobs(by_blob):
        change = by_blob[blob]
        try:
            id_ = history.read_header(change.path, data or b"", project.id)[0].session
        except BadRecord:
            outbox.files.remove(change)
            continue
        now, then = _measure(data or b""), sent.get(change.old or "", (0, 0, 0))
        events, size, redactions = (max(0, a - b) for a, b in zip(now, then, strict=True))
        preview.bytes += size
        if layout.is_ledger(change.path):
            preview.usage.append(change.path)
            preview.unshared_calls += events
            continue
        known = project.index.catalogue.session(id_)
        session = sessions.setdefault(id_, WaitingSession(id_, known.label if known else ""))
        session.events += events
        session.bytes += size
        session.redactions += redactions
    preview.sessions = list(sessions.values())
    preview.redactions = sum(session.redactions for session in preview.sessions)


def _measure(data: bytes) -> tuple[int, int, int]:
    return max(0, data.count(b"\n") - 1), len(data), data.count(_MARK)
