"""Listing some of the knowledge without decoding the rest."""

from collections.abc import Iterator

import msgspec

from backstory.index.catalogue import Catalogue
from backstory.model.graph import Entity

_decode = msgspec.json.Decoder(Entity).decode


def newest(catalogue: Catalogue, kind: str | None, retired: bool, limit: int) -> list[Entity]:
    """A limit of 0 is none."""
    where = "(? OR NOT retired) AND kind = ifnull(?, kind) ORDER BY updated DESC, id DESC LIMIT ?"
    return list(_selected(catalogue, where, retired, kind, limit or -1))


def created_between(catalogue: Catalogue, start: float, end: float) -> list[Entity]:
    return list(_selected(catalogue, "created >= ? AND created < ?", start, end))


def by_kind(catalogue: Catalogue) -> Iterator[Iterator[Entity]]:
    """Each kind's that are not retired: pinned first, then newest."""
    where = "kind = ? AND NOT retired ORDER BY pinned DESC, updated DESC, id DESC"
    for (kind,) in catalogue.db.execute("SELECT DISTINCT kind FROM knowledge").fetchall():
        yield _selected(catalogue, where, kind)


def _selected(catalogue: Catalogue, where: str, *values: object) -> Iterator[Entity]:
    rows = catalogue.db.execute(f"SELECT entity FROM knowledge WHERE {where}", values)
    return (_decode(blob) for (blob,) in rows)
