"""The knowledge graph: its records and their merge.

Every function returns a graph and leaves its arguments alone. `docs/graph-format.md` has the rules.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import msgspec

from backstory.model.errors import BadRecord
from backstory.model.stamps import MAX_STAMP, read_stamp

Triple = tuple[str, str, str]  # from, type, to
Json = dict[str, Any]
Key = TypeVar("Key", str, Triple)

REPEATED_AS = "repeated_as"
"""Relates an insight to the id that its near-duplicate would have had."""

MAX_RECORD_BYTES = 256 * 1024
MAX_NAME_LENGTH = 1024
MAX_DEPTH = 32

BOOKKEEPING = ("project", "team", "sources", "session_id")
OWN_METADATA = frozenset({*BOOKKEEPING, "actor", "byPerson", "kind"})

LOCAL = "localOnly"
"""Metadata that keeps an entity on this machine, whatever its sources."""

encode = msgspec.json.Encoder(order="sorted").encode
decode = msgspec.json.Decoder().decode


class Version(msgspec.Struct, frozen=True, gc=False):
    """A live record or a tombstone, kept as canonical JSON.

    A merge decodes only the records that differ, and writing the file encodes none.
    """

    json: bytes
    deleted: bool
    sources: tuple[str, ...]


class Graph(msgspec.Struct, frozen=True):
    """The winning version of each entity and relation. `Graph()` is empty."""

    entities: Mapping[str, Version] = {}
    relations: Mapping[Triple, Version] = {}
    # The file's unknown fields outside records: (section, name) to canonical JSON.
    extras: Mapping[tuple[str, str], bytes] = {}


class Entity(msgspec.Struct, frozen=True):
    """A live entity. Times are Unix milliseconds, 0 if unknown; `details` is the other metadata."""

    id: str
    kind: str
    name: str
    text: str
    actor: str
    sources: tuple[str, ...]
    created: int
    updated: int
    by_person: bool
    details: Json

    @property
    def written(self) -> int:
        """When its text was. A pin changes only `updated`."""
        return self.updated if self.details.get("corrected") else self.created

    @property
    def is_pinned(self) -> bool:
        return bool(self.details.get("pinned"))

    @property
    def is_retired(self) -> bool:
        return bool(self.details.get("retired"))

    def is_private(self, private_sessions: set[str]) -> bool:
        return self.details.get(LOCAL) is True or not private_sessions.isdisjoint(self.sources)


class Relation(msgspec.Struct, frozen=True):
    from_id: str
    type: str
    to_id: str
    actor: str
    sources: tuple[str, ...]
    updated: int
    by_person: bool

    @property
    def triple(self) -> Triple:
        return self.from_id, self.type, self.to_id


class Changes(msgspec.Struct, frozen=True):
    """The slots that were added, replaced, deleted or dropped, sorted."""

    entities: list[str]
    relations: list[Triple]

    def __bool__(self) -> bool:
        return bool(self.entities or self.relations)


# Records


def check_name(name: object) -> str:
    """An entity id or a relation type. NUL is excluded because it joins a triple into a key."""
    if type(name) is not str or not 0 < len(name) <= MAX_NAME_LENGTH or "\0" in name:
        raise BadRecord("An id or relation type is missing or malformed.")
    return name


def encode_value(value: object, allowance: int = 0) -> bytes:
    """Canonical JSON, refused if too big or so deep that handling it could exhaust the stack."""
    data = encode(value)
    if len(data) > MAX_RECORD_BYTES + allowance:
        raise BadRecord(
            f"The record is over {MAX_RECORD_BYTES // 1024} KiB.", hint="Keep to one fact each."
        )
    if data.count(b"{") + data.count(b"[") > MAX_DEPTH and _deeper_than(value, MAX_DEPTH):
        raise BadRecord(f"The record is nested more than {MAX_DEPTH} deep.")
    return data


def _deeper_than(value: object, depth: int) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return False
    return depth == 0 or any(_deeper_than(item, depth - 1) for item in value)


def seal(record: Json, deleted: bool, project: str | None = None) -> Version:
    """Checks what later code relies on, and that the record claims no project but `project`."""
    meta = record.get("meta") if deleted else record["attributes"].get("metadata")
    if meta is None:
        meta = {}
    elif type(meta) is not dict:
        raise BadRecord("The metadata is not an object.")
    claim = claim_in(meta)
    if claim is not None and claim != project:
        check_name(claim)
        if project is not None and claim.casefold() != project.casefold():
            raise BadRecord(f"It claims another project, {claim[:60]!a}.")
    try:
        data = encode_value(record)
    except BadRecord:
        # The project id does not count towards the size, so re-keying cannot overflow a record.
        if not meta.get("project"):
            raise
        data = encode_value(record, len(encode({"metadata": {"project": claim}})))
    return Version(data, deleted, sources_in(meta))


def claim_in(meta: Json) -> Any:
    return meta.get("project") or meta.get("team") or None


def sources_in(meta: Json) -> tuple[str, ...]:
    listed = meta.get("sources")
    if type(listed) is not list:
        listed = [listed]
    if "session_id" in meta:  # How `coding` names the source of an observation.
        listed = [*listed, meta["session_id"]]
    return tuple([source for source in listed if type(source) is str and source])


def opened(version: Version) -> tuple[Json, Json, Json]:
    """A fresh copy of the record, with the attributes and the metadata that are inside it."""
    record = decode(version.json)
    return record, *parts_of(record, version.deleted)


def parts_of(record: Json, deleted: bool) -> tuple[Json, Json]:
    attributes, name = (record, "meta") if deleted else (record["attributes"], "metadata")
    if attributes.get(name) is None:
        attributes[name] = {}
    return attributes, attributes[name]


def identify(record: Json, key: str | Triple) -> None:
    if isinstance(key, str):
        record["key"] = record["attributes"]["id"] = key
    else:
        record.update(key="\0".join(key), source=key[0], target=key[2])
        record["attributes"].update({"from": key[0], "type": key[1], "to": key[2]})


# Stamps and ids


def _updated(key: str | Triple, deleted: bool, attributes: Json, meta: Json) -> int:
    if deleted:
        return read_stamp(attributes.get("at"))
    if isinstance(key, str):
        return read_stamp(attributes.get("updatedAt"), attributes.get("createdAt"))
    return read_stamp(meta.get("updatedAt"), attributes.get("createdAt"), meta.get("createdAt"))


def next_stamp(key: str | Triple, seen: Version | None, now_ms: int) -> int:
    after = 0 if seen is None else rank(key, seen)[1] + 1
    return min(max(now_ms if now_ms < MAX_STAMP else 0, after), MAX_STAMP)


def new_id(now_ms: int, random: bytes) -> str:
    """A UUIDv7, from the time and at least ten random bytes."""
    if len(random) < 10:
        raise ValueError("A UUIDv7 needs ten random bytes.")
    raw = bytearray((now_ms % 2**48).to_bytes(6) + random[:10])
    raw[6] = 0x70 | raw[6] & 0x0F
    raw[8] = 0x80 | raw[8] & 0x3F
    text = raw.hex()
    return f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:]}"


# Merging


def rank(key: str | Triple, version: Version) -> tuple[bool, int, bool, bytes]:
    _, attributes, meta = opened(version)
    updated = _updated(key, version.deleted, attributes, meta)
    return meta.get("byPerson") is True, updated, version.deleted, version.json


def offer(slots: dict[Key, Version], key: Key, version: Version) -> None:
    """Puts the version in its slot unless a greater one is there."""
    held = slots.setdefault(key, version)
    if held is not version and held != version and rank(key, version) > rank(key, held):
        slots[key] = version


def merge(a: Graph, b: Graph) -> Graph:
    """Commutative, associative and idempotent."""
    return merge_all((a, b))


def merge_all(graphs: Iterable[Graph]) -> Graph:
    """Quicker than many merges, which each copy the first."""
    first = next(rest := iter(graphs), Graph())
    entities, relations, extras = dict(first.entities), dict(first.relations), dict(first.extras)
    for part in rest:
        for id_, version in part.entities.items():
            offer(entities, id_, version)
        for triple, version in part.relations.items():
            offer(relations, triple, version)
        for name, value in part.extras.items():
            extras[name] = max(value, extras.get(name, b""))
    return Graph(entities, relations, extras)


def changed(old: Graph, new: Graph) -> Changes:
    return Changes(_differing(old.entities, new.entities), _differing(old.relations, new.relations))


def delta(old: Graph, new: Graph) -> Graph:
    """What was added or replaced."""
    return Graph(
        {id_: it for id_, it in new.entities.items() if old.entities.get(id_) != it},
        {key: it for key, it in new.relations.items() if old.relations.get(key) != it},
        {name: it for name, it in new.extras.items() if old.extras.get(name) != it},
    )


def _differing(old: Mapping[Key, Version], new: Mapping[Key, Version]) -> list[Key]:
    written = [key for key, version in new.items() if old.get(key) != version]
    return sorted(written + [key for key in old if key not in new])


# Reading


def _text(*candidates: object) -> str:
    return next((text for text in candidates if isinstance(text, str) and text), "")


def entity(graph: Graph, id_: str) -> Entity | None:
    """None if it is absent or deleted."""
    version = graph.entities.get(id_)
    if version is None or version.deleted:
        return None
    _, attributes, meta = opened(version)
    updated = _updated(id_, False, attributes, meta)
    return Entity(
        id=id_,
        kind=_text(meta.get("kind"), _text(attributes.get("entityType")).lower(), "note"),
        name=_text(attributes.get("name")),
        text=_text(attributes.get("description"), meta.get("summary"), attributes.get("name")),
        actor=_text(meta.get("actor")),
        sources=tuple(sorted(set(version.sources))),
        created=read_stamp(attributes.get("createdAt")) or updated,
        updated=updated,
        by_person=meta.get("byPerson") is True,
        details={name: value for name, value in meta.items() if name not in OWN_METADATA},
    )


def repeats(graph: Graph) -> dict[str, str]:
    """For each near-duplicate's id, the insight that stands for it, even once that is deleted."""
    return {to: from_ for from_, type_, to in graph.relations if type_ == REPEATED_AS}


def live_entities(graph: Graph) -> Iterator[Entity]:
    """In order of id."""
    return filter(None, (entity(graph, id_) for id_ in sorted(graph.entities)))


def live_triples(graph: Graph) -> Iterator[Triple]:
    """An end may be absent, but a deleted end hides the relation."""
    deleted = {id_ for id_, version in graph.entities.items() if version.deleted}
    for triple, version in graph.relations.items():
        if not (version.deleted or triple[0] in deleted or triple[2] in deleted):
            yield triple


def relation(graph: Graph, triple: Triple) -> Relation:
    version = graph.relations[triple]
    _, attributes, meta = opened(version)
    return Relation(
        *triple,
        actor=_text(meta.get("actor")),
        sources=tuple(sorted(set(version.sources))),
        updated=_updated(triple, False, attributes, meta),
        by_person=meta.get("byPerson") is True,
    )
