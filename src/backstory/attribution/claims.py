"""The lines of a file that one write could have made, and how strong its claim to each is."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby
from typing import Final, NamedTuple

from msgspec import Struct

from backstory.attribution.alignment import (
    Link,
    Run,
    edges_of,
    lines_of,
    remains_of,
    runs_beside,
    runs_of,
    weight_of,
)
from backstory.attribution.lines import Hunk, Lines, hunks_in, keys_of
from backstory.model import diffs
from backstory.model.writes import DIFF, Write

SAME: Final = 2
"""The write was to a path that git knows this file by."""
ALIKE: Final = 1
"""To a path that ends like one."""
ELSEWHERE: Final = 0

NEVER: Final = float("inf")
SKEW: Final = 300
"""Seconds by which an agent's clock may be ahead of git's."""

# Bytes of keys that a run needs before it is more than a coincidence.
TELLING, TELLING_HERE, TELLING_IF_FRESH = 60, 24, 8
_CONTEXT = 3


class Window(NamedTuple):
    """When git says that a line was written, in Unix seconds."""

    after: float
    """The file's commit before the line's. An earlier write would usually have been in that."""
    authored: float
    until: float
    """A rebase or an amendment makes this later than `authored`."""

    def holds(self, time: float) -> bool:
        """Git's times are cut to the second."""
        return self.after < time <= self.until + 1


class Evidence(NamedTuple):
    key: int
    time: float
    write: Write
    place: int


class Rank(Struct, order=True, gc=False):
    """Of several claims to a line, the greatest wins."""

    anchored: bool
    place: int
    is_new: bool
    context: int
    on_time: bool
    order: float


class Claim(Struct, gc=False):
    rank: Rank
    evidence: Evidence
    reflowed: bool
    source: tuple[Hunk, int] | None = None


class Bid:
    """One write's claims. Each line that it added accounts for one place in the file, at most.

    Making one finds its hunks in the file, which needs nothing from git.
    """

    def __init__(self, evidence: Evidence, file: Lines) -> None:
        self.evidence, self.file = evidence, file
        self.found = [(hunk, runs_of(hunk, file)) for hunk in hunks_in(evidence.write.hunks)]
        self.windows: Sequence[Window] = ()
        self.claims: dict[int, Claim] = {}
        self.taken: set[int] = set()
        self.too_old: list[bytes] = []
        self.context: list[tuple[Hunk, Link]] = []

    def within(self, windows: Sequence[Window]) -> dict[int, Claim]:
        self.windows = windows
        for hunk, runs in self.found:
            if any(self._is_telling(run, hunk, False) for run in runs):
                self._place(hunk, runs)
        self._exchange_twins()
        return self.claims

    def _place(self, hunk: Hunk, runs: list[Run]) -> None:
        placed: set[int] = set()
        accepted: list[Run] = []

        def free_part(run: Run) -> Run:
            lines, places = lines_of(run)
            if placed.isdisjoint(lines) and self.taken.isdisjoint(places):
                return run
            if placed.issuperset(lines):
                return []
            parts = groupby(run, lambda x: x.start not in placed and x.file_start not in self.taken)
            return max((list(part) for is_free, part in parts if is_free), key=len, default=[])

        for run in self._best_first(hunk, runs):
            if (free := free_part(run)) and self._is_telling(free, hunk, bool(placed)):
                accepted.append(free)
                self._accept(hunk, free, placed)
                if len(placed) == len(hunk.keys):
                    return
        for run in accepted:  # It grows meanwhile.
            for free in filter(None, map(free_part, runs_beside(run, hunk, self.file))):
                accepted.append(free)
                self._accept(hunk, free, placed)
        for run in accepted:
            for line, place, step in edges_of(run):
                if 0 <= line < len(hunk.keys) and line not in placed and hunk.adds(line):
                    for at in set(remains_of(hunk, line, self.file, place, step)) - self.taken:
                        self._claim(hunk, line, at, 0, reflowed=True)

    def _accept(self, hunk: Hunk, run: Run, placed: set[int]) -> None:
        """A line's context is how many of its neighbours still match, the hunk's ends aside."""
        from_start, to_end = not run[0].start, run[-1].end == len(hunk.keys)
        lines, places = lines_of(run)
        placed.update(lines)
        self.taken.update(places)
        last = len(run) - 1
        for number, link in enumerate(run):
            context = _CONTEXT if from_start or number > _CONTEXT else number
            context += _CONTEXT if to_end or last - number > _CONTEXT else last - number
            self._link(hunk, link, context if last or (from_start and to_end) else 0)

    def _exchange_twins(self) -> None:
        """Where a write repeats a line, its diff and git's can differ on which copy is new."""
        for hunk, link in self.context if self.too_old else ():
            key, window = hunk.keys[link.start], self.windows[link.file_start]
            if key in self.too_old and window.holds(self.evidence.time):
                self.too_old.remove(key)
                self._claim(hunk, link.start, link.file_start, 0, reflowed=False)

    def _best_first(self, hunk: Hunk, runs: list[Run]) -> Iterator[Run]:
        """Of two equal places, a write explains the one that was committed next."""

        def wait(run: Run) -> float:
            added = (link.file_start for link in run if hunk.adds(link.start))
            waits = (self.windows[at].until + 1 - self.evidence.time for at in added)
            return min((w for w in waits if w >= 0), default=NEVER)

        weight = partial(weight_of, hunk=hunk)
        for _, group in groupby(sorted(runs, key=weight, reverse=True), weight):
            equals = list(group)
            yield from sorted(equals, key=wait) if len(equals) > 1 else equals

    def _is_telling(self, run: Run, hunk: Hunk, has_company: bool) -> bool:
        """Whether it is more than a coincidence. Less will do once the hunk is known to be here."""
        weight, place = weight_of(run, hunk), SAME if has_company else self.evidence.place
        is_whole = not run[0].start and run[-1].end == len(hunk.keys)
        if weight >= TELLING or (place == SAME and weight >= TELLING_HERE and len(run) > 1):
            return True
        if place == ELSEWHERE or not (is_whole or weight >= TELLING_IF_FRESH):
            return False
        is_alone = len(run) > 1 or len(self.file.by_key[self.file.keys[run[0].file_start]]) == 1
        is_fresh = any(self.windows[x.file_start].after < self.evidence.time for x in run)
        return (is_fresh and is_alone) or (is_whole and (is_fresh or is_alone))

    def _link(self, hunk: Hunk, link: Link, context: int) -> None:
        if link.end - link.start == 1 == link.file_end - link.file_start:
            if hunk.adds(link.start):
                then, now = hunk.text(link.start), self.file.text(link.file_start)
                differs = then != now and then.split() != now.split()
                self._claim(hunk, link.start, link.file_start, context, differs)
            else:
                self.context.append((hunk, link))
            return
        shift = self.file.starts[link.file_start] - hunk.starts[link.start]
        for line in filter(hunk.adds, range(link.start, link.end)):
            start, end = hunk.starts[line] + shift, hunk.starts[line + 1] + shift
            for at in range(link.file_start, link.file_end):
                if self.file.starts[at] < end and start < self.file.starts[at + 1]:
                    self._claim(hunk, line, at, context, reflowed=True)

    def _claim(self, hunk: Hunk, line: int, at: int, context: int, reflowed: bool) -> None:
        evidence, window = self.evidence, self.windows[at]
        is_new = evidence.write.form == DIFF and hunk.keys[line] not in self._removed
        # Git's times are cut to the second.
        if evidence.time > window.until + (SKEW if is_new and evidence.place == SAME else 1):
            self.too_old += [hunk.keys[line]] * is_new
            return
        on_time = evidence.time <= window.authored + 1
        # The latest to add a line wrote it. Of those that only repeat it, the first did.
        order = evidence.time if is_new else -evidence.time
        rank = Rank(context > 0, evidence.place, is_new, context * is_new, on_time, order)
        self.claims[at] = Claim(rank, evidence, reflowed, (hunk, line))

    @cached_property
    def _removed(self) -> set[bytes]:
        """A line that is both removed and added was only moved or indented."""
        return set(keys_of("\n".join(diffs.signed(self.evidence.write.hunks, "-"))))
