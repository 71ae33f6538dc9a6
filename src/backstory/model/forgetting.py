"""What has been taken back, and how to keep it out of any file."""

import re
from collections.abc import Mapping
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec import Struct, field

from backstory.model import history
from backstory.model.errors import BadRecord
from backstory.model.events import UNREADABLE, Header, Moment, parse_event
from backstory.model.names import escape

if TYPE_CHECKING:
    from backstory.model.knowledge.graph import Graph


class Record(Struct, omit_defaults=True):
    """One `forget` or `scrub`. It holds ids only: never text, nor a hash of any."""

    format: int
    project: str
    writer: str
    actor: str
    at: Moment
    sessions: list[str] = field(default_factory=list)
    events: list[str] = field(default_factory=list)
    replaced: dict[str, str] = field(default_factory=dict)
    """Scrubbed events, with the id of each one's new version."""
    entities: dict[str, int] = field(default_factory=dict)
    """Scrubbed knowledge: versions stamped up to this time, in milliseconds, are gone."""
    relations: list[str] = field(default_factory=list)
    """Scrubbed relations, and entities with the string in their id, by `graph_rewrites.label`."""


class Card(Struct):
    """A writer's word on which records it has applied. It travels with each push."""

    format: int
    project: str
    actor: str
    applied: list[str]


class SetAside(Struct):
    """Work of ours that someone else's record took back, and that waits for our word."""

    session: str
    by: str
    scrubbed: bool


_Claiming = TypeVar("_Claiming", Record, Card)


def parse(kind: type[_Claiming], data: bytes, project: str | None) -> _Claiming:
    try:
        parsed = msgspec.json.decode(data, type=kind)
    except UNREADABLE as error:
        raise BadRecord(f"it is damaged ({error})") from None
    history.check_claims(parsed.format, parsed.project, project)
    return parsed


class Forgotten:
    """The union of some records, which are given by path."""

    def __init__(self, records: Mapping[str, Record]) -> None:
        self.records = records
        self.names = sorted(records)
        self.sessions: set[str] = set()
        self.events: set[str] = set()
        self.replaced: dict[str, str] = {}
        self.entities: dict[str, int] = {}
        self.relations: set[str] = set()
        for record in records.values():
            self.sessions.update(record.sessions)
            self.events.update(record.events, record.replaced)
            self.replaced |= record.replaced
            self.relations.update(record.relations)
            for entity, stamp in record.entities.items():
                self.entities[entity] = max(stamp, self.entities.get(entity, 0))
        self._before = {new: old for old, new in self.replaced.items()}

    def __bool__(self) -> bool:
        return bool(self.records)

    def latest(self, event: str) -> str:
        """The id that an event has after every scrub."""
        for _ in self.records:
            event = self.replaced.get(event, event)
        return event

    def earliest(self, event: str) -> str:
        """The id that an event had before any scrub."""
        for _ in self.records:
            event = self._before.get(event, event)
        return event

    def history(self, data: bytes, new_versions: Mapping[str, bytes] = {}) -> bytes:
        """A history file without what is forgotten: the same object if that is nothing.

        A scrubbed event is replaced if `new_versions` has its line, by id. This goes by content,
        so that it also covers a file that someone moved or copied.
        """
        if not self.records:
            return data
        start = data.find(b"\n") + 1
        try:
            if msgspec.json.decode(data[:start], type=Header).session in self.sessions:
                return b""
        except UNREADABLE:
            start = 0
        ids = re.findall(rb'"id": ?"([0-9a-f]{16})"', data)
        if self.events.isdisjoint(map(bytes.decode, ids)):
            return data
        kept, touched = [], False
        for _, line in history.whole_lines(data + b"\n" * (not data.endswith(b"\n")), start):
            event = parse_event(line)
            if event and event.id in self.events:
                line, touched = new_versions.get(self.latest(event.id), b""), True
            kept.append(line)
        if not touched:
            return data
        return data[:start] + body if (body := b"".join(kept)) else b""

    def may_be_in_graph(self, data: bytes) -> bool:
        """Quicker than decoding the file. An id that JSON need not escape is spelt as it is."""
        ids = chain(self.sessions, self.entities)
        return bool(self.relations) or any(escape(it) != it or it.encode() in data for it in ids)

    def graph(self, whole: "Graph") -> "Graph":
        """Apply it to each side before a merge, or a forgotten version could displace another."""
        if not self.records:
            return whole
        from backstory.model.knowledge import graph, graph_rewrites

        kept = graph_rewrites.without_sources(whole, self.sessions)
        scrubbed = {
            id_
            for id_, stamp in self.entities.items()
            if (entity := graph.entity(kept, id_)) and entity.updated <= stamp
        }
        scrubbed |= graph_rewrites.labelled(kept.entities, self.relations)
        entities = {id_: kept.entities[id_] for id_ in kept.entities if id_ not in scrubbed}
        gone = graph_rewrites.labelled(kept.relations, self.relations)
        relations = {key: kept.relations[key] for key in kept.relations if key not in gone}
        return graph.Graph(entities, relations, kept.extras)
