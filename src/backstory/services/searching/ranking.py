"""Adding meaning to a search. docs/search.md explains the score.

A passage scores by its words and its neighbours', by meaning, by its session's wording, and by the
dates and people that the question names. Tool text, and conversation that has no passages yet,
is found by keyword, and is credited with meaning as far as it has the question's words.
"""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from backstory.config import models
from backstory.config.models import ModelFiles
from backstory.index import keywords, meaning, passages
from backstory.index.embedder import Embedder, Vector
from backstory.index.index import damage_detected
from backstory.index.keywords import BEST_EVENTS
from backstory.index.meaning_reader import TOP, MeaningReader, Numbers, Signals
from backstory.model.cues import Cues
from backstory.model.errors import IndexDamaged, ModelUnavailable
from backstory.services.searching.candidates import Lookup
from backstory.services.searching.search import CUE, HYBRID, KEYWORD, Query

CONTEXT, EVENT, COSINE, WORDING, LENGTH = 0.6, 0.4, 2.0, 0.5, 0.05
NEIGHBOURS = 0.25
# Below this, a passage with none of the question's words is about something else.
RELATED = 0.25

# Each token costs time, and the default model was trained on no more.
QUERY_TOKENS = 128

_readers: dict[Path, MeaningReader] = {}
_thread = ThreadPoolExecutor(1)


class Embedding(NamedTuple):
    model: str
    vector: Future[Vector]


def embedding_of(cues: Cues) -> Embedding | None:
    """It is worked out in a thread, while the words are looked up."""
    model = models.present(name) if (name := models.chosen()) else None
    return _embedding(model, model.identity, cues.subject) if model else None


def add_meaning(lookups: Sequence[Lookup], cues: Cues, query: Query) -> tuple[str, str | None]:
    """Returns the mode, and a note if it fell short."""
    if models.chosen() is None:
        return KEYWORD, None
    embedding, note = embedding_of(cues), None
    found: list[tuple[Lookup, MeaningReader, Signals]] = []
    complete = True
    for lookup in lookups:
        catalogue = lookup.index.catalogue
        try:
            with damage_detected():
                reader = _reader_for(lookup.project.meaning)
                only = list(keywords.restrictions(reader.schema, catalogue, lookup.filters))
                signals = reader.signals(cues, only, dict(lookup.keywords.top(BEST_EVENTS)))
                found.append((lookup, reader, signals))
                current = reader.meaning.fact("through") == catalogue.version()
                complete &= current and not reader.meaning.has_waiting()
                if embedding and reader.meaning.fact("model") == embedding.model:
                    reader.fill_cosine(signals, embedding.vector.result())
                else:
                    complete = False
        except IndexDamaged:
            complete = False
        except ModelUnavailable as error:
            note = f"Matched by keyword. {error.message}"
    by_meaning = any(not np.isnan(signals.cosine).all() for _, _, signals in found)
    if found:
        _score(found, lookups, query)
    if not complete and not note:
        how = "Newer sessions matched by keyword" if by_meaning else "Matched by keyword"
        note = f"{how}: embedding is not finished. `backstory index` finishes it now."
    return HYBRID if by_meaning else KEYWORD, note


@lru_cache(maxsize=1)
def embedder_for(model: ModelFiles, identity: str) -> Embedder:
    return Embedder(model.weights, model.tokenizer)


@lru_cache(maxsize=1)
def _embedding(model: ModelFiles, identity: str, subject: str) -> Embedding:
    """Kept, because `recall` searches twice for one prompt."""
    vector = _thread.submit(lambda: embedder_for(model, identity)(subject, QUERY_TOKENS))
    return Embedding(identity, vector)


def release_stale() -> None:
    """Let go of the passages that a purge or a rebuild has replaced."""
    for folder, reader in list(_readers.items()):
        with suppress(IndexDamaged), damage_detected():
            if reader.is_current():
                continue
        _readers.pop(folder).meaning.close()


def _reader_for(folder: Path) -> MeaningReader:
    """Kept between queries, which is what makes the worker's and a batch's quick."""
    release_stale()
    reader = _readers.pop(folder, None)
    if not (folder / meaning.WORDINGS / "meta.json").exists():
        raise IndexDamaged("It has no passages yet.")
    reader = reader or MeaningReader(folder)
    reader.refresh()
    _readers[folder] = reader
    return reader


def _score(
    found: Sequence[tuple[Lookup, MeaningReader, Signals]],
    lookups: Sequence[Lookup],
    query: Query,
) -> None:
    """Each signal is measured against its best in any project, so that projects compare."""
    # Several passages can lead to one event, and far more to one session.
    most = TOP if query.by_session else min(TOP, 8 * query.limit or TOP)
    signals = [each for _, _, each in found]
    best_context = max(each.context.max(initial=0) for each in signals) or 1
    best_event = max(each.event.max(initial=0) for each in signals) or 1
    best_wording = max(each.wording.max(initial=0) for each in signals) or 1
    best_cosine = max(np.fmax.reduce(each.cosine[each.allowed], initial=0) for each in signals)
    for lookup, reader, each in found:
        # With a narrow filter, such as for knowledge, most passages need no arithmetic.
        near = each.near
        context, owners = each.context[near] / best_context, reader.owners[near]
        of_session = session_scores(each.wording / best_wording, reader.log_sizes)
        event, cosine, cues = each.event[near] / best_event, each.cosine[near], each.cues[near]
        scores, related = passage_scores(context, event, cosine, best_cosine, cues, owners)
        scores += of_session[near]
        at = np.flatnonzero(each.allowed[near] & related)
        if len(at) > most:
            at = at[np.argpartition(-scores[at], most)[:most]]
        _align_keyword_hits(lookup, reader, of_session, keep_all=not query.limit)
        strength = context * best_context / each.rarity
        columns = reader.rows[near], owners, scores, cosine, strength
        lookup.add_passages(
            reader, list(zip(*(column[at].tolist() for column in columns), strict=True))
        )
    for lookup in lookups:
        for candidate in lookup.candidates:
            if event := lookup.event(candidate.key):
                coverage = lookup.keywords.coverage(event.searchable_text())
                candidate.score += COSINE * float(best_cosine) * coverage


def passage_scores(
    context: Numbers,
    event: Numbers,
    cosine: Numbers,
    best_cosine: float,
    cues: Numbers,
    owners: Numbers,
) -> tuple[Numbers, Numbers]:
    """Each one's score before its session's, and whether it bears on the question at all.

    The passages are in order, and each keyword signal is a share of its best. The hub ranks with
    this too.
    """
    cosine = np.where(np.isnan(cosine), best_cosine * context, cosine)
    scores = CONTEXT * context + EVENT * event + COSINE * _smoothed(cosine, owners) + CUE * cues
    return scores, (context > 0) | (cosine >= RELATED) | (cues > 0)


def session_scores(wording: Numbers, log_sizes: Numbers) -> Numbers:
    return WORDING * wording - LENGTH * log_sizes


def _smoothed(cosine: Numbers, owners: Numbers) -> Numbers:
    """Each passage takes a share of its neighbours' meaning."""
    around = sum(
        np.where(np.roll(owners, step) == owners, np.roll(cosine, step), cosine) for step in (1, -1)
    )
    smoothed: Numbers = (1 - NEIGHBOURS) * cosine + NEIGHBOURS * around / 2
    return smoothed


def _in_passages(lookup: Lookup, key: int | None) -> bool:
    """Where the filter and its length settle it, the event is not read."""
    kinds, place = lookup.filters.kinds, lookup.places.get(key or 0)
    if (
        kinds
        and passages.KINDS.issuperset(kinds)
        and not (place and place.length > passages.MAX_TEXT)
    ):
        return True
    event = lookup.event(key)
    return event is None or passages.cover(event)


def _align_keyword_hits(
    lookup: Lookup, reader: MeaningReader, of_session: Numbers, keep_all: bool
) -> None:
    """Drop those that passages stand for, and give the rest their session's share."""
    kept = []
    for candidate in lookup.candidates:
        number, stamp = reader.owner(candidate.owner) or (0, None)
        current = stamp == lookup.index.catalogue.owner_stamp(candidate.owner)
        if keep_all or not current or not _in_passages(lookup, candidate.key):
            first = int(np.searchsorted(reader.owners, number))
            if first < len(reader.owners) and reader.owners[first] == number:
                candidate.score += float(of_session[first])
            kept.append(candidate)
    lookup.candidates = kept
