"""A graph file in canonical form, of which only the lines that matter are decoded.

Its four blocks each have a record a line, in order of key, so a record is found by bisection.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import msgspec

from backstory.model.errors import BadRecord
from backstory.model.events import UNREADABLE
from backstory.model.knowledge import graph, graph_file
from backstory.model.knowledge.graph import Graph, Triple

_OPENINGS = (b'"entities":{\n', b'"relations":{\n', b'"edges":[\n', b'"nodes":[\n')
_KEY_READERS: tuple[Callable[[str], str | Triple], ...]
_KEY_READERS = str, graph_file.triple_in, graph_file.triple_in, str
_BETWEEN = b",\n"
_FEW_BYTES = 4096


class _Keyed(msgspec.Struct):
    key: str


_decode_keyed = msgspec.json.Decoder(_Keyed).decode


class _Block(NamedTuple):
    """Some whole lines. Each ends in two bytes that are not its record's."""

    data: bytes
    start: int
    end: int

    def line_at(self, offset: int) -> "_Block":
        start = self.data.rfind(b"\n", 0, offset) + 1
        stop = self.data.find(b"\n", start)
        return _Block(self.data, start, stop + 1 + (self.data[stop + 1] in b"]}"))

    @property
    def records(self) -> memoryview:
        return memoryview(self.data)[self.start : max(self.start, self.end - len(_BETWEEN))]

    @property
    def key(self) -> str:
        """Of one line. A tombstone's comes before its record."""
        line = bytes(self.records)
        try:
            if line.startswith(b"{"):
                return _decode_keyed(line).key
            return str(min(graph.decode(b"{%b}" % line)))
        except UNREADABLE:
            raise _not_canonical() from None

    def cut(self, key: str) -> tuple["_Block", "_Block"]:
        """The lines before that key, and the rest."""
        offsets = range(self.start, self.end - 1)
        at = bisect_left(offsets, key, key=lambda offset: self.line_at(offset).key)
        middle = self.line_at(offsets[at]).start if at < len(offsets) else self.end
        return self._replace(end=middle), self._replace(start=middle)

    def around(self, key: str) -> tuple["_Block", "_Block", "_Block"]:
        """The lines before that key, its own if it has one, and the rest."""
        before, rest = self.cut(key)
        is_there = rest.records and (line := self.line_at(rest.start)).key == key
        end = line.end if is_there else rest.start
        return before, rest._replace(end=end), rest._replace(start=end)


class Lines:
    def __init__(self, data: bytes, project: str) -> None:
        """Raises BadRecord unless all that is outside the blocks is canonical."""
        self.data, self.project, self.blocks = data, project, list[_Block]()
        frame, end = [], len(data)
        for opening in reversed(_OPENINGS):
            start = data.rfind(opening, 0, end) + len(opening)
            stop = data.rfind(b"\n", 0, end - 1) if start >= len(opening) else 0
            if start < stop:
                frame.append(data[stop:end])
                end = start
            self.blocks.insert(0, _Block(data, start, stop + 2) if start < stop else _NONE)
        bare = b"".join([data[:end], *reversed(frame)])
        self.extras = graph_file.parse(bare, project)[0].extras
        holes = [[b""] * bool(block.records) for block in self.blocks]
        if data and bare != graph_file.framed(self.extras, holes):
            raise _not_canonical()

    def excerpt(self, ids: Iterable[str], triples: Iterable[Triple]) -> Graph:
        keys = _keys(set(ids), set(triples))
        return self._parsed(
            [bytes(line) for key in sorted(wanted) if (line := block.around(key)[1].records)]
            for block, wanted in zip(self.blocks, keys, strict=True)
        )

    def starting_at(self, id_: str) -> Iterator[Triple]:
        """Relations and their tombstones."""
        for block in self.blocks[1:3]:
            rest = block.cut(f"{id_}\0")[1]
            while rest.records and (line := block.line_at(rest.start)).key.startswith(f"{id_}\0"):
                yield graph_file.triple_in(line.key)
                rest = rest._replace(start=line.end)

    def holding(self, text: bytes) -> Iterator[str | Triple]:
        """The ids and triples of the lines that hold it."""
        for block, key_in in zip(self.blocks, _KEY_READERS, strict=True):
            at = block.start
            while (at := block.data.find(text, at, block.end)) >= 0:
                yield key_in((line := block.line_at(at)).key)
                at = line.end

    def changed(self, old: Graph, new: Graph) -> bytes:
        """The file with `new` in place of `old`, which is a part of it. Empty if it has nothing."""
        changes, blocks = graph.changed(old, new), []
        keys = _keys(changes.entities, changes.relations)
        written = graph_file.lines_of(graph.delta(old, new))
        for rest, slots, lines in zip(self.blocks, keys, written, strict=True):
            runs: list[bytes | memoryview] = []
            for key in sorted(slots):
                before, _, rest = rest.around(key)
                runs += before.records, lines.get(key, b"")
            blocks.append([run for run in (*runs, rest.records) if run])
        return graph_file.framed(new.extras, blocks) if new.extras or any(blocks) else b""

    def _parsed(self, lines: Iterable[list[bytes]]) -> Graph:
        data = graph_file.framed(self.extras, list(lines))
        part = graph_file.parse(data, self.project)[0]
        if graph_file.dump(part) != data:
            raise _not_canonical()
        return part


_NONE = _Block(b"", 0, 0)


def differing(ours: bytes, theirs: bytes, project: str) -> tuple[Graph, Graph]:
    """What only each of two files has. Raises BadRecord if that is not all canonical.

    Only `ours` must be known to be sound, since the lines that both have are not decoded.
    """
    files = Lines(ours, project), Lines(theirs, project)
    only: tuple[list[list[bytes]], list[list[bytes]]] = [], []
    for blocks in zip(files[0].blocks, files[1].blocks, strict=True):
        pairs = list(_unequal(*blocks))
        sides = [[line for pair in pairs for line in _split(pair[side])] for side in (0, 1)]
        both = set(sides[0]).intersection(sides[1])
        for kept, lines in zip(only, sides, strict=True):
            kept.append([line for line in lines if line not in both])
    return files[0]._parsed(only[0]), files[1]._parsed(only[1])


def _unequal(ours: _Block, theirs: _Block) -> Iterator[tuple[_Block, _Block]]:
    """Halves both at one key, until a half is the same in both, or small."""
    size, other = ours.end - ours.start, theirs.end - theirs.start
    text = memoryview(ours.data)[ours.start : ours.end]
    if size == other and theirs.data.startswith(text, theirs.start):
        return
    middle = ours.line_at(ours.start + size // 2) if other and size > _FEW_BYTES else ours
    if middle.start == ours.start:
        yield ours, theirs
        return
    before, after = theirs.cut(middle.key)
    yield from _unequal(ours._replace(end=middle.start), before)
    yield from _unequal(ours._replace(start=middle.start), after)


def _split(block: _Block) -> list[bytes]:
    if block.start == block.end:
        return []
    if not block.data.endswith((_BETWEEN, b"\n]", b"\n}"), block.start, block.end):
        raise _not_canonical()
    return bytes(block.records).split(_BETWEEN)


def _keys(ids: Iterable[str], triples: Iterable[Triple]) -> list[list[str]]:
    """For each block."""
    entities, relations = list(ids), list(map("\0".join, triples))
    return [entities, relations, relations, entities]


def _not_canonical() -> BadRecord:
    return BadRecord("The knowledge graph is not in canonical form.")
