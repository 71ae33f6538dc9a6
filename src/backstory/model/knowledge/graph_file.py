"""The knowledge-graph file: untrusted bytes in, canonical bytes out."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Raw

from backstory.model.errors import BadRecord, NewerFormat
from backstory.model.events import UNREADABLE
from backstory.model.knowledge.graph import (
    MAX_DEPTH,
    Graph,
    Json,
    Key,
    Triple,
    Version,
    check_name,
    encode_value,
    offer,
    seal,
)

FORMAT = 1
MAX_PROBLEMS = 100
Piece = bytes | memoryview

_OPTIONS = {"allowSelfLoops": b"true", "multi": b"true", "type": b'"directed"'}
_ESCAPE = re.compile(
    rb"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})|\\.", re.IGNORECASE
)
# The closing quote is optional so that an unterminated string is scanned only once.
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])', re.DOTALL)

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode
_decode_record = msgspec.json.Decoder(dict[str, Any]).decode
_decode_object = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_array = msgspec.json.Decoder(list[Raw]).decode


def parse(data: bytes, project: str | None, known: Graph | None = None) -> tuple[Graph, list[str]]:
    """The graph, and a description of each thing that was left out of it.

    `known` saves checking again the records that a graph already has, and never changes the result.
    It must come from `parse` with the same project.
    """
    data = data.removeprefix(BOM_UTF8)
    if not data or data.isspace():
        return Graph(), []
    reader = _Reader(project)
    top = _top_level(data)
    attributes = reader.fields("attributes", top.pop("attributes", None))
    _check_format(attributes.pop("backstoryFormat", None))
    try:
        nodes = _decode_array(top.pop("nodes"))
    except (KeyError, *UNREADABLE):
        raise _not_a_graph("it has no list of nodes") from None
    try:
        edges = _decode_array(top.pop("edges", b"[]"))
    except UNREADABLE:
        edges = []
        reader.skip("edges", "It is not a list.")

    known = known or Graph()
    entities = reader.records("node", nodes, _node_id, known.entities)
    relations = reader.records("edge", edges, _edge_triple, known.relations)
    tombstones = reader.fields("kmTombstones", attributes.pop("kmTombstones", None))
    reader.tombstones("entity", tombstones.pop("entities", None), check_name, entities)
    reader.tombstones("relation", tombstones.pop("relations", None), triple_in, relations)

    options = reader.fields("options", top.pop("options", None))
    options = {name: value for name, value in options.items() if name not in _OPTIONS}
    sections = {"": top, "attributes": attributes, "kmTombstones": tombstones, "options": options}
    extras = reader.extras(sections)
    return Graph(entities, relations, extras), reader.problems()


def dump(graph: Graph) -> bytes:
    return framed(graph.extras, [list(lines.values()) for lines in lines_of(graph)])


def lines_of(graph: Graph) -> tuple[dict[str, bytes], ...]:
    """The file's blocks by key, in order: deleted entities, deleted relations, edges and nodes."""
    nodes, dead_entities = _lines(graph.entities, str)
    edges, dead_relations = _lines(graph.relations, "\0".join)
    return dead_entities, dead_relations, edges, nodes


def framed(extras: Mapping[tuple[str, str], bytes], blocks: Sequence[Sequence[Piece]]) -> bytes:
    """The file that has these blocks. A piece is a line, or a run of them."""

    def fields(section: str, own: Mapping[str, list[Piece]]) -> list[Piece]:
        unknown: dict[str, list[Piece]] = {
            name: [value] for (at, name), value in extras.items() if at == section
        }
        pieces: list[Piece] = []
        for name, value in sorted({**unknown, **own}.items()):
            pieces += [b",", _encode(name), b":", *value]
        return [b"{", *pieces[1:], b"}"]

    dead_entities, dead_relations, edges, nodes = blocks
    tombstones = {
        "entities": _block(b"{", dead_entities, b"}"),
        "relations": _block(b"{", dead_relations, b"}"),
    }
    top = {
        "attributes": fields("attributes", {"kmTombstones": fields("kmTombstones", tombstones)}),
        "edges": _block(b"[", edges, b"]"),
        "nodes": _block(b"[", nodes, b"]"),
        "options": fields("options", {name: [value] for name, value in _OPTIONS.items()}),
    }
    return b"".join([*fields("", top), b"\n"])


def _lines(
    slots: Mapping[Key, Version], spell: Callable[[Key], str]
) -> tuple[dict[str, bytes], dict[str, bytes]]:
    live, dead = {}, {}
    for key in sorted(slots):
        version, name = slots[key], spell(key)
        if version.deleted:
            dead[name] = _encode(name) + b":" + version.json
        else:
            live[name] = version.json
    return live, dead


def _block(opening: bytes, lines: Sequence[Piece], closing: bytes) -> list[Piece]:
    pieces: list[Piece] = [b",\n"] * (2 * len(lines) - 1)
    pieces[::2] = lines
    return [opening, b"\n", *pieces, b"\n", closing] if lines else [opening, closing]


class _Reader:
    """Reads the parts of one file, noting what it leaves out."""

    def __init__(self, project: str | None) -> None:
        self._project = project
        self._problems: list[str] = []
        self._skipped = 0

    def skip(self, what: str, why: str | Exception) -> None:
        self._skipped += 1
        if self._skipped <= MAX_PROBLEMS:
            reason = "It is malformed." if isinstance(why, UNREADABLE) else why
            self._problems.append(f"Left out {what}. {reason}")

    def problems(self) -> list[str]:
        more = self._skipped - MAX_PROBLEMS
        return self._problems + ([f"Left out {more} more."] if more > 0 else [])

    def fields(self, what: str, raw: Raw | None) -> dict[str, Raw]:
        try:
            return {} if raw is None else _decode_object(raw)
        except UNREADABLE as problem:
            self.skip(what, problem)
            return {}

    def records(
        self,
        what: str,
        raws: Iterable[Raw],
        identify: Callable[[Json], Key],
        known: Mapping[Key, Version],
    ) -> dict[Key, Version]:
        checked = {version.json: key for key, version in known.items() if not version.deleted}
        slots: dict[Key, Version] = {}
        for number, raw in enumerate(raws, 1):
            if checked and (key := checked.get(bytes(raw))) is not None:
                offer(slots, key, known[key])
                continue
            try:
                record = _decode_record(raw)
                offer(slots, identify(record), seal(record, False, self._project))
            except (BadRecord, *UNREADABLE) as problem:
                self.skip(f"{what} {number}", problem)
        return slots

    def tombstones(
        self,
        what: str,
        section: Raw | None,
        identify: Callable[[str], Key],
        slots: dict[Key, Version],
    ) -> None:
        for number, (key, raw) in enumerate(self.fields(f"{what} tombstones", section).items(), 1):
            try:
                offer(slots, identify(key), seal(_decode_record(raw), True, self._project))
            except (BadRecord, *UNREADABLE) as problem:
                self.skip(f"{what} tombstone {number}", problem)

    def extras(self, sections: Mapping[str, Mapping[str, Raw]]) -> dict[tuple[str, str], bytes]:
        extras = {}
        for section, fields in sections.items():
            for name, raw in fields.items():
                try:
                    extras[section, name] = encode_value(_decode(raw))
                except (BadRecord, *UNREADABLE) as problem:
                    self.skip(f"field {name[:40]!a}", problem)
        return extras


def _attributes(record: Json) -> Json:
    attributes = record.get("attributes")
    if type(attributes) is not dict:
        raise BadRecord("It has no attributes.")
    return attributes


def _node_id(node: Json) -> str:
    id_ = check_name(node.get("key"))
    if _attributes(node).setdefault("id", id_) != id_:
        raise BadRecord("Its key and its id differ.")
    return id_


def _edge_triple(edge: Json) -> Triple:
    """Also replaces the edge's key, which `coding` makes up anew in each process."""
    attributes = _attributes(edge)
    source, target = check_name(edge.get("source")), check_name(edge.get("target"))
    if (
        attributes.setdefault("from", source) != source
        or attributes.setdefault("to", target) != target
    ):
        raise BadRecord("It names its ends in two ways that differ.")
    triple = source, check_name(attributes.get("type")), target
    edge["key"] = "\0".join(triple)
    return triple


def triple_in(key: str) -> Triple:
    names = key.split("\0", 3)
    if len(names) != 3:
        raise BadRecord("Its key is not a triple.")
    return check_name(names[0]), check_name(names[1]), check_name(names[2])


def _check_format(raw: Raw | None) -> None:
    if raw is not None and bytes(raw) != b"%d" % FORMAT:
        raise NewerFormat(
            "The knowledge graph is in a newer format than this Backstory reads.",
            hint="Upgrade Backstory.",
        )


def _not_a_graph(why: str) -> BadRecord:
    return BadRecord(
        f"The file is not a knowledge graph: {why}.", hint="Restore it from git, or remove it."
    )


def _top_level(data: bytes) -> dict[str, Raw]:
    try:
        return _decode_object(data)
    except UNREADABLE:
        pass
    # Two faults in a single record stop the decoder for the whole file. One is half a surrogate
    # pair, which JavaScript writes when it cuts a string through an emoji.
    data = _ESCAPE.sub(lambda match: rb"\ufffd" if match[1] else match[0], data)
    try:
        return _decode_object(_cut_nesting(data, 2 * MAX_DEPTH))
    except UNREADABLE:
        raise _not_a_graph("it is not a JSON object") from None


def _cut_nesting(data: bytes, limit: int) -> bytes:
    """Replaces values below `limit` levels with null. Their records stay too deep to be kept."""
    kept, start, depth = [], 0, 0
    for match in _STRING_OR_BRACKET.finditer(data):
        if match[1]:
            depth += 1
            if depth == limit:
                kept.append(data[start : match.start()])
        elif match[2]:
            if depth == limit:
                start = match.end()
            depth -= 1
    return b"null".join([*kept, data[start:] if depth < limit else b""])
