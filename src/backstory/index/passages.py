"""A session's conversation cut into passages of a size that the embedding model reads well."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from msgspec import Struct, field

from backstory.index import text
from backstory.index.stopwords import STOPWORDS
from backstory.model import events as ev
from backstory.model.events import Event

KINDS = frozenset((ev.PROMPT, ev.ANSWER, ev.REASONING, ev.KNOWLEDGE))
CHARACTERS = 700
# Past this, a pasted log is found by keyword only.
MAX_TEXT = 50_000

_CAMEL_CASE = re.compile(r"\b[A-Za-z0-9]{0,60}[a-z][A-Z][A-Za-z0-9]{0,60}")
_HAS_HUMP = re.compile(r"[a-z][A-Z]")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_STOP_STEMS = frozenset(
    text.analyzer(text.PROSE).analyze(" ".join(w for w in STOPWORDS if " " not in w))
)

Span = tuple[int, int, int]
"""An event's key, and a range of its text."""


class Passage(Struct):
    actor: str
    branch: str
    time: int
    text: str = ""
    spans: list[Span] = field(default_factory=list)
    kinds: set[str] = field(default_factory=set)
    paths: set[str] = field(default_factory=set)
    """The files that were edited meanwhile."""


def passages_of(events: Iterable[Event]) -> list[Passage]:
    """Long events are split and short ones packed, so a new turn changes only the last passage."""
    packed: list[Passage] = []
    for event in events:
        if event.kind == ev.EDIT and packed:
            packed[-1].paths.add(event.path)
        if event.kind not in KINDS:
            continue
        for start, end in pieces(event.text[:MAX_TEXT]):
            last = packed[-1] if packed else None
            fits = last and len(last.text) + 1 + end - start <= CHARACTERS
            if not (last and fits and (last.actor, last.branch) == (event.actor, event.branch)):
                packed.append(last := Passage(event.actor, event.branch, int(event.ts.timestamp())))
            last.text += "\n" * bool(last.text) + event.text[start:end]
            last.spans.append((ev.key_of(event.id), start, end))
            last.kinds.add(event.kind)
    return packed


def cover(event: Event) -> bool:
    return event.kind in KINDS and len(event.text) <= MAX_TEXT


def pieces(body: str) -> Iterator[tuple[int, int]]:
    start, stop = 0, len(body.rstrip())
    while start < stop:
        if body[start].isspace():
            start += 1
            continue
        end = stop
        if stop - start > CHARACTERS:
            cuts = (body.rfind(gap, start + CHARACTERS // 2, start + CHARACTERS) for gap in "\n ")
            end = next((cut for cut in cuts if cut > 0), start + CHARACTERS)
        yield start, end
        start = end


def stems(body: str) -> list[str]:
    """Without stop words. A camelCase name counts whole and in parts."""
    found = text.analyzer(text.PROSE).analyze(text.prepared(body))
    return [stem for stem in found if stem not in _STOP_STEMS] + compounds(body, found)


def compounds(body: str, found: list[str]) -> list[str]:
    """What the text's own stems miss: the parts of its names, and pairs of characters."""
    names = _CAMEL_CASE.findall(body) if _HAS_HUMP.search(body) else []
    parts = text.analyzer(text.PROSE).analyze(_HUMP.sub(" ", " ".join(names))) if names else []
    # One character of an unspaced script says little; two are most of a word.
    adjacent = () if body.isascii() else pairwise(found)
    pairs = [a + b for a, b in adjacent if len(a) == len(b) == 1 and a > "\u0e00" < b]
    return [stem for stem in parts if stem not in _STOP_STEMS] + pairs


def wording(body: str) -> list[str]:
    """The words as they were written, and each adjacent pair."""
    found = text.analyzer(text.CODE).analyze(text.prepared(body))
    return found + [f"{a}_{b}" for a, b in pairwise(found)]
