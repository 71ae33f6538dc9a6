"""The names under which a client notes what a Mubit service holds."""

from typing import Final

from backstory.model import graph
from backstory.model import mubit_records as records
from backstory.model import mubit_wire as wire
from backstory.model.graph import Triple, Version
from backstory.model.mubit_records import ID_PREFIX, Confirming, Copy, Forgetting, Line, Metadata
from backstory.model.mubit_wire import Run

APPENDED: Final = "+"
"""Before an item's key, for its activity."""


def key(run: Run, item_id: str) -> str:
    """A prompt's copy has its event's id."""
    return "prompt " * (run.prefix == wire.PROMPTS) + item_id


def words(slot: str | Triple, version: Version) -> list[str]:
    """The same for versions of an entity with one author and text. None for any other record."""
    return [
        records.KNOWLEDGE_PREFIX + records.digest(ascii((slot, it.actor, it.text)).encode())
        for it in graph.live_entities(records.graph_of([(slot, version)]))
    ]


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
