"""Making the store's files from a Mubit service's items. Needs the lock."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec
from msgspec.structs import asdict

from backstory.config import settings
from backstory.model import events as ev
from backstory.model import forgetting, history, layout
from backstory.model.errors import BadRecord
from backstory.model.events import Event
from backstory.model.forgetting import Card, Forgotten
from backstory.model.knowledge import graph, graph_rewrites
from backstory.model.knowledge.graph import Graph
from backstory.model.mubit import codaph, mubit_keys
from backstory.model.mubit import mubit_records as records
from backstory.model.mubit.mubit_records import Confirming, Forgetting, Knowledge, Line, Metadata
from backstory.model.redaction.redact import Redactor
from backstory.model.redaction.sanitise import sanitise
from backstory.model.retelling import Retold
from backstory.services import upkeep
from backstory.services.progress import Progress
from backstory.services.project import Project
from backstory.services.sharing.pulling import Pulled
from backstory.services.sharing.uniting import FOREIGN, TOO_LARGE, Files, Uniting
from backstory.services.usage import usage_files
from backstory.store import forgotten as forget_records
from backstory.store import privacy
from backstory.store.knowledge import GraphFiles, Merged
from backstory.store.mubit_state import MubitState
from backstory.store.repository import Repository
from backstory.system import files

_CODAPH_WRITER = records.digest(codaph.VIA.encode())
"""Nobody's, so that what Codaph's users sent is never pushed as ours."""
_encode = msgspec.json.Encoder().encode

Row = tuple[Event, bytes]


class MubitIntake(Uniting):
    def __init__(
        self, project: Project, state: MubitState, pulled: Pulled, progress: Progress
    ) -> None:
        super().__init__(project, pulled, progress)
        self.state, self.imported = state, 0
        self.settings = settings.load()
        self.redactor = Redactor(self.settings.redact)

    def take_in(self, arrived: Iterable[Metadata], retold: Iterable[Retold] = ()) -> None:
        lines: dict[str, list[Line]] = {}
        graphs, cards, new_records = [Graph()], [], {}
        for metadata in arrived:
            match ours := metadata.backstory:
                case Line(path) if self._is_acceptable(path):
                    lines.setdefault(path, []).append(ours)
                case Knowledge():
                    graphs.append(self._knowledge(metadata))
                case Confirming(writer) if writer != self.store.writer:
                    cards.append(ours)
                case Forgetting(name, record) if layout.is_forget_record(layout.forget_path(name)):
                    new_records[layout.forget_path(name)] = _encode(record) + b"\n"
        retold = list(retold)
        if not (lines or graphs[1:] or cards or new_records or retold or self.problems):
            return
        store = self.store
        store.begin()
        self.take_records(pair for pair in new_records.items() if self.is_new_record(pair[0]))
        forgotten = forget_records.load(store)
        self.take_cards(self._later(cards))
        merged = self._take_knowledge(graph.merge_all(graphs), forgotten) if graphs[1:] else None
        if len(lines) > 1:
            self.progress.start("Pulling", len(lines))
        written = self.take_history(self._bounded(self._files(lines, forgotten)), forgotten)
        written += self.take_history(self._bounded(self._copies(retold, forgotten)), forgotten)
        # Git keeps no pulled copy of these to restore them from.
        files.flush(store.root / path for path in written)
        self.report([*lines, *written])
        self.problems = {}
        self.index(written, merged)
        repository = Repository(store)
        blobs = repository.blobs_of({*written, *store.other_shared(merged.paths if merged else ())})
        repository.commit(blobs | usage_files.refresh(self.project))
        upkeep.finish(self.project)

    def rivals(self, arrived: dict[str, Metadata]) -> set[str]:
        """The ids of the events that another file here has under another name."""
        lines = {
            ev.key_of(id_.removeprefix(records.ID_PREFIX)): (id_, ours.path)
            for id_, metadata in arrived.items()
            if id_ and isinstance(ours := metadata.backstory, Line)
            if not layout.is_ledger(ours.path)
        }
        found = set()
        for key, place in self.project.index.catalogue.locate(list(lines)).items():
            id_, path = lines[key]
            if place.path != path:
                here = ev.parse_event(self.store.read_part(place.path, place.offset, place.length))
                if here and here.actor != arrived[id_].actor_id:
                    found.add(id_)
        return found

    def _is_acceptable(self, path: str) -> bool:
        if layout.is_local(path) or not layout.history_name(path):
            self.problems[path] = FOREIGN
            return False
        # Only we speak for what we used.
        return not (layout.is_ledger(path) and self.store.is_own(path))

    def _later(self, cards: list[Confirming]) -> Files:
        for arrived in cards:
            if not layout.is_card(path := layout.card_path(arrived.writer)):
                continue
            try:
                applied = forgetting.parse(Card, self.store.read(path), None).applied
            except BadRecord:
                applied = []
            if len(arrived.card.applied) >= len(applied):
                yield path, _encode(arrived.card) + b"\n"

    def _knowledge(self, metadata: Metadata) -> Graph:
        """Only the built-in rules apply, so that every teammate makes the same version of it."""
        one, clean = records.graph_in(metadata), Redactor().text
        self.state.hold(key for slot in records.slots(one) for key in mubit_keys.of_version(*slot))
        if any(clean(entity.text) != entity.text for entity in graph.live_entities(one)):
            one = graph_rewrites.scrub(one, clean, now_ms=0)
            self.state.hold(records.knowledge_id(*slot) for slot in records.slots(one))
        return one

    def _take_knowledge(self, theirs: Graph, forgotten: Forgotten) -> Merged | None:
        before = self.pulled.knowledge
        merged = self.take_graph(GraphFiles(self.store, forgotten), theirs)
        self.imported += self.pulled.knowledge - before
        return merged

    def _files(self, lines: dict[str, list[Line]], forgotten: Forgotten) -> Files:
        """Each with its new lines in their places. A line that we have is never replaced."""
        private = privacy.private_sessions(self.store)
        for path, arrived in lines.items():
            kept = self.store.read(self.place_of(path, private))
            rows = list(history.events_in(kept))
            ids, before = {event.id for event, _ in rows} | forgotten.events, len(rows)
            for event, each in _in_order(arrived):
                if event.id not in ids:
                    place = _place(rows, forgotten.latest(each.after), event.ts)
                    rows.insert(place, (event, self._redacted(event, bytes(each.line))))
                    ids.add(event.id)
            if len(rows) > before:
                self.imported += len(rows) - before
                header = kept[: kept.find(b"\n") + 1] or history.header_line(arrived[0].header)
                yield path, header + b"".join(line for _, line in rows)

    def _redacted(self, event: Event, line: bytes) -> bytes:
        before = asdict(event)
        sanitise(event, self.redactor, 0)
        changed = {name: value for name, value in asdict(event).items() if value != before[name]}
        if changed or b"\n" in line:
            line = _encode(msgspec.json.decode(line) | changed)
        return line + b"\n"

    def _copies(self, sessions: Iterable[Retold], forgotten: Forgotten) -> Files:
        unwanted = privacy.private_sessions(self.store) | privacy.forgotten_by_user(self.store)
        for retold in (each for each in sessions if each.session not in unwanted):
            for event in retold.events:
                event.actor = event.actor or "unknown"
                event.path = event.path.removeprefix(f"{retold.cwd}/" if retold.cwd else "")
                sanitise(event, self.redactor, self.settings.tool_output_limit)
            entries = self.project.index.catalogue.entries(retold.session)
            paths = [e.path for e in entries if e.header and e.header.via == codaph.VIA]
            told = [
                event for path in paths for event, _ in history.events_in(self.store.read(path))
            ]
            if new := [e for e in _fuller(retold.events, told) if e.id not in forgotten.events]:
                self.imported += len(new)
                path = next((path for path in paths if _CODAPH_WRITER in path), None)
                path = path or layout.history_path(retold.session, _CODAPH_WRITER, 1, new[0].ts)
                header = history.header_line(retold.header(self.project.id, _CODAPH_WRITER))
                yield path, header + b"".join(_encode(event) + b"\n" for event in new)

    def _bounded(self, arrived: Files) -> Files:
        for path, data in arrived:
            if len(data) > layout.MAX_FILE:
                self.problems[path] = TOO_LARGE
            else:
                yield path, data


def _in_order(arrived: list[Line]) -> Iterator[tuple[Event, Line]]:
    """Each after the one that it followed, since time cannot order those of one moment."""
    waiting: dict[str, tuple[Event, Line]] = {}
    for each in arrived:
        if event := ev.parse_event(bytes(each.line)):
            waiting.setdefault(event.id, (event, each))
    for id_ in list(waiting):
        chain = []
        while found := waiting.pop(id_, None):
            chain.append(found)
            id_ = found[1].after
        yield from reversed(chain)


def _place(rows: list[Row], after: str, ts: datetime) -> int:
    """After the line that it followed. While that is missing, by its time."""
    backwards = range(len(rows), 0, -1)
    if not after:
        return 0
    found = next((n for n in backwards if rows[n - 1][0].id == after), None)
    return found or next((n for n in backwards if rows[n - 1][0].ts <= ts), 0)


def _fuller(events: list[Event], told: list[Event]) -> Iterator[Event]:
    """Those that are new or longer. One that came with no id of Codaph's is known by its time."""
    known, ids = {event.id: event for event in told}, {event.id for event in events}
    unmatched: dict[tuple[str, datetime], list[Event]] = {}
    for event in (event for event in known.values() if event.id not in ids):
        unmatched.setdefault((event.kind, event.ts), []).append(event)
    for event in events:
        twins = unmatched.get((event.kind, event.ts))
        old = known.get(event.id) or (twins.pop(0) if twins else None)
        is_same = old and (old.id, old.actor) == (event.id, event.actor)
        if not old or (is_same and len(_encode(event)) > len(_encode(old))):
            yield event
