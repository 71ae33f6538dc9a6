"""Replace secrets in text and in decoded JSON with `[REDACTED:<kind>]`.

Everything works on UTF-8 bytes, because RE2's wrapper converts offsets slowly for `str`.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

import re2

from backstory.model.errors import BadSettings
from backstory.model.events import REDACTED
from backstory.model.redaction.fingerprints import Fingerprint
from backstory.model.redaction.secret_rules import RULES, under_key
from backstory.model.redaction.secret_values import Kind, Span

# Only known kinds, so that a secret cannot hide inside something shaped like a marker.
_MARKER = re.compile(rb"\[REDACTED:(?:%b)\]" % "|".join(Kind).encode())
_LINE = re.compile(rb"[^\r\n]+")
_LABELS = {"value": ("name", "key"), "Value": ("Name", "Key"), "ParameterValue": ("ParameterKey",)}

# A replacement can expose a neighbour by giving it a word boundary, so redaction repeats until
# nothing changes. The limit keeps a pattern such as `\ba`, which gains a byte a round, linear.
_MAX_ROUNDS = 8


class Redactor:
    """Applies the built-in rules, the user's RE2 `patterns`, and exact strings."""

    def __init__(
        self,
        patterns: Sequence[str] = (),
        literals: Sequence[str] = (),
        fingerprints: Sequence[Fingerprint] = (),
    ) -> None:
        self._fingerprints = fingerprints
        self._patterns = [_user_pattern(pattern) for pattern in patterns]
        self._literals = [literal.encode() for literal in literals if literal]
        self._has_own_rules = bool(self._patterns or self._literals or fingerprints)

    def text(self, text: str) -> str:
        """Return `text` without secrets: the same object if it has none.

        Line ends stay, and so does the `+`, `-` or space that starts a line of a diff.
        """
        original = text.encode()
        triggered = _gate()(original)
        if not triggered and not self._has_own_rules:
            return text
        data = original
        for _ in range(_MAX_ROUNDS):
            redacted = _replace(data, self._find(data, triggered or ()))
            if redacted == data:
                break
            data = redacted
            triggered = _gate()(data)
        # A user's pattern can cut a character in two with `\C`.
        return text if data is original else data.decode(errors="replace")

    def value(self, value: Any) -> Any:
        """Return a copy of decoded JSON with every string redacted, keys included."""
        root = [value]
        # A stack, because JSON can nest deeper than Python recurses.
        pending: list[tuple[Any, Any, str]] = [(root, 0, "")]
        while pending:
            parent, slot, key = pending.pop()
            item = parent[slot]
            if isinstance(item, str):
                parent[slot] = self._text_under(key, item)
            elif type(item) is int and under_key(key, str(item)):
                parent[slot] = self._text_under(key, str(item))
            elif isinstance(item, dict):
                copy: dict[Any, Any] = {}
                parent[slot] = copy
                for name, child in item.items():
                    safe = self._unique_key(name, copy)
                    copy[safe] = child
                    pending.append((copy, safe, _label(item, name)))
            elif isinstance(item, list | tuple):
                items = parent[slot] = list(item)
                for index in range(len(items)):
                    pending.append((items, index, _flag_before(item, index) or key))
        return root[0]

    def _find(self, data: bytes, triggered: Iterable[int]) -> list[Span]:
        spans: list[Span] = []
        for index in triggered:
            rule = RULES[index]
            spans += rule.read(data, _built_in(rule.pattern))
        for pattern in self._patterns:
            spans += (Span(hit.start(), hit.end(), Kind.CUSTOM) for hit in pattern.finditer(data))
        for literal in self._literals:
            start = data.find(literal)
            while start >= 0:
                spans.append(Span(start, start + len(literal), Kind.CUSTOM))
                start = data.find(literal, start + len(literal))
        for known in self._fingerprints:
            spans += (Span(at, at + known.length, Kind.CUSTOM) for at in known.starts_in(data))
        return spans

    def _text_under(self, key: str, text: str) -> str:
        text = self.text(text)
        spans = under_key(key, text)
        return self.text(_replace(text.encode(), spans).decode()) if spans else text

    def _unique_key(self, key: Any, taken: dict[Any, Any]) -> Any:
        safe = self.text(key) if isinstance(key, str) else key
        while safe in taken:  # Two secrets used as keys get the same marker.
            safe = f"{safe}#{len(taken)}"
        return safe


def _label(record: dict[Any, Any], key: Any) -> str:
    """What a field is called; in `{"name": "DB_PASSWORD", "value": …}` that is another field."""
    label = next(filter(None, map(record.get, _LABELS[key])), "") if key in _LABELS else key
    return label if isinstance(label, str) else ""


def _flag_before(arguments: Sequence[Any], index: int) -> str:
    """The flag that an argument belongs to, as in `["--password", …]`."""
    before = arguments[index - 1] if index else None
    is_flag = isinstance(before, str) and before.startswith("--")
    return str(before) if is_flag and not str(arguments[index]).startswith("-") else ""


def _replace(data: bytes, spans: list[Span]) -> bytes:
    if not spans:
        return data
    pieces: list[bytes] = []
    done = 0
    for span in _outside_markers(data, _merged(spans)):
        for line in _LINE.finditer(data, span.start, span.end):
            start, end = line.span()
            if data[start] in b"+- " and (start == 0 or data[start - 1] == ord("\n")):
                start += 1
            if start < end:
                pieces += (data[done:start], f"{REDACTED}:{span.kind}]".encode())
                done = end
    pieces.append(data[done:])
    return b"".join(pieces)


def _merged(spans: list[Span]) -> Iterator[Span]:
    """Join overlapping spans. Of those that start together, the most specific names the kind."""
    ordered = sorted(spans, key=lambda span: (span.start, span.kind.is_generic, span.kind))
    current = ordered[0]
    for span in ordered[1:]:
        if span.start >= current.end:
            yield current
            current = span
        elif span.end > current.end:
            current = current._replace(end=span.end)
    yield current


def _outside_markers(data: bytes, spans: Iterable[Span]) -> Iterator[Span]:
    """Cut earlier replacements out of ordered spans, so that no rule can rewrite a marker."""
    markers = _MARKER.finditer(data)
    marker = next(markers, None)
    for start, end, kind in spans:
        while marker and marker.start() < end:
            if start < marker.start():
                yield Span(start, marker.start(), kind)
            start = max(start, marker.end())
            if marker.end() > end:
                break
            marker = next(markers, None)
        if start < end:
            yield Span(start, end, kind)


def _options(encoding: Any) -> Any:
    options = re2.Options()
    options.encoding = encoding
    options.log_errors = False
    return options


@cache
def _gate() -> Callable[[bytes], list[int] | None]:
    """One pass that says which rules could match. For most strings it is the only one."""
    triggers = re2.Set.SearchSet(_options(re2.Options.Encoding.LATIN1))
    for rule in RULES:
        triggers.Add(rule.trigger.encode())
    triggers.Compile()
    match: Callable[[bytes], list[int] | None] = triggers.Match
    return match


@cache
def _built_in(pattern: str) -> Any:
    return re2.compile(pattern.encode(), _options(re2.Options.Encoding.LATIN1))


@lru_cache(maxsize=256)
def _user_pattern(pattern: str) -> Any:
    try:
        compiled = re2.compile(pattern.encode(), _options(re2.Options.Encoding.UTF8))
    except re2.error as problem:
        reason = problem.args[0]
        if isinstance(reason, bytes):
            reason = reason.decode(errors="replace")
        raise BadSettings(
            f"The redaction pattern `{pattern}` is not valid: {reason}.",
            hint="Fix it under `redact` in your settings. The syntax is RE2's, "
            "which has no look-around and no back-references.",
        ) from None
    # The second probe is for patterns such as `\b`, which match nothing only next to something.
    found = (match for probe in (b"", b"a b") for match in compiled.finditer(probe))
    if any(match.start() == match.end() for match in found):
        raise BadSettings(
            f"The redaction pattern `{pattern}` matches the empty string.",
            hint="Make it need at least one character (`+` instead of `*`), "
            "under `redact` in your settings.",
        )
    return compiled
