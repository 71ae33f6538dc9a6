"""Choosing the part of a text that bears on some code."""

import re

from backstory.model.markdown import CODE_BLOCK, unmarked
from backstory.model.sessions import one_line

_COMMON = frozenset(
    """and are class const def else false for from func function import let new nil none not null
    return self that the this true var with""".split()
)


def terms_of(text: str) -> set[str]:
    """Words and numbers, with identifiers both whole and in their parts."""
    whole = re.findall(r"\w+", text)
    parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)
    return {w.lower() for w in whole + parts if len(w) > 2 or w.isdigit()} - _COMMON


def excerpt(text: str, terms: set[str], length: int) -> str:
    """The passages of a text that say most about `terms`, in their order, or else its start."""
    text = unmarked(text[: 100 * length].strip())
    if len(text) <= length:
        return re.sub(r"\n\s*\n", "\n", text)
    prose = re.sub(CODE_BLOCK, "\n\n", text)
    passages = [" ".join(p.split()) for p in re.split(r"\n\s*\n|\n(?=\s*(?:[-*|]|\d+\.) )", prose)]
    passages = list(filter(None, passages))
    scores = [len(terms & terms_of(passage)) for passage in passages]
    best = sorted(range(len(passages)), key=lambda at: -scores[at])
    chosen: list[int] = []
    room = length
    for at in best:
        if chosen and (len(passages[at]) > room or scores[at] * 2 < scores[best[0]]):
            break
        chosen.append(at)
        room -= len(passages[at])
    return "\n".join(one_line(passages[at], length) for at in sorted(chosen))
