"""Keyword search. Queries are built from terms, so no input is ever a syntax error."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import compress
from typing import TYPE_CHECKING

import tantivy
from tantivy import Occur, Query

from backstory.index import text
from backstory.index.catalogue import Catalogue, Filters
from backstory.index.index import Index
from backstory.index.stopwords import STOPWORDS
from backstory.model import events as ev

if TYPE_CHECKING:
    from backstory.model.cues import Cues

MAX_WORDS = 128
BEST_EVENTS = 100
RAREST = 24
"""Of a long query, only so many words are sought. The common ones cost most and tell least."""
_WINDOW = 50_000
# What people and agents said explains more than a file that a tool printed.
WEIGHTS = {text.PROSE: 1.0, text.CODE: 0.3}
_QUOTED = re.compile(r'["“”„]([^"“”„]+)["“”„]')
_APOSTROPHE = re.compile(r"['’](?:s|d|ll|re|ve|m)\b")


class Keywords:
    """One query against one index."""

    def __init__(self, index: Index, query: str, filters: Filters) -> None:
        self.index, self.query, self.filters = index, query, filters
        self.schema = index.fulltext.schema
        self.searcher = index.fulltext.searcher()
        self.phrases = [phrase for phrase in _QUOTED.findall(query) if _terms(phrase)]
        self.words = _words(_QUOTED.sub(" ", query), keep_common=not self.phrases)
        self._generators: dict[str, tantivy.SnippetGenerator] = {}

    @cached_property
    def matching(self) -> Query:
        """Every quoted phrase, and with none of those, any word."""
        clauses = [(Occur.Must, self._in_any_field(phrase)) for phrase in self.phrases]
        words = self.words if len(self.words) <= RAREST else rarest(self._counts, RAREST)
        clauses += [(Occur.Should, self._in_any_field(word)) for word in words]
        return Query.boolean_query(clauses) if clauses else Query.empty_query()

    def top(
        self, limit: int, without_sessions: frozenset[str] = frozenset()
    ) -> list[tuple[int, float]]:
        """The keys and scores of the best events."""
        if limit > BEST_EVENTS or without_sessions:
            return self.fresh_top(limit, without_sessions)
        return self._best[:limit]

    @cached_property
    def _best(self) -> list[tuple[int, float]]:
        return self.fresh_top(BEST_EVENTS, frozenset())

    def fresh_top(self, limit: int, without_sessions: frozenset[str]) -> list[tuple[int, float]]:
        clauses = [(Occur.Must, Query.const_score_query(q, 0.0)) for q in self._restrictions()]
        if without_sessions:
            clauses.append((Occur.MustNot, _tagged(self.schema, "session", *without_sessions)))
        query = (
            Query.boolean_query([(Occur.Must, self.matching), *clauses])
            if clauses
            else self.matching
        )
        limit = max(1, min(limit, self.searcher.num_docs))
        hits = self.searcher.search(query, limit, count=False).hits
        keys = self.searcher.fast_field_values("key", [address for _, address in hits])
        return [(int(key or 0), score) for key, (score, _) in zip(keys, hits, strict=True)]

    def count(self, kinds: Sequence[str]) -> int:
        return sum(self.searcher.doc_freq(text.TAGS, text.tag("kind", kind)) for kind in kinds)

    def telling(self, count: int) -> list[str]:
        """The query's rarest plain words, in their order."""
        words = [word.strip(".?!:;").lower() for word in self.words]
        words = [word for word in words if word.isalpha() and (len(word) > 3 or not word.isascii())]
        known = {w: self.searcher.doc_freq(text.PROSE, _terms(w, text.PROSE)[0]) for w in words}
        return rarest(known, count)

    def _in_any_field(self, words: str) -> Query:
        clauses = []
        for field, weight in WEIGHTS.items():
            if self.filters.kinds and field not in map(text.field_of, self.filters.kinds):
                continue
            terms = _word_terms(words, field)
            if len(terms) == 1:
                query = Query.term_query(self.schema, field, terms[0], "freq")
            else:
                query = Query.phrase_query(self.schema, field, [*terms])
            clauses.append((Occur.Should, Query.boost_query(query, weight)))
        return Query.boolean_query(clauses)

    def _restrictions(self) -> Iterator[Query]:
        return restrictions(self.schema, self.index.catalogue, self.filters)

    def latest_prompts(self, cues: "Cues", limit: int) -> list[int]:
        wanted = [*self._restrictions(), _tagged(self.schema, "kind", ev.PROMPT)]
        if cues.actors:
            wanted.append(_tagged(self.schema, "actor", *map(str.casefold, cues.actors)))
        if cues.periods:
            wanted.append(
                Query.boolean_query(
                    [(Occur.Should, _between(self.schema, *p)) for p in cues.periods]
                )
            )
        query = Query.boolean_query([(Occur.Must, each) for each in wanted])
        limit = max(1, min(limit, self.searcher.num_docs))
        hits = self.searcher.search(query, limit, count=False, order_by_field="time").hits
        return [
            int(key or 0) for key in self.searcher.fast_field_values("key", [a for _, a in hits])
        ]

    def _around_a_match(self, body: str) -> str:
        if len(body) <= _WINDOW:
            return body
        words = "|".join(
            re.escape(term) for word in self.phrases + self.words for term in _terms(word)[:1]
        )
        found = re.search(words, body, re.IGNORECASE)
        start = max(0, found.start() - 1000) if found else 0
        return body[start : start + _WINDOW]

    def coverage(self, body: str, exactly: bool = False) -> float:
        """The share of the query's words that a text has, the rare ones counting for more.

        By default a word counts if its letters are there, which is far quicker on long output.
        """
        body = self._around_a_match(body)
        if exactly:
            from backstory.index import passages

            terms = _terms(body, text.PROSE)
            terms += ["", *passages.compounds(body, terms)]
            each, joined = set(terms), f" {' '.join(terms)} "
            found = [s in each or (" " in s and f" {s} " in joined) for s in self._stems]
        else:
            has = body.casefold().__contains__
            found = [has(parts[0]) and all(map(has, parts)) for parts in self._letters]
        return sum(compress(self._rarities, found)) / (sum(self._rarities) or 1)

    @cached_property
    def _stems(self) -> list[str]:
        return [" ".join(_word_terms(word, text.PROSE)) for word in self.words]

    @cached_property
    def _counts(self) -> dict[str, int]:
        """How many events have each word, at most."""
        count = self.searcher.doc_freq
        return {
            word: sum(min(count(f, t) for t in _word_terms(word, f)) for f in WEIGHTS)
            for word in self.words
        }

    @cached_property
    def _letters(self) -> list[list[str]]:
        # "retri" is the stem of retry and retries, but only "retr" is in both.
        return [
            [s[:-1] if len(s) > 4 and s[-1] in "ie" else s for s in stems.split(" ")]
            for stems in self._stems
        ]

    @cached_property
    def _rarities(self) -> list[float]:
        events = self.searcher.num_docs + 1
        return [math.log(1 + events / (self._counts[word] + 0.5)) for word in self.words]

    def snippet(self, kind: str, body: str, length: int) -> tuple[str, list[tuple[int, int]]]:
        """The best passage of an event on one line, and where the matches are in it."""
        field = text.field_of(kind)
        body = text.prepared(" ".join(self._around_a_match(body).split()))
        if not (generator := self._generators.get(field)):
            generator = self._generators[field] = tantivy.SnippetGenerator.create(
                self.searcher, self.matching, self.schema, field
            )
        generator.set_max_num_chars(length * (1 if text.GAP not in body else 3))
        document = tantivy.Document()
        document.add_text(field, body)
        found = generator.snippet_from_doc(document)
        data, span = body.encode(), found.fragment_range()
        marks = [(span.start + mark.start, span.start + mark.end) for mark in found.highlighted()]
        # The library's passages are fixed slices, so a match can fall at the very edge of one.
        first, last = (marks[0][0], max(end for _, end in marks)) if marks else (0, 0)
        room = max(0, length * (1 if text.GAP not in body else 3) - (last - first))
        start = data.rfind(b" ", max(0, first - room // 2 - 20), max(0, first - room // 2)) + 1
        start = start or max(0, first - room // 2)
        end = max(last, start + room + last - first)
        end = space if (space := data.find(b" ", end, end + 20)) > 0 else end

        def shown(upto: int) -> str:
            words = data[start:upto].decode(errors="ignore").replace(text.GAP, "")
            return ("…" if start else "") + words

        passage = shown(end) + ("…" if end < len(data) else "")
        if body.isascii():  # Bytes are then characters, which need no counting.
            shift = bool(start) - start
            return passage, [(a + shift, b + shift) for a, b in sorted(set(marks))]
        return passage, [(len(shown(a)), len(shown(b))) for a, b in sorted(set(marks))]


def restrictions(schema: tantivy.Schema, catalogue: Catalogue, filters: Filters) -> Iterator[Query]:
    for name, value in (
        ("actor", filters.actor and filters.actor.casefold()),
        ("agent", filters.agent and filters.agent.lower()),
        ("branch", filters.branch),
        ("session", filters.session),
    ):
        if value:
            yield _tagged(schema, name, value)
    if filters.kinds:
        yield _tagged(schema, "kind", *filters.kinds)
    if filters.file:
        yield _tagged(schema, "session", *catalogue.sessions_that_edited(filters.file))
    if filters.since or filters.until:
        since = int(filters.since.timestamp()) if filters.since else -(2**62)
        until = int(filters.until.timestamp()) if filters.until else 2**62
        yield _between(schema, since, until)


def _between(schema: tantivy.Schema, start: int, end: int) -> Query:
    return Query.range_query(
        schema, "time", tantivy.FieldType.Integer, start, end, include_upper=False
    )


def _tagged(schema: tantivy.Schema, name: str, *values: str) -> Query:
    if 0 < len(values) <= 4:  # A set is first spread over every document, however few match.
        terms = (Query.term_query(schema, text.TAGS, text.tag(name, v), "basic") for v in values)
        return Query.boolean_query([(Occur.Should, term) for term in terms])
    return Query.term_set_query(schema, text.TAGS, [text.tag(name, v) for v in values])


def rarest(counts: Mapping[str, int], most: int) -> list[str]:
    """Of those that occur at all, in their order."""
    chosen = set(sorted(filter(counts.get, counts), key=counts.__getitem__)[:most])
    return [term for term in counts if term in chosen]


def has_phrase(query: str) -> bool:
    return bool(_QUOTED.search(query))


def unquoted(query: str) -> str | None:
    """A query with phrases and other words too, without its quotation marks."""
    mixed = has_phrase(query) and _words(_QUOTED.sub(" ", query), keep_common=False)
    return _QUOTED.sub(r" \1 ", query) if mixed else None


def _terms(words: str, field: str = text.CODE) -> list[str]:
    return text.analyzer(field).analyze(text.prepared(words))


_word_terms = lru_cache(maxsize=4 * MAX_WORDS)(_terms)


@lru_cache(maxsize=4)  # Each project in scope asks.
def _words(query: str, keep_common: bool) -> list[str]:
    """What to look for. A word of several terms, such as `max_retries`, is sought as a phrase."""
    words = []
    for word in _APOSTROPHE.sub("", query).replace(",", " ").split():
        if word.isascii():
            words.append(word)
            continue
        # Unspaced scripts: the whole run ranks first, and any two characters of it match.
        for run in text.unspaced().findall(word):
            words += [run, *(run[i : i + 2] for i in range(len(run) - 1))]
        words += text.unspaced().sub(" ", word).split()
    terms = {" ".join(_word_terms(word, text.CODE)): word for word in words}
    terms.pop("", None)
    telling = [word for joined, word in terms.items() if joined not in STOPWORDS]
    return (telling or (list(terms.values()) if keep_common else []))[:MAX_WORDS]
