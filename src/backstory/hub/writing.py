"""Storing items. A reply is sent only once they are committed."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import astuple

from backstory.hub import forgetting, indexing, knowledge, records, words
from backstory.hub.database import Db, numbers, one, rows
from backstory.hub.records import Row
from backstory.model.mubit.mubit_records import Forgetting, Metadata

Prepared = tuple[Row, Metadata]


class Stored(NamedTuple):
    seqs: dict[bytes, int]
    """By key. What was forgotten has none."""
    deleted: int


def store(db: Db, project: int, prepared: Sequence[Prepared]) -> Stored:
    """In the caller's transaction. Writers to one project take turns from here to its end."""
    seq, place = one(
        db,
        """SELECT greatest(last_seq, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint),
                  documents FROM projects WHERE number = %s FOR UPDATE""",
        project,
    )
    gone = forgetting.Deleted()
    for _, metadata in prepared:
        if isinstance(metadata.backstory, Forgetting):
            forgetting.apply(db, project, metadata.backstory.record, gone)
    seqs, new, old = _sorted_out(db, project, forgetting.survivors(db, project, prepared))
    replaced = []
    if old:
        query = "DELETE FROM records WHERE project = %s AND seq = ANY(%s::bigint[]) RETURNING owner"
        replaced = [owner for (owner,) in rows(db, query, project, numbers(old))]
    with db.cursor().copy(records.COPY) as copy:
        copy.set_types(records.COPIED_TYPES)
        for row in new:
            seqs[row.key] = seq = seq + 1
            copy.write_row((project, seq, place, *astuple(row)))
            place += bool(row.kind)
    seq = knowledge.elect(db, project, {*gone.owners, *(row.owner for row in new)}, seq)
    if changed := {*gone.owners, *replaced}:
        indexing.redo(db, project, changed)
    db.execute(
        """UPDATE projects SET last_seq = %s, documents = %s, words = words + %s,
                  actors = ARRAY(SELECT DISTINCT unnest(actors || %s::text[]))
           WHERE number = %s""",
        [
            seq,
            place,
            sum(len(row.words) for row in new) // words.SIZE,
            list({row.author for row in new}),
            project,
        ],
    )
    return Stored(seqs, gone.count)


def _sorted_out(
    db: Db, project: int, offered: Sequence[Row]
) -> tuple[dict[bytes, int], list[Row], list[int]]:
    """Where the known ones are, the rows to write, and the `seq` of those that they replace.

    An item is written once, unless it has an upsert key or only its activity had come.
    """
    new: dict[bytes, Row] = {}
    for row in offered:
        if row.upsert_key or row.key not in new:
            new[row.key] = row
    held = rows(
        db,
        """SELECT key, seq, appended, CASE WHEN upsert_key != '' THEN content || metadata END
           FROM records WHERE project = %s AND key = ANY(%b)""",
        *(project, list(new)),
    )
    seqs, old = {}, []
    for key, seq, appended, data in held:
        row = new[key]
        if appended > row.appended or data not in (None, row.content + row.metadata):
            old.append(seq)
        else:
            seqs[key] = seq
            del new[key]
    return seqs, list(new.values()), old
