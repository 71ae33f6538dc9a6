"""The other writes to the place where some lines are: earlier tries, and later changes."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from difflib import get_close_matches
from itertools import takewhile
from typing import NamedTuple

from backstory.attribution.claims import Evidence
from backstory.attribution.lines import Lines, keys_of
from backstory.attribution.sketches import Sketch, has_any, marks, sharing_runs
from backstory.model import diffs

_CONTEXT_LINES = 3
_TELLING_BYTES = 6
# A line this long is still here if it has only been wrapped another way.
_LONG_BYTES = 40
# Only for this few lines are similar ones sought.
_FEW_LINES = 5
_LATEST, _AROUND = 50, 5


class Block(NamedTuple):
    """Consecutive changed lines of a diff."""

    removed: list[str]
    added: list[str]
    context: list[str]


class Nearby(NamedTuple):
    evidence: Evidence
    removed: list[str]
    added: list[str]
    is_here: bool


def blocks_in(hunks: str) -> Iterator[Block]:
    rows, start = hunks.split("\n"), None
    for at, row in enumerate([*rows, ""]):
        if row.startswith(("+", "-", "\\")):
            start = at if start is None else start
        elif start is not None:
            changed = "\n".join(rows[start:at])
            near = rows[max(start - _CONTEXT_LINES, 0) : start] + rows[at : at + _CONTEXT_LINES]
            context = diffs.signed("\n".join(near), " ")
            yield Block(diffs.signed(changed, "-"), diffs.signed(changed, "+"), context)
            start = None


class Place:
    """Some rows of a file. Sketches are given oldest first, and writes come back latest first."""

    def __init__(
        self, file: Lines, rows: Sequence[int], read: Callable[[list[Sketch]], Iterable[Evidence]]
    ) -> None:
        self.file, self.rows, self.read = file, rows, read
        self.texts = [file.texts[row] for row in rows]
        self.keys = _keys(self.texts)
        # A line that is in the file twice says nothing of which place a diff is about.
        self.unique = {key for key in self.keys if len(file.by_key[key]) == 1}

    def earlier(self, sketches: list[Sketch], maker: Evidence | None) -> Iterator[Nearby]:
        """Back along the chain of lines that each write replaced."""
        replaced: set[bytes] = set()
        for block in blocks_in(maker.write.hunks if maker else ""):
            if self.keys & _keys(block.added):
                replaced |= _keys(block.removed)
        context = marks(self.unique)
        wanted, seeks_alike = context | marks(replaced, b"+"), not maker
        may_be_alike = set() if maker else self._may_be_alike(sketches)
        for sketch in reversed(sketches):
            if maker and sketch.time > maker.time:
                continue
            if not (has_any(sketch.lines, wanted) or (seeks_alike and sketch.key in may_be_alike)):
                continue
            for each in reversed([each for each in self.read([sketch]) if each != maker]):
                gone, removed = self._gone_from(each, replaced, seeks_alike)
                if gone:
                    replaced = (replaced - _keys(gone)) | _keys(removed)
                    wanted, seeks_alike = context | marks(replaced, b"+"), False
                    yield Nearby(each, [], gone, False)

    def later(self, sketches: list[Sketch], maker: Evidence) -> Iterator[Nearby]:
        """Writes that changed these lines on another branch, or changed the lines next to them."""
        wanted = marks(self.unique) | marks(self.unique, b"-")
        for sketch in takewhile(lambda sketch: sketch.time > maker.time, reversed(sketches)):
            if has_any(sketch.lines, wanted):
                yield from filter(None, map(self._change_by, reversed([*self.read([sketch])])))

    def _gone_from(
        self, evidence: Evidence, replaced: Set[bytes], seeks_alike: bool
    ) -> tuple[list[str], list[str]]:
        """The lines that it put here and that the file lacks, and those that they replaced."""
        gone, removed = [], []
        for block in blocks_in(evidence.write.hunks):
            added = list(zip(block.added, keys_of("\n".join(block.added)), strict=False))
            absent = [text for text, key in added if self._is_gone(key)]
            lines = [text for text, key in added if key in replaced and self._is_gone(key)]
            if seeks_alike:
                lines = self._alike(absent)
            if lines or (absent and self.unique & _keys(block.context)):
                gone += lines or absent
                removed += block.removed
        return gone, removed

    def _change_by(self, evidence: Evidence) -> Nearby | None:
        blocks = [
            block
            for block in blocks_in(evidence.write.hunks)
            if self.unique & _keys(block.removed + block.context)
        ]
        removed = [text for block in blocks for text in block.removed]
        added = [text for block in blocks for text in block.added]
        new, old = _keys(added) - _keys(removed), _keys(removed) - _keys(added)
        here = self.file.stream.__contains__
        is_here = any(map(here, new)) if new else not any(map(here, old))
        return Nearby(evidence, removed, added, is_here) if blocks else None

    def _may_be_alike(self, sketches: list[Sketch]) -> set[int]:
        """The keys of the latest writes, and of any that share code with the lines around."""
        if len(self.rows) > _FEW_LINES:
            return set()
        around = {row + step for row in self.rows for step in range(-_AROUND, _AROUND + 1)}
        near = (line for line, row in enumerate(self.file.rows) if row in around)
        older = sharing_runs(sketches[:-_LATEST], self.file, near)
        return {sketch.key for sketch in (*older, *sketches[-_LATEST:])}

    def _is_gone(self, key: bytes) -> bool:
        return (
            len(key) >= _TELLING_BYTES
            and key not in self.file.by_key
            and (len(key) < _LONG_BYTES or key not in self.file.stream)
        )

    def _alike(self, candidates: list[str]) -> list[str]:
        """What a line was before it was changed by hand."""
        stripped = {text.strip(): text for text in candidates}
        wanted = (text.strip() for text in self.texts if len(self.texts) <= _FEW_LINES)
        return [stripped[s] for text in wanted for s in get_close_matches(text, stripped, 1, 0.75)]


def _keys(texts: list[str]) -> set[bytes]:
    return {key for key in keys_of("\n".join(texts)) if len(key) >= _TELLING_BYTES}
