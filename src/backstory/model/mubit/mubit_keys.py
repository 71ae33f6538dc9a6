"""The names under which a client notes what a Mubit service holds."""

from typing import Final

from backstory.model.knowledge import graph
from backstory.model.knowledge.graph import Triple, Version
from backstory.model.mubit import mubit_records as records
from backstory.model.mubit import mubit_wire as wire
from backstory.model.mubit.mubit_records import (
    ID_PREFIX,
    Confirming,
    Copy,
    Forgetting,
    Line,
    Metadata,
)
from backstory.model.mubit.mubit_wire import Run

APPENDED: Final = "+"
"""Before an item's key, for its activity."""


def key(run: Run, item_id: str) -> str:
    """A prompt's copy has its event's id."""
    return "prompt " * (run.prefix == wire.PROMPTS) + item_id


def of_version(slot: str | Triple, version: Version) -> list[str]:
    """Besides its item's id. Only a live entity has any."""
    entities = graph.live_entities(records.graph_of([(slot, version)]))
    return [key for entity in entities for key in (words(entity), authorship(entity))]


def words(entity: graph.Entity) -> str:
    """The same for its versions with one author and text."""
    return _of_knowledge(entity.id, entity.actor, entity.text)


def authorship(entity: graph.Entity) -> str:
    """The same for its versions with one author."""
    return _of_knowledge(entity.id, entity.actor)


def _of_knowledge(*parts: str) -> str:
    return records.KNOWLEDGE_PREFIX + records.digest(ascii(parts).encode())


def id_of(metadata: Metadata) -> str:
    """The id that a record of ours was sent under. Empty if it is damaged."""
    match metadata.backstory:
        case Line(path):
            event = records.event_in(metadata)
            return records.line_id(path, event.id) if event else ""
        case Forgetting(name):
            return records.forgetting_id(name)
        case Confirming(writer, card):
            return records.of_card(writer, card)[0]
        case Copy(events):
            item = metadata.payload.get("item")
            if not isinstance(item, dict):
                return ID_PREFIX + "".join(events[:1])
            return copy_id(str(item.get("snapshot_id")), item.get("part_index"))
    slots = records.slots(records.graph_in(metadata))
    return "".join(records.knowledge_id(*slot) for slot in slots)


def copy_id(snapshot: str, part: object = None) -> str:
    """Of a summary, or with `part` of part of a diff."""
    return ID_PREFIX + (f"summary-{snapshot}" if part is None else f"diff-{snapshot}-{part}")
