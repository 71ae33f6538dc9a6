"""The catalogue's table of the file names that each entity mentions."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from backstory.index.database import Database
from backstory.model.events import strings_in

if TYPE_CHECKING:
    from backstory.model.knowledge.graph import Entity

SCHEMA = """
CREATE TABLE mentions (
    name TEXT, updated INTEGER, id TEXT, key INTEGER, PRIMARY KEY (name, updated, id))
    WITHOUT ROWID;
CREATE INDEX mentions_by_key ON mentions (key);
"""
# Overlapping, so that `a.test.py` gives `test.py` too.
_NAME = r"(?a)\b(?=(\w+\.\w+))"


def put(catalogue: Database, key: int, entity: "Entity") -> None:
    texts = entity.text, *strings_in(entity.details.get("files"))
    rows = ((name, entity.updated, entity.id, key) for name in re.findall(_NAME, " ".join(texts)))
    catalogue.db.executemany("REPLACE INTO mentions VALUES (?, ?, ?, ?)", rows)


def latest_first(catalogue: Database, path: str) -> Iterator[int]:
    """The keys of the entities that may mention a file. One such as `Makefile` takes a scan."""
    if names := re.findall(_NAME, path):
        query, wanted = "SELECT key FROM mentions WHERE name = ?", names[-1]
    else:
        query, wanted = "SELECT key FROM knowledge WHERE instr(entity, CAST(? AS BLOB))", path
    rows = catalogue.db.execute(f"{query} ORDER BY updated DESC, id DESC", (wanted,))
    return (key for (key,) in rows)
