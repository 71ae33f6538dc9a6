"""Mubit's activity, which is what Codaph reads: an item in Codaph's envelope, and back.

Reading raises for nothing that a stranger wrote.
"""

import re
from typing import Any

import msgspec
from msgspec import Struct

from backstory.model.events import UNREADABLE
from backstory.model.mubit import mubit_wire as wire
from backstory.model.mubit.mubit_records import (
    AGENT_ID,
    ID_PREFIX,
    Metadata,
    Ours,
    event_in,
    metadata_in,
    payload_of,
)
from backstory.model.mubit.mubit_wire import Activity, Entry

_ITEM_ID = rf"[0-9a-f]{{24}}|codaph-.+|{ID_PREFIX}.+"
_MOST_WRAPPINGS = 8
_ENVELOPE = {
    "source": "source",
    "repoId": "repo_id",
    "actorId": "actor_id",
    "sessionId": "session_id",
    "threadId": "thread_id",
    "ts": "ts",
    "eventType": "event_type",
    "reasoningAvailability": "reasoning_availability",
}

_encode = msgspec.json.Encoder().encode


class _Payload(Struct, omit_defaults=True):
    schema: str
    event: dict[str, Any]
    backstory: Ours | None = None


def activity(run_id: str, item_id: str, metadata: Metadata, whole: bool) -> Activity | None:
    """What Codaph reads of an item, ours or its own. None if it has no such event.

    With `whole`, our record goes along. A hub's timeline needs none, since its list has them all.
    """
    if not metadata.event_type:
        return None
    is_prompt = run_id.startswith(f"{wire.PROMPTS}:")
    schema = "codaph_prompt.v1" if is_prompt else "codaph_event.v2"
    payload = _Payload(schema, envelope(item_id, metadata), metadata.backstory if whole else None)
    return Activity(
        "codaph_prompt" if is_prompt else "codaph_event",
        _encode(payload).decode(),
        metadata.ts,
        AGENT_ID,
        metadata.session_id,
        item_id,
    )


def envelope(item_id: str, metadata: Metadata) -> dict[str, Any]:
    event = event_in(metadata)
    return {
        "eventId": item_id,
        **{theirs: getattr(metadata, ours) for theirs, ours in _ENVELOPE.items()},
        "payload": payload_of(event) if event else metadata.payload,
    }


def in_activity(value: object) -> tuple[str, Metadata] | None:
    """An id and metadata from an activity's payload, however it is wrapped. None if foreign."""
    for _ in range(_MOST_WRAPPINGS):
        try:
            if isinstance(value, str):
                value = msgspec.json.decode(value)
            if not isinstance(value, dict):
                break
            if isinstance(event := value.get("event"), dict):
                fields = {
                    ours: event[theirs] for theirs, ours in _ENVELOPE.items() if theirs in event
                }
                fields |= {
                    "payload": event.get("payload") or {},
                    "backstory": value.get("backstory"),
                }
                if not isinstance(id_ := event.get("eventId"), str):
                    break
                return id_, msgspec.json.decode(_encode(fields), type=Metadata)
        except UNREADABLE:
            break
        value = value.get("activity") or value.get("payload")
    return None


def in_entry(entry: Entry) -> tuple[str, Metadata] | None:
    """The id is empty if the entry does not give its item's."""
    metadata = metadata_in(entry.metadata_json)
    if metadata and (metadata.backstory or metadata.event_type):
        ids = entry.reference_id, entry.upsert_key, entry.id
        return next((id_ for id_ in ids if re.fullmatch(_ITEM_ID, id_)), ""), metadata
    return in_activity(entry.content) or in_activity(entry.metadata_json)
