"""A row of `records`, which holds one item or one appended activity."""

import re
from hashlib import blake2b

import msgspec
from msgspec import Struct

from backstory.model.knowledge.graph import Graph
from backstory.model.mubit import mubit_records as ours
from backstory.model.mubit.mubit_records import Metadata

ACTIVITY = "activity"
"""The entry type of appended activity that is not an event. Its metadata is the activity."""
# A forget record's names, and owners, each begin with what they are of.
SESSION, EVENT, ENTITY, RELATION, ITEM = "s:", "e:", "k:", "r:", "i:"

LABEL = re.compile(r"(\S{1,100}) \[actor:[^\]\n]{0,200}\](: )?")


class Row(Struct, gc=False):
    """The fields are columns, which the first migration explains."""

    key: bytes
    appended: bool
    in_timeline: bool
    ts: int
    run: str
    item: str
    author: str
    owner: str
    kind: str
    entry_type: str
    agent: str
    source: str
    upsert_key: str
    names: str
    words: bytes
    content: bytes
    metadata: bytes


COPY = f"COPY records (project, seq, place, {', '.join(Row.__struct_fields__)}) FROM STDIN BINARY"
COPIED_TYPES = ["int4", "int8", "int8", "bytea", "bool", "bool", "int8"]
COPIED_TYPES += 10 * ["text"] + 3 * ["bytea"]


def key_of(*parts: str) -> bytes:
    return blake2b(msgspec.json.encode(parts), digest_size=16).digest()


def metadata_of(data: bytes) -> Metadata:
    return ours.metadata_in(data.decode()) or Metadata()


def searched_text(content: bytes, metadata: Metadata) -> str:
    """Without the label that Codaph puts first."""
    if metadata.backstory:
        return ours.searchable(metadata)[1]
    text = content.decode()
    return text[label.end() :] if (label := LABEL.match(text)) else text


def owner_of_entity(id_: str) -> str:
    """The id itself can be too long for an index."""
    return ENTITY + key_of(id_).hex()


def owner_of_version(one: Graph) -> str:
    if one.entities:
        return owner_of_entity(*one.entities)
    return RELATION + key_of(*next(iter(one.relations))).hex()
