"""Scoring every passage of one project against a query."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import numpy.typing as npt
import simsimd
import tantivy
from tantivy import Occur, Query

from backstory.index import passages
from backstory.index.database import EACH, as_json
from backstory.index.embedder import Vector
from backstory.index.keywords import RAREST, rarest
from backstory.index.meaning import CONTEXTS, WORDINGS, Meaning
from backstory.index.meaning_writer import TERMS, text_index
from backstory.index.passages import Span
from backstory.model.cues import Cues

TOP = 500
_MAX_TERMS, _MASKS_KEPT = 256, 8

Numbers = npt.NDArray[Any]


class Signals(NamedTuple):
    """One value for each passage."""

    context: Numbers
    event: Numbers
    """The keyword score of its best event."""
    wording: Numbers
    cosine: Numbers
    """Not a number where there is no vector, and until `fill_cosine`."""
    cues: Numbers
    allowed: Numbers
    near: Numbers | slice
    """The places of those allowed and their neighbours, at least."""
    rarity: float
    """What `context` would be for an average passage with each of the query's words once."""


class MeaningReader:
    """Keeps the vectors in memory, and reads only what changed since the last query."""

    def __init__(self, folder: Path) -> None:
        self.meaning = Meaning(folder)
        self.identity = (folder / "passages.db").stat().st_ino, self.meaning.fact("epoch")
        self.indexes = {name: text_index(self.meaning, name) for name in (CONTEXTS, WORDINGS)}
        self.rows, self.owners, self.times, self.actor_numbers = np.zeros((4, 0), np.int64)
        self.log_sizes = np.zeros(0)
        """Of each passage's owner, in passages."""
        self.actors: dict[str, int] = {}
        self.vectors: Vector | None = None
        self.embedded = np.zeros(0, bool)
        self._opstamp, self._serial = None, 0
        self._wording: tuple[str | None, Numbers] = None, self.rows
        self._masks: dict[str, Numbers] = {}

    def is_current(self) -> bool:
        path = self.meaning.folder / "passages.db"
        return path.exists() and self.identity == (path.stat().st_ino, self.meaning.fact("epoch"))

    def refresh(self) -> None:
        db = self.meaning.db
        db.execute("BEGIN")
        try:
            if (opstamp := self.meaning.fact(CONTEXTS)) != self._opstamp:
                self._opstamp, self._masks, self._wording = opstamp, {}, (None, self.rows)
                self._read_passages()
            self._read_vectors()
        finally:
            db.rollback()

    def _read_passages(self) -> None:
        db = self.meaning.db
        for index in self.indexes.values():
            index.reload()
        last = int(self.rows[-1]) if len(self.rows) else 0
        found = db.execute(
            "SELECT row, owner, time, actor FROM passages WHERE row > ? ORDER BY row", (last,)
        )
        new = np.array(
            [(*row[:3], self.actors.setdefault(row[3], len(self.actors))) for row in found],
            np.int64,
        ).reshape(-1, 4)
        alive = np.isin(self.owners, [row[0] for row in db.execute("SELECT number FROM owners")])
        old = np.stack([self.rows, self.owners, self.times, self.actor_numbers])[:, alive]
        self.rows, self.owners, self.times, self.actor_numbers = np.hstack([old, new.T])
        self.embedded = np.concatenate([self.embedded[alive], np.zeros(len(new), bool)])
        if self.vectors is not None:
            self.vectors = np.pad(self.vectors[alive], ((0, len(new)), (0, 0)))
        _, which, counts = np.unique(self.owners, return_inverse=True, return_counts=True)
        self.log_sizes = np.log(counts)[which]

    def _read_vectors(self) -> None:
        query = "SELECT serial, row, vector FROM vectors WHERE serial > ? AND row NOT NULL"
        cursor = self.meaning.db.execute(query, (self._serial,))
        while found := cursor.fetchmany(4096):
            serials, rows, blobs = zip(*found, strict=True)
            vectors = np.frombuffer(b"".join(blobs), np.int8).reshape(len(rows), -1)
            if self.vectors is None:
                self.vectors = np.zeros((len(self.rows), vectors.shape[1]), np.int8)
            at = np.searchsorted(self.rows, rows)
            self.vectors[at], self.embedded[at] = vectors, True
            self._serial = max(self._serial, *serials)

    def signals(
        self,
        cues: Cues,
        restrictions: Sequence[Query],
        events: dict[int, float],
    ) -> Signals:
        only = [(Occur.Must, Query.const_score_query(query, 0.0)) for query in restrictions]
        allowed = (
            self._allowed(Query.boolean_query(only)) if only else np.ones(len(self.rows), bool)
        )
        stems = list(dict.fromkeys(passages.stems(cues.subject)))[:_MAX_TERMS]
        searcher = self.indexes[CONTEXTS].searcher()
        counts = np.array([searcher.doc_freq(TERMS, stem) for stem in stems])
        rarity = float(
            np.log1p((np.maximum(searcher.num_docs - counts, 0) + 0.5) / (counts + 0.5)).sum()
        )
        matching = [(Occur.Must, self._any_of(CONTEXTS, stems, RAREST)), *only]
        context = _spread(self.rows, *self._best(CONTEXTS, Query.boolean_query(matching), TOP))
        if self._wording[0] != cues.subject:  # No filter changes it, and `recall` asks twice.
            terms = self._any_of(WORDINGS, passages.wording(cues.subject), 2 * RAREST)
            self._wording = cues.subject, _spread(self.owners, *self._best(WORDINGS, terms, TOP))
        dated = np.zeros(len(self.rows), bool)
        for start, end in cues.periods:
            dated |= (start <= self.times) & (self.times < end)
        named = np.isin(self.actor_numbers, [self.actors.get(actor, -1) for actor in cues.actors])
        query = f"SELECT row, key FROM parts WHERE key IN {EACH}"
        parts = sorted(
            (events[key], row) for row, key in self.meaning.db.execute(query, (as_json(events),))
        )
        event = _spread(
            self.rows, np.array([row for _, row in parts]), np.array([s for s, _ in parts])
        )
        near = np.flatnonzero(allowed | np.roll(allowed, 1) | np.roll(allowed, -1))
        return Signals(
            context,
            event,
            self._wording[1] * allowed,
            np.full(len(self.rows), np.nan),
            dated.astype(int) + named,
            allowed,
            near if len(near) < len(self.rows) / 4 else slice(None),
            rarity or 1,
        )

    def _allowed(self, only: Query) -> Numbers:
        """Kept, since listing every match takes longer than the rest of a search."""
        if (key := repr(only)) not in self._masks:
            self._masks = dict(list(self._masks.items())[-_MASKS_KEPT:])
            self._masks[key] = np.isin(self.rows, self._best(CONTEXTS, only, len(self.rows))[0])
        return self._masks[key]

    def fill_cosine(self, signals: Signals, vector: Vector) -> None:
        if self.vectors is not None and len(vectors := self.vectors[at := signals.near]):
            distances = np.asarray(simsimd.cdist(vector[None], vectors, "cosine"))[0]
            signals.cosine[at] = np.where(self.embedded[at], 1 - distances, np.nan)

    @property
    def schema(self) -> tantivy.Schema:
        return self.indexes[CONTEXTS].schema

    def _any_of(self, name: str, terms: list[str], most: int) -> Query:
        schema, distinct = self.schema, list(dict.fromkeys(terms))[:_MAX_TERMS]
        if len(distinct) > most:
            count = self.indexes[name].searcher().doc_freq
            distinct = rarest({term: count(TERMS, term) for term in distinct}, most)
        return Query.boolean_query(
            [(Occur.Should, Query.term_query(schema, TERMS, t, "freq")) for t in distinct]
        )

    def _best(self, name: str, query: Query, limit: int) -> tuple[Numbers, Numbers]:
        searcher = self.indexes[name].searcher()
        hits = searcher.search(query, max(limit, 1), count=False).hits
        keys = searcher.fast_field_values("key", [address for _, address in hits])
        return np.array(keys, np.int64), np.array([score for score, _ in hits])

    def owner_ids(self, numbers: Sequence[int]) -> dict[int, str]:
        query = f"SELECT number, id FROM owners WHERE number IN {EACH}"
        return dict(self.meaning.db.execute(query, (as_json(numbers),)))

    def owner(self, id_: str) -> tuple[int, int | None] | None:
        """Its number and its stamp."""
        rows = self.meaning.db.execute("SELECT number, stamp FROM owners WHERE id = ?", (id_,))
        return next(((number, stamp) for number, stamp in rows), None)

    def spans(self, row: int) -> tuple[list[Span], list[Span]]:
        """A passage's own, and its neighbours'."""
        query = """SELECT row, spans FROM passages WHERE row BETWEEN :row - 1 AND :row + 1
                   AND owner = (SELECT owner FROM passages WHERE row = :row)"""
        found = {
            at: msgspec.msgpack.decode(blob, type=list[Span])
            for at, blob in self.meaning.db.execute(query, {"row": row})
        }
        return found.pop(row, []), [span for spans in found.values() for span in spans]


def _spread(wanted: Numbers, keys: Numbers, scores: Numbers) -> Numbers:
    """The score of each of `wanted`, which is sorted; 0 for those not among `keys`."""
    steps = np.zeros(len(wanted))
    starts, ends = (np.searchsorted(wanted, keys, side).tolist() for side in ("left", "right"))
    for start, end, score in zip(starts, ends, scores.tolist(), strict=True):
        steps[start:end] = score
    return steps
