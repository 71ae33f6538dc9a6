"""The catalogue's table of live relations, which spares a reader the whole graph file."""

from typing import TYPE_CHECKING
from zlib import crc32

import msgspec

from backstory.index.database import Database, as_json

if TYPE_CHECKING:
    from backstory.model.knowledge.graph import Graph, Relation

SCHEMA = """
CREATE TABLE relations (
    source TEXT, type TEXT, target TEXT, crc INTEGER NOT NULL, json BLOB NOT NULL,
    PRIMARY KEY (source, type, target)) WITHOUT ROWID;
CREATE INDEX relations_by_target ON relations (target);
"""


def replace(catalogue: Database, part: "Graph", is_whole: bool) -> None:
    """Only those that changed are decoded."""
    from backstory.model.knowledge import graph

    live = {(*triple, crc32(part.relations[triple].json)) for triple in graph.live_triples(part)}
    query = "SELECT source, type, target, crc FROM relations"
    if is_whole:
        known = set(catalogue.db.execute(query))
    else:
        query += " WHERE (source, type, target) = (?, ?, ?)"
        known = {row for triple in part.relations for row in catalogue.db.execute(query, triple)}
    catalogue.db.executemany(
        "DELETE FROM relations WHERE (source, type, target, crc) = (?, ?, ?, ?)", known - live
    )
    catalogue.db.executemany(
        "INSERT INTO relations VALUES (?, ?, ?, ?, ?)",
        (
            (*row, msgspec.json.encode(graph.relation(part, row[:3])))
            for row in sorted(live - known)
        ),
    )


def repeated(catalogue: Database) -> list[str]:
    """The ids of the near-duplicates that a live entity stands for."""
    from backstory.model.knowledge.graph import REPEATED_AS

    query = "SELECT target FROM relations WHERE type = ? AND source IN (SELECT id FROM knowledge)"
    return catalogue.column(query, REPEATED_AS)


def touching(catalogue: Database, ids: list[str], limit: int = -1) -> list["Relation"]:
    """Those that start at one of these come first. A limit of -1 is none."""
    from backstory.model.knowledge.graph import Relation

    query = """SELECT json FROM relations WHERE source IN (SELECT value FROM json_each(?1))
               UNION ALL
               SELECT json FROM relations WHERE target IN (SELECT value FROM json_each(?1))
                   AND source NOT IN (SELECT value FROM json_each(?1))
               LIMIT ?2"""
    rows = catalogue.db.execute(query, (as_json(ids), limit))
    return [msgspec.json.decode(json, type=Relation) for (json,) in rows]
