"""Deleting what a forget record names, and keeping it out. The caller holds the project's row."""

from collections.abc import Sequence
from itertools import starmap
from typing import Any

from msgspec import Struct, field

from backstory.hub import limits, records
from backstory.hub.database import Db, numbers, one, rows
from backstory.hub.records import ENTITY, EVENT, RELATION, SESSION, Row, owner_of_entity
from backstory.model import events as ev
from backstory.model.forgetting import Forgotten, Record
from backstory.model.knowledge import graph_rewrites
from backstory.model.mubit import mubit_records as ours
from backstory.model.mubit.mubit_records import Metadata
from backstory.model.stamps import MAX_STAMP


class Deleted(Struct):
    count: int = 0
    owners: set[str] = field(default_factory=set)


def apply(db: Db, project: int, record: Record, gone: Deleted) -> None:
    stamps = {
        owner_of_entity(id_): min(max(at, 0), MAX_STAMP) for id_, at in record.entities.items()
    }
    stamps |= {SESSION + id_: 0 for id_ in record.sessions if limits.is_name(id_)}
    stamps |= {EVENT + id_: 0 for id_ in (*record.events, *record.replaced) if limits.is_name(id_)}
    stamps |= {RELATION + label: 0 for label in record.relations if limits.is_name(label)}
    if not rows(
        db,
        """INSERT INTO forgotten SELECT %s, * FROM unnest(%s::text[], %s::bigint[])
           ON CONFLICT (project, name) DO UPDATE SET stamp = excluded.stamp
           WHERE forgotten.stamp < excluded.stamp RETURNING 1""",
        *(project, list(stamps), numbers(list(stamps.values()))),
    ):
        return
    deleted = rows(
        db,
        """DELETE FROM records WHERE project = %s AND seq IN (
               SELECT seq FROM records, string_to_table(names, chr(10)) AS name
               WHERE project = %s AND name IN (SELECT unnest(%s::text[]))
               UNION ALL SELECT unnest(%s::bigint[]))
           RETURNING seq, owner""",
        *(project, project, list(stamps), numbers(_forgotten_knowledge(db, project))),
    )
    db.execute(
        """DELETE FROM jobs WHERE project = %s AND id IN (
               SELECT id FROM jobs, unnest(seqs) AS seq
               WHERE project = %s AND seq IN (SELECT unnest(%s::bigint[])))""",
        [project, project, numbers([seq for seq, _ in deleted])],
    )
    gone.count += len(deleted)
    gone.owners.update(owner for _, owner in deleted)


def survivors(db: Db, project: int, offered: Sequence[tuple[Row, Metadata]]) -> list[Row]:
    if not one(db, "SELECT 1 FROM forgotten WHERE project = %s LIMIT 1", project):
        return [row for row, _ in offered]
    stamps = _stamps(db, project, "\n".join(row.names for row, _ in offered).split("\n"))
    knowledge = [it for _, it in offered if isinstance(it.backstory, ours.Knowledge)]
    forgotten = _concerning(db, project, knowledge)
    return [
        row
        for row, metadata in offered
        if stamps.keys().isdisjoint(row.names.split("\n"))
        and not ours.is_forgotten(metadata, forgotten)
    ]


def _forgotten_knowledge(db: Db, project: int) -> list[int]:
    """With the relations of any entity that has no version left."""
    found: list[Any] = rows(
        db,
        "SELECT seq, metadata FROM records WHERE project = %s AND (owner ^@ %s OR owner ^@ %s)",
        *(project, ENTITY, RELATION),
    )
    held = {seq: records.metadata_of(data) for seq, data in found}
    forgotten = _concerning(db, project, list(held.values()))
    graphs = {seq: ours.graph_in(metadata) for seq, metadata in held.items()}
    left = {seq: forgotten.graph(one) for seq, one in graphs.items()}
    ended = {id_ for one in graphs.values() for id_ in one.entities}
    ended -= {id_ for one in left.values() for id_ in one.entities} | forgotten.entities.keys()
    return [
        seq
        for seq, one in graphs.items()
        if left[seq] != one or any({start, end} & ended for start, _, end in one.relations)
    ]


def _concerning(db: Db, project: int, knowledge: Sequence[Metadata]) -> Forgotten:
    """As much of what was ever forgotten as bears on these versions."""
    named = [ours.names(metadata) for metadata in knowledge]
    sessions = {SESSION + id_: id_ for it in named for id_ in it.sources if limits.is_name(id_)}
    entities = {owner_of_entity(it.entity): it.entity for it in named if it.entity}
    slots = (slot for metadata in knowledge for slot in ours.slots(ours.graph_in(metadata)))
    labels = {RELATION + label: label for label in starmap(graph_rewrites.label, slots)}
    stamps = _stamps(db, project, [*sessions, *entities, *labels])
    record = Record(ev.FORMAT, "", "", "", ev.EPOCH)
    record.sessions = [id_ for name, id_ in sessions.items() if name in stamps]
    record.entities = {id_: stamps[name] for name, id_ in entities.items() if name in stamps}
    record.relations = [label for name, label in labels.items() if name in stamps]
    return Forgotten({"": record})


def _stamps(db: Db, project: int, names: Sequence[str]) -> dict[str, int]:
    query = "SELECT name, stamp FROM forgotten WHERE project = %s AND name = ANY(%s)"
    return dict(rows(db, query, project, list(set(names)))) if names else {}
