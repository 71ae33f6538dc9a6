"""Rules for insights in the graph: identity, near-duplicates, standing and staleness."""

import re
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence, Set
from hashlib import blake2b

from backstory.model.forgetting import Forgotten
from backstory.model.graph import Entity

KINDS = ("decision", "dead-end", "gotcha", "convention", "how-to")
_ALIKE = 0.7
_PATH = r"(?<![^\s`(])((?:[\w.-]+/)+[\w-]+\.[a-z]{1,5})(?![\w/])"
_NEGATIONS = frozenset(("not", "never", "no", "don", "doesn", "without", "stop", "drop", "avoid"))


def id_for(event: str, forgotten: Forgotten) -> str:
    """The same evidence always gives the same id, so a person's word on it is never undone."""
    anchor = forgotten.earliest(event).encode()
    return str(uuid.UUID(bytes=blake2b(anchor, digest_size=16).digest(), version=4))


class Duplicates:
    """Finds a known text that says nearly the same."""

    def __init__(self) -> None:
        self._words: dict[str, frozenset[str]] = {}
        self._sources: dict[str, Sequence[str]] = {}
        self._ids: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, id_: str, text: str, sources: Sequence[str]) -> None:
        self._sources[id_] = sources
        self._words[id_] = words = _words(text)
        for word in words:
            self._ids[word].append(id_)

    def find(self, text: str, not_from: Set[str]) -> str | None:
        words = _words(text)
        # Any text alike enough has one of the rarest words.
        rarest = sorted(words, key=lambda word: (len(self._ids[word]), word))
        candidates = Counter(
            i for word in rarest[: int(len(words) * (1 - _ALIKE)) + 1] for i in self._ids[word]
        )
        for id_, _ in candidates.most_common():
            other = self._words[id_]
            # A different number or a "not" is a different fact, however alike the rest.
            contradicts = any(word in _NEGATIONS or word.isdigit() for word in words ^ other)
            alike = len(words & other) >= _ALIKE * len(words | other) and not contradicts
            if alike and not_from.isdisjoint(self._sources[id_]):
                return id_
        return None


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text.lower()))


def files_of(entity: Entity) -> list[str]:
    """The paths that it is about. A teammate wrote them, so none may lead out of the checkout."""
    listed = entity.details.get("files")
    named = re.findall(_PATH, entity.text) if listed is None else listed
    paths = [path for path in named if isinstance(path, str)] if isinstance(named, list) else []
    return [
        p for p in paths[:5] if p and p[0] != "/" and ".." not in p.split("/") and "\0" not in p
    ]


def why_stale(entity: Entity, read: Callable[[str], str | None]) -> str | None:
    """`read` gives a file's text, or None if it is gone."""
    paths = files_of(entity)
    texts = [text for text in map(read, paths) if text is not None]
    if paths and not texts:
        return f"{paths[0]} is gone"
    # What a dead end names is meant to be gone.
    named = re.findall(
        r"`(?:\w+\.)*(\w*(?:[a-z][A-Z]|[A-Za-z]_[A-Za-z])\w*)(?:\(\))?`", entity.text
    )
    if (
        texts
        and named
        and entity.kind != "dead-end"
        and not any(n in text for n in named for text in texts)
    ):
        return f"{named[0]} is gone from {paths[0]}"
    return None
