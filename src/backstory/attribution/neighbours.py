"""The other writes to the place where some lines are: earlier tries, and later changes."""

from collections.abc import Collection, Iterator, Sequence, Set
from difflib import get_close_matches
from typing import NamedTuple

from backstory.attribution.claims import Evidence
from backstory.attribution.lines import Lines, keys_of
from backstory.model import diffs

_CONTEXT_LINES = 3
_TELLING_BYTES = 6
# A line this long is still here if it has only been wrapped another way.
_LONG_BYTES = 40
# Only for this few lines are similar ones sought.
_FEW_LINES = 5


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
    """Some rows of a file."""

    def __init__(self, file: Lines, rows: Collection[int]) -> None:
        self.file, self.texts = file, [file.texts[row] for row in rows]
        self.keys = _keys(self.texts)
        # A line that is in the file twice says nothing of which place a diff is about.
        self.unique = {key for key in self.keys if len(file.by_key[key]) == 1}

    def earlier(self, evidence: Sequence[Evidence], maker: Evidence | None) -> list[Nearby]:
        """Back along the chain of lines that each write replaced. `evidence` is oldest first."""
        replaced: set[bytes] = set()
        for block in blocks_in(maker.write.hunks if maker else ""):
            if self.keys & _keys(block.added):
                replaced |= _keys(block.removed)
        found: list[Nearby] = []
        for each in reversed(evidence):
            if each is maker or (maker and each.time > maker.time):
                continue
            seeks_alike = not maker and not found and len(self.texts) <= _FEW_LINES
            if not (seeks_alike or self._is_touched(each, b"+", replaced)):
                continue
            gone, removed = [], []
            for block in blocks_in(each.write.hunks):
                added = list(zip(block.added, keys_of("\n".join(block.added)), strict=False))
                absent = [text for text, key in added if self._is_gone(key)]
                lines = [text for text, key in added if key in replaced and self._is_gone(key)]
                if not maker and not found:
                    lines = self._alike(absent)
                if lines or (absent and self.unique & _keys(block.context)):
                    gone += lines or absent
                    removed += block.removed
            if gone:
                replaced = (replaced - _keys(gone)) | _keys(removed)
                found.append(Nearby(each, [], gone, False))
        return found[::-1]

    def later(self, evidence: Sequence[Evidence], maker: Evidence) -> Iterator[Nearby]:
        """Writes that changed these lines on another branch, or changed the lines next to them."""
        for each in evidence:
            if each.time <= maker.time or not self._is_touched(each, b"-", self.unique):
                continue
            blocks = [
                block
                for block in blocks_in(each.write.hunks)
                if self.unique & _keys(block.removed + block.context)
            ]
            if blocks:
                removed = [text for block in blocks for text in block.removed]
                added = [text for block in blocks for text in block.added]
                new, old = _keys(added) - _keys(removed), _keys(removed) - _keys(added)
                here = self.file.stream.__contains__
                is_here = any(map(here, new)) if new else not any(map(here, old))
                yield Nearby(each, removed, added, is_here)

    def _is_touched(self, evidence: Evidence, sign: bytes, signed: Set[bytes]) -> bool:
        """Whether it has one of those lines with that sign, or one of ours as context.

        A busy file has thousands of writes, and this rules out most without finding their blocks.
        """
        keys = keys_of(evidence.write.hunks)
        return not self.unique.isdisjoint(keys) or any(
            key[1:] in signed for key in keys if key[:1] == sign
        )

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
