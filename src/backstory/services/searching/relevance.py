"""Whether a hit is about the question at all. A rank cannot say: something is always first."""

import math
from collections.abc import Sequence

from msgspec import Struct

from backstory.services.searching.candidates import Candidate, Lookup

_TYPICAL_WORDS = 12


class Evidence(Struct):
    words: float
    """The share of the question's words that the passage has, the rare ones counting for more."""
    meaning: float | None
    relevance: float
    """1 is what the best match of an unrelated prompt reaches about one time in twenty."""


def evidence(lookup: Lookup, candidate: Candidate, among: int) -> Evidence:
    """`among` is how many texts it was the pick of: the more there are, the more chance can do."""
    keywords = lookup.keywords
    count = max(1, len(keywords.words))
    # No passage has all of a long prompt's words, and some of a short one's can be chance.
    stretch = max(1, count / _TYPICAL_WORDS) ** 0.4
    words = min(1, keywords.coverage(lookup.text(candidate), exactly=True) * stretch)
    # With no passages or vectors yet, each is guessed at from the words.
    strength = 1.3 * words if candidate.strength is None else candidate.strength * stretch
    cosine = 0.2 + 0.4 * words if candidate.cosine is None else candidate.cosine
    score = words + strength / 2 + cosine + math.log(min(count, _TYPICAL_WORDS)) / 4
    return Evidence(words, candidate.cosine, score / _bar(among))


def is_on_topic(found: Sequence[Evidence]) -> bool:
    """A match that stands alone is more often chance than one that another bears out."""
    second, best = sorted([0.0, 0.0, *(each.relevance for each in found)])[-2:]
    return best - min(0.1, (best - second) / 2) >= 1


def _bar(among: int) -> float:
    """Fitted to unrelated prompts against histories of 3 to 10,000 texts."""
    return min(2.0, max(1.05, 0.71 + 0.122 * math.log(among + 1)))
