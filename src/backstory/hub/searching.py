"""Hybrid search of one project: PostgreSQL's candidates, ranked as the local index ranks."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from typing import NamedTuple

import numpy as np

from backstory.hub import candidates, embedding, words
from backstory.hub.candidates import PASSAGES, RECORDS, Narrowing
from backstory.hub.database import Db, numbers, one, rows
from backstory.hub.embedding import Model
from backstory.index import passages, text
from backstory.index.keywords import BEST_EVENTS, MAX_WORDS, WEIGHTS
from backstory.index.meaning_reader import Numbers
from backstory.model.cues import Cues, cues_in
from backstory.model.steering import is_content_free
from backstory.services.searching import ranking
from backstory.services.searching.search import CUE

_MOST_WORDS = 48
# How many candidates are scored: records; passages, by each way of finding them; and sessions.
_RECORDS, _BY_WORDS, _BY_MEANING, _SESSIONS, _SAMPLE = 500, 80, 60, 30, 20
_ALWAYS = 0, 2**40

_meanwhile = ThreadPoolExecutor(os.cpu_count())


class Found(NamedTuple):
    score: float
    owner: str
    spans: Numbers
    """Rows of a record's `seq` and a range of its text. An end of 0 stands for all of it."""


class Results(NamedTuple):
    found: list[Found]
    """The best first."""
    rarities: dict[str, float]
    """Of the query's stems."""
    by_meaning: bool = False
    is_complete: bool = True
    """False while some of the project waits for its vectors."""
    confidence: float = 0


class _State(NamedTuple):
    documents: int
    words: int
    actors: list[str]
    through: int
    owners: int
    passages: int
    passage_words: int
    model: str
    is_complete: bool


class _Events(NamedTuple):
    scores: Numbers
    """Shares of the best."""
    coverage: Numbers
    rows: list[tuple[int, str, str, str, int, int]]
    """Each one's `seq`, owner, kind, author, time and size."""


def search(db: Db, only: Narrowing, query: str, model: Model | None, limit: int) -> Results:
    state = _state(db, only.project)
    cues = cues_in(query, date.today(), state.actors)
    if cues and is_content_free(cues.rest()) and (latest := _latest(db, only, cues, limit)):
        return Results(latest, {}, confidence=1)
    embedded = None
    if model and model.identity == state.model:
        embedded = _meanwhile.submit(model.embed, cues.subject, ranking.QUERY_TOKENS)
    sought, stems = words.sought(passages.stems(cues.subject), _MOST_WORDS)
    seqs, rarities = candidates.by_words(
        db, RECORDS, only, sought, state.documents, state.documents, _RECORDS
    )
    events = _events(db, only.project, state, seqs, sought, rarities)
    vector = embedding.literal(embedded.result()) if embedded else None
    found, best_cosine = _passages(db, only, state, cues, sought, events, vector)
    for (seq, owner, kind, author, ts, size), score, coverage in zip(
        events.rows, events.scores.tolist(), events.coverage.tolist(), strict=True
    ):
        # Tool text, and conversation that has no passages yet, is credited as in `ranking`.
        if kind not in passages.KINDS or seq > state.through or size > passages.MAX_TEXT:
            score += CUE * cues.met_by(author, ts / 1000) + ranking.COSINE * best_cosine * coverage
            found.append(Found(score, owner, np.array([[seq, 0, 0]])))
    found = _with_sessions(db, only.project, state, cues, found)
    return Results(
        found,
        dict(zip(stems, rarities.tolist(), strict=True)),
        by_meaning=best_cosine > 0,
        is_complete=state.is_complete and vector is not None,
        confidence=max(best_cosine, events.coverage.max(initial=0)) if found else 0,
    )


def _state(db: Db, project: int) -> _State:
    query = """
        SELECT documents, p.words, actors, through, owners, passages, i.words,
               (SELECT identity FROM model), through >= last_seq
               AND NOT EXISTS (SELECT FROM waiting WHERE waiting.project = number)
        FROM projects p JOIN indexes i ON project = number WHERE number = %s"""
    return _State(*one(db, query, project))


def _latest(db: Db, only: Narrowing, cues: Cues, limit: int) -> list[Found]:
    """A question that names only people and days is answered by their latest prompts."""
    seqs = [
        seq
        for period in sorted(cues.periods, reverse=True) or [_ALWAYS]
        for seq in candidates.latest_prompts(db, only, list(cues.actors), period, limit)
    ]
    return [Found(1 / rank, "", np.array([[seq, 0, 0]])) for rank, seq in enumerate(seqs, 1)]


def _events(
    db: Db, project: int, state: _State, seqs: Numbers, sought: Numbers, rarities: Numbers
) -> _Events:
    found = rows(
        db,
        """SELECT seq, owner, kind, author, ts, greatest(length(content), length(metadata)), words
           FROM records WHERE project = %s AND seq = ANY(%s::bigint[]) ORDER BY seq""",
        *(project, numbers(seqs.tolist())),
    )
    table, lengths = words.counts([row[-1] for row in found], sought)
    scores = words.bm25(table, lengths, state.words / (state.documents or 1), rarities)
    scores *= [WEIGHTS[text.field_of(row[2])] for row in found]
    best = np.argsort(-scores, kind="stable")[:BEST_EVENTS].tolist()
    return _Events(
        _shares(scores[best]),
        (table[best] > 0) @ rarities / (rarities.sum() or 1),
        [found[at][:-1] for at in best],
    )


def _passages(
    db: Db,
    only: Narrowing,
    state: _State,
    cues: Cues,
    sought: Numbers,
    events: _Events,
    vector: str | None,
) -> tuple[list[Found], float]:
    """With the best cosine among them."""
    chosen, rarities = candidates.by_words(
        db, PASSAGES, only, sought, state.passages, state.owners, _BY_WORDS
    )
    if vector:
        chosen = np.union1d(chosen, candidates.by_meaning(db, only, vector, _BY_MEANING))
    found = rows(
        db,
        f"""SELECT id, true {only.tests(PASSAGES)}, owner, author, ts / 1000, spans, words, (
                SELECT 1 - (embedding <=> %(vector)s::halfvec) FROM vectors v
                WHERE (v.project, v.id) = (p.project, p.id))
            FROM passages p WHERE project = %(project)s AND id = ANY(%(ids)s::bigint[])
            ORDER BY id""",
        ids=numbers(np.unique(np.add.outer(chosen, PASSAGES.spread)).tolist()),
        vector=vector,
        **only._asdict(),
    )
    if not found:
        return [], 0
    listed, allowed, owners, authors, times, packed, documents, cosines = zip(*found, strict=True)
    ids, cosine = np.array(listed), np.array(cosines, float)
    # Passages that follow one another have the same number here.
    stretches = ids - np.arange(len(ids))
    table, lengths = (_with_neighbours(it, stretches) for it in words.counts(documents, sought))
    usual = state.passage_words * _width(state) / (state.passages or 1)
    context = words.bm25(table, lengths, usual, rarities)
    spans = np.frombuffer(b"".join(packed), "<i8").reshape(-1, 3)
    starts = np.cumsum([0, *(len(it) // spans.strides[0] for it in packed)])
    by_seq = {row[0]: score for row, score in zip(events.rows, events.scores, strict=True)}
    event = np.maximum.reduceat([by_seq.get(seq, 0.0) for seq in spans[:, 0].tolist()], starts[:-1])
    met = np.array(list(map(cues.met_by, authors, times))) if cues else np.zeros(len(ids))
    wanted = np.isin(ids, chosen) & np.array(allowed)
    best_cosine = float(np.fmax.reduce(cosine[wanted], initial=0))
    scores, related = ranking.passage_scores(
        _shares(context), event, cosine, best_cosine, met, stretches
    )
    return [
        Found(float(scores[at]), owners[at], spans[starts[at] : starts[at + 1]])
        for at in np.flatnonzero(wanted & related).tolist()
    ], best_cosine


def _width(state: _State) -> float:
    """How many passages a passage and its neighbours usually are."""
    return max(1, 3 - 2 * state.owners / (state.passages or 1))


def _with_neighbours(values: Numbers, stretches: Numbers) -> Numbers:
    joined, total = np.flatnonzero(stretches[1:] == stretches[:-1]), values.copy()
    total[joined] += values[joined + 1]
    total[joined + 1] += values[joined]
    return total


def _with_sessions(
    db: Db, project: int, state: _State, cues: Cues, found: Sequence[Found]
) -> list[Found]:
    """Only the leading sessions' wording is read. An even sample tells what the rest are like."""
    ranked = sorted(found, key=lambda it: -it.score)
    names = list(dict.fromkeys(it.owner for it in ranked))
    held = rows(
        db,
        """SELECT name, passages, CASE WHEN name = ANY(%(leading)s) THEN wording ELSE '' END, false
           FROM owners WHERE project = %(project)s AND name = ANY(%(names)s)
           UNION ALL SELECT name, passages, wording, true FROM owners WHERE project = %(project)s
           AND number = ANY(%(sample)s::bigint[]) AND name != ALL(%(leading)s)""",
        project=project,
        names=names,
        leading=names[:_SESSIONS],
        sample=numbers(np.linspace(1, state.owners, _SAMPLE, dtype=int).tolist()),
    )
    if not held:
        return ranked
    owners, sizes, wordings, flags = zip(*held, strict=True)
    sought, _ = words.sought(passages.wording(cues.subject), MAX_WORDS)
    table, lengths = words.counts(wordings, sought)
    sampled = np.array(flags)
    leading = (lengths > 0) & ~sampled
    stands_for = leading + sampled * (state.owners - leading.sum()) / (sampled.sum() or 1)
    rarities = words.rarity(stands_for @ (table > 0), state.owners)
    usual = stands_for @ lengths / (stands_for.sum() or 1)
    wording = words.bm25(table, lengths, usual, rarities)
    scores = ranking.session_scores(_shares(wording), np.log(sizes))
    added = dict(zip(owners, scores.tolist(), strict=True))
    ranked = [Found(score + added.get(owner, 0), owner, spans) for score, owner, spans in ranked]
    return sorted(ranked, key=lambda it: -it.score)


def _shares(scores: Numbers) -> Numbers:
    shares: Numbers = scores / (scores.max(initial=0) or 1)
    return shares
