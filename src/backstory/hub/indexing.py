"""Cutting new conversation into passages like the local index's, and queueing them for vectors."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from backstory.hub import records, words
from backstory.hub.database import Db, numbers, one, rows
from backstory.index import passages
from backstory.index.passages import Passage
from backstory.model import events as ev
from backstory.model.events import Event
from backstory.model.mubit.mubit_records import event_in

PLACE_BITS = 20
"""A passage's id is its owner's number, and then its place."""

_STEP = 2000
_LONGEST_WORDING = 25_000 * words.SIZE
_KINDS = [*passages.KINDS, ev.EDIT]
_FIRST = 2**50
"""Added to knowledge's urgency, which is otherwise a time."""


class _Made(NamedTuple):
    """The fields are columns."""

    project: int
    id: int
    ts: int
    hash: bytes
    owner: str
    author: str
    kinds: list[str]
    spans: bytes
    words: bytes


def step(db: Db) -> bool:
    """Some of one project, by lot, so that none holds up the rest. Returns whether any waited."""
    with db.transaction():
        found = one(
            db,
            """SELECT project, through, last_seq FROM indexes JOIN projects ON number = project
               WHERE through < last_seq ORDER BY random() LIMIT 1
               FOR UPDATE OF indexes SKIP LOCKED""",
        )
        if not found:
            return False
        project, through, last = found
        new = rows(
            db,
            """SELECT seq, owner, kind FROM records WHERE project = %s AND seq > %s AND seq <= %s
               ORDER BY seq LIMIT %s""",
            *(project, through, last, _STEP),
        )
        changed = {
            owner for _, owner, kind in new if kind in _KINDS or owner.startswith(records.ENTITY)
        }
        redo(db, project, changed)
        through = new[-1][0] if len(new) == _STEP else last
        db.execute("UPDATE indexes SET through = %s WHERE project = %s", [through, project])
    return True


def redo(db: Db, project: int, owners: Iterable[str]) -> None:
    """Make these owners' passages match their records. One that is unchanged keeps its vector."""
    [count] = one(db, "SELECT owners FROM indexes WHERE project = %s FOR UPDATE", project)
    names = sorted(owners)
    cut = _passages(db, project, names)
    query = "DELETE FROM owners WHERE project = %s AND name = ANY(%s) RETURNING name, number"
    known = dict(rows(db, query, project, names))
    held = _held(db, project, list(known.values()))
    new: list[tuple[_Made, str]] = []
    with db.cursor().copy("COPY owners FROM STDIN BINARY") as copy:
        copy.set_types(["int4", "text", "int8", "int4", "bytea"])
        for name, found in cut.items():
            if name not in known:
                known[name] = count = count + 1
            wording = words.packed(chain(*(passages.wording(it.text) for it in found)))
            copy.write_row((project, name, known[name], len(found), wording[:_LONGEST_WORDING]))
            for id_, passage in enumerate(found, known[name] << PLACE_BITS):
                made = _made(project, id_, name, passage)
                if held.get(id_) == (made.hash, made.spans, len(made.words)):
                    del held[id_]
                else:
                    new.append((made, passage.text))
    _replace(db, project, held, new)
    added = sum(len(made.words) for made, _ in new) - sum(size for _, _, size in held.values())
    db.execute(
        """UPDATE indexes SET owners = %s, passages = passages + %s, words = words + %s
           WHERE project = %s""",
        [count, len(new) - len(held), added // words.SIZE, project],
    )


def _passages(db: Db, project: int, owners: Sequence[str]) -> dict[str, list[Passage]]:
    events = defaultdict[str, list[Event]](list)
    for owner, seq, ts, kind, author, content, data in rows(
        db,
        """SELECT owner, seq, ts, kind, author, content, metadata FROM records
           WHERE project = %s AND owner = ANY(%s) AND kind = ANY(%s) AND NOT beaten
           ORDER BY ts, seq""",
        *(project, owners, _KINDS),
    ):
        metadata, when = records.metadata_of(data), ev.moment_of(ts)
        event = event_in(metadata) or Event(
            "", kind, when, text=records.searched_text(content, metadata)
        )
        event.id, event.ts, event.actor = ev.id_of(seq), when, author
        events[owner].append(event)
    cut = {owner: passages.passages_of(each)[: 2**PLACE_BITS - 1] for owner, each in events.items()}
    return {owner: found for owner, found in cut.items() if found}


def _held(db: Db, project: int, owners: Sequence[int]) -> dict[int, tuple[bytes, bytes, int]]:
    found = rows(
        db,
        f"""SELECT each.* FROM unnest(%s::bigint[]) AS number, LATERAL (
                SELECT id, hash, spans, length(words) FROM passages WHERE project = %s
                AND id >= number << {PLACE_BITS} AND id < (number + 1) << {PLACE_BITS}
                OFFSET 0) AS each""",
        *(numbers(owners), project),
    )
    return {row[0]: row[1:] for row in found}


def _made(project: int, id_: int, owner: str, passage: Passage) -> _Made:
    return _Made(
        project,
        id_,
        passage.time * 1000,
        records.key_of(passage.text),
        owner,
        passage.actor,
        sorted(passage.kinds),
        np.array(passage.spans, "<i8").tobytes(),
        words.packed(passages.stems(" ".join([passage.text, *sorted(passage.paths)]))),
    )


def _replace(
    db: Db,
    project: int,
    old: dict[int, tuple[bytes, bytes, int]],
    new: Sequence[tuple[_Made, str]],
) -> None:
    vectors = {}
    if old:
        these = "WHERE project = %s AND id = ANY(%s::bigint[])"
        values = project, numbers(list(old))
        # The queue first: that waits for any hub that is embedding one, whose vector then goes too.
        db.execute(f"DELETE FROM waiting {these}", values)
        gone = rows(db, f"DELETE FROM vectors {these} RETURNING id, embedding::text", *values)
        db.execute(f"DELETE FROM passages {these}", values)
        vectors = {old[id_][0]: embedding for id_, embedding in gone}
    with db.cursor().copy(f"COPY passages ({', '.join(_Made._fields)}) FROM STDIN BINARY") as copy:
        copy.set_types(
            ["int4", "int8", "int8", "bytea", "text", "text", "text[]", "bytea", "bytea"]
        )
        for made, _ in new:
            copy.write_row(made)
    with db.cursor().copy("COPY waiting FROM STDIN BINARY") as copy:
        copy.set_types(["int8", "int8", "int4", "bytea"])
        for made, text in new:
            if made.hash not in vectors:
                urgency = made.ts + _FIRST * (ev.KNOWLEDGE in made.kinds)
                copy.write_row((made.id, urgency, project, text.encode()))
    add_vectors(db, [(project, it.id, vectors[it.hash]) for it, _ in new if it.hash in vectors])


def add_vectors(db: Db, vectors: Sequence[tuple[int, int, str]]) -> None:
    """Each is a project, a passage, and its vector as pgvector writes one."""
    db.cursor().executemany(
        """INSERT INTO vectors (project, id, embedding, signs)
           SELECT %s, %s, it, binary_quantize(it) FROM CAST(%s AS halfvec) AS it""",
        vectors,
    )
