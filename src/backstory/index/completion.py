"""The words that someone who is still typing may mean."""

from backstory.index import text
from backstory.index.index import Index

_EACH = 3
# Prose is indexed by stem, so "configurat" has gone past its term, "configur".
_LONGEST_ENDING, _SHORTEST_STEM = 3, 4


def completions(index: Index, begun: str) -> list[str]:
    """One for each stem, which would otherwise count twice.

    Some may come from deleted text, so they must never be shown.
    """
    searcher, prose, by_stem = index.fulltext.searcher(), text.analyzer(text.PROSE), {}
    for term in text.analyzer(text.CODE).analyze(begun)[:1]:
        stems = (term[:-cut] for cut in range(1, _LONGEST_ENDING + 1))
        found = [term] * bool(searcher.doc_freq(text.CODE, term))
        for field in (text.CODE, text.PROSE):
            found += [word for word, _ in searcher.terms_with_prefix(field, term, limit=_EACH)]
        found += [term] * bool(searcher.doc_freq(text.PROSE, prose.analyze(term)[0]))
        found = found or [
            stem
            for stem in stems
            if len(stem) >= _SHORTEST_STEM and searcher.doc_freq(text.PROSE, stem)
        ]
        by_stem = {prose.analyze(word)[0]: word for word in reversed(found)}
    return list(by_stem.values())
