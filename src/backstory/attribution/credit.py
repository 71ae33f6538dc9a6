"""Deciding, for each line of a file, which of the writes that could have made it did."""

from collections.abc import Iterator, Sequence, Set
from functools import cached_property
from typing import Final, NamedTuple

from backstory.attribution.alignment import Link, Run, remains_of, runs_of, weight_of
from backstory.attribution.lines import Hunk, Lines, hunks_in, keys_of
from backstory.model import diffs
from backstory.model.writes import DIFF, Write

SAME: Final = 2
"""The write was to a path that git knows this file by."""
ALIKE: Final = 1
"""To a path that ends like one."""
ELSEWHERE: Final = 0

SKEW: Final = 300
"""Seconds by which an agent's clock may be ahead of git's."""

# Bytes of keys that a run needs before it is more than a coincidence.
_TELLING = {SAME: 24, ALIKE: 60, ELSEWHERE: 60}
_TELLING_IF_FRESH = 10
_CONTEXT = 3


class Window(NamedTuple):
    """When git says that a line was written, in Unix seconds."""

    after: float
    """The file's commit before the line's. An earlier write would usually have been in that."""
    authored: float
    until: float
    """A rebase or an amendment makes this later than `authored`."""


class Evidence(NamedTuple):
    key: int
    time: float
    write: Write
    place: int


class Rank(NamedTuple):
    """Of several claims to a line, the greatest wins."""

    anchored: bool
    place: int
    is_new: bool
    context: int
    on_time: bool
    order: float


class Claim(NamedTuple):
    rank: Rank
    evidence: Evidence
    reflowed: bool
    source: tuple[Hunk, int] | None = None


class Credits:
    """The best claim so far to each line. The order in which evidence comes does not matter."""

    def __init__(self, texts: list[str], windows: Sequence[Window]) -> None:
        self.file = Lines(texts)
        self.windows = [windows[row] for row in self.file.rows]
        self.claims: dict[int, Claim] = {}

    def take(self, claims: dict[int, Claim]) -> None:
        for line, claim in claims.items():
            if line not in self.claims or claim.rank > self.claims[line].rank:
                self.claims[line] = claim

    def claims_of(self, evidence: Evidence) -> dict[int, Claim]:
        """Each line that it added accounts for one place in the file, at most."""
        bid = _Bid(self, evidence)
        for hunk in hunks_in(evidence.write.hunks):
            bid.add(hunk)
        return bid.claims

    def substituted(self, evidence: Evidence, earlier: Set[bytes]) -> dict[int, Claim]:
        """Lines that a substitution would have made of ones whose keys are in `earlier`."""
        [old], [new] = (diffs.signed(evidence.write.hunks, sign) for sign in "-+")
        rank = Rank(True, evidence.place, True, 0, True, evidence.time)
        return {
            line: Claim(rank, evidence, False)
            for line, window in enumerate(self.windows)
            if window.after < evidence.time <= window.until + 1
            and new in (text := self.file.text(line))
            and keys_of(text.replace(new, old))[0] in earlier
        }

    def gaps(self) -> Iterator[range]:
        """Stretches of lines that nothing accounts for well."""
        start = 0
        anchored = (line for line, claim in self.claims.items() if claim.rank.anchored)
        for line in [*sorted(anchored), len(self.windows)]:
            if line > start:
                yield range(start, line)
            start = line + 1

    def by_row(self) -> dict[int, Claim]:
        """For all of the file's lines. One with no key goes with the line that it came with."""
        rows, texts = self.file.rows, self.file.texts
        found = {rows[line]: claim for line, claim in self.claims.items()}
        bounds = [-1, *rows, len(texts)]
        for step in (1, -1):
            for line, claim in self.claims.items():
                between = range(rows[line] + step, bounds[line + 1 + step], step)
                if not (between and claim.source):
                    continue
                padding = claim.source[0].padding(claim.source[1], step)
                for row in between:
                    text = texts[row].strip()
                    if text in padding or (text and claim.reflowed and step > 0):
                        found.setdefault(row, claim)
        return found


class _Bid:
    """One write's claims."""

    def __init__(self, credits: Credits, evidence: Evidence) -> None:
        self.file, self.windows, self.evidence = credits.file, credits.windows, evidence
        self.claims: dict[int, Claim] = {}
        self.taken: set[int] = set()

    def add(self, hunk: Hunk) -> None:
        runs = [run for run in runs_of(hunk, self.file) if self._is_telling(run, hunk)]
        # Of two equal places, a write explains the one that was committed next.
        runs.sort(key=lambda run: (-weight_of(run, hunk), self._wait(run, hunk)))
        used: set[int] = set()
        accepted = []
        for run in runs:
            free = [x for x in run if x.start not in used and x.file_start not in self.taken]
            if len(free) < len(run) and not (free and self._is_telling(free, hunk)):
                continue
            accepted.append(free)
            for number, link in enumerate(free):
                used.update(range(link.start, link.end))
                self.taken.update(range(link.file_start, link.file_end))
                before = _CONTEXT if not free[0].start else min(number, _CONTEXT)
                to_end = free[-1].end == len(hunk.keys)
                after = _CONTEXT if to_end else min(len(free) - 1 - number, _CONTEXT)
                self._link(hunk, link, len(free) > 1 or before + after > _CONTEXT, before + after)
        for run in accepted:
            ends = (run[0].start - 1, run[0].file_start - 1, -1), (run[-1].end, run[-1].file_end, 1)
            for line, place, step in ends:
                if 0 <= line < len(hunk.keys) and line not in used and hunk.adds(line):
                    for at in set(remains_of(hunk, line, self.file, place, step)) - self.taken:
                        self._claim(hunk, line, at, False, 0, reflowed=True)

    def _is_telling(self, run: Run, hunk: Hunk) -> bool:
        weight, place = (
            sum(hunk.starts[x.end] - hunk.starts[x.start] for x in run),
            run[0].file_start,
        )
        is_whole = not run[0].start and run[-1].end == len(hunk.keys)
        if weight >= _TELLING[self.evidence.place] and (len(run) > 1 or is_whole):
            return True
        if self.evidence.place == ELSEWHERE or not (is_whole or weight >= _TELLING_IF_FRESH):
            return False
        is_alone = len(run) > 1 or len(self.file.by_key[self.file.keys[place]]) == 1
        is_fresh = any(self.windows[x.file_start].after < self.evidence.time for x in run)
        return is_fresh and (is_alone or is_whole)

    def _wait(self, run: Run, hunk: Hunk) -> float:
        waits = (
            self.windows[link.file_start].until + 1 - self.evidence.time
            for link in run
            if hunk.adds(link.start)
        )
        return min((wait for wait in waits if wait >= 0), default=float("inf"))

    def _link(self, hunk: Hunk, link: Link, anchored: bool, context: int) -> None:
        if link.end - link.start == 1 == link.file_end - link.file_start:
            if hunk.adds(link.start):
                differs = hunk.text(link.start).split() != self.file.text(link.file_start).split()
                self._claim(hunk, link.start, link.file_start, anchored, context, differs)
            return
        shift = self.file.starts[link.file_start] - hunk.starts[link.start]
        for line in filter(hunk.adds, range(link.start, link.end)):
            start, end = hunk.starts[line] + shift, hunk.starts[line + 1] + shift
            for at in range(link.file_start, link.file_end):
                if self.file.starts[at] < end and start < self.file.starts[at + 1]:
                    self._claim(hunk, line, at, anchored, context, reflowed=True)

    def _claim(
        self, hunk: Hunk, line: int, at: int, anchored: bool, context: int, reflowed: bool
    ) -> None:
        evidence, window = self.evidence, self.windows[at]
        is_new = evidence.write.form == DIFF and hunk.keys[line] not in self._removed
        # Git's times are cut to the second.
        if evidence.time > window.until + (SKEW if is_new and evidence.place == SAME else 1):
            return
        on_time = evidence.time <= window.authored + 1
        # The latest to add a line wrote it. Of those that only repeat it, the first did.
        order = evidence.time if is_new else -evidence.time
        rank = Rank(anchored, evidence.place, is_new, context if is_new else 0, on_time, order)
        self.claims[at] = Claim(rank, evidence, reflowed, (hunk, line))

    @cached_property
    def _removed(self) -> set[bytes]:
        """A line that is both removed and added was only moved or indented."""
        return set(keys_of("\n".join(diffs.signed(self.evidence.write.hunks, "-"))))
