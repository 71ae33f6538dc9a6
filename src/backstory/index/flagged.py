"""The knowledge that an agent is told without a prompt about it: what is pinned, and dead ends."""

import msgspec

from backstory.index.catalogue import Catalogue
from backstory.model.graph import Entity

CONDITION = """(json_extract(CAST(entity AS TEXT), '$.details.pinned')
    OR json_extract(CAST(entity AS TEXT), '$.kind') = 'dead-end')"""


def entities(catalogue: Catalogue, holding: str) -> list[Entity]:
    """Those whose record, with its text and its list of files, holds `holding`."""
    query = f"SELECT entity FROM knowledge WHERE instr(entity, ?) AND {CONDITION}"
    rows = catalogue.db.execute(query, (holding.encode(errors="replace"),))
    return [msgspec.json.decode(blob, type=Entity) for (blob,) in rows]
