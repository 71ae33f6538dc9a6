"""Finding where the lines of a hunk are in a file now, however they have been wrapped since."""

from collections.abc import Iterator
from itertools import product
from operator import attrgetter

from msgspec import Struct

from backstory.attribution.lines import Hunk, Lines

_TRIES_A_LINE, _SPARE_TRIES = 4, 200
_DISTINCT_BYTES = 12
# Lines to skip in the hunk and in the file, fewest first.
_GAPS = sorted(product(range(3), range(6)), key=sum)
_LONGEST_STATEMENT = 24
# The lines of so long a run need not be sought again elsewhere.
_SETTLES = 8
_STARTS = attrgetter("start", "file_start")


class Link(Struct, gc=False):
    """Lines of the hunk and lines of the file whose keys, joined, are equal. Ends are excluded."""

    start: int
    end: int
    file_start: int
    file_end: int


Run = list[Link]
"""Links that follow each other on both sides."""


def runs_of(hunk: Hunk, file: Lines) -> list[Run]:
    """The runs that the two share, from the hunk's rarest lines outwards."""
    seeds = sorted(
        (len(places), line, places)
        for line, key in enumerate(hunk.keys)
        if (places := file.by_key.get(key) or file.by_opening.get(hunk.opening(line)))
    )
    runs: list[Run] = []
    seen: set[tuple[int, int]] = set()
    settled: set[int] = set()
    is_plain = max(map(len, hunk.keys), default=0) < _DISTINCT_BYTES
    tries = _TRIES_A_LINE * len(hunk.keys) + _SPARE_TRIES
    for count, line, places in seeds:
        # A line such as `else:` is reached from its neighbours, if it has any to speak of.
        is_common = count > 1 and len(hunk.keys[line]) < _DISTINCT_BYTES
        if line in settled or (is_common and not is_plain):
            continue
        for place in places[:tries]:
            if (line, place) not in seen and (run := _run_through(hunk, file, line, place)):
                seen.update(map(_STARTS, run))
                runs.append(run)
                if len(run) >= _SETTLES:
                    settled.update(range(run[0].start, run[-1].end))
        if (tries := tries - count) <= 0:
            break
    return runs


def runs_beside(run: Run, hunk: Hunk, file: Lines) -> Iterator[Run]:
    """On each side, the nearest run that only a changed line or two divides from this one."""
    for edge, file_edge, step in edges_of(run):
        for gap, file_gap in _GAPS if 0 <= edge < len(hunk.keys) else ():
            line, place = edge + step * gap, file_edge + step * file_gap
            is_inside = 0 <= line < len(hunk.keys) and 0 <= place < len(file.keys)
            if is_inside and hunk.keys[line] == file.keys[place]:
                yield _run_through(hunk, file, line, place)
                break


def edges_of(run: Run) -> list[tuple[int, int, int]]:
    """On each side: the next line of the hunk, that of the file, and the step that leads away."""
    return [(run[0].start - 1, run[0].file_start - 1, -1), (run[-1].end, run[-1].file_end, 1)]


def lines_of(run: Run) -> tuple[range, range]:
    """In the hunk and in the file."""
    return range(run[0].start, run[-1].end), range(run[0].file_start, run[-1].file_end)


def weight_of(run: Run, hunk: Hunk) -> int:
    return hunk.starts[run[-1].end] - hunk.starts[run[0].start]


def _run_through(hunk: Hunk, file: Lines, line: int, place: int) -> Run:
    onward = list(_forward(hunk, file, line, place))
    return [*reversed(list(_backward(hunk, file, line, place))), *onward] if onward else []


def _forward(hunk: Lines, file: Lines, line: int, place: int) -> Iterator[Link]:
    ours, theirs = hunk.keys, file.keys
    while line < len(ours) and place < len(theirs):
        end, file_end, one, other = line + 1, place + 1, ours[line], theirs[place]
        while one != other:
            if other.startswith(one) and end < len(ours):
                one, other, end = ours[end], other[len(one) :], end + 1
            elif one.startswith(other) and file_end < len(theirs):
                one, other, file_end = one[len(other) :], theirs[file_end], file_end + 1
            else:
                return
        yield Link(line, end, place, file_end)
        line, place = end, file_end


def _backward(hunk: Lines, file: Lines, end: int, file_end: int) -> Iterator[Link]:
    ours, theirs = hunk.keys, file.keys
    while end and file_end:
        line, place, one, other = end - 1, file_end - 1, ours[end - 1], theirs[file_end - 1]
        while one != other:
            if other.endswith(one) and line:
                one, other, line = ours[line - 1], other[: -len(one)], line - 1
            elif one.endswith(other) and place:
                one, other, place = one[: -len(other)], theirs[place - 1], place - 1
            else:
                return
        yield Link(line, end, place, file_end)
        end, file_end = line, place


def remains_of(hunk: Hunk, line: int, file: Lines, place: int, step: int) -> list[int]:
    """What is left of a line that was split over several, some of which were then changed.

    They are sought from `place` on, in one direction. One alone could be the line cut short.
    """
    rest, found, missed = hunk.keys[line], [], 0
    for at in range(place, place + step * _LONGEST_STATEMENT, step):
        if not 0 <= at < len(file.keys) or not rest or missed > 2:
            break
        key = file.keys[at]
        before, match, after = rest.partition(key) if step > 0 else rest.rpartition(key)
        if match and len(key) < len(hunk.keys[line]) and _is_fragment(file, at):
            found.append(at)
            rest = after if step > 0 else before
        else:
            missed += 1
    return found if len(found) > 1 else []


def _is_fragment(file: Lines, line: int) -> bool:
    row = file.rows[line]
    texts = file.texts[max(row - 1, 0) : row + 1]
    return any(text.rstrip().endswith(("(", "[", "{", ",")) for text in texts)
