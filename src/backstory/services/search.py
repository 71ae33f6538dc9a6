"""`search`: what best answers a query, in the projects that are in scope."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date

from msgspec import Struct

from backstory.index import meaning
from backstory.index.catalogue import Filters
from backstory.index.index import Index, damage_detected
from backstory.index.keywords import Keywords, has_phrase
from backstory.model.errors import BadUsage, IndexBehind, IndexDamaged
from backstory.services import upkeep
from backstory.services.candidates import SNIPPET, Candidate, Hit, Lookup
from backstory.services.project import Project

MAX_QUERY = 100_000
CUE = 0.75
"""What meeting one cue adds, where the best keyword match has 1."""
KEYWORD, HYBRID = "keyword", "hybrid"

_POOL = 30
_SOFTNESS = 0.1


class Query(Struct, frozen=True):
    text: str
    filters: Filters = Filters()
    limit: int = 10
    by_session: bool = False
    keyword: bool = False
    snippet: int = SNIPPET


class Found(Struct):
    hit: Hit
    project: Project
    coverage: float
    """How much of the query's rare words it has, from 0 to 1."""
    cosine: float
    cued: bool
    """It is by the person, and from the days, that the query names."""


class Results(Struct):
    found: list[Found]
    mode: str = KEYWORD
    note: str | None = None
    """Why meaning played less of a part than it could."""

    @property
    def hits(self) -> list[Hit]:
        return [found.hit for found in self.found]


def search(scope: Sequence[Project], query: Query) -> Results:
    """Only the indexes of the projects in `scope` are opened, so nothing else can rank or show."""
    if len(query.text) > MAX_QUERY:
        raise BadUsage(f"A query can have up to {MAX_QUERY:,} characters.", hint="Shorten it.")
    for attempt in range(3):
        indexes = [upkeep.read(project, _readable) for project in scope]
        try:
            with damage_detected():
                return _search(list(zip(scope, indexes, strict=True)), query)
        except (IndexBehind, IndexDamaged):
            if attempt == 2:
                raise
        for project in scope:
            with upkeep.changing(project, rebuild=bool(attempt), thorough=True):
                pass
    raise AssertionError


def _readable(index: Index) -> Index:
    index.fulltext.searcher()
    return index


def _search(scope: list[tuple[Project, Index]], query: Query) -> Results:
    results, limit = Results([]), query.limit or 2**31
    cues = None
    if not query.keyword and not has_phrase(query.text):
        from backstory.model.cues import cues_in

        cues = cues_in(
            query.text, date.today(), {a for _, index in scope for a in index.catalogue.actors()}
        )
    lookups = [
        Lookup(*pair, query.text if cues is None else cues.subject, query.filters) for pair in scope
    ]
    for lookup in lookups:
        lookup.add_keyword_hits(limit if cues is None else max(limit, _POOL), query.by_session)
        if cues:
            lookup.add_cued(cues, max(limit, _POOL))
    if cues is not None:
        best = max((c.score for lookup in lookups for c in lookup.candidates), default=0) or 1
        for lookup in lookups:
            for candidate in lookup.candidates:
                candidate.score /= best
                if cues and (event := lookup.event(candidate.key)):
                    candidate.score += CUE * cues.met_by(event.actor, event.ts.timestamp())
        if any(meaning.exists(project.meaning) for project, _ in scope):
            from backstory.services import ranking

            results.mode, results.note = ranking.add_meaning(lookups, cues, not query.limit)
        else:
            results.note = _why_keyword_only(lookups)

    seen: set[tuple[str, str]] = set()
    for lookup, candidate in _in_order(lookups, query.by_session and results.mode == HYBRID):
        group = lookup.project.id, candidate.group
        if (query.by_session and group in seen) or not (best_text := lookup.best_text(candidate)):
            continue
        event, body = best_text
        if (group[0], event.id) in seen or not (
            hit := lookup.hit(candidate, event, body, query.snippet)
        ):
            continue
        seen |= {(group[0], event.id), *[group] * query.by_session}
        cued = (
            bool(cues) and cues is not None and cues.all_met_by(event.actor, event.ts.timestamp())
        )
        coverage = lookup.keywords.coverage(body) if cues is not None else 1.0
        results.found.append(Found(hit, lookup.project, coverage, candidate.cosine, cued))
        if len(results.found) == limit:
            break
    return results


def _in_order(lookups: list[Lookup], pool_sessions: bool) -> Iterator[tuple[Lookup, Candidate]]:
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
