"""The catalogue's tables of entities, which spare a reader the whole graph file."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec

from backstory.index import mentions, wordings
from backstory.index.database import EACH, Database, as_json

if TYPE_CHECKING:
    from backstory.model.knowledge.graph import Entity

SCHEMA = """
CREATE TABLE knowledge (
    key INTEGER PRIMARY KEY, id TEXT UNIQUE, crc INTEGER, source TEXT, flagged INTEGER, kind TEXT,
    created INTEGER, updated INTEGER, pinned INTEGER, retired INTEGER, actor TEXT, entity BLOB);
CREATE INDEX knowledge_by_update ON knowledge (updated, id, kind, retired, actor);
CREATE INDEX knowledge_by_creation ON knowledge (created);
CREATE INDEX knowledge_by_kind ON knowledge (kind, pinned, updated, id, retired, actor);
CREATE INDEX knowledge_retired ON knowledge (key) WHERE retired;
CREATE INDEX knowledge_flagged ON knowledge (key) WHERE flagged;
CREATE TABLE sources (session TEXT, key INTEGER, PRIMARY KEY (session, key)) WITHOUT ROWID;
CREATE INDEX sources_by_key ON sources (key);
-- Entities that a person deleted, retired or corrected.
CREATE TABLE overruled (id TEXT PRIMARY KEY) WITHOUT ROWID;
"""


class EntityTables(Database):
    def knowledge_crcs(self, ids: Iterable[str] | None = None) -> dict[str, tuple[int, int]]:
        where, values = ("", ()) if ids is None else (f"WHERE id IN {EACH}", (as_json(ids),))
        rows = self.db.execute(f"SELECT id, key, crc FROM knowledge {where}", values)
        return {row[0]: row[1:] for row in rows}

    def entities_ending(self, short: str) -> list[str]:
        """Two of the ids that have it at either end, and any that it is the whole of."""
        query = """SELECT id FROM knowledge WHERE id = ?1 UNION SELECT * FROM (
                       SELECT id FROM knowledge
                       WHERE ?1 IN (substr(id, 1, length(?1)), substr(id, -length(?1))) LIMIT 2)"""
        return self.column(query, short.encode(errors="replace").decode()) if short else []

    def put_entity(self, key: int, crc: int, entity: "Entity") -> None:
        flagged = (entity.is_pinned or entity.kind == "dead-end") and not entity.is_retired
        row = key, entity.id, crc, min(entity.sources, default=None), flagged
        listed = entity.kind, entity.created, entity.updated, entity.is_pinned, entity.is_retired
        query = "REPLACE INTO knowledge VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        self.db.execute(
            query, (*row, *listed, entity.actor.casefold(), msgspec.json.encode(entity))
        )
        sources = ((session, key) for session in entity.sources)
        self.db.executemany("REPLACE INTO sources VALUES (?, ?)", sources)
        wordings.put(self, key, entity.name, entity.text)
        mentions.put(self, key, entity)

    def remove_entity(self, key: int) -> None:
        wordings.remove(self, key)
        for table in ("knowledge", "sources", "mentions"):
            self.db.execute(f"DELETE FROM {table} WHERE key = ?", (key,))

    def entities(self, keys: list[int] | None = None) -> dict[int, "Entity"]:
        query = f"SELECT key, entity FROM knowledge WHERE key IN {EACH}"
        rows = self.db.execute(query, (as_json(keys),)) if keys is not None else None
        found = (rows or self.db.execute("SELECT key, entity FROM knowledge")).fetchall()
        if not found:
            return {}
        from backstory.model.knowledge.graph import Entity

        return {key: msgspec.json.decode(blob, type=Entity) for key, blob in found}

    def entity_key(self, id_: str) -> int | None:
        key: int | None = self.one("SELECT key FROM knowledge WHERE id = ?", id_)
        return key

    def entity(self, id_: str) -> "Entity | None":
        key = self.entity_key(id_)
        return None if key is None else self.entities([key]).get(key)

    def knowledge_count(self) -> int:
        return int(self.one("SELECT count(*) FROM knowledge"))

    def pinned_and_dead_ends(self, holding: str) -> list["Entity"]:
        """Those whose record, with its text and its list of files, holds `holding`."""
        query = "SELECT key FROM knowledge WHERE flagged AND instr(entity, ?)"
        return list(self.entities(self.column(query, holding.encode(errors="replace"))).values())

    def set_overruled(self, ids: list[str], overruled: bool) -> None:
        change = (
            "INSERT OR IGNORE INTO overruled VALUES (?)"
            if overruled
            else "DELETE FROM overruled WHERE id = ?"
        )
        self.db.executemany(change, ((id_,) for id_ in ids))

    def keep_overruled(self, ids: Iterable[str]) -> None:
        self.db.execute(f"DELETE FROM overruled WHERE id NOT IN {EACH}", (as_json(ids),))

    def follow_overruled(self, repeats: dict[str, str]) -> None:
        """Each key is overruled exactly if its value is."""
        query = f"SELECT id FROM overruled WHERE id IN {EACH}"
        overruled = set(self.column(query, as_json(repeats.values())))
        for wanted in (True, False):
            self.set_overruled(
                [a for a, b in repeats.items() if (b in overruled) == wanted], wanted
            )

    def has_overruled(self) -> bool:
        return bool(self.one("SELECT 1 FROM overruled LIMIT 1"))

    def any_overruled(self, ids: list[str]) -> bool:
        return bool(self.one(f"SELECT 1 FROM overruled WHERE id IN {EACH}", as_json(ids)))
