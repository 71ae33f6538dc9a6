"""Choosing among versions of knowledge, by the rule that every replica uses.

The beaten ones are kept out of sight, since forgetting the winner brings the next one back.
"""

from collections import defaultdict
from collections.abc import Iterable

from backstory.hub import records
from backstory.hub.database import Db, numbers, rows
from backstory.model.knowledge import graph
from backstory.model.knowledge.graph import Graph
from backstory.model.mubit.mubit_records import Metadata, graph_in


def versions(db: Db, project: int, owner: str) -> list[Metadata]:
    query = "SELECT metadata FROM records WHERE project = %s AND owner = %s"
    return [records.metadata_of(data) for (data,) in rows(db, query, project, owner)]


def elect(db: Db, project: int, owners: Iterable[str], last_seq: int) -> int:
    """One that comes back is listed anew, so that pulls see it. Returns the last `seq` given."""
    if not (slots := [it for it in owners if it.startswith((records.ENTITY, records.RELATION))]):
        return last_seq
    rivals = defaultdict[str, list[tuple[int, bool, Graph]]](list)
    for owner, seq, beaten, data in rows(
        db,
        """SELECT owner, seq, beaten, metadata FROM records
           WHERE project = %s AND owner = ANY(%s) ORDER BY beaten, seq""",
        *(project, slots),
    ):
        rivals[owner].append((seq, beaten, graph_in(records.metadata_of(data))))
    losers = []
    for held in rivals.values():
        best = graph.merge_all(one for _, _, one in held)
        winner, returns = next((seq, beaten) for seq, beaten, one in held if one == best)
        losers += [seq for seq, beaten, _ in held if seq != winner and not beaten]
        if returns:
            last_seq += 1
            query = "UPDATE records SET beaten = false, seq = %s WHERE project = %s AND seq = %s"
            db.execute(query, [last_seq, project, winner])
    query = "UPDATE records SET beaten = true WHERE project = %s AND seq = ANY(%s::bigint[])"
    db.execute(query, [project, numbers(losers)])
    return last_seq
