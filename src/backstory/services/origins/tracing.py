"""Gathering the evidence for one version of a file, from git and from the index."""

import re
from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from itertools import chain

from backstory.attribution.claims import ELSEWHERE, NEVER, Bid, Claim, Evidence, Window
from backstory.attribution.code import Code, Commit
from backstory.attribution.credit import Credits
from backstory.attribution.lines import Lines, keys_of
from backstory.attribution.sketches import Sketch, has_any, marks, sharing_runs, within_reach
from backstory.index import provenance
from backstory.model import diffs
from backstory.model.writes import SUBSTITUTION, writes_of
from backstory.services.origins.evidence import History
from backstory.services.origins.sifting import evidence_in, sketches_of
from backstory.system.background import Background

# A plan stays as it is when its code is used.
_PLANS = (".md", ".mdx", ".txt", ".rst", ".patch", ".diff")
_PLANS_LAST = 7 * 86_400
# Bounds on the search for code that came from other files.
_SEARCHES, _HITS, _STRIDE = 16, 12, 16
_MOST = 0.8
"""The share of some lines that a file must have, to hold them."""


class Trace:
    """`rows` are the lines that matter to the caller, if not all do."""

    def __init__(
        self,
        history: History,
        code: Code,
        path: str,
        commit: str | None,
        rows: Container[int] | None = None,
    ) -> None:
        self.history, self.code, self.path, self.commit = history, code, path, commit
        self.texts = texts_of(code.text(path, commit))
        self.file, self._rows = Lines(self.texts), rows
        self._sources: dict[tuple[str, str | None], Lines] = {}
        self.commits: dict[int, Commit] = {}
        self.sketches: list[Sketch] = []
        """Of every write to the file, oldest first."""
        self._bids: list[Bid] = []
        with Background() as background:
            background.run(lambda: self.commits.update(code.blame(path, commit)))
            self._add_writes_to(path)
            self._read_ahead()
        for name in {each.path for each in self.commits.values()} - {path}:
            self._add_writes_to(name)
        self.sketches.sort(key=lambda each: each.time)

    def _add_writes_to(self, path: str) -> None:
        found = sketches_of(self.history, self.code, path)
        self.sketches += found
        lines: Iterable[int] = range(len(self.file.keys))
        if self._rows is not None:  # A blank row goes with a line beside it.
            rows = filter(self._rows.__contains__, range(len(self.texts)))
            lines = _with_neighbours(bisect_left(self.file.rows, row) for row in rows) & {*lines}
            lines = within_reach(self.file, lines)
        self._bids += self._bids_at(lines, found)

    def _bids_at(self, lines: Iterable[int], sketches: list[Sketch]) -> list[Bid]:
        bidders = sharing_runs(sketches, self.file, lines)
        return [Bid(each, self.file) for each in evidence_in(self.history, bidders)]

    def _read_ahead(self) -> None:
        """Until git answers, fetch the prompts that will probably be wanted."""
        keys = [bid.evidence.key for bid in self._bids if any(runs for _, runs in bid.found)]
        for record in self.history.records(keys if self._rows is None else ()).values():
            if self.commits:
                return
            self.history.prompt_behind(record)

    @cached_property
    def claims(self) -> dict[int, Claim]:
        """By row. Only those to the rows that matter are final."""
        credits = Credits(self.file, self._windows())
        self._weigh(self._bids, credits)
        self._look_elsewhere(credits)
        return credits.by_row()

    def _weigh(self, bids: list[Bid], credits: Credits) -> None:
        for bid in bids:
            if bid.evidence.write.form == SUBSTITUTION:
                credits.take(credits.substituted(bid.evidence, self._earlier_keys))
            else:
                credits.take(bid.within(credits.windows))

    def _windows(self) -> list[Window]:
        commits = set(self.commits.values())
        times = [0.0, *sorted({commit.authored for commit in commits})]
        windows: dict[Commit | None, Window] = {
            commit: Window(
                times[max(bisect_left(times, commit.authored) - 1, 0)],
                commit.authored,
                max(commit.authored, commit.committed),
            )
            for commit in commits
        }
        # Work can stay uncommitted while other commits come and go.
        windows[None] = Window(0, NEVER, NEVER)
        if self.commit and not commits:  # A partial clone can lack the file's earlier versions.
            [last] = self.code.log("-1", self.commit)
            windows[None] = Window(0, last.committed, last.committed)
        return [windows[self.commits.get(row)] for row in range(len(self.texts))]

    def _earlier_keys(self, substitution: Evidence, wanted: Iterable[bytes]) -> set[bytes]:
        """Lines that the file may have had when a substitution ran: those wanted, at least."""
        later = [c for c in self.commits.values() if c.committed + 1 >= substitution.time]
        before = min(later, key=lambda c: c.committed).previous if later else f"HEAD:{self.path}"
        commit, _, path = before.partition(":")
        keys = set(self._source(path, commit).keys if before else ())
        added = marks(wanted, b"+")
        earlier = [
            s for s in self.sketches if s.time < substitution.time and has_any(s.lines, added)
        ]
        for evidence in evidence_in(self.history, earlier):
            keys.update(keys_of("\n".join(diffs.signed(evidence.write.hunks, "+"))))
        return keys

    def _look_elsewhere(self, credits: Credits) -> None:
        """Find code that was moved here, or first written out in a plan, by a line of each gap."""
        file, began = self.file, provenance.first_time(self.history.catalogue) or NEVER
        lines = [line for line, window in enumerate(credits.windows) if window.until >= began]
        if self._rows is not None:
            near = _with_neighbours(line for line in lines if file.rows[line] in self._rows)
            lines = [line for line in lines if line in near]
        gaps = credits.gaps(lines)
        seen = {sketch.key for sketch in self.sketches}
        for _ in range(_SEARCHES):
            if not gaps:
                return
            gaps.remove(gap := max(gaps, key=len))
            line = max(gap[:_STRIDE], key=lambda line: len(re.findall(r"\w+", file.text(line))))
            if self._found_by(line, credits, seen):
                # The rest of the stride may be from yet another edit.
                gaps = credits.gaps(sorted({*chain(gap, *gaps)} - {line}))
            else:
                gaps += credits.gaps(gap[_STRIDE:])

    def _found_by(self, line: int, credits: Credits, seen: set[int]) -> bool:
        """The latest write that has the line in its context decides."""
        for evidence, is_plan in self._sources_of(line, credits.windows[line], seen):
            claims = credits.better(Bid(evidence, self.file).within(credits.windows))
            if line in claims:
                claims = self._contested(claims, credits)
                if not is_plan and self._is_copy(list(claims), evidence):
                    return False
                seen.add(evidence.key)
                credits.take(claims)
                return True
        return False

    def _contested(self, claims: dict[int, Claim], credits: Credits) -> dict[int, Claim]:
        """Without those that lose to a write which was too far off to matter until now."""
        if self._rows is not None:
            weighed = {bid.evidence.key for bid in self._bids}
            rest = [sketch for sketch in self.sketches if sketch.key not in weighed]
            bids = self._bids_at(within_reach(self.file, claims), rest)
            self._bids += bids
            self._weigh(bids, credits)
        return credits.better(claims)

    def _sources_of(
        self, line: int, window: Window, seen: set[int]
    ) -> Iterator[tuple[Evidence, bool]]:
        from backstory.index.quotations import edits_holding

        for key in edits_holding(self.history.index, self.file.text(line), window.until, _HITS):
            for record in self.history.records({key} - seen).values():
                time = record.event.ts.timestamp()
                is_recent = window.authored == NEVER or window.authored - time < _PLANS_LAST
                for write in writes_of(record.event):
                    is_plan = is_recent and write.path.endswith(_PLANS)
                    if is_plan or not self._holds(write.path, self.commit, [line]):
                        yield Evidence(key, time, write, ELSEWHERE), is_plan

    def _is_copy(self, lines: list[int], source: Evidence) -> bool:
        """Code that was still in the other file when it came here may be mere boilerplate."""
        commits = filter(None, (self.commits.get(self.file.rows[line]) for line in lines))
        first = min(commits, key=lambda commit: commit.committed, default=None)
        then, here = (first.id, first.path) if first else (self.commit, self.path)
        path = source.write.path
        if not self._source(path, self.commit).keys:
            path = self.code.name_in(then or "HEAD", path, source.time) or here
        return path != here and self._holds(path, then, lines)

    def _holds(self, path: str, commit: str | None, lines: list[int]) -> bool:
        keys, there = [self.file.keys[line] for line in lines], self._source(path, commit).stream
        return sum(len(key) for key in keys if key in there) > _MOST * sum(map(len, keys))

    def _source(self, path: str, commit: str | None) -> Lines:
        if (path, commit) not in self._sources:
            self._sources[path, commit] = lines_in(self.code, path, commit)
        return self._sources[path, commit]


def _with_neighbours(lines: Iterable[int]) -> set[int]:
    """It takes a line's neighbours to find it in another file."""
    return {line + step for line in lines for step in range(-_STRIDE // 2, _STRIDE // 2)}


def texts_of(content: str) -> list[str]:
    """Lines as git counts them."""
    return content.replace("\r\n", "\n").removesuffix("\n").split("\n") if content else []


def lines_in(code: Code, path: str, commit: str | None) -> Lines:
    """Empty unless a text file is there."""
    return Lines(texts_of(code.text_if_any(path, commit)))
