"""`coding`'s graph and exported rows as knowledge of ours."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from backstory.model.errors import BadRecord
from backstory.model.knowledge import graph, graph_edits, graph_rewrites
from backstory.model.knowledge.graph import Graph, Json, Version
from backstory.model.redaction.redact import Redactor

TIERS = {"observations": "Observation", "digests": "Digest", "insights": "Insight"}
AUTHOR = "coding"
"""Its records are written by a model, and name no person."""
_MINUTES_LATE = 2
_DRAWN_FROM = ("observation_ids", "observationIds", "digest_ids", "digestIds")
# The conversation itself, a path on its author's machine, and marks that mean something else here.
_LEFT_OUT = ("messages", "source_file", "byPerson", "pinned", "team")


def claims(whole: Graph) -> set[str]:
    found = (graph.claim_in(graph.opened(version)[2]) for version in whole.entities.values())
    return {claim for claim in found if isinstance(claim, str)}


def from_rows(tier: str, rows: Iterable[Json]) -> Graph:
    """Each row is also a node of the graph, unless that was not exported."""
    entities = {}
    for row in rows:
        name, text = row.get("id"), row.get("summary")
        if not (isinstance(name, str | int) and isinstance(text, str) and text.strip()):
            continue
        meta = row["metadata"] if isinstance(row.get("metadata"), dict) else {}
        meta = meta | {k: v for k, v in row.items() if k not in ("id", "summary", "metadata")}
        attributes = {
            "name": row.get("topic") or row.get("theme") or text.partition("\n")[0][:80],
            "description": text,
            "entityType": tier,
            "ontologyClass": tier,
            "layer": "evidence" if tier == "Observation" else "pattern",
            "createdAt": row.get("createdAt"),
            "updatedAt": row.get("lastUpdated") or row.get("createdAt"),
            "legacyId": {"system": "A", "id": str(name)},
            "metadata": meta,
        }
        graph.identify(record := {"attributes": attributes}, _row_id(str(name)))
        with suppress(BadRecord):
            entities[_row_id(str(name))] = graph.seal(record, False)
    return Graph(entities)


def brought(
    nodes: Graph, rows: Graph, known: Graph, names: set[str], project: str, redactor: Redactor
) -> Graph:
    """What is filed under `names`, or under nothing. `known` is what we already hold."""
    # A row that came before its node goes on standing for it.
    rows_of = {id_: _row_id(_legacy_id(id_, version)) for id_, version in nodes.entities.items()}
    twins = {row: id_ for id_, row in rows_of.items() if row not in known.entities}
    versions = {id_: nodes.entities[id_] for id_ in twins.values()}
    taken = {*twins, *(row for id_, row in _rows_in(known).items() if row != id_)}
    versions |= {id_: version for id_, version in rows.entities.items() if id_ not in taken}
    records = dict(_ours(versions, names))
    # Only a node names its session, so it speaks for its row.
    by_row = {id_: meta for id_, (_, meta) in records.items()}
    by_row |= {
        row: by_row.get(id_) or graph.opened(nodes.entities[id_])[2] for id_, row in rows_of.items()
    }
    entities: dict[str, Version] = {}
    relations = {}
    for id_, (record, meta) in records.items():
        # Naming its sessions is what lets `forget` and `private` reach it.
        sources = _sessions(by_row[rows_of.get(id_, id_)], by_row, depth=2)
        if _is_known(id_, versions[id_], known.entities):
            if not sources <= set(known.entities[id_].sources):
                entities |= _with_sources(known, id_, sources, project)
            continue
        if sources:
            meta["sources"] = sorted(sources)
        # They retell someone's turns, and we cannot always tell whose, or if those are private.
        if record.get("attributes", {}).get("entityType") in ("Observation", "Digest"):
            meta[graph.LOCAL] = True
        if _is_shelved(record.get("attributes", {}), meta):
            meta["retired"] = True
        with suppress(BadRecord):
            entities[id_] = _sealed(record, meta, versions[id_], project, redactor)
    foreign = nodes.entities.keys() - records.keys()
    for triple, (record, meta) in _ours(nodes.relations, names):
        version = nodes.relations[triple]
        if foreign.isdisjoint(triple[::2]) and not _is_known(triple, version, known.relations):
            with suppress(BadRecord):
                relations[triple] = _sealed(record, meta, version, project, redactor)
    return graph_rewrites.scrub(Graph(entities, relations), redactor.text, now_ms=0)


def _with_sources(known: Graph, id_: str, sources: set[str], project: str) -> Mapping[str, Version]:
    if not (held := graph.entity(known, id_)):
        return {}
    one = Graph({id_: known.entities[id_]})
    return graph_edits.add_sources(one, held, sources, project).entities


def drawn_from(
    known: Graph, sessions: set[str], moments: Iterable[tuple[str, float]]
) -> dict[str, int]:
    """The stamps of what was brought from these sessions alone, under each id that it can have.

    `moments` are the agent and time of their events. An observation that names no session is
    theirs if it was made just after one.
    """
    rows, minutes = _rows_in(known), {(agent, int(time // 60)) for agent, time in moments}
    agents, gone = {agent for agent, _ in minutes}, dict[str, int]()
    entities = [entity for id_ in rows if (entity := graph.entity(known, id_))]
    for tier in map(str.lower, TIERS.values()):
        for entity in (entity for entity in entities if entity.kind == tier):
            if entity.sources:
                is_theirs = sessions >= set(entity.sources)
            elif tier == "observation":
                whose = [str(entity.details["agent"])] if entity.details.get("agent") else agents
                times = (entity.created // 60_000 - late for late in range(_MINUTES_LATE + 1))
                is_theirs = not minutes.isdisjoint(product(whose, times))
            else:
                parts = _parts(entity.details)
                is_theirs = bool(parts) and gone.keys() >= set(parts)
            if is_theirs:
                gone |= dict.fromkeys((entity.id, rows[entity.id]), entity.updated)
    return gone


def _rows_in(known: Graph) -> dict[str, str]:
    """The row that each entity of `coding`'s is, or stands for."""
    brought = ((id_, v) for id_, v in known.entities.items() if b'"legacyId"' in v.json)
    return {id_: _row_id(_legacy_id(id_, version)) for id_, version in brought}


def _is_known(key: graph.Key, version: Version, known: Mapping[graph.Key, Version]) -> bool:
    """At this stamp or a later one. It spares redacting everything again for one change."""
    return key in known and graph.rank(key, known[key])[1:3] >= graph.rank(key, version)[1:3]


def _row_id(legacy_id: str) -> str:
    return str(uuid5(NAMESPACE_OID, f"coding {legacy_id}"))


def _legacy_id(id_: str, version: Version) -> str:
    legacy = graph.opened(version)[1].get("legacyId")
    return str(legacy.get("id", id_)) if isinstance(legacy, dict) else id_


def _ours(
    slots: Mapping[graph.Key, Version], names: set[str]
) -> Iterator[tuple[graph.Key, tuple[Json, Json]]]:
    for key, version in slots.items():
        record, _, meta = graph.opened(version)
        if (claim := graph.claim_in(meta)) is None or claim in names:
            yield key, (record, meta)


def _sessions(meta: Json, by_row: Mapping[str, Json], depth: int) -> set[str]:
    found = set(graph.sources_in(meta))
    for row in _parts(meta) if depth else ():
        found |= _sessions(by_row.get(row, {}), by_row, depth - 1)
    return found


def _parts(meta: Json) -> list[str]:
    """The rows that it was drawn from."""
    lists = (listed for listed in map(meta.get, _DRAWN_FROM) if isinstance(listed, list))
    return [_row_id(str(name)) for listed in lists for name in listed]


def _is_shelved(attributes: Json, meta: Json) -> bool:
    """`coding` itself would no longer hand it to an agent."""
    return bool(
        meta.get("archivedAt")
        or attributes.get("validUntil")
        or meta.get("quality") == "low"
        or str(attributes.get("description")).startswith("[Raw]")
    )


def _sealed(record: Json, meta: Json, old: Version, project: str, redactor: Redactor) -> Version:
    ids: dict[str, Any] = {name: meta[name] for name in ("sources", "session_id") if name in meta}
    clean = redactor.value({k: v for k, v in meta.items() if k not in (*_LEFT_OUT, *ids)})
    attributes = record if old.deleted else record["attributes"]
    attributes["meta" if old.deleted else "metadata"] = (
        {"actor": AUTHOR} | clean | ids | {"project": project}
    )
    return graph.seal(record, old.deleted)
