"""The catalogue's table of live relations, which spares a reader the whole graph file."""

from typing import TYPE_CHECKING

import msgspec

from backstory.index.database import Database

if TYPE_CHECKING:
    from backstory.model.graph import Graph, Triple

SCHEMA = """
CREATE TABLE relations (
    source TEXT, type TEXT, target TEXT, PRIMARY KEY (source, type, target)) WITHOUT ROWID;
CREATE INDEX relations_by_target ON relations (target);
"""


def replace(catalogue: Database, whole: "Graph") -> None:
    """An end may be absent, but a deleted end hides the relation."""
    deleted = {id_ for id_, version in whole.entities.items() if version.deleted}
    live = {
        triple
        for triple, version in whole.relations.items()
        if not (version.deleted or triple[0] in deleted or triple[2] in deleted)
    }
    known = set(catalogue.db.execute("SELECT * FROM relations"))
    catalogue.db.executemany(
        "DELETE FROM relations WHERE (source, type, target) = (?, ?, ?)", known - live
    )
    catalogue.db.executemany("INSERT INTO relations VALUES (?, ?, ?)", sorted(live - known))


def touching(catalogue: Database, ids: list[str], limit: int) -> list["Triple"]:
    """Those that start at one of these come first. A limit of -1 is none."""
    query = """SELECT * FROM relations WHERE source IN (SELECT value FROM json_each(?1))
               UNION ALL
               SELECT * FROM relations WHERE target IN (SELECT value FROM json_each(?1))
                   AND source NOT IN (SELECT value FROM json_each(?1))
               LIMIT ?2"""
    return catalogue.db.execute(query, (msgspec.json.encode(ids).decode(), limit)).fetchall()
