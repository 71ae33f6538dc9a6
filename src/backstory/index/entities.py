"""Listing some of the knowledge without decoding the rest."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct

from backstory.index.catalogue import Catalogue
from backstory.index.database import EACH, as_json
from backstory.model.knowledge.graph import Entity

_MOST_WORDS, _DENSE = 500, 4
_decode = msgspec.json.Decoder(Entity).decode


class Wanted(Struct, frozen=True):
    kinds: tuple[str, ...] = ()
    words: str = ""
    """Each must be in its name or text, in any case."""
    actor: str | None = None
    session: str | None = None
    retired: bool = False
    """Whether retired entries count too."""
    class_: str = ""
    """One that `entity_lists.class_of` gives, or a kind."""
    ids: Collection[str] | None = None
    created_since: float | None = None
    created_before: float | None = None
    even_retired: Collection[str] = ()
    """The ids of retired entries that count all the same."""
    newer_than: Entity | None = None


class Stored(NamedTuple):
    """These sort by age."""

    updated: int
    id: str
    json: bytes

    def entity(self) -> Entity:
        return _decode(self.json)


class Selection:
    """What is wanted, of any kind or class, less the ids in `without`."""

    def __init__(self, wanted: Wanted, without: Collection[str]) -> None:
        given = {
            f"(NOT retired OR id IN {EACH})": None
            if wanted.retired
            else as_json(wanted.even_retired),
            "actor = ?": wanted.actor.casefold() if wanted.actor else None,
            "key IN (SELECT key FROM sources WHERE session = ?)": wanted.session or None,
            f"id IN {EACH}": None if wanted.ids is None else as_json(wanted.ids),
            f"id NOT IN {EACH}": as_json(without) if without else None,
            "created >= ?": wanted.created_since,
            "created < ?": wanted.created_before,
        }
        tests = [test for test, value in given.items() if value is not None]
        self._values = [value for value in given.values() if value is not None]
        if other := wanted.newer_than:
            tests.append("(updated, id) > (?, ?)")
            self._values += [other.updated, other.id]
        self._where = " AND ".join(tests) or "1"
        self._words = list(dict.fromkeys(wanted.words.casefold().split()))[:_MOST_WORDS]

    def count_by_kind(self, catalogue: Catalogue) -> dict[str, int]:
        query = f"SELECT kind, count(*) {self._source(scan=True)} GROUP BY kind"
        return dict(catalogue.db.execute(query, [*self._values, *self._words]))

    def newest(
        self, catalogue: Catalogue, kinds: Collection[str], skip: int, limit: int, total: int
    ) -> list[Stored]:
        """A limit of -1 is none. `total` is how many there are of these kinds."""
        scan = limit < 0 or total < _DENSE * (skip + limit)
        query = f"""SELECT updated, id, entity {self._source(scan)} AND +kind IN {EACH}
                    ORDER BY updated DESC, id DESC LIMIT ? OFFSET ?"""
        values = [*self._values, *self._words, as_json(kinds), limit, skip]
        return list(map(Stored._make, catalogue.db.execute(query, values)))

    def _source(self, scan: bool) -> str:
        """One scan of the words is quicker than a look-up for each entry, unless few are read."""
        source = f"FROM knowledge k WHERE {self._where}"
        if not self._words:
            return source
        has_all = " AND ".join(["instr(folded, ?)"] * len(self._words))
        if scan:
            return f"{source} AND +key IN (SELECT key FROM wordings WHERE {has_all})"
        return f"{source} AND (SELECT {has_all} FROM wordings WHERE key = k.key)"


def times(catalogue: Catalogue) -> list[tuple[str, int]]:
    """When each was last updated."""
    return catalogue.db.execute("SELECT id, updated FROM knowledge").fetchall()


def drawn_from(catalogue: Catalogue, sessions: Collection[str]) -> list[tuple[str, str, int]]:
    """Each session with the id and the time of each of its entities that is not retired."""
    query = f"""SELECT session, id, updated FROM sources CROSS JOIN knowledge USING (key)
                WHERE session IN {EACH} AND NOT retired"""
    return catalogue.db.execute(query, (as_json(sessions),)).fetchall()


def by_kind(catalogue: Catalogue) -> Iterator[Iterator[Entity]]:
    """Each kind's that are not retired: pinned first, then newest."""
    where = "kind = ? AND NOT retired ORDER BY pinned DESC, updated DESC, id DESC"
    for (kind,) in catalogue.db.execute("SELECT DISTINCT kind FROM knowledge").fetchall():
        yield _selected(catalogue, where, kind)


def _selected(catalogue: Catalogue, where: str, *values: object) -> Iterator[Entity]:
    rows = catalogue.db.execute(f"SELECT entity FROM knowledge WHERE {where}", values)
    return (_decode(blob) for (blob,) in rows)
