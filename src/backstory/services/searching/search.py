"""`search`: what best answers a query, in the projects that are in scope."""

import heapq
import math
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from datetime import date
from operator import itemgetter
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from backstory.index import meaning
from backstory.index.catalogue import Filters
from backstory.index.index import Index, damage_detected
from backstory.index.keywords import Keywords, has_phrase, unquoted
from backstory.model.errors import BadUsage, IndexBehind, IndexDamaged
from backstory.services import upkeep
from backstory.services.project import Project
from backstory.services.searching.candidates import SNIPPET, Candidate, Hit, Lookup, pages

if TYPE_CHECKING:
    from backstory.model.cues import Cues

MAX_QUERY = 100_000
CUE = 0.75
"""What meeting one cue adds, where the best keyword match has 1."""
KEYWORD, HYBRID = "keyword", "hybrid"

one_by_meaning = threading.RLock()
"""Threads share the vectors and their reader. Hold this to go on using a `Found` from them."""

_POOL = 30
_SEASON = 90 * 86_400
_SOFTNESS = 0.1

_Ranked = Iterator[tuple[Lookup, Candidate]]


class Query(Struct, frozen=True):
    text: str
    filters: Filters = Filters()
    limit: int = 10
    by_session: bool = False
    keyword: bool = False
    snippet: int = SNIPPET
    """Its length. 0 leaves the text whole, which is quicker."""
    by_meaning: bool = True
    """False loads no model. Unlike with `keyword`, dates and names still count."""


class Found(Struct):
    hit: Hit
    lookup: Lookup
    candidate: Candidate
    cued: bool
    """It is by the person, and from the days, that the query names."""

    @property
    def project(self) -> Project:
        return self.lookup.project


class Results(Struct):
    found: list[Found]
    mode: str = KEYWORD
    note: str | None = None
    """Why meaning played less of a part than it could."""
    by_age: bool = False
    """The query named only people or days, so these are the latest prompts that meet them."""

    @property
    def hits(self) -> list[Hit]:
        return [found.hit for found in self.found]


def search(scope: Sequence[Project], query: Query) -> Results:
    """Only the indexes of the projects in `scope` are opened, so nothing else can rank or show."""
    if len(query.text) > MAX_QUERY:
        raise BadUsage(f"A query can have up to {MAX_QUERY:,} characters.", hint="Shorten it.")
    for attempt in range(3):
        pairs = [(project, upkeep.read(project, _readable)) for project in scope]
        try:
            with nullcontext() if query.keyword else one_by_meaning, damage_detected():
                results = _search(pairs, query)
                # A question that quotes something slightly wrong is still a question.
                if not results.found and not query.keyword and (loose := unquoted(query.text)):
                    results = _search(pairs, replace(query, text=loose))
                    results.note = results.note or "Nothing has the quoted words together."
                return results
        except (IndexBehind, IndexDamaged):
            if attempt == 2:
                raise
        for project in scope:
            upkeep.mend_thoroughly(project, rebuild=bool(attempt))
    raise AssertionError


def cues_of(indexes: Iterable[Index], text: str) -> "Cues":
    from backstory.model.cues import cues_in

    actors = frozenset(actor for index in indexes for actor in index.catalogue.actors())
    return cues_in(text, date.today(), actors)


def check_index(project: Project) -> None:
    """Mend whatever would stop a search."""
    upkeep.mend_thoroughly(project)
    search([project], Query("the", keyword=True))


def release_stale() -> None:
    """For a process that lives on while others forget."""
    if ranking := sys.modules.get("backstory.services.searching.ranking"):
        with one_by_meaning:
            ranking.release_stale()


def _readable(index: Index) -> Index:
    index.fulltext.searcher()
    return index


def _search(scope: list[tuple[Project, Index]], query: Query) -> Results:
    results, limit = Results([]), query.limit or 2**31
    if query.keyword or has_phrase(query.text):
        lookups = [Lookup(*pair, query.text, query.filters) for pair in scope]
        return _chosen(results, _by_keyword(lookups, limit, query.by_session), query, None)

    from backstory.model.steering import is_content_free

    cues = cues_of([index for _, index in scope], query.text)
    lookups = [Lookup(*pair, cues.subject, query.filters) for pair in scope]
    for lookup in lookups if cues else ():
        lookup.add_cued(cues, max(limit, _POOL) * (10 if query.by_session else 1))
    # "What did alice change last week?" has no subject: its answer is her latest work.
    if any(lookup.candidates for lookup in lookups) and is_content_free(cues.rest()):
        _score_by_age(lookups, is_content_free)
        results.by_age = True
        return _chosen(results, _in_order(lookups, False), query, cues)

    if by_meaning := query.by_meaning and any(meaning.exists(p.meaning) for p, _ in scope):
        from backstory.services.searching import ranking

        ranking.embedding_of(cues)
    for lookup in lookups:
        lookup.add_keyword_hits(max(limit, _POOL), query.by_session)
    _score_by_words(lookups, cues)
    if by_meaning:
        results.mode, results.note = ranking.add_meaning(lookups, cues, query)
    elif query.by_meaning:
        results.note = _why_keyword_only(lookups)
    pool_sessions = query.by_session and results.mode == HYBRID
    return _chosen(results, _in_order(lookups, pool_sessions), query, cues)


def _score_by_age(lookups: list[Lookup], says_nothing: Callable[[str], bool]) -> None:
    for lookup in lookups:
        for candidate in lookup.candidates:
            if event := lookup.event(candidate.key):
                candidate.score = 1 / (1 + max(0, time.time() - event.ts.timestamp()) / _SEASON)
                candidate.score -= says_nothing(event.text)


def _score_by_words(lookups: list[Lookup], cues: "Cues") -> None:
    best = max((c.score for lookup in lookups for c in lookup.candidates), default=0) or 1
    for lookup in lookups:
        for candidate in lookup.candidates:
            candidate.score /= best
            if cues and (event := lookup.event(candidate.key)):
                candidate.score += CUE * cues.met_by(event.actor, event.ts.timestamp())


def _chosen(results: Results, ranked: _Ranked, query: Query, cues: "Cues | None") -> Results:
    seen: set[tuple[str, str]] = set()
    for lookup, candidate in ranked:
        group = lookup.project.id, candidate.group
        if (query.by_session and group in seen) or not (best_text := lookup.best_text(candidate)):
            continue
        event, body = best_text
        if (group[0], event.id) in seen or not (
            hit := lookup.hit(candidate, event, body, query.snippet)
        ):
            continue
        seen |= {(group[0], event.id), *[group] * query.by_session}
        cued = cues is not None and cues.all_met_by(event.actor, event.ts.timestamp())
        results.found.append(Found(hit, lookup, candidate, cued))
        if len(results.found) == query.limit:
            break
    return results


def _by_keyword(lookups: list[Lookup], limit: int, by_session: bool) -> _Ranked:
    """Best first. A hit is looked up, and a project is asked for more, only once that is needed."""
    groups: dict[Lookup, set[str]] = {lookup: set() for lookup in lookups}

    def scored(lookup: Lookup) -> Iterator[tuple[float, int, Lookup]]:
        seen = groups[lookup] if by_session else None
        for top in pages(lookup.keywords.fresh_top, limit * (1 + by_session), seen):
            yield from ((score, key, lookup) for key, score in top)

    for score, key, lookup in heapq.merge(*map(scored, lookups), key=itemgetter(0), reverse=True):
        for candidate in lookup.known([(key, score)]):
            groups[lookup].add(candidate.group)
            yield lookup, candidate


def _in_order(lookups: list[Lookup], pool_sessions: bool) -> _Ranked:
    pairs = [(lookup, candidate) for lookup in lookups for candidate in lookup.candidates]
    pairs.sort(key=lambda pair: -pair[1].score)
    if pool_sessions and pairs:
        # A soft maximum: several good passages count for a little more than one.
        top, mass = pairs[0][1].score, defaultdict[str, float](float)
        for _, candidate in pairs:
            mass[candidate.group] += math.exp((candidate.score - top) / _SOFTNESS)
        for _, candidate in pairs:
            candidate.score = top + _SOFTNESS * math.log(mass[candidate.group])
        pairs.sort(key=lambda pair: -pair[1].score)
    return iter(pairs)


def _why_keyword_only(lookups: list[Lookup]) -> str | None:
    from backstory.config import models

    if not models.chosen() or not any(lookup.keywords.searcher.num_docs for lookup in lookups):
        return None
    return "Matched by keyword: nothing is embedded yet. `backstory index` does that now."


def suggestion(project: Project) -> str | None:
    """Words from a recent prompt that are sure to find it."""

    def look(index: Index) -> str | None:
        for session in index.catalogue.sessions(Filters(), False, 20):
            if session.prompts and (words := Keywords(index, session.title, Filters()).telling(3)):
                return " ".join(words)
        return None

    return upkeep.read(project, look)
