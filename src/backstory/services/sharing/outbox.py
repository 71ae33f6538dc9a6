"""What waits to be pushed: the part of this writer's state that the remote's tip lacks."""

from collections.abc import Iterable, Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from backstory.model import history, layout
from backstory.model.errors import BadRecord
from backstory.model.events import REDACTED
from backstory.model.forgetting import Forgotten
from backstory.model.knowledge import graph
from backstory.model.knowledge.graph import Graph
from backstory.model.sessions import one_line
from backstory.services.project import Project
from backstory.services.sharing import remote_graph
from backstory.store.repository import BRANCH, Difference, Repository

Amount = tuple[int, int, int]
"""Lines, bytes and redactions."""

_MARK = REDACTED.encode()
_ONLY_A_HEADER = 1, 0, 0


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


def listed(project: Project, forgotten: Forgotten, tip: str | None) -> tuple[Outbox, Preview]:
    store, repository = project.store, Repository(project.store)
    outbox, preview, graphs = Outbox(), Preview(), []
    for change in repository.differences(tip, repository.ref(BRANCH)):
        if not change.new or not change.regular:
            continue
        if change.path in layout.graph_paths(project.id):
            graphs.append(change)
        elif change.path in forgotten.records:
            preview.forget_records += 1
        elif change.path == layout.usage_path(store.writer):
            outbox.usage_file = change.new
            preview.usage.append(change.path)
            preview.bytes += len(store.read(change.path))
        elif store.is_own(change.path) and layout.history_name(change.path):
            outbox.files.append(change)
    outbox.graph = remote_graph.lacking(project, forgotten, graphs)
    return outbox, preview


def waiting(project: Project, forgotten: Forgotten, tip: str | None) -> tuple[Outbox, Preview]:
    outbox, preview = listed(project, forgotten, tip)
    describe_files(project, preview, _growth(project, outbox))
    describe_knowledge(preview, outbox.graph)
    return outbox, preview


def count(waiting: Iterable[Outbox]) -> int:
    """Sessions and knowledge changes that any remote lacks."""
    sessions: set[str] = set()
    entities: set[str] = set()
    for outbox in waiting:
        names = filter(None, (layout.history_name(change.path) for change in outbox.files))
        sessions.update(name.escaped_session for name in names)
        entities.update(outbox.graph.entities)
    return len(sessions) + len(entities)


def combined(previews: Iterable[Preview]) -> Preview:
    """All that any remote lacks. Its totals are those of the remote that lacks most."""
    each = sorted(previews, key=lambda preview: preview.bytes)
    return replace(
        each[-1],
        sessions=list({s.id: s for preview in each for s in preview.sessions}.values()),
        knowledge=list({e.id: e for preview in each for e in preview.knowledge}.values()),
        relations=max(preview.relations for preview in each),
        forget_records=max(preview.forget_records for preview in each),
        usage=list(dict.fromkeys(path for preview in each for path in preview.usage)),
    )


def describe_knowledge(preview: Preview, leaving: Graph) -> None:
    for id_, version in leaving.entities.items():
        entity = graph.entity(leaving, id_)
        kind, text = (entity.kind, one_line(entity.text)) if entity else ("deleted", "")
        preview.knowledge.append(WaitingEntity(id_, kind, text))
        preview.bytes += len(version.json)
        preview.redactions += version.json.count(_MARK)
    preview.relations = len(leaving.relations)


def describe_files(
    project: Project, preview: Preview, leaving: Iterable[tuple[str, str, Amount]]
) -> None:
    """Each is a path, its session, and how much of it is new."""
    sessions: dict[str, WaitingSession] = {}
    for path, id_, (events, size, redactions) in leaving:
        preview.bytes += size
        if layout.is_ledger(path):
            preview.usage.append(path)
            preview.unshared_calls += events
            continue
        known = project.index.catalogue.session(id_)
        session = sessions.setdefault(id_, WaitingSession(id_, known.label if known else ""))
        session.events += events
        session.bytes += size
        session.redactions += redactions
        preview.redactions += redactions
    preview.sessions = list(sessions.values())


def amount(lines: bytes) -> Amount:
    return lines.count(b"\n"), len(lines), lines.count(_MARK)


def _growth(project: Project, outbox: Outbox) -> Iterator[tuple[str, str, Amount]]:
    repository = Repository(project.store)
    sent = {
        blob: amount(data or b"")
        for blob, data in repository.read_blobs(c.old for c in outbox.files if c.old)
    }
    by_blob = {change.new or "": change for change in outbox.files}
    for blob, data in repository.read_blobs(by_blob):
        change = by_blob[blob]
        try:
            id_ = history.read_header(change.path, data or b"", project.id)[0].session
        except BadRecord:
            outbox.files.remove(change)
            continue
        now, then = amount(data or b""), sent.get(change.old or "", _ONLY_A_HEADER)
        events, size, redactions = (max(0, a - b) for a, b in zip(now, then, strict=True))
        yield change.path, id_, (events, size, redactions)
