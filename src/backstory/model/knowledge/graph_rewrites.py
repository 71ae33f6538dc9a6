"""Rewriting a whole graph: to forget, to withhold what is private, to rekey and to scrub."""

import re
from collections.abc import Callable, Mapping, Set
from itertools import chain
from typing import Any

from backstory.model.errors import BadRecord
from backstory.model.knowledge.graph import (
    BOOKKEEPING,
    LOCAL,
    MAX_NAME_LENGTH,
    OWN_METADATA,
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
    parts_of,
    rank,
    seal,
)
from backstory.model.knowledge.graph_edits import tombstone
from backstory.model.stamps import iso, read_stamp

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_STAMP_FIELDS = ("at", "createdAt", "updatedAt")
_SCHEMA_FIELDS = OWN_METADATA | {
    *_STAMP_FIELDS,
    LOCAL,
    *("key", "source", "target", "attributes", "metadata", "meta", "id", "from", "to", "type"),
    *("name", "description", "entityType", "ontologyClass", "layer"),
}


def without_sources(graph: Graph, gone: Set[str]) -> Graph:
    """Drops what has only forgotten sources, and the relations that touch it.

    Pass every session ever forgotten, and apply this to each side *before* merging: afterwards, a
    forgotten version may have displaced one that should stay. For that same reason no tombstone is
    left. Survivors are not edited, since a version must be the same bytes on every replica.
    """
    if not gone:
        return graph
    return _partition(graph, lambda it: bool(it.sources) and gone >= set(it.sources))[0]


def split(graph: Graph, private: Set[str]) -> tuple[Graph, Graph]:
    """(shared, private). One private source makes a record private, and its relations with it."""
    local = f'"{LOCAL}":true'.encode()
    versions = chain(graph.entities.values(), graph.relations.values())
    if not private and not any(local in version.json for version in versions):
        return graph, Graph()
    return _partition(graph, lambda it: local in it.json or not private.isdisjoint(it.sources))


def _partition(graph: Graph, leaves: Callable[[Version], bool]) -> tuple[Graph, Graph]:
    # An entity's tombstone always stays: it holds no text, and must reach whoever has an earlier
    # version. A relation's may go, because its key can name a file.
    entities = {
        id_: version
        for id_, version in graph.entities.items()
        if not version.deleted and leaves(version)
    }
    relations = {
        triple: version
        for triple, version in graph.relations.items()
        if triple[0] in entities or triple[2] in entities or leaves(version)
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
        record, _, meta = opened(version)
        if (claim_in(meta) or "").casefold() == project.casefold():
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
        (section, name): encode(rewritten(decode(value), rewrite))
        for (section, name), value in graph.extras.items()
        if rewrite(name) == name
    }
    return Graph(entities, relations, extras)


def label(key: str | Triple, version: Version) -> str:
    """Names a version with no text, since a type, a file or an id that is no UUID may be secret.

    Others made at the same time can have the same label. See `relabelled`.
    """
    return f"{_ends(key)} {rank(key, version)[1]}"


def _ends(key: str | Triple) -> str:
    ends = [key] if isinstance(key, str) else key[::2]
    return " ".join(end if _UUID.fullmatch(end) else "-" for end in ends)


def labelled(slots: Mapping[Key, Version], labels: Set[str]) -> set[Key]:
    ends = {each.rpartition(" ")[0] for each in labels}
    return {
        key
        for key, version in (slots.items() if labels else ())
        if _ends(key) in ends and label(key, version) in labels
    }


def relabelled(graph: Graph, labels: Set[str]) -> Graph:
    """Stamps the records that have these labels a moment later, so that they stay."""

    def later(slots: Mapping[Key, Version]) -> dict[Key, Version]:
        result = dict(slots)
        for key in labelled(slots, labels):
            stamp = next_stamp(key, version := slots[key], 0)
            while f"{_ends(key)} {stamp}" in labels:
                stamp += 1
            result[key] = seal(_stamped(key, opened(version)[0], version, stamp), version.deleted)
        return result

    return Graph(later(graph.entities), later(graph.relations), graph.extras)


def _stamped(key: str | Triple, record: Json, version: Version, stamp: int) -> Json:
    attributes, meta = parts_of(record, version.deleted)
    if version.deleted:
        record["at"] = iso(stamp)
    else:
        (attributes if isinstance(key, str) else meta)["updatedAt"] = iso(stamp)
    return record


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
    key: Key, new_key: Key, version: Version, rewrite: Callable[[str], str], now_ms: int
) -> Version:
    old, old_attributes, old_meta = opened(version)
    record = rewritten(old, rewrite)
    attributes, meta = parts_of(record, version.deleted)
    meta.update({name: old_meta[name] for name in BOOKKEEPING if _is_ids(old_meta.get(name))})
    for before, after in (old_attributes, attributes), (old_meta, meta):
        after.update({name: before[name] for name in _STAMP_FIELDS if read_stamp(before.get(name))})
    if not version.deleted:
        identify(old, key)
        identify(record, new_key)
    if record == old:
        return version

    record = _stamped(key, record, version, next_stamp(key, version, now_ms))
    try:
        clean = seal(record, version.deleted)
        if rank(key, clean) > rank(key, version):
            return clean
    except BadRecord:
        pass
    # It grew too big, or was stamped `MAX_STAMP`. Losing the record beats keeping the secret.
    sources = () if isinstance(key, str) else version.sources
    return tombstone(key, version, sources, now_ms, "", meta.get("byPerson") is True)


def _is_ids(value: object) -> bool:
    return all(isinstance(id_, str) for id_ in (value if isinstance(value, list) else [value]))
