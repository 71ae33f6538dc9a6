"""Rules for insights in the graph: identity, near-duplicates, standing and staleness."""

import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Set

from backstory.model.forgetting import Forgotten
from backstory.model.knowledge.graph import Entity
from backstory.model.knowledge.wording import most_missing, say_the_same, words_of

KINDS = ("decision", "dead-end", "gotcha", "convention", "how-to")
_PATH = r"(?<![^\s`(])((?:[\w.-]+/)+[\w-]+\.[a-z]{1,5})(?![\w/])"
_IDENTIFIER = r"`(?:\w+\.)*(\w*(?:[a-z][A-Z]|[A-Za-z]_[A-Za-z])\w*)(?:\(\))?`"


def id_for(event: str, forgotten: Forgotten) -> str:
    """The same evidence always gives the same id, so a person's word on it is never undone."""
    from hashlib import blake2b  # Slow to load, and a prompt hook seldom needs it.

    anchor = forgotten.earliest(event).encode()
    return str(uuid.UUID(bytes=blake2b(anchor, digest_size=16).digest(), version=4))


class Duplicates:
    """Finds a known text that says nearly the same."""

    def __init__(self, known: Iterable[Entity], private: Set[str]) -> None:
        self._private = private
        self._words: dict[str, list[str]] = {}
        self._sources: dict[str, Sequence[str]] = {}
        self._ids: defaultdict[str, list[str]] = defaultdict(list)
        for entity in known:
            if not entity.is_private(set()):  # What never leaves stands for nothing that may.
                self.add(entity.id, entity.text, entity.sources)

    def add(self, id_: str, text: str, sources: Sequence[str]) -> None:
        self._sources[id_] = sources
        self._words[id_] = words = words_of(text)
        for word in words:
            self._ids[word].append(id_)

    def find(self, text: str, session: str | None) -> str | None:
        """What is private stands only for what another private session says."""
        not_from: Set[str] = set() if session in self._private else self._private
        words = words_of(text)
        # Any text alike enough has one of the rarest words.
        rarest = sorted(words, key=lambda word: len(self._ids[word]))[: most_missing(words) + 1]
        twins = (
            id_
            for id_ in {id_ for word in rarest for id_ in self._ids[word]}
            if say_the_same(words, self._words[id_]) and not_from.isdisjoint(self._sources[id_])
        )
        return min(twins, key=lambda i: (abs(len(self._words[i]) - len(words)), i), default=None)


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
    named = re.findall(_IDENTIFIER, entity.text) if entity.kind != "dead-end" else []
    if texts and named and not any(name in text for name in named for text in texts):
        return f"{named[0]} is gone from {paths[0]}"
    return None
