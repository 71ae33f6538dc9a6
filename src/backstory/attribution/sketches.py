"""Checksums that tell, without reading a write, whether it can bear on some lines.

A busy file has thousands of writes. A sketch may let through one that has no bearing, but never
holds back one that has. Sketches are stored, so a change here needs a new catalogue version.
"""

import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import NamedTuple
from zlib import crc32

from backstory.attribution.claims import TELLING_HERE, TELLING_IF_FRESH
from backstory.attribution.lines import Lines, hunks_in, keys_of
from backstory.model import diffs
from backstory.model.writes import SUBSTITUTION, Write

_ANYWHERE = b""
"""Stands for a write that cannot be ruled out: a substitution, or one with a very long line."""
_WHOLE = b"\n"
"""Comes before a run that is all of a short hunk."""
_REACH = 2000
"""Bytes of keys. A claim is nearer than this to a run that bears it out."""


class Sketch(NamedTuple):
    """Of what one event wrote to one path. With no checksums, it rules nothing out."""

    key: int
    path: str
    place: int
    time: float
    runs: bytes | None = None
    lines: bytes | None = None
    """Its lines, each with its sign."""
    undone: bytes | None = None
    """The runs of its reverse, if it took out more than it put in."""


def sketch_of(writes: Sequence[Write]) -> tuple[bytes, bytes, bytes]:
    runs = [run for write in writes for run in _runs_in(write.hunks)]
    runs += (_ANYWHERE for write in writes if write.form == SUBSTITUTION)
    lines = (key for write in writes for key in keys_of(write.hunks))
    undone = (
        run for write in writes if removes(write) for run in _runs_in(diffs.undone(write.hunks))
    )
    return _packed(runs), _packed(lines), _packed(undone)


def removes(write: Write) -> bool:
    added, removed = diffs.line_counts(write.hunks)
    return removed > added


def sharing_runs(sketches: list[Sketch], file: Lines, lines: Iterable[int]) -> list[Sketch]:
    wanted = _run_marks(file, lines) if any(sketch.runs for sketch in sketches) else set()
    return [sketch for sketch in sketches if has_any(sketch.runs, wanted)]


def within_reach(file: Lines, lines: Iterable[int]) -> Iterator[int]:
    """The lines at which a write must have a run, to claim one of these."""
    starts, done = file.starts, 0
    for line in sorted(lines):
        first = max(bisect_left(starts, starts[line] - _REACH), done)
        done = bisect_left(starts, starts[line + 1] + _REACH, hi=len(file.keys))
        yield from range(first, done)


def marks(keys: Iterable[bytes], sign: bytes = b"") -> set[int]:
    return {crc32(sign + key) for key in keys}


def has_any(packed: bytes | None, wanted: Set[int]) -> bool:
    return packed is None or not wanted.isdisjoint(memoryview(packed).cast("I"))


def _run_marks(file: Lines, lines: Iterable[int]) -> set[int]:
    """A write has one of these if a run that it shares with the file, there, can be telling."""
    runs = {_ANYWHERE}
    for line in lines:
        for run in _runs_at(file, line):
            if len(run) < TELLING_HERE:
                runs.add(_WHOLE + run)
                if run == file.keys[line] and len(file.by_key[run]) > 1:
                    continue  # A short line that the file repeats tells nothing by itself.
            runs.add(run)
    return marks(runs)


def _runs_in(hunks: str) -> Iterator[bytes]:
    for hunk in hunks_in(hunks):
        if len(hunk.stream) < TELLING_HERE:
            yield _WHOLE + hunk.stream
        elif max(map(len, hunk.keys)) > _REACH // 2:
            yield _ANYWHERE
        for line in range(len(hunk.keys)):
            yield from (run for run in _runs_at(hunk, line) if len(run) >= TELLING_IF_FRESH)


def _runs_at(lines: Lines, line: int) -> Iterator[bytes]:
    """Each short run from a line on, and how a long one begins, however they are wrapped."""
    start = lines.starts[line]
    for after in range(line + 1, len(lines.starts)):
        if (end := lines.starts[after]) >= start + TELLING_HERE:
            yield lines.stream[start : start + TELLING_HERE]
            return
        yield lines.stream[start:end]


def _packed(keys: Iterable[bytes]) -> bytes:
    found = set(map(crc32, keys))
    return struct.pack(f"{len(found)}I", *found)
