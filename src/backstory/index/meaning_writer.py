"""Bringing the index of passages up to date. The caller holds its lock."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from hashlib import blake2b
from itertools import chain
from pathlib import Path

import msgspec
import tantivy

from backstory.index import passages, text
from backstory.index.expunging import expunge
from backstory.index.index import damage_detected
from backstory.index.meaning import CONTEXTS, WORDINGS, Meaning, exists, lock_of
from backstory.index.passages import Passage
from backstory.model.errors import IndexDamaged
from backstory.system import files

TERMS = "terms"
_HEAP = 30_000_000


def text_index(meaning: Meaning, name: str) -> tantivy.Index:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field(TERMS, tokenizer_name="whitespace", index_option="freq")
    builder.add_text_field(text.TAGS, tokenizer_name="whitespace", index_option="basic")
    for field in ("key", "time"):
        builder.add_integer_field(field, fast=True)
    (meaning.folder / name).mkdir(exist_ok=True)
    index = tantivy.Index(builder.build(), str(meaning.folder / name))
    index.config_reader("manual")
    return index


def is_consistent(meaning: Meaning) -> bool:
    """False after a crash between the commits."""
    return all(
        text.opstamp(meaning.folder / name) == (meaning.fact(name) or 0)
        for name in (CONTEXTS, WORDINGS)
    )


class MeaningWriter:
    """One transaction."""

    def __init__(self, meaning: Meaning) -> None:
        self.meaning, self.db = meaning, meaning.db
        self.writers = {
            name: text_index(meaning, name).writer(_HEAP, 1) for name in (CONTEXTS, WORDINGS)
        }

    def remove(self, owner: str) -> None:
        if number := self.meaning.remove_owner(owner):
            for writer in self.writers.values():
                writer.delete_documents_by_term(text.TAGS, text.tag("owner", number))

    def put(
        self, owner: str, stamp: int, found: list[Passage], tags: list[str], first: bool
    ) -> None:
        """`first` puts its passages before any session's in the queue for vectors."""
        query = "SELECT hash, vector FROM vectors JOIN owners ON number = owner WHERE id = ?"
        known = dict(self.db.execute(query, (owner,)))
        self.remove(owner)
        number = (
            self.db.execute(
                "INSERT INTO owners VALUES (NULL, ?, ?, ?)", (owner, stamp, stamp)
            ).lastrowid
            or 0
        )
        tags = [*tags, text.tag("owner", number)]
        stemmed = [
            passages.stems(" ".join([passage.text, *sorted(passage.paths)])) for passage in found
        ]
        for at, passage in enumerate(found):
            digest = blake2b(passage.text.encode(), digest_size=12).digest()
            values = (
                number,
                passage.time,
                passage.actor,
                digest,
                msgspec.msgpack.encode(passage.spans),
            )
            row = (
                self.db.execute(
                    "INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)", values
                ).lastrowid
                or 0
            )
            keys = {(key, row) for key, _, _ in passage.spans}
            self.db.executemany("INSERT INTO parts VALUES (?, ?)", keys)
            if digest in known:
                self.db.execute(
                    "INSERT INTO vectors VALUES (NULL, ?, ?, ?, ?)",
                    (row, number, digest, known[digest]),
                )
            else:
                self.db.execute(
                    "INSERT INTO waiting VALUES (?, ?, ?)",
                    (row, passage.time + 1e12 * first, passage.text),
                )
            labels = [("actor", passage.actor.casefold()), ("branch", passage.branch)]
            labels += [("kind", kind) for kind in passage.kinds]
            # Its neighbours' words count too: an answer rarely repeats the question.
            context = chain(*stemmed[max(at - 1, 0) : at + 2])
            self._add(
                CONTEXTS,
                context,
                [*tags, *(text.tag(*label) for label in labels)],
                row,
                passage.time,
            )
        if found:
            self._add(WORDINGS, chain(*(passages.wording(p.text) for p in found)), tags, number, 0)

    def _add(self, name: str, terms: Iterable[str], tags: list[str], key: int, time: int) -> None:
        self.writers[name].add_document(
            text.document(TERMS, " ".join(terms), " ".join(tags), key, time)
        )

    def commit(self) -> None:
        for name, writer in self.writers.items():
            self.meaning.set_fact(name, writer.commit())
        self.db.commit()

    def close(self) -> None:
        self.db.rollback()
        for writer in self.writers.values():
            writer.wait_merging_threads()


def embed_some(meaning: Meaning, embed: Callable[[list[str]], Iterable[bytes]], count: int) -> int:
    """Give the most urgent passages their vectors. Returns how many that was."""
    rows = meaning.db.execute(
        "SELECT row, text FROM waiting ORDER BY urgency DESC LIMIT ?", (count,)
    ).fetchall()
    vectors = list(embed([body for _, body in rows]))
    with meaning.db as db:
        for (row, _), vector in zip(rows, vectors, strict=True):
            db.execute(
                "INSERT INTO vectors SELECT NULL, row, owner, hash, ? FROM passages WHERE row = ?",
                (vector, row),
            )
            db.execute("DELETE FROM waiting WHERE row = ?", (row,))
    return len(rows)


def purge(folder: Path, keep: Mapping[str, int], start_over: bool) -> None:
    """Leave no trace of an owner that changed or went. The others' vectors always stay.

    This takes the lock itself.
    """
    with lock_of(folder).held(120):
        fresh = folder.with_suffix(".new")
        files.remove_tree(fresh)
        if exists(folder):
            fresh.mkdir()
            try:
                with closing(Meaning(folder)) as meaning:
                    if not start_over and _expunged(meaning, keep):
                        for name in (CONTEXTS, WORDINGS):
                            (folder / name).rename(fresh / name)
                    else:
                        meaning.start_over(keep)
                    meaning.copy_to(fresh / "passages.db")
            except sqlite3.DatabaseError:
                files.remove_tree(fresh)
        files.remove_tree(folder)
        if fresh.exists():
            fresh.rename(folder)


def _expunged(meaning: Meaning, keep: Mapping[str, int]) -> bool:
    """Whether the text indexes could be rid of those owners."""
    with suppress(IndexDamaged), damage_detected():
        if meaning.fact(CONTEXTS) is None or not is_consistent(meaning):
            return False
        with closing(MeaningWriter(meaning)) as writer:
            for owner in meaning.outdated(keep):
                writer.remove(owner)
            writer.commit()
        with meaning.db:
            for name in (CONTEXTS, WORDINGS):
                meaning.set_fact(name, expunge(text_index(meaning, name), meaning.folder / name))
            meaning.set_fact("epoch", os.urandom(8).hex())
        return True
    return False
