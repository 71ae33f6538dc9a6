"""Wordings that a person deleted or corrected, so that no program records them again.

Only their hashes are kept, and only on this machine.
"""

from backstory.model.knowledge import graph
from backstory.model.knowledge.graph import Graph
from backstory.model.knowledge.wording import phrasing
from backstory.model.redaction.fingerprints import digest
from backstory.store.store import Store
from backstory.system import files

_NAME = "overruled"


def note(store: Store, before: Graph, written: Graph) -> None:
    keys = b""
    for id_, version in written.entities.items():
        if (old := graph.entity(before, id_)) and graph.opened(version)[2].get("byPerson") is True:
            new = graph.entity(written, id_)
            if not new or phrasing(new.text) != phrasing(old.text):
                keys += _key(store, old.text)
    if keys:
        files.replace(store.state / _NAME, files.read(store.state / _NAME) + keys)


def has(store: Store, text: str) -> bool:
    known = files.read(store.state / _NAME)
    return bool(known) and _key(store, text) in known


def _key(store: Store, text: str) -> bytes:
    return digest(phrasing(text).encode(), store.writer.encode()).hex().encode() + b"\n"
