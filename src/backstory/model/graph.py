"""The knowledge graph: its records, their merge, and the writes that change them.

Every function returns a graph and leaves its arguments alone. `docs/graph-format.md` has the rules.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import msgspec

from backstory.model.errors import BadRecord, NotFound

Triple = tuple[str, str, str]  # from, type, to
Json = dict[str, Any]
_Key = TypeVar("_Key", str, Triple)

MAX_RECORD_BYTES = 256 * 1024
MAX_NAME_LENGTH = 1024
MAX_DEPTH = 32
# In the year 6429. Later stamps count as missing, so "9999-12-31" cannot outrank every edit.
MAX_STAMP = 2**47

_TITLE_LENGTH = 80
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
# Stricter than `fromisoformat`, whose grammar varies by Python version; replicas must agree.
_STAMP = re.compile(
    r"\d{4}-\d\d-\d\dT([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]\d\d:[0-5]\d)", re.ASCII
)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_BOOKKEEPING = ("project", "team", "sources", "session_id")
_STAMP_FIELDS = ("at", "createdAt", "updatedAt")
_OWN_METADATA = frozenset({*_BOOKKEEPING, "actor", "byPerson", "kind"})
_SCHEMA_FIELDS = _OWN_METADATA | {
    *_STAMP_FIELDS,
    *("key", "source", "target", "attributes", "metadata", "meta", "id", "from", "to", "type"),
    *("name", "description", "entityType", "ontologyClass", "layer"),
}

_encode = msgspec.json.Encoder(order="sorted").encode
_decode = msgspec.json.Decoder().decode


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
    def is_retired(self) -> bool:
        return bool(self.details.get("retired"))


class Relation(msgspec.Struct, frozen=True):
    from_id: str
    type: str
    to_id: str
    actor: str
    sources: tuple[str, ...]
    updated: int
    by_person: bool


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
    data = _encode(value)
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
    claim = _claim(meta)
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
        data = encode_value(record, len(_encode({"metadata": {"project": claim}})))
    return Version(data, deleted, _sources(meta))


def _claim(meta: Json) -> Any:
    return meta.get("project") or meta.get("team") or None


def _sources(meta: Json) -> tuple[str, ...]:
    listed = meta.get("sources")
    if type(listed) is not list:
        listed = [listed]
    if "session_id" in meta:  # How `coding` names the source of an observation.
        listed = [*listed, meta["session_id"]]
    return tuple([source for source in listed if type(source) is str and source])


def _open(version: Version) -> tuple[Json, Json, Json]:
    """A fresh copy of the record, with the attributes and the metadata that are inside it."""
    record = _decode(version.json)
    return record, *_parts(record, version.deleted)


def _parts(record: Json, deleted: bool) -> tuple[Json, Json]:
    attributes, name = (record, "meta") if deleted else (record["attributes"], "metadata")
    if attributes.get(name) is None:
        attributes[name] = {}
    return attributes, attributes[name]


# Time


def _read_stamp(*candidates: object) -> int:
    for text in candidates:
        if isinstance(text, str) and _STAMP.fullmatch(text):
            try:
                stamp = (datetime.fromisoformat(text) - _EPOCH) // _MILLISECOND
            except ValueError:
                continue
            if 0 <= stamp <= MAX_STAMP:
                return stamp
    return 0


def _iso(stamp: int) -> str:
    moment = _EPOCH + stamp * _MILLISECOND
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _updated(key: str | Triple, deleted: bool, attributes: Json, meta: Json) -> int:
    if deleted:
        return _read_stamp(attributes.get("at"))
    if isinstance(key, str):
        return _read_stamp(attributes.get("updatedAt"), attributes.get("createdAt"))
    return _read_stamp(meta.get("updatedAt"), attributes.get("createdAt"), meta.get("createdAt"))


def _next_stamp(key: str | Triple, seen: Version | None, now_ms: int) -> int:
    after = 0 if seen is None else _rank(key, seen)[1] + 1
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


def _rank(key: str | Triple, version: Version) -> tuple[bool, int, bool, bytes]:
    _, attributes, meta = _open(version)
    updated = _updated(key, version.deleted, attributes, meta)
    return meta.get("byPerson") is True, updated, version.deleted, version.json


def offer(slots: dict[_Key, Version], key: _Key, version: Version) -> None:
    """Puts the version in its slot unless a greater one is there."""
    held = slots.setdefault(key, version)
    if held is not version and held != version and _rank(key, version) > _rank(key, held):
        slots[key] = version


def _union(ours: Mapping[_Key, Version], theirs: Mapping[_Key, Version]) -> dict[_Key, Version]:
    slots = dict(ours)
    for key, version in theirs.items():
        offer(slots, key, version)
    return slots


def merge(a: Graph, b: Graph) -> Graph:
    """Commutative, associative and idempotent."""
    extras = dict(a.extras)
    for name, value in b.extras.items():
        extras[name] = max(value, extras.get(name, b""))
    return Graph(_union(a.entities, b.entities), _union(a.relations, b.relations), extras)


def merge_all(graphs: Iterable[Graph]) -> Graph:
    """The first, with the records of the rest. Quicker than many merges, which each copy it."""
    first, *rest = graphs
    entities, relations = dict(first.entities), dict(first.relations)
    for part in rest:
        for id_, version in part.entities.items():
            offer(entities, id_, version)
        for triple, version in part.relations.items():
            offer(relations, triple, version)
    return Graph(entities, relations, first.extras)


def changed(old: Graph, new: Graph) -> Changes:
    return Changes(_differing(old.entities, new.entities), _differing(old.relations, new.relations))


def _differing(old: Mapping[_Key, Version], new: Mapping[_Key, Version]) -> list[_Key]:
    written = [key for key, version in new.items() if old.get(key) != version]
    return sorted(written + [key for key in old if key not in new])


# Forgetting and privacy


def without_sources(graph: Graph, gone: Set[str]) -> Graph:
    """Drops what has only forgotten sources, and the relations that touch it.

    Pass every session ever forgotten, and apply this to each side *before* merging: afterwards, a
    forgotten version may have displaced one that should stay. For that same reason no tombstone is
    left. Survivors are not edited, since a version must be the same bytes on every replica.
    """
    if not gone:
        return graph
    return _partition(graph, lambda sources: all(source in gone for source in sources))[0]


def split(graph: Graph, private: Set[str]) -> tuple[Graph, Graph]:
    """(shared, private). One private source makes a record private, and its relations with it."""
    if not private:
        return graph, Graph()
    return _partition(graph, lambda sources: not private.isdisjoint(sources))


def _partition(graph: Graph, leaves: Callable[[tuple[str, ...]], bool]) -> tuple[Graph, Graph]:
    # An entity's tombstone always stays: it holds no text, and must reach whoever has an earlier
    # version. A relation's may go, because its key can name a file.
    entities = {
        id_: version
        for id_, version in graph.entities.items()
        if version.sources and not version.deleted and leaves(version.sources)
    }
    relations = {
        triple: version
        for triple, version in graph.relations.items()
        if triple[0] in entities
        or triple[2] in entities
        or (version.sources and leaves(version.sources))
    }
    rest = Graph(
        {id_: version for id_, version in graph.entities.items() if id_ not in entities},
        {triple: version for triple, version in graph.relations.items() if triple not in relations},
        graph.extras,
    )
    return rest, Graph(entities, relations)


def rekey(graph: Graph, project: str) -> Graph:
    """Makes every record the project's. Stamps stay, so that this outranks nobody's edit."""
    check_name(project)

    def move(version: Version) -> Version:
        record, _, meta = _open(version)
        if (_claim(meta) or "").casefold() == project.casefold():
            return version
        meta["project"] = project
        return seal(record, version.deleted)

    return Graph(
        {id_: move(version) for id_, version in graph.entities.items()},
        {triple: move(version) for triple, version in graph.relations.items()},
        graph.extras,
    )


def scrub(graph: Graph, rewrite: Callable[[str], str], *, now_ms: int) -> Graph:
    """Passes all text through `rewrite`, and stamps the records it changes so that they win.

    Projects, sources, stamps and UUIDs used as ids are left alone. A record whose id or triple is
    rewritten moves without a tombstone, which would repeat the secret.
    """

    def rename(name: str) -> str:
        if _UUID.fullmatch(name):
            return name
        return rewrite(name)[:MAX_NAME_LENGTH] or "_"

    entities: dict[str, Version] = {}
    for id_, version in graph.entities.items():
        moved_id = rename(id_)
        offer(entities, moved_id, _scrubbed(id_, moved_id, version, rewrite, now_ms))
    relations: dict[Triple, Version] = {}
    for triple, version in graph.relations.items():
        moved = (rename(triple[0]), rename(triple[1]), rename(triple[2]))
        offer(relations, moved, _scrubbed(triple, moved, version, rewrite, now_ms))
    extras = {
        (section, name): _encode(rewritten(_decode(value), rewrite))
        for (section, name), value in graph.extras.items()
        if rewrite(name) == name
    }
    return Graph(entities, relations, extras)


def rewritten(value: Any, rewrite: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return rewrite(value)
    if isinstance(value, list):
        return [rewritten(item, rewrite) for item in value]
    if isinstance(value, dict):
        return {
            name if name in _SCHEMA_FIELDS else rewrite(name): rewritten(item, rewrite)
            for name, item in value.items()
        }
    return value


def _scrubbed(
    key: _Key, new_key: _Key, version: Version, rewrite: Callable[[str], str], now_ms: int
) -> Version:
    old, old_attributes, old_meta = _open(version)
    record = rewritten(old, rewrite)
    attributes, meta = _parts(record, version.deleted)
    meta.update({name: old_meta[name] for name in _BOOKKEEPING if _is_ids(old_meta.get(name))})
    for before, after in (old_attributes, attributes), (old_meta, meta):
        after.update(
            {name: before[name] for name in _STAMP_FIELDS if _read_stamp(before.get(name))}
        )
    if not version.deleted:
        _identify(old, key)
        _identify(record, new_key)
    if record == old:
        return version

    stamp = _next_stamp(key, version, now_ms)
    if version.deleted:
        record["at"] = _iso(stamp)
    else:
        (attributes if isinstance(key, str) else meta)["updatedAt"] = _iso(stamp)
    try:
        clean = seal(record, version.deleted)
        if _rank(key, clean) > _rank(key, version):
            return clean
    except BadRecord:
        pass
    # It grew too big, or was stamped `MAX_STAMP`. Losing the record beats keeping the secret.
    sources = () if isinstance(key, str) else version.sources
    return _tombstone(key, version, sources, now_ms, "", meta.get("byPerson") is True)


def _is_ids(value: object) -> bool:
    return all(isinstance(id_, str) for id_ in (value if isinstance(value, list) else [value]))


def _identify(record: Json, key: str | Triple) -> None:
    if isinstance(key, str):
        record["key"] = record["attributes"]["id"] = key
    else:
        record.update(key="\0".join(key), source=key[0], target=key[2])
        record["attributes"].update({"from": key[0], "type": key[1], "to": key[2]})


# Writing. A write is merged like any other version, so one that is not by a person changes nothing
# that a person wrote or deleted.


def put_entity(
    graph: Graph,
    id_: str,
    *,
    project: str,
    text: str | None = None,
    kind: str | None = None,
    sources: Iterable[str] = (),
    details: Mapping[str, object] | None = None,
    now_ms: int,
    actor: str,
    by_person: bool,
) -> Graph:
    """Adds an entity, or changes the fields given. A detail set to None is removed.

    Sources are only ever added: an edit must not free text from the session that it came from.
    """
    seen = graph.entities.get(check_name(id_))
    stamp = _iso(_next_stamp(id_, seen, now_ms))
    if seen is not None and not seen.deleted:
        record, attributes, meta = _open(seen)
    elif text is None:
        raise NotFound(f"There is no entity {id_!r}.", hint="See `backstory kb list`.")
    else:
        meta = {"kind": "note"}
        attributes = {"entityType": "Insight", "ontologyClass": "Insight", "layer": "pattern"}
        attributes |= {"createdAt": stamp, "metadata": meta}
        record = {"attributes": attributes}
        _identify(record, id_)

    if text is not None and text != attributes.get("description"):
        attributes["description"] = text
        attributes["name"] = text.strip().partition("\n")[0][:_TITLE_LENGTH]
        if "summary" in meta:  # `coding` keeps a second copy of the text.
            meta["summary"] = text
    if kind is not None:
        meta["kind"] = kind
    for name, value in (details or {}).items():
        if name in _OWN_METADATA:
            raise ValueError(f"{name!r} cannot be set as a detail.")
        if value is None:
            meta.pop(name, None)
        else:
            meta[name] = value
    _sign(meta, project, {*_sources(meta), *sources}, actor, by_person)
    if _seal_own(record) == seen:
        return graph
    attributes["updatedAt"] = stamp
    entities = _written(graph.entities, id_, _seal_own(record), by_person)
    return Graph(entities, graph.relations, graph.extras)


def delete_entity(graph: Graph, id_: str, *, now_ms: int, actor: str, by_person: bool) -> Graph:
    """Replaces the entity and its relations with tombstones."""
    seen = graph.entities.get(id_)
    if seen is None:
        raise NotFound(f"There is no entity {id_!r}.", hint="See `backstory kb list`.")
    entities = dict(graph.entities)
    offer(entities, id_, _tombstone(id_, seen, (), now_ms, actor, by_person))
    if not entities[id_].deleted:
        return graph
    relations = dict(graph.relations)
    for triple, version in graph.relations.items():
        if id_ in (triple[0], triple[2]) and not version.deleted:
            sources = _relation_sources(graph, triple)
            offer(relations, triple, _tombstone(triple, version, sources, now_ms, actor, by_person))
    return Graph(entities, relations, graph.extras)


def link(
    graph: Graph,
    triple: Triple,
    *,
    project: str,
    sources: Iterable[str] = (),
    now_ms: int,
    actor: str,
    by_person: bool,
) -> Graph:
    """Relates two ids, which need not be in the graph."""
    for name in triple:
        check_name(name)
    seen = graph.relations.get(triple)
    stamp = _iso(_next_stamp(triple, seen, now_ms))
    if seen is not None and not seen.deleted:
        record, _, meta = _open(seen)
    else:
        meta = {}
        record = {"attributes": {"metadata": meta}}
        _identify(record, triple)
    _sign(meta, project, _relation_sources(graph, triple, sources), actor, by_person)
    if _seal_own(record) == seen:
        return graph
    meta["updatedAt"] = stamp
    relations = _written(graph.relations, triple, _seal_own(record), by_person)
    return Graph(graph.entities, relations, graph.extras)


def unlink(graph: Graph, triple: Triple, *, now_ms: int, actor: str, by_person: bool) -> Graph:
    seen = graph.relations.get(triple)
    if seen is None:
        raise NotFound(f"There is no relation {triple!r}.")
    sources = _relation_sources(graph, triple)
    relations = dict(graph.relations)
    offer(relations, triple, _tombstone(triple, seen, sources, now_ms, actor, by_person))
    return Graph(graph.entities, relations, graph.extras)


def _relation_sources(graph: Graph, triple: Triple, given: Iterable[str] = ()) -> set[str]:
    seen = graph.relations.get(triple)
    own = {*given, *(seen.sources if seen else ())}
    # Borrowing from the ends keeps it private or forgotten where they are absent. Adding theirs to
    # its own would let it outlive the session that it came from.
    ends = map(graph.entities.get, (triple[0], triple[2]))
    return own or {source for end in ends if end for source in end.sources}


def _sign(
    meta: Json, project: str | None, sources: Iterable[str], actor: str, by_person: bool
) -> None:
    meta.update(actor=actor, byPerson=by_person)
    if project is not None:
        meta["project"] = project
    if sources := sorted(set(sources)):
        meta["sources"] = sources


def _tombstone(
    key: str | Triple,
    seen: Version,
    sources: Iterable[str],
    now_ms: int,
    actor: str,
    by_person: bool,
) -> Version:
    meta: Json = {}
    record = {"at": _iso(_next_stamp(key, seen, now_ms)), "meta": meta}
    _sign(meta, _claim(_open(seen)[2]), sources, actor, by_person)
    if len(_encode(meta)) > MAX_RECORD_BYTES // 2:
        meta.pop("sources", None)  # Nothing that a record holds may prevent its deletion.
    return seal(record, deleted=True)


def _seal_own(record: Json) -> Version:
    try:
        # Through JSON once, so that the caller's values are judged as a reader will see them.
        return seal(_decode(_encode(record)), deleted=False)
    except UnicodeEncodeError:
        raise BadRecord("The text is not valid Unicode.", hint="Give it as UTF-8.") from None


def _written(
    slots: Mapping[_Key, Version], key: _Key, version: Version, by_person: bool
) -> dict[_Key, Version]:
    result = _union(slots, {key: version})
    if by_person and result[key] != version:
        raise BadRecord(
            "This record carries the latest possible time, so no edit can replace it.",
            hint="Delete it and add a new one.",
        )
    return result


# Reading


def _text(*candidates: object) -> str:
    return next((text for text in candidates if isinstance(text, str) and text), "")


def entity(graph: Graph, id_: str) -> Entity | None:
    """None if it is absent or deleted."""
    version = graph.entities.get(id_)
    if version is None or version.deleted:
        return None
    _, attributes, meta = _open(version)
    updated = _updated(id_, False, attributes, meta)
    return Entity(
        id=id_,
        kind=_text(meta.get("kind"), _text(attributes.get("entityType")).lower(), "note"),
        name=_text(attributes.get("name")),
        text=_text(attributes.get("description"), meta.get("summary"), attributes.get("name")),
        actor=_text(meta.get("actor")),
        sources=tuple(sorted(set(version.sources))),
        created=_read_stamp(attributes.get("createdAt")) or updated,
        updated=updated,
        by_person=meta.get("byPerson") is True,
        details={name: value for name, value in meta.items() if name not in _OWN_METADATA},
    )


def live_entities(graph: Graph) -> Iterator[Entity]:
    """In order of id."""
    return filter(None, (entity(graph, id_) for id_ in sorted(graph.entities)))


def live_relations(graph: Graph, touching: str | None = None) -> Iterator[Relation]:
    """In order of triple. An end may be absent, but a deleted end hides the relation."""
    for triple in sorted(graph.relations):
        ends = triple[0], triple[2]
        if touching is not None and touching not in ends:
            continue
        version = graph.relations[triple]
        if version.deleted or any(end and end.deleted for end in map(graph.entities.get, ends)):
            continue
        _, attributes, meta = _open(version)
        yield Relation(
            *triple,
            actor=_text(meta.get("actor")),
            sources=tuple(sorted(set(version.sources))),
            updated=_updated(triple, False, attributes, meta),
            by_person=meta.get("byPerson") is True,
        )
