"""Our records as Mubit's items, and back.

An item's metadata has Codaph's fields and `backstory`, which holds our whole record. Its `payload`
is left out wherever `payload_of` can work it out again, so long text travels once, beside the
start of it that Mubit searches.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any, Final, NamedTuple

import msgspec
from msgspec import Raw, Struct, field

from backstory.model import events as ev
from backstory.model import layout
from backstory.model.errors import BackstoryError
from backstory.model.events import UNREADABLE, Event, Header
from backstory.model.forgetting import Card, Forgotten, Record
from backstory.model.knowledge import graph, graph_file
from backstory.model.knowledge.graph import Graph, Triple, Version
from backstory.model.mubit.mubit_wire import Item
from backstory.model.stamps import read_stamp

AGENT_ID: Final = "backstory"
ID_PREFIX: Final = "backstory-"
"""Of every item and envelope of ours, so that none is taken for one of Codaph's."""
KNOWLEDGE_PREFIX: Final = f"{ID_PREFIX}knowledge-"
FACT: Final = "fact"
"""The intent, and so the entry type, of every version of an entity that has text."""
SEARCH_TEXT: Final = 2000

_SOURCES = {"claude": "claude_code_history", "gemini": "gemini_cli_history"}
_OTHER_SOURCE = "codex_history"
"""Codaph has a name for only three agents."""


class Line(Struct, tag="line"):
    """One line of a history file or of a ledger."""

    path: str
    header: Header
    line: Raw
    after: str = ""
    """The id on the line before, since items can arrive out of order."""


class Knowledge(Struct, tag="knowledge"):
    """A graph file that holds one version of one entity or relation."""

    graph: Raw


class Forgetting(Struct, tag="forgetting"):
    name: str
    record: Record


class Confirming(Struct, tag="confirming"):
    writer: str
    card: Card


class Copy(Struct, tag="copy"):
    """For Codaph's users: a prompt again, a summary or part of a diff, drawn from these events."""

    events: list[str]


Ours = Line | Knowledge | Forgetting | Confirming | Copy


class Metadata(Struct, omit_defaults=True):
    repo_id: str = ""
    project_id: str = ""
    actor_id: str | None = None
    session_id: str = ""
    thread_id: str | None = None
    ts: str = ""
    source: str = ""
    event_type: str = ""
    """Empty for what Codaph has no event for."""
    reasoning_availability: str = "unavailable"
    payload: dict[str, Any] = field(default_factory=dict)
    backstory: Ours | None = None
    """None in what Codaph sent."""


class Names(NamedTuple):
    """What a forget record can call an item by."""

    session: str = ""
    parent: str = ""
    """Of a subagent, which goes with it."""
    events: tuple[str, ...] = ()
    entity: str = ""
    """Empty for a relation."""
    sources: tuple[str, ...] = ()


_encode = msgspec.json.Encoder().encode
_decode_metadata = msgspec.json.Decoder(Metadata).decode


# Writing


def line_id(path: str, event_id: str) -> str:
    # A private session's call has its event's id, and the event may follow one day.
    return ID_PREFIX + "call-" * layout.is_ledger(path) + event_id


def knowledge_id(key: str | Triple, version: Version) -> str:
    return KNOWLEDGE_PREFIX + digest(_encode(key) + version.json)


def forgetting_id(name: str) -> str:
    return f"{ID_PREFIX}forget-{name}"


def of_line(
    path: str, header: Header, event: Event, line: bytes, after: str = ""
) -> tuple[str, Metadata]:
    """An item's id and metadata, as the next three give too. `event` is the line, parsed."""
    ours = Line(path, header, Raw(line.strip()), after)
    if layout.is_ledger(path):
        return line_id(path, event.id), _own(header.project, event.actor, ours)
    metadata = of_session(header, event.actor, event.ts, ours)
    if payload_of(event):
        metadata.event_type = "prompt.submitted" if event.kind == ev.PROMPT else "item.completed"
    if event.kind == ev.REASONING:
        metadata.reasoning_availability = "full"
    return line_id(path, event.id), metadata


def of_knowledge(project: str, actor: str, one: Graph) -> tuple[str, Metadata]:
    ((key, version),) = slots(one)
    ours = Knowledge(Raw(graph_file.dump(one).strip()))
    return knowledge_id(key, version), _own(project, actor, ours)


def slots(whole: Graph) -> list[tuple[str | Triple, Version]]:
    return [*whole.entities.items(), *whole.relations.items()]


def graph_of(found: Iterable[tuple[str | Triple, Version]]) -> Graph:
    versions = dict(found)
    return Graph(
        {key: version for key, version in versions.items() if isinstance(key, str)},
        {key: version for key, version in versions.items() if not isinstance(key, str)},
    )


def of_forgetting(name: str, record: Record) -> tuple[str, Metadata]:
    """An empty name is made from the record."""
    ours = Forgetting(name or digest(_encode(record)), record)
    return forgetting_id(ours.name), _own(record.project, record.actor, ours)


def of_card(writer: str, card: Card) -> tuple[str, Metadata]:
    ours = Confirming(writer, card)
    return f"{ID_PREFIX}card-{digest(_encode(ours))}", _own(card.project, card.actor, ours)


def of_session(header: Header, actor: str, ts: datetime, ours: Ours) -> Metadata:
    metadata = _own(header.project, actor, ours)
    metadata.session_id = metadata.thread_id = header.session
    metadata.ts = ts.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    metadata.source = _SOURCES.get(header.agent, _OTHER_SOURCE)
    return metadata


def _own(project: str, actor: str, ours: Ours) -> Metadata:
    return Metadata(project, project, actor or None, backstory=ours)


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def item(item_id: str, metadata: Metadata) -> Item:
    kind, text = searchable(metadata)
    label = f"{metadata.event_type or kind or 'record'} [actor:{metadata.actor_id}]"
    return Item(
        item_id,
        "text/plain",
        f"{label}: {text[:SEARCH_TEXT]}" if text else label,
        _encode(metadata).decode(),
        # Any intent spares the item Mubit's classifier, which is a language model.
        intent=FACT if entity_in(metadata) else "trace" if text else "log",
        occurrence_time=read_stamp(metadata.ts) // 1000,
    )


def payload_of(event: Event) -> dict[str, Any]:
    """Prompts are whole. The rest is cut, as Codaph cuts it."""
    text = event.text[:SEARCH_TEXT]
    match event.kind:
        case ev.PROMPT:
            return {"prompt": event.text}
        case ev.ANSWER:
            return {"item": {"type": "agent_message", "text": text}}
        case ev.REASONING:
            return {"item": {"type": "reasoning", "text": text}}
        case ev.CALL:
            arguments = _encode(event.args).decode()[:SEARCH_TEXT]
            return {"item": {"type": "tool_call", "name": event.tool, "arguments": arguments}}
        case ev.RESULT:
            return {"item": {"type": "tool_result", "call_id": event.call, "output": text}}
        case ev.EDIT:
            changes = [{"path": event.path, "kind": event.change or "update"}]
            return {"item": {"type": "file_change", "changes": changes}}
    return {}


# Reading. Nothing here raises for what a stranger wrote.


def metadata_in(metadata_json: str) -> Metadata | None:
    """None if it is neither Codaph's nor ours. Another program's may give empty fields."""
    try:
        return _decode_metadata(metadata_json)
    except UNREADABLE:
        return None


def event_in(metadata: Metadata) -> Event | None:
    ours = metadata.backstory
    return ev.parse_event(bytes(ours.line)) if isinstance(ours, Line) else None


def graph_in(metadata: Metadata) -> Graph:
    """Empty unless it holds exactly one version, of its own project."""
    if isinstance(metadata.backstory, Knowledge):
        try:
            one = graph_file.parse(bytes(metadata.backstory.graph), metadata.repo_id)[0]
        except BackstoryError:
            return Graph()
        if len(slots(one)) == 1:
            return Graph(one.entities, one.relations)
    return Graph()


def entity_in(metadata: Metadata) -> graph.Entity | None:
    return next(graph.live_entities(graph_in(metadata)), None)


def searchable(metadata: Metadata) -> tuple[str, str]:
    """The kind and the whole text of a record of ours. Empty for one that is not to be found."""
    if (event := event_in(metadata)) and event.kind in ev.SEARCHABLE:
        return event.kind, event.searchable_text()
    if (entity := entity_in(metadata)) and not entity.is_retired:
        return ev.KNOWLEDGE, entity.text
    return "", ""


def names(metadata: Metadata) -> Names:
    match metadata.backstory:
        case Line(header=header):
            event = event_in(metadata)
            parent = header.parent if header.relation == ev.SUBAGENT else None
            return Names(header.session, parent or "", (event.id,) if event else ())
        case Copy(events):
            return Names(metadata.session_id, events=tuple(events))
    one = graph_in(metadata)
    for _, version in slots(one):
        return Names(entity=next(iter(one.entities), ""), sources=version.sources)
    return Names(metadata.session_id)


def is_forgotten(metadata: Metadata, forgotten: Forgotten) -> bool:
    if isinstance(metadata.backstory, Knowledge):
        return forgotten.graph(one := graph_in(metadata)) != one
    found = names(metadata)
    return not (
        forgotten.sessions.isdisjoint((found.session, found.parent))
        and forgotten.events.isdisjoint(found.events)
    )
