"""When two texts say nearly the same."""

import re

_ALIKE = 0.7
_GLUE = frozenset("a an and as because is it its of please s since so that the this we".split())
_NEGATIONS = frozenset(("not", "never", "no", "don", "doesn", "without", "stop", "drop", "avoid"))


def words_of(text: str) -> list[str]:
    return list(dict.fromkeys(phrasing(text).split()))


def phrasing(text: str) -> str:
    """Without case, punctuation and glue, but with the signs and repeats that make another fact."""
    return " ".join(t for t in re.findall(r"\w+|[<>+#=]+|!=", text.lower()) if t not in _GLUE)


def most_missing(words: list[str]) -> int:
    """How many of these a text can lack, and still say the same."""
    return int(len(words) * (1 - _ALIKE))


def telling(words: list[str]) -> list[str]:
    """The longest few. Two texts that say the same have one of these in common.

    Each lacks fewer of the other's words than this takes, so both take the longest that they share.
    """
    return sorted(words, key=lambda word: (-len(word), word))[: most_missing(words) + 1]


def say_the_same(one: list[str], other: list[str]) -> bool:
    """One may add a few words. Swapping or reordering any makes another fact.

    So does adding a "not", a number or a sign.
    """
    short, long = sorted((one, other), key=len)
    added = set(long).difference(short)
    return (
        len(short) >= _ALIKE * len(long)
        and [word for word in long if word not in added] == short
        and not any(word in _NEGATIONS or re.fullmatch(r"\d+|\W+", word) for word in added)
    )
