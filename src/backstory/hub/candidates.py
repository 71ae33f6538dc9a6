"""What PostgreSQL finds for a query: a few hundred records and passages, however large the project.

Sorting out which are best is left to `searching`.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from backstory.hub import words
from backstory.hub.database import Db, numbers, rows
from backstory.hub.indexing import PLACE_BITS
from backstory.index.meaning_reader import Numbers

_FULL_LISTS = 8
"""A query with more words than this shares as many rows among them."""
_PAIRED = 4
_BY_SIGNS = 400


class Table(NamedTuple):
    name: str
    id: str
    place: str
    """An expression that grows evenly with the order in which rows were written."""
    spread: tuple[int, ...]
    """A word counts for these neighbours too."""
    longest_list: int
    """The most rows that are read for one word."""


RECORDS = Table("records", "seq", "place", (0,), 1000)
PASSAGES = Table("passages", "id", f"id >> {PLACE_BITS}", (-1, 0, 1), 1500)


class Narrowing(NamedTuple):
    """A query's filters. Empty ones let everything through."""

    project: int
    owner: str = ""
    kinds: Sequence[str] = ()
    since: int = 0
    until: int = 0
    types: Sequence[str] = ()

    def tests(self, table: Table) -> str:
        kinds = "kind = ANY(%(kinds)s)" if table is RECORDS else "kinds && %(kinds)s"
        tests = {
            "owner = %(owner)s": self.owner,
            kinds: self.kinds,
            "ts >= %(since)s": self.since,
            "ts <= %(until)s": self.until,
            "entry_type = ANY(%(types)s)": self.types and table is RECORDS,
            "NOT beaten": table is RECORDS,
        }
        return "".join(f" AND {test}" for test, wanted in tests.items() if wanted)


def by_words(
    db: Db, table: Table, only: Narrowing, sought: Numbers, size: int, places: int, most: int
) -> tuple[Numbers, Numbers]:
    """The ids of the rows that have most of the rare words, and each word's rarity.

    The table has `size` rows of the project's, and has given out `places`.
    """
    if not len(sought):
        return np.zeros(0, int), np.zeros(0)
    terms = (sought.astype(np.int64) | only.project << 32).tolist()
    cap = table.longest_list * _FULL_LISTS // max(_FULL_LISTS, len(terms))
    found = _postings(db, table, only, [[term] for term in terms], cap)
    lists = [np.unique(np.add.outer(ids, table.spread)) for ids, _ in found]
    # A list that was cut holds the oldest rows, and how far they reach tells how common it is.
    common = [at for at, (ids, _) in enumerate(found) if len(ids) == cap]
    holders = np.array([len(ids) for ids in lists], float)
    for at in common:
        holders[at] *= max(1, places / (2 * found[at][1] + 1))
    rarities = words.rarity(holders, size)
    weights = [rarity / 100 if at in common else rarity for at, rarity in enumerate(rarities)]
    if len(common) > 1:
        common.sort(key=lambda at: holders[at])
        groups = list({*combinations(common[:_PAIRED], 2), tuple(common[:_PAIRED]), tuple(common)})
        together = [[terms[at] for at in group] for group in groups]
        lists += [ids for ids, _ in _postings(db, table, only, together, cap // 4)]
        weights += [rarities[list(group)].mean() for group in groups]
    ids, which = np.unique(np.concatenate(lists), return_inverse=True)
    scores = np.bincount(which, np.repeat(weights, [len(each) for each in lists]))
    return ids[np.lexsort((-ids, -scores))[:most]], rarities


def _postings(
    db: Db, table: Table, only: Narrowing, groups: Sequence[Sequence[int]], cap: int
) -> list[tuple[Numbers, float]]:
    """For each group of terms: the rows that have them all, and their mean place."""
    found = rows(
        db,
        f"""SELECT ids, place FROM unnest(%(groups)s::text[]) WITH ORDINALITY AS asked (terms, n),
            LATERAL (SELECT string_agg(int8send(id), '') AS ids, avg(place)::float8 AS place FROM (
                SELECT {table.id} AS id, {table.place} AS place FROM {table.name}
                WHERE terms(project, words) @> asked.terms::bigint[] {only.tests(table)}
                LIMIT %(cap)s) AS each) AS found
            ORDER BY n""",
        groups=[numbers(group) for group in groups],
        cap=cap,
        **only._asdict(),
    )
    return [(np.frombuffer(ids or b"", ">i8").astype(int), place or 0) for ids, place in found]


def by_meaning(db: Db, only: Narrowing, vector: str, most: int) -> Numbers:
    """Every vector of the project is compared by its signs, and the nearest of those in full.

    A shared approximate index would make one project's results and speed depend on the others'.
    """
    if tests := only.tests(PASSAGES):
        tests = f"AND id IN (SELECT id FROM passages WHERE project = %(project)s {tests})"
    found = rows(
        db,
        f"""SELECT id FROM vectors WHERE project = %(project)s AND id = ANY(ARRAY(
                SELECT id FROM vectors WHERE project = %(project)s {tests}
                ORDER BY signs::"bit" <~> binary_quantize(%(vector)s::halfvec) LIMIT {_BY_SIGNS}))
            ORDER BY embedding <=> %(vector)s::halfvec LIMIT %(most)s""",
        vector=vector,
        most=most,
        **only._asdict(),
    )
    return np.array([id_ for (id_,) in found], int)


def latest_prompts(
    db: Db, only: Narrowing, authors: Sequence[str], period: tuple[int, int], most: int
) -> list[int]:
    found = rows(
        db,
        f"""SELECT seq FROM records WHERE project = %(project)s AND kind = 'prompt'
            AND ts >= %(start)s AND ts < %(end)s {only.tests(RECORDS)}
            {"AND author = ANY(%(authors)s)" * bool(authors)} ORDER BY ts DESC LIMIT %(most)s""",
        authors=authors,
        start=period[0] * 1000,
        end=period[1] * 1000,
        most=most,
        **only._asdict(),
    )
    return [seq for (seq,) in found]
