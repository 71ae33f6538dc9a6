"""Where a value starts and ends in code, configuration and commands, and whether it is data."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from backstory.model.redaction.secret_values import (
    LONGEST_JUDGED,
    NAME_END,
    SECRET_WORD,
    Kind,
    Need,
    Span,
    is_random,
    is_secret,
    name_ending_at,
    need_of,
    regex,
)

QUOTE = r"""\\*["'`]"""
CLOSE = r"""(?:\\*["'`]\]?|\*\*)?"""
BREAK = r"(?:\r?\n|(?:\\+r)?\\+n)"
# What tools put before a line: grep's file name, a line number, a diff sign, indentation.
INDENT = r"(?:(?:[\w./-]+[:-]| *)\d+(?:→|\t|\\+t|[:|-]))?[+-]?(?:[ \t]|\\+t)*"
GAP = rf"[ \t]*(?:{BREAK}{INDENT})?"
LITERAL = r"""(?:[bruf@]|br|rb)?\\{0,7}["'`]"""
_END_OF_LINE = r"""[ \t]*(?:$|[\r\n]|\\+[nr]|[ \t]#|\\*["'`])"""


def _quoted(data: bytes, start: int) -> tuple[int, int] | None:
    """The inside of the string literal that opens at `start`, which may itself be escaped."""
    found = regex(
        # Atomic groups: before Python 3.11.5, a possessive group with a lookahead matches wrongly.
        r"""(?:[bruf@]|br|rb)?(?:(\"\"\"|'''|["'`])((?>(?:(?!\1)[^\\\n]|\\.)*))\1"""
        r"""|(\\{1,7}["'])((?>(?:(?!\3)[^\\\n"]|(?!\3)\\++[^\n])*))\3)"""
    ).match(data, start, start + 16_384)
    if not found:
        return None
    inside = found.span(2 if found[1] else 4)
    # In `ask("Password: ") + f("x")` the quote closes a string, and code follows it.
    is_code = regex(r"[\s),;\]}]|[+%.]\s|\+[\w.]+\+|\.\w+\(").match(data, *inside)
    return (start, start) if is_code else inside


def _bare(data: bytes, start: int, stops: str, limit: int) -> int:
    """Where an unquoted value ends."""
    found = regex(rf"""(?:[^\s"'`\\{stops}]++|\\(?![nrt"'\\\s]))*""").match(data, start, limit)
    value = found[0] if found else b""
    return start + len(value if value.endswith(b"...") else value.rstrip(b",;)]}.:"))


@lru_cache(maxsize=1024)
def _is_code(value: bytes) -> bool:
    """Whether an unquoted value is an expression or a type."""
    expression = (
        r"[-&*!@:]*[A-Za-z_$][\w$]*(?:(?:\??\.|::|->)[A-Za-z_$][\w$]*)*(?:[(\[<{]|!\()"
        r"|[>/^|~]\W|[=:()\[{<]|[&*!][A-Za-z_.]+$|(?i:(?:u|i|f|u?int|float|bytes)\d+(?:array)?$)"
    )
    if regex(expression).match(value):
        # A generated password may contain a bracket, but not one that nothing would close.
        return not (is_random(value) and regex(r"[^.]*\w[#$%^@!]").match(value))
    reference = r"[&*!@]*[A-Za-z_$][\w$]*(?:(?:[?!]?\.|::|->)[A-Za-z_$][\w$]*)+[!?]?"
    return bool(regex(reference).fullmatch(value)) and not is_random(value)


def read_argument(data: bytes, start: int, need: Need, kind: Kind, stops: str = "") -> Span | None:
    """The secret at `start`, in a place where even an unquoted word is data."""
    inside = _quoted(data, start)
    if inside:
        return Span(*inside, kind) if is_secret(data[slice(*inside)], need) else None
    opening = regex(QUOTE).match(data, start, start + 8)
    if opening:  # The text was cut before the closing quote, or this one closes a string.
        start, need = opening.end(), max(need, Need.MIXED)
    value = data[start : _bare(data, start, stops, start + LONGEST_JUDGED)]
    if _is_code(value) or not is_secret(value, need):
        return None
    return Span(start, _bare(data, start, stops, len(data)), kind)


def read_assigned(data: bytes, name_end: int, separator: bytes, start: int) -> Span | None:
    """The secret in `name = value`, where an unquoted word may be data or a variable."""
    name = name_ending_at(data, name_end)
    judged = need_of(name)
    if not judged:
        return None
    need, kind = judged
    name_start = name_end - len(name)
    before = data[max(0, name_start - 2) : name_start]
    if before == b"${":  # A default value, as in `${DB_PASSWORD:-…}`.
        default = regex(r"-|(?![?+])").match(data, start)
        return read_argument(data, default.end(), need, kind, stops="}") if default else None
    if (before.endswith(b":") and separator == b":") or (name == b"PASS" and b":" in separator):
        return None  # Part of an ARN, or a test's verdict.
    annotated = regex(r"[\w&'.\[\]<>| ]{1,40} = ").match(data, start)
    if annotated and b":" in separator:
        start, separator = annotated.end(), b" = "
    if regex(LITERAL).match(data, start):
        return read_argument(data, start, need, kind)
    if separator == b"=":
        if before.endswith((b"?", b"&")):
            return read_argument(data, start, need, kind, stops="&#<>")
        if before.endswith(b";"):
            need = Need.ANY if kind is Kind.PASSWORD else need
            return read_argument(data, start, need, kind, stops=";")
        if name.isupper() or name.startswith(b"-"):
            need = Need.ANY if name.endswith(b"_TOKEN") else need
            return read_argument(data, start, need, kind)
    if b"]" in separator:
        return None
    end = _unquoted_setting(data, start, need, _Setting(before, name, separator))
    return Span(start, end, kind) if end else None


class _Setting(NamedTuple):
    before: bytes
    name: bytes
    separator: bytes


def _unquoted_setting(data: bytes, start: int, need: Need, setting: _Setting) -> int | None:
    """Where the secret at `start` ends, on a line that could be configuration or code."""
    following = data[start : start + LONGEST_JUDGED]
    next_pair = regex(r"[,;&](?:\s|[\w.-]+[=:])|</").search(following)
    end = _bare(data, start, "", start + (next_pair.start() if next_pair else len(following)))
    value = data[start:end]
    if _is_code(value) or not is_secret(value, need):
        return None
    if regex(r"[\w.]+(?:Key|Token|Secret|Password)[A-Za-z]*").fullmatch(value):
        return None
    if regex(r"[A-Za-z_]\w*").fullmatch(value) and not is_random(value):
        if not _is_word_data(setting, value, data[end : end + 16]):
            return None
    elif regex(r"-?[\d.]{1,5}").fullmatch(value) and not regex(_END_OF_LINE).match(data, end):
        return None
    return end if next_pair else _bare(data, start, "", len(data))


def _is_word_data(setting: _Setting, word: bytes, after: bytes) -> bool:
    """Tell `password: letmein` from `password: newPassword`."""
    before, name, separator = setting
    in_call = before.endswith(b"(") or after.startswith((b",", b")"))
    is_variable = regex(r"_|[a-z]+[A-Z]|[A-Z][a-z]+[A-Z]|[A-Z]+$|[a-z\d]+_").match(word)
    if regex(r"\d").search(word):
        is_numbered = regex(r"\D+\d").fullmatch(word) and regex(SECRET_WORD).search(word)
        return not is_numbered and not (is_variable and (in_call or b" =" in separator))
    if in_call or after.startswith(b";") or name.startswith((b"self.", b"this.")):
        return separator == b"=" and not in_call and not is_variable and b"." not in name
    if separator == b"=":
        return not (is_variable and regex(SECRET_WORD).search(word))
    if separator == b":" or not regex(_END_OF_LINE).match(after):
        return False
    if name.isupper() and b":" in separator:
        return True
    if b"=" in separator:
        return len(word) >= 6 and word.islower() and not is_variable
    return len(word) >= 4 and not is_variable and not word.istitle()


def read_wrapped(data: bytes, regexp: Any) -> Iterator[Span]:
    """Values that a formatter moved to the line after their name."""
    done = 0
    for match in regexp.finditer(data):
        start, end = match.span()
        name = regex(NAME_END + r"\b").match(data, start) if end >= done else None
        judged = need_of(name_ending_at(data, name.end())) if name else None
        if not name or not judged:
            continue
        line = data[max(0, start - 200) : start].rpartition(b"\n")[2]
        has_colon = b"=" not in data[name.end() : end]
        statement = r"\b(?:(?:el)?if|while|for|with|class|case|except) |->"
        if has_colon and regex(statement).search(line):
            continue  # The colon opens a block.
        continued = regex(r" ?(?:\(|\\(?=\r?\n))").match(data, end)
        for span in _next_lines(data, continued.end() if continued else end, *judged, has_colon):
            done = span.end
            yield span


def _next_lines(data: bytes, end: int, need: Need, kind: Kind, is_yaml: bool) -> Iterator[Span]:
    """More than one, because a diff shows the old value and the new, and literals are joined."""
    while margin := regex(BREAK + INDENT).match(data, end, end + 300):
        span = _alone_on_line(data, margin.end(), need, kind, is_yaml)
        if span:
            yield span
        rest = regex(rf"(.{{0,300}}?)(?={BREAK}(\+)?)").match(
            data, span.end if span else margin.end()
        )
        if not rest:
            return
        is_replaced = rest[2] and regex(BREAK + "-").match(data, end)
        if not is_replaced and (not span or regex("[,;]").search(rest[1])):
            return
        end = rest.end()


def _alone_on_line(data: bytes, start: int, need: Need, kind: Kind, is_yaml: bool) -> Span | None:
    """The secret at `start`, unless the line is the next key or statement after an empty value."""
    if regex(LITERAL).match(data, start):
        inside = _quoted(data, start)
        is_key = inside and regex(r"""\\*["'`] ?[:=]""").match(data, inside[1])
        is_docstring = is_yaml and data.startswith(b'"""', start)
        return None if is_key or is_docstring else read_argument(data, start, need, kind)
    if not regex(r"[\w+/~!@$%^&*.-]{6,4096}+=*" + _END_OF_LINE).match(data, start):
        return None
    return read_argument(data, start, max(need, Need.MIXED if is_yaml else Need.RANDOM), kind)
