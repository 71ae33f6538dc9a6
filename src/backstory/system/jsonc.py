"""JSON files that people edit: comments are allowed, and a change leaves the rest as it is."""

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tree_sitter import Node

Splice = tuple[int, int, bytes]


def loads(data: bytes) -> Any:
    """Raises ValueError or RecursionError. A file with no value is an empty object."""
    data = data.decode(json.detect_encoding(data)).encode()
    # Most files have no comment, and are spared loading the parser.
    if re.search(rb"(?<!:)/[/*]", data):
        blanked = bytearray(data)
        for comment in _comments(_parse(data)):
            span = slice(comment.start_byte, comment.end_byte)
            blanked[span] = re.sub(rb"[^\n]", b" ", data[span])
        data = bytes(blanked)
    return json.loads(data) if data.strip(b" \t\r\n") else {}


def updated(data: bytes, wanted: dict[str, Any]) -> bytes:
    """The file with `wanted` as its value. Undoing an addition gives back the same bytes."""
    data = data.decode(json.detect_encoding(data).removesuffix("-sig")).encode()
    if not _members(_parse(data)):
        data += b"\n" * (bool(data.strip()) and not data.endswith(b"\n")) + b"{}\n"
    while splices := next(_Editor(data).differences(_members(_parse(data))[0], wanted), None):
        for start, end, text in sorted(splices, reverse=True):
            data = data[:start] + text + data[end:]
    return data


class _Editor:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.newline = b"\r\n" if b"\r\n" in data else b"\n"
        indented = re.search(rb'\n([ \t]+)"', data)
        self.step = indented[1] if indented else b"  "

    def differences(self, node: "Node", wanted: Any) -> Iterator[list[Splice]]:
        """Only the first is to be used, since it moves the others."""
        if (current := self._value(node)) == wanted:
            return
        members = _members(node)
        if isinstance(current, dict) and isinstance(wanted, dict):
            # Where a key is repeated, the last one counts.
            pairs = {self._value(_members(pair)[0]): pair for pair in members}
            for key, pair in pairs.items():
                if key in wanted:
                    yield from self.differences(_members(pair)[1], wanted[key])
                else:
                    yield self._remove(node, pair)
            for key in (key for key in wanted if key not in pairs):
                yield self._append(node, wanted[key], json.dumps(key).encode() + b": ")
        elif isinstance(current, list) and isinstance(wanted, list):
            for at, (old, new) in enumerate(zip(current, wanted, strict=False)):
                if old != new and len(current) > len(wanted):
                    yield self._remove(node, members[at])
                yield from self.differences(members[at], new)
            if len(current) > len(wanted):
                yield self._remove(node, members[-1])
            yield self._append(node, wanted[len(current)])
        else:
            yield [(node.start_byte, node.end_byte, self._written(wanted, self._margin(node)))]

    def _append(self, parent: "Node", value: Any, label: bytes = b"") -> list[Splice]:
        members, margin = _members(parent), self._margin(parent)
        inner = margin + self.step
        text = self.newline + inner + label + self._written(value, inner)
        end = parent.children[-2].end_byte  # After any comment on the last member.
        end -= self.data[:end].endswith(b"\r")
        if not members:
            return [(end, end, text + (self.newline + margin) * (end == parent.end_byte - 1))]
        last = members[-1].end_byte
        return [(end, end, b"," + text)] if last == end else [(last, last, b","), (end, end, text)]

    def _remove(self, parent: "Node", member: "Node") -> list[Splice]:
        if parent.child_count == 3:
            return [(parent.start_byte + 1, parent.end_byte - 1, b"")]
        commas = [child for child in parent.children if child.type == ","]
        at = min(_members(parent).index(member), len(commas) - 1)
        start = len(self.data[: member.start_byte].rstrip())
        if member != _members(parent)[-1] and member.prev_sibling and member.prev_sibling.is_extra:
            start = member.start_byte  # What follows must not join a comment's line.
        return [(start, member.end_byte, b""), *((*c.byte_range, b"") for c in commas[at:][:1])]

    def _value(self, node: "Node") -> Any:
        return loads(self.data[node.start_byte : node.end_byte])

    def _margin(self, node: "Node") -> bytes:
        line = self.data[self.data.rfind(b"\n", 0, node.start_byte) + 1 : node.start_byte]
        return line[: len(line) - len(line.lstrip(b" \t"))]

    def _written(self, value: Any, margin: bytes) -> bytes:
        text = json.dumps(value, indent=self.step.decode(), ensure_ascii=False)
        return text.encode().replace(b"\n", self.newline + margin)


def _parse(data: bytes) -> "Node":
    import tree_sitter
    import tree_sitter_json

    data = re.sub(rb"(?<=\d[eE])\+", b"-", data)  # The grammar lacks `1e+21`. Only places are used.
    language = tree_sitter.Language(tree_sitter_json.language())
    return tree_sitter.Parser(language).parse(data).root_node


def _members(node: "Node") -> list["Node"]:
    return [child for child in node.named_children if child.type != "comment"]


def _comments(node: "Node") -> Iterator["Node"]:
    if node.type == "comment":
        yield node
    for child in node.children:
        yield from _comments(child)
