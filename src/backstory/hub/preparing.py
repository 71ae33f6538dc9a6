"""How what a client sends becomes a row: checked, redacted and signed."""

import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any
from uuid import uuid4

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from backstory.hub import limits, words
from backstory.hub.authors import authored
from backstory.hub.records import (
    ACTIVITY,
    EVENT,
    ITEM,
    LABEL,
    SESSION,
    Row,
    key_of,
    metadata_of,
    owner_of_version,
    searched_text,
)
from backstory.hub.tokens import Place
from backstory.index import passages
from backstory.model import events as ev
from backstory.model import loose_json
from backstory.model.errors import BadRecord
from backstory.model.events import UNREADABLE
from backstory.model.knowledge import graph
from backstory.model.knowledge.graph import Graph
from backstory.model.mubit import mubit_activity
from backstory.model.mubit import mubit_records as ours
from backstory.model.mubit import mubit_wire as wire
from backstory.model.mubit.mubit_records import Metadata
from backstory.model.redaction.redact import Redactor
from backstory.model.redaction.sanitise import sanitise
from backstory.model.stamps import read_stamp

_CODAPH_KINDS = {"agent_message": ev.ANSWER, "reasoning": ev.REASONING, "file_change": ev.EDIT}
_encode = msgspec.json.Encoder().encode


class Preparer:
    """For one request. Raises BadRecord for an item that cannot be stored."""

    def __init__(
        self,
        place: Place,
        author: str,
        agent: str,
        redactor: Redactor,
        versions: Callable[[str], Iterable[Metadata]],
    ) -> None:
        self.place, self.author, self.redactor, self.versions = place, author, redactor, versions
        self.run, self.agent, self.now = str(place.run), agent, time.time_ns() // 10**6
        self._name = lru_cache(maxsize=None)(self._checked_name)

    def item(self, item: wire.Item) -> tuple[Row, Metadata]:
        data = item.metadata_json.encode()
        if len(data) + len((item.text + item.payload_json).encode()) > limits.ITEM_BYTES:
            raise BadRecord(f"An item can have up to {limits.ITEM_BYTES // 2**20} MiB.")
        if not item.item_id:
            raise BadRecord("An item needs an `item_id`.")
        metadata = ours.metadata_in(item.metadata_json)
        if not (metadata and metadata.backstory):
            value = _json(data or b"{}", "metadata_json")
            metadata = metadata_of(_encode(value))
        if metadata.backstory:
            metadata = self._own(metadata)
            kind, text = ours.searchable(metadata)
            return self._row(item, metadata, kind, text, b"", _encode(metadata)), metadata
        return self._foreign(item, self.redactor.value(value))

    def activity(self, sent: wire.Activity) -> tuple[Row, Metadata]:
        """An event takes the place of its item, until that comes. Anything else is kept as is."""
        try:
            payload = _json(sent.payload.encode(), "payload")
        except BadRecord:
            payload = None
        if found := mubit_activity.in_activity(payload):
            said = ev.strings_in(self.redactor.value(found[1].payload))
            text = "\n".join(said)[: ours.SEARCH_TEXT]
            item = wire.Item(found[0], text=text, metadata_json=_encode(found[1]).decode())
            row, metadata = self.item(item)
            return replace(row, appended=True), metadata
        if sent.type.startswith(wire.MAIN):
            raise BadRecord("Its payload is not a Codaph event.")
        if len(sent.payload.encode()) > limits.ITEM_BYTES:
            raise BadRecord(f"An activity can have up to {limits.ITEM_BYTES // 2**20} MiB.")
        if payload is not None:
            sent = replace(sent, payload=_encode(self.redactor.value(payload)).decode())
        data = _encode(self.redactor.value(msgspec.to_builtins(sent)))
        metadata = Metadata(session_id=sent.input_ref, ts=sent.ts)
        row = self._row(wire.Item(uuid4().hex, intent=ACTIVITY), metadata, "", "", b"", data)
        row.names += f"\n{EVENT}{self._name(sent.output_ref)}"
        return replace(row, appended=True), metadata

    def _foreign(self, item: wire.Item, value: Any) -> tuple[Row, Metadata]:
        """Codaph's, or any other program's."""
        fields = value if isinstance(value, dict) else {}
        if "actor_id" in fields or "event_type" in fields:
            fields["actor_id"] = self.author
        data, content = _encode(value), self._text(item)
        session = fields.get("session_id")
        metadata = ours.metadata_in(data.decode()) or Metadata(session_id=str(session or ""))
        # Readers look for envelopes anywhere, and would believe the name in one.
        hidden = not metadata.event_type and (
            mubit_activity.in_activity(content) or mubit_activity.in_activity(value)
        )
        if metadata.backstory or hidden:
            raise BadRecord("It holds an event's envelope, which can only be appended.")
        text = searched_text(content.encode(), metadata)
        return self._row(item, metadata, _kind_of(metadata), text, content.encode(), data), metadata

    def _text(self, item: wire.Item) -> str:
        text = item.text
        if not text and item.payload_json:
            payload = _json(item.payload_json.encode(), "payload_json")
            text = _encode(self.redactor.value(payload)).decode()
        if label := LABEL.match(text):
            text = f"{label[1]} [actor:{self.author}]{label[2] or ''}{text[label.end() :]}"
        return self.redactor.text(text)

    def _own(self, metadata: Metadata) -> Metadata:
        """Our client redacts too, but it may be older than the hub or have fewer patterns."""
        record, claims = metadata.backstory, {metadata.repo_id}
        earlier: Iterable[Metadata] = ()
        match record:
            case ours.Line():
                claims.add(record.header.project)
                metadata.backstory = self._redacted_line(record)
            case ours.Knowledge():
                redacted = self.redactor.value(value := _json(bytes(record.graph), "graph"))
                if redacted != value:
                    metadata.backstory = ours.Knowledge(Raw(_encode(redacted)))
                if (one := ours.graph_in(metadata)) == Graph():
                    raise BadRecord("It does not hold one version of this project's knowledge.")
                earlier = self.versions(owner_of_version(one))
            case ours.Forgetting():
                claims.add(record.record.project)
            case ours.Confirming():
                claims.add(record.card.project)
        if claims != {self.place.run.project}:
            raise BadRecord("It belongs to another project than its run.")
        if metadata.payload:
            metadata.payload = self.redactor.value(metadata.payload)
        return authored(metadata, self.author, earlier)

    def _redacted_line(self, record: ours.Line) -> ours.Line:
        if not (event := ev.parse_event(bytes(record.line))):
            raise BadRecord("Its event is damaged.")
        sanitise(clean := replace(event), self.redactor, output_limit=0)
        if clean == event:
            return record
        fields = graph.decode(record.line) | msgspec.to_builtins(clean)
        return replace(record, line=Raw(_encode(fields | {"text": clean.text})))

    def _row(
        self, item: wire.Item, metadata: Metadata, kind: str, text: str, content: bytes, data: bytes
    ) -> Row:
        run, name, named = self.place.run, self._name, ours.names(metadata)
        id_, upsert_key = self._checked_name(item.item_id), name(item.upsert_key)
        key = key_of(self.run, self.author, upsert_key, "" if upsert_key else id_)
        session = name(named.session or run.session)
        names = [SESSION + name(it) for it in (session, named.parent) if it]
        events = named.events or [id_.removeprefix(ours.ID_PREFIX)]
        names += [EVENT + it for it in events if limits.is_name(it)]
        owner = SESSION + session if session else ITEM + key.hex()
        if isinstance(metadata.backstory, ours.Knowledge):
            owner, names = owner_of_version(ours.graph_in(metadata)), []
        elif run.prefix != wire.MAIN or not text:
            kind = ""  # The other runs hold copies.
        stems = passages.stems(text[: limits.SEARCHED_CHARACTERS]) if kind else []
        seconds = item.occurrence_time if 0 < item.occurrence_time < 2**37 else 0
        return Row(
            key=key,
            appended=False,
            in_timeline=bool(metadata.event_type or not metadata.backstory),
            ts=read_stamp(metadata.ts) or 1000 * seconds or self._written(metadata),
            run=name(self.run),
            item=id_,
            author=self.author,
            owner=owner,
            kind=kind,
            entry_type=name(item.intent) or "trace",
            agent=name(self.agent),
            source=name(item.source),
            upsert_key=upsert_key,
            names="\n".join(names),
            words=words.packed(stems),
            content=content,
            metadata=data,
        )

    def _written(self, metadata: Metadata) -> int:
        return entity.written if (entity := ours.entity_in(metadata)) else self.now

    def _checked_name(self, name: str) -> str:
        if not limits.is_name(name):
            raise BadRecord(f"An id must be printable, and have up to {limits.ID_BYTES:,} bytes.")
        if self.redactor.text(name) != name:
            raise BadRecord("One of its ids holds a secret.")
        return name


def _json(data: bytes, field: str) -> Any:
    try:
        return loose_json.decoded(graph.decode, data)
    except UNREADABLE:
        raise BadRecord(f"`{field}` is not JSON.") from None


def _kind_of(metadata: Metadata) -> str:
    """Another program's item counts as conversation, so that it is embedded."""
    if metadata.event_type in ("", "prompt.submitted"):
        return ev.PROMPT if metadata.event_type else ev.ANSWER
    if not isinstance(item := metadata.payload.get("item"), dict):
        return ""
    return _CODAPH_KINDS.get(str(item.get("type")), ev.RESULT)
