"""Writing to a graph.

A write is merged like any other version, so one that is not by a person changes nothing that a
person wrote or deleted.
"""

from collections.abc import Iterable, Mapping

from backstory.model.errors import BadRecord, NotFound
from backstory.model.knowledge.graph import (
    MAX_RECORD_BYTES,
    OWN_METADATA,
    Entity,
    Graph,
    Json,
    Key,
    Triple,
    Version,
    check_name,
    claim_in,
    decode,
    encode,
    identify,
    next_stamp,
    offer,
    opened,
    seal,
    sources_in,
)
from backstory.model.stamps import iso

_TITLE_LENGTH = 80


def put_entity(
    graph: Graph,
    id_: str,
    *,
    project: str,
    text: str | None = None,
    name: str | None = None,
    kind: str | None = None,
    sources: Iterable[str] = (),
    details: Mapping[str, object] | None = None,
    now_ms: int,
    actor: str,
    by_person: bool,
) -> Graph:
    """Adds an entity, or changes the fields given. A detail set to None is removed.

    Sources are only ever added: an edit must not free text from the session that it came from.
    Only a change of words makes `actor` its author.
    """
    seen = graph.entities.get(check_name(id_))
    stamp = iso(next_stamp(id_, seen, now_ms))
    if seen is not None and not seen.deleted:
        record, attributes, meta = opened(seen)
    elif text is None:
        raise NotFound(f"There is no entity {id_!r}.", hint="See `backstory kb list`.")
    else:
        meta = {"kind": "note"}
        attributes = {"entityType": "Insight", "ontologyClass": "Insight", "layer": "pattern"}
        attributes |= {"createdAt": stamp, "metadata": meta}
        record = {"attributes": attributes}
        identify(record, id_)

    words = attributes.get("description"), attributes.get("name")
    if text is not None and text != attributes.get("description"):
        attributes["description"] = text
        attributes["name"] = name_for(text)
        if "summary" in meta:  # `coding` keeps a second copy of the text.
            meta["summary"] = text
    if name is not None:
        attributes["name"] = name
    if words == (attributes.get("description"), attributes.get("name")):
        actor = meta.get("actor", actor)
    if kind is not None:
        meta["kind"] = kind
    for key, value in (details or {}).items():
        if key in OWN_METADATA:
            raise ValueError(f"{key!r} cannot be set as a detail.")
        if value is None:
            meta.pop(key, None)
        else:
            meta[key] = value
    _sign(meta, project, {*sources_in(meta), *sources}, actor, by_person)
    if _seal_own(record) == seen:
        return graph
    attributes["updatedAt"] = stamp
    entities = _written(graph.entities, id_, _seal_own(record), by_person)
    return Graph(entities, graph.relations, graph.extras)


def add_sources(graph: Graph, entity: Entity, sources: Iterable[str], project: str) -> Graph:
    signed: Json = {"now_ms": 0, "actor": entity.actor, "by_person": entity.by_person}
    return put_entity(graph, entity.id, project=project, sources=sources, **signed)


def name_for(text: str) -> str:
    return text.strip().partition("\n")[0][:_TITLE_LENGTH]


def delete_entity(graph: Graph, id_: str, *, now_ms: int, actor: str, by_person: bool) -> Graph:
    """Replaces the entity and its relations with tombstones."""
    seen = graph.entities.get(id_)
    if seen is None:
        raise NotFound(f"There is no entity {id_!r}.", hint="See `backstory kb list`.")
    entities = dict(graph.entities)
    offer(entities, id_, tombstone(id_, seen, (), now_ms, actor, by_person))
    if not entities[id_].deleted:
        return graph
    relations = dict(graph.relations)
    for triple, version in graph.relations.items():
        if id_ in (triple[0], triple[2]) and not version.deleted:
            sources = _relation_sources(graph, triple)
            offer(relations, triple, tombstone(triple, version, sources, now_ms, actor, by_person))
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
    stamp = iso(next_stamp(triple, seen, now_ms))
    if seen is not None and not seen.deleted:
        record, _, meta = opened(seen)
    else:
        meta = {}
        record = {"attributes": {"metadata": meta}}
        identify(record, triple)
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
    offer(relations, triple, tombstone(triple, seen, sources, now_ms, actor, by_person))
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


def tombstone(
    key: str | Triple,
    seen: Version,
    sources: Iterable[str],
    now_ms: int,
    actor: str,
    by_person: bool,
) -> Version:
    meta: Json = {}
    record = {"at": iso(next_stamp(key, seen, now_ms)), "meta": meta}
    _sign(meta, claim_in(opened(seen)[2]), sources, actor, by_person)
    if len(encode(meta)) > MAX_RECORD_BYTES // 2:
        meta.pop("sources", None)  # Nothing that a record holds may prevent its deletion.
    return seal(record, deleted=True)


def _seal_own(record: Json) -> Version:
    try:
        # Through JSON once, so that the caller's values are judged as a reader will see them.
        return seal(decode(encode(record)), deleted=False)
    except UnicodeEncodeError:
        raise BadRecord("The text is not valid Unicode.", hint="Give it as UTF-8.") from None


def _written(
    slots: Mapping[Key, Version], key: Key, version: Version, by_person: bool
) -> dict[Key, Version]:
    offer(result := dict(slots), key, version)
    if by_person and result[key] != version:
        raise BadRecord(
            "This record carries the latest possible time, so no edit can replace it.",
            hint="Delete it and add a new one.",
        )
    return result
