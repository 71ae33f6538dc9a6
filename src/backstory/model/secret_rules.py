"""Where secrets are: the rule table, and the judgement of values that have no known shape.

RE2 does all searching. Python's `re` is cheaper per call, so it reads what lies beside a match,
always anchored and within a bounded window or a stretch that is read only once.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum, StrEnum, auto
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple


class Kind(StrEnum):
    ANTHROPIC_KEY = auto()
    OPENAI_KEY = auto()
    GITHUB_TOKEN = auto()
    GITLAB_TOKEN = auto()
    AWS_KEY = auto()
    GOOGLE_KEY = auto()
    SLACK_TOKEN = auto()
    STRIPE_KEY = auto()
    NPM_TOKEN = auto()
    PYPI_TOKEN = auto()
    HUGGINGFACE_TOKEN = auto()
    MUBIT_KEY = auto()
    SENDGRID_KEY = auto()
    API_KEY = auto()
    WEBHOOK = auto()
    PRIVATE_KEY = auto()
    JWT = auto()
    AUTHORIZATION = auto()
    COOKIE = auto()
    PASSWORD = auto()
    SECRET = auto()
    CUSTOM = auto()

    @property
    def is_generic(self) -> bool:
        return self in ("api_key", "authorization", "cookie", "password", "secret", "custom")


class Span(NamedTuple):
    start: int
    end: int
    kind: Kind


class Rule(NamedTuple):
    """`read` gets the text and the compiled `pattern`, if `trigger` occurs in the text.

    All triggers share one automaton. Keep long counted repeats out of them: those multiply
    its states.
    """

    trigger: str
    pattern: str
    read: Callable[[bytes, Any], Iterable[Span]]


@cache
def _re(pattern: str) -> re.Pattern[bytes]:
    """Compiled on first use, since a short run needs few of these."""
    return re.compile(pattern.encode())


# Judging a value


class Need(IntEnum):
    """How much a value must look like a secret. The vaguer its name, the more."""

    ANY = auto()
    MIXED = auto()
    RANDOM = auto()


_LONGEST_JUDGED = 128

_REFERENCE = (
    r"\$[{($]|\$(?:[a-z_]+\d?|[A-Z_][A-Z0-9_]*|\d|[A-Za-z]+|env:\w+)(?:$|[^\w$!@#%^&*])|\\+\$"
    r"|[%@#]?[{(\[<](?:.*[})\]>]\w?$|[A-Za-z _-]*$)|%(?:\w+%|[srdqv]\b)|__\w+__$|@\w+@$"
    r"|(?:env|vault|secrets?|file|ssm|arn):|[A-Z]+\d{0,2}(?:_[A-Z]+\d{0,2})+$"
)
_LOCATION = r"(?:~|\.{1,2})/|/(?:[a-z_.-]{3,}|Users)(?:/|$)|[A-Za-z]:\\|[a-z][\w+]*://"
# Punctuation, one repeated character, a colour, a repeat count in a grammar.
_FILLER = r"[^\w\x80-\xff]*$|(.)\1*$|#[0-9A-Fa-f]{6}$|\d\*[<a-z]+$"
_TEMPLATE = (
    r"(?:^|[-_])xxx(?:$|[-_])|xxxxx|\*\*\*|\.\.\.|…|•|\$\{|\{\{|\{\w*\}|<[\w -]+>"
    r"|change[-_ ]?(?:me|this|it)|placeholder|redacted|example|dummy|[-_]your[-_]|[-_]here$"
    r"|^(?:your|insert|replace|enter|paste)(?:[-_ ]|me|api|pass|token|secret|key)"
)
_VOCABULARY = """
    a an the my our some test testing fake mock sample new old current default real valid invalid
    db database user username aws client app api access auth bearer oauth refresh session
    id x password passwd pass passphrase pwd pw secret secrets token tokens key keys apikey
    credential credentials value name text data string str bytes int integer number bool boolean
    float any object optional required none null nil undefined unknown empty unset not set true
    false yes no on off ok todo tbd hidden masked omitted missing present enabled disabled inherit
    read write include omit same origin self this await async yield lambda function return
    foo bar baz abc xyz input prompt env varchar char basic plain encrypted hashed
"""
_ORDINARY = frozenset(_VOCABULARY.encode().split())
_SECRET_WORD = r"(?i)pass(?:w|phrase)|pwd|secret|token|key|cred|auth"


def _words(name: bytes) -> list[bytes]:
    return [word.lower() for word in _re(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+").findall(name)]


def _is_stand_in(value: bytes) -> bool:
    """Whether this is a template, a reference, a path or a mere description of a secret."""
    if _re(f"{_FILLER}|{_REFERENCE}|{_LOCATION}").match(value):
        return True
    if _re(_TEMPLATE).search(value.lower()):
        return True
    return bool(_re(r"[A-Za-z_ .:-]+").fullmatch(value)) and _ORDINARY.issuperset(_words(value))


def _is_random(value: bytes) -> bool:
    """Whether digits and cases alternate more often than they do in names and words."""
    if len(value) < 16 or b" " in value:
        return False
    changes = _re(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z][A-Z\d]|[A-Z].[A-Z\d])")
    return len(changes.findall(value)) >= max(3, min(len(value), 64) // 10)


def _is_mixed(value: bytes) -> bool:
    has_both = _re(r"[A-Za-z]").search(value) and _re(r"\d|\w[!@#$%^&*]").search(value)
    return (len(value) >= 6 and bool(has_both) and b" " not in value) or _is_random(value)


def _is_secret(value: bytes, need: Need) -> bool:
    """Judge a value that is known to be data, not code."""
    value = value[:_LONGEST_JUDGED]
    if len(value) < 3 or _is_stand_in(value):
        return False
    if need is Need.RANDOM:
        return _is_random(value)
    if need is Need.MIXED:
        return _is_mixed(value) or bool(_re(r"[A-Za-z]{24,}|\d{12,}").fullmatch(value))
    if b" " not in value:
        # A word in another script, or a capitalised one that ends a label, is a translation.
        return not _re(r"[\x80-\xff]+|[A-Z][a-z]+:").fullmatch(value)
    is_prose = _re(r"(?i)\b(?:the|to|is|of|for|or|be|in|not|must)\b|[.:?]\s*$").search(value)
    is_label = _re(r"[A-Z\x80-\xff]\D*").fullmatch(value) or _re(_SECRET_WORD).search(value)
    return not is_prose and not is_label


# Names

_PASSWORD = r"pass(?:word|wd|phrase|code)?|pwd?"
_QUALIFIER = r"(?:[_-]?(?:\d{1,2}|value|base|b64|base64|hex|prod|dev|test|live|staging|old|new))?"
_STRONG_KEY = (
    "api|access|secret|private|priv|auth|app|master|encryption|signing|license|account|admin"
    "|service|subscription|shared|consumer|client|hmac|jwt|aes|role"
)
_NAME_END = (
    rf"(?:(?i:pass(?:word|wd|phrase|code)|pwd|secret|token|credentials?|[_.-](?:pass|pw|pat|key)"
    rf"|(?:{_STRONG_KEY}) ?key|key-data|(?:\b|_)auth|\bpass)|[a-z](?:Key|Pass))(?i:{_QUALIFIER})"
)
_NOT_SECRET = (
    r"(?:^|_)(?:is|has|use|no|show|ask|need|needs|require|requires|num|max|min|forgot)_|"
    r"(?:^|_)(?:page|next|continuation|pagination|sync|cursor|cancel|cancellation|idempotency"
    r"|public|pub|publishable|cache|primary|foreign|sort|partition|object|row|dedupe?|lock|gpg"
    r"|storage|host|site|project|issue|s_3|bos|eos|pad|unk|mask|sep|cls|start|end)_(?:token|key)$"
    r"|public_key_token$"
)


@lru_cache(maxsize=4096)
def _need_of(name: bytes) -> tuple[Need, Kind] | None:
    """What a value under this name must look like; None if the name suggests no secret."""
    words = b"_".join(_words(name.rpartition(b".")[2] if name.count(b".") > 1 else name))
    words = _re(_QUALIFIER + "$").sub(b"", words, 1)
    if _re(_NOT_SECRET).search(words):
        return None
    if words in (b"pass", b"pwd", b"oldpwd"):  # Also a test's verdict, and a directory.
        return Need.MIXED, Kind.PASSWORD
    if _re(rf"(?:pass(?:word|wd|phrase)|(?:^|_)(?:{_PASSWORD})|(?:db|ssh)pass)$").search(words):
        is_count = _re(r"(?:first|second|last|single|multi|one|two|render|all)_pass$").search(words)
        return None if is_count else (Need.ANY, Kind.PASSWORD)
    if _re(r"secret$|(?:api|secret|secret_access)_?key$|(?:api|auth|access)_?token$").search(words):
        return Need.ANY, Kind.SECRET
    if _re(rf"token$|credentials?$|(?:{_STRONG_KEY})_?key(?:_data)?$").search(words):
        return Need.MIXED, Kind.SECRET
    if _re(r"(?:^|_)auth$|_(?:key|pat)$").search(words):
        return Need.RANDOM, Kind.SECRET
    return None


def _name_ending_at(data: bytes, end: int) -> bytes:
    backwards = data[max(0, end - 80) : end][::-1]
    found = _re(r"(?:(?i:yek) (?=\w))?(?:(?![nrt]\\)[\w.-])*").match(backwards)
    return found[0][::-1] if found else b""


# Reading a value

_QUOTE = r"""\\*["'`]"""
_CLOSE = r"""(?:\\*["'`]\]?|\*\*)?"""
_END_OF_LINE = r"""[ \t]*(?:$|[\r\n]|\\+[nr]|[ \t]#|\\*["'`])"""


def _quoted(data: bytes, start: int) -> tuple[int, int] | None:
    """The inside of the string literal that opens at `start`, which may itself be escaped."""
    found = _re(
        r"""(?:[bruf@]|br|rb)?(?:(\"\"\"|'''|["'`])((?:(?!\1)[^\\\n]|\\.)*+)\1"""
        r"""|(\\{1,7}["'])((?:(?!\3)[^\\\n"]|(?!\3)\\++[^\n])*+)\3)"""
    ).match(data, start, start + 16_384)
    if not found:
        return None
    inside = found.span(2 if found[1] else 4)
    # In `ask("Password: ") + f("x")` the quote closes a string, and code follows it.
    is_code = _re(r"[\s),;\]}]|[+%.]\s|\+[\w.]+\+|\.\w+\(").match(data, *inside)
    return (start, start) if is_code else inside


def _bare(data: bytes, start: int, stops: str, limit: int) -> int:
    """Where an unquoted value ends."""
    found = _re(rf"""(?:[^\s"'`\\{stops}]|\\(?![nrt"'\\\s]))*+""").match(data, start, limit)
    value = found[0] if found else b""
    return start + len(value if value.endswith(b"...") else value.rstrip(b",;)]}.:"))


def _is_code(value: bytes) -> bool:
    """Whether an unquoted value is an expression or a type."""
    expression = (
        r"[-&*!@:]*[A-Za-z_$][\w$]*(?:(?:\??\.|::|->)[A-Za-z_$][\w$]*)*(?:[(\[<{]|!\()"
        r"|[>/^|~]\W|[=:()\[{<]|[&*!][A-Za-z_.]+$|(?i:(?:u|i|f|u?int|float|bytes)\d+(?:array)?$)"
    )
    if _re(expression).match(value):
        # A generated password may contain a bracket, but not one that nothing would close.
        return not (_is_random(value) and _re(r"[^.]*\w[#$%^@!]").match(value))
    reference = r"[&*!@]*[A-Za-z_$][\w$]*(?:(?:[?!]?\.|::|->)[A-Za-z_$][\w$]*)+[!?]?"
    return bool(_re(reference).fullmatch(value)) and not _is_random(value)


def _argument(data: bytes, start: int, need: Need, kind: Kind, stops: str = "") -> Span | None:
    """The secret at `start`, in a place where even an unquoted word is data."""
    inside = _quoted(data, start)
    if inside:
        return Span(*inside, kind) if _is_secret(data[slice(*inside)], need) else None
    opening = _re(_QUOTE).match(data, start, start + 8)
    if opening:  # The text was cut before the closing quote, or this one closes a string.
        start, need = opening.end(), max(need, Need.MIXED)
    value = data[start : _bare(data, start, stops, start + _LONGEST_JUDGED)]
    if _is_code(value) or not _is_secret(value, need):
        return None
    return Span(start, _bare(data, start, stops, len(data)), kind)


def _assigned(data: bytes, name_end: int, separator: bytes, start: int) -> Span | None:
    """The secret in `name = value`, where an unquoted word may be data or a variable."""
    name = _name_ending_at(data, name_end)
    judged = _need_of(name)
    if not judged:
        return None
    need, kind = judged
    name_start = name_end - len(name)
    before = data[max(0, name_start - 2) : name_start]
    if before == b"${":  # A default value, as in `${DB_PASSWORD:-…}`.
        default = _re(r"-|(?![?+])").match(data, start)
        return _argument(data, default.end(), need, kind, stops="}") if default else None
    if (before.endswith(b":") and separator == b":") or (name == b"PASS" and b":" in separator):
        return None  # Part of an ARN, or a test's verdict.
    annotated = _re(r"[\w&'.\[\]<>| ]{1,40} = ").match(data, start)
    if annotated and b":" in separator:
        start, separator = annotated.end(), b" = "
    if _re(r"""(?:[bruf@]|br|rb)?\\{0,7}["'`]""").match(data, start):
        return _argument(data, start, need, kind)
    if separator == b"=":
        if before.endswith((b"?", b"&")):
            return _argument(data, start, need, kind, stops="&#<>")
        if before.endswith(b";"):
            need = Need.ANY if kind is Kind.PASSWORD else need
            return _argument(data, start, need, kind, stops=";")
        if name.isupper() or name.startswith(b"-"):
            need = Need.ANY if name.endswith(b"_TOKEN") else need
            return _argument(data, start, need, kind)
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
    following = data[start : start + _LONGEST_JUDGED]
    next_pair = _re(r"[,;&](?:\s|[\w.-]+[=:])|</").search(following)
    end = _bare(data, start, "", start + (next_pair.start() if next_pair else len(following)))
    value = data[start:end]
    if _is_code(value) or not _is_secret(value, need):
        return None
    if _re(r"[\w.]+(?:Key|Token|Secret|Password)[A-Za-z]*").fullmatch(value):
        return None
    if _re(r"[A-Za-z_]\w*").fullmatch(value) and not _is_random(value):
        if not _is_word_data(setting, value, data[end : end + 16]):
            return None
    elif _re(r"-?[\d.]{1,5}").fullmatch(value) and not _re(_END_OF_LINE).match(data, end):
        return None
    return end if next_pair else _bare(data, start, "", len(data))


def _is_word_data(setting: _Setting, word: bytes, after: bytes) -> bool:
    """Tell `password: letmein` from `password: newPassword`."""
    before, name, separator = setting
    in_call = before.endswith(b"(") or after.startswith((b",", b")"))
    is_variable = _re(r"_|[a-z]+[A-Z]|[A-Z][a-z]+[A-Z]|[A-Z]+$|[a-z\d]+_").match(word)
    if _re(r"\d").search(word):
        is_numbered = _re(r"\D+\d").fullmatch(word) and _re(_SECRET_WORD).search(word)
        return not is_numbered and not (is_variable and (in_call or b" =" in separator))
    if in_call or after.startswith(b";") or name.startswith((b"self.", b"this.")):
        return separator == b"=" and not in_call and not is_variable and b"." not in name
    if separator == b"=":
        return not (is_variable and _re(_SECRET_WORD).search(word))
    if separator == b":" or not _re(_END_OF_LINE).match(after):
        return False
    if name.isupper() and b":" in separator:
        return True
    if b"=" in separator:
        return len(word) >= 6 and word.islower() and not is_variable
    return len(word) >= 4 and not is_variable and not word.istitle()


# Readers


def _each(
    read: Callable[[bytes, int, int], Span | None], data: bytes, regexp: Any
) -> Iterator[Span]:
    """Ask `read` about each match, skipping those inside a secret so that none is read twice."""
    done = 0
    for match in regexp.finditer(data):
        start, end = match.span()
        if end >= done and (span := read(data, start, end)):
            done = span.end
            yield span


def _near(trigger: str, read: Callable[[bytes, int, int], Span | None], pattern: str = "") -> Rule:
    return Rule(trigger, pattern or trigger, partial(_each, read))


def _after(trigger: str, rest: str, need: Need, kind: Kind, stops: str = "") -> Rule:
    """A rule for the argument that follows `trigger` and `rest`."""
    return _near(
        trigger, lambda data, _, end: _argument(data, end, need, kind, stops), trigger + rest
    )


def _assignment(data: bytes, start: int, end: int) -> Span | None:
    name = _re(_NAME_END + r"\b").match(data, start)
    return _assigned(data, name.end(), data[name.end() : end], end) if name else None


def _named(floor: Need, stops: str = "") -> Callable[[bytes, int, int], Span | None]:
    """A reader for forms other than assignment, where the match starts with the name's end."""

    def read(data: bytes, start: int, end: int) -> Span | None:
        name = _re(_NAME_END + r"\b").search(data, start, end)
        judged = _need_of(_name_ending_at(data, name.end())) if name else None
        return _argument(data, end, max(judged[0], floor), judged[1], stops) if judged else None

    return read


def _flag(data: bytes, start: int, end: int) -> Span | None:
    # Help texts show `--password PASSWORD`, and prose says "pass --password followed by".
    if _re(r"-|[A-Z_]+\b|(?:flag|option|argument|and|or|is|to|for|with|if)s?\b").match(data, end):
        return None
    is_dash = data[max(0, start - 1) : start].isalpha()
    return None if is_dash else _named(Need.ANY)(data, start, end)


def _sentence(data: bytes, start: int, end: int) -> Span | None:
    """As in "the password is …". Prose about tokens and keys is full of terms with digits."""
    is_password = b"pass" in data[start:end].lower()
    return _named(Need.MIXED if is_password else Need.RANDOM)(data, start, end)


def _sql_password(data: bytes, _: int, end: int) -> Span | None:
    return _argument(data, end - len("'"), Need.ANY, Kind.PASSWORD)


def _go_data_source(data: bytes, start: int, _: int) -> Span | None:
    found = _re(r"\w:([^\s:]+)$").search(data, max(0, start - _LONGEST_JUDGED), start)
    return Span(*found.span(1), Kind.PASSWORD) if found and _is_secret(found[1], Need.ANY) else None


def _second_argument(data: bytes, start: int, end: int) -> Span | None:
    """`getenv("DB_PASSWORD", "…")`. Lists of field names look the same, so ask for more."""
    is_variable = data[start:end].isupper()
    return _named(Need.MIXED if is_variable else Need.RANDOM)(data, start, end - 1)


def _element(data: bytes, start: int, end: int) -> Span | None:
    # Without a closing tag this is a placeholder, as in `user:<password>@host`.
    is_closed = _re(r"[^<\s]{1,4096}+</").match(data, end)
    return _named(Need.ANY, "<")(data, start, end) if is_closed else None


def _url_credentials(data: bytes, start: int, end: int) -> Span | None:
    first = start + len("://")
    user, colon, password = data[first : end - 1].partition(b":")
    # A port before a query or a second host, or GitHub's filler beside a token given as the user.
    is_other = _re(r"\d+[?#,]|x-oauth-basic$").match(password)
    # In this position even two letters are a password.
    if not is_other and (
        _is_secret(password, Need.ANY) or (len(password) == 2 and password.isalnum())
    ):
        return Span(first + len(user + colon), end - 1, Kind.PASSWORD)
    return Span(first, first + len(user), Kind.SECRET) if _is_secret(user, Need.RANDOM) else None


_SCHEME = r"(?i:(?:bearer|basic|token|bot|api-?key|key|negotiate|ntlm|oauth|ssws) +)"


def _authorization(data: bytes, start: int, end: int) -> Span | None:
    scheme = _re(_SCHEME).match(data, end)
    if not scheme:
        is_header = not data[max(0, start - 1) : start].isalpha()
        if not is_header or data.startswith(b"AWS4-", end):
            return None
        return _argument(data, end, Need.MIXED, Kind.AUTHORIZATION)
    is_word = _re(r"[A-Z]?[a-z]+ \w").match(data, scheme.end(), scheme.end() + 24)
    return None if is_word else _argument(data, scheme.end(), Need.ANY, Kind.AUTHORIZATION)


def _cookie_values(data: bytes, start: int) -> tuple[list[Span], int]:
    """The secret values in a list of cookies, and where the list ends."""
    pair = _re(r"""([\w.$%-]{1,128})=(?:\\?"(?=[\w+/%-]))?([^\s;"'`\\]*+)(?:\\?"(?=;))?(; *)?""")
    spans = []
    while found := pair.match(data, start):
        is_attribute = _re(r"(?i)\$?(?:path|domain|expires|max-age|samesite)").fullmatch(found[1])
        is_session = _re(r"(?i)sess|sid|auth|token").search(found[1])
        if not is_attribute and _is_secret(found[2], Need.ANY if is_session else Need.MIXED):
            spans.append(Span(*found.span(2), Kind.COOKIE))
        start = found.end()
        if not found[3]:
            break
    return spans, start


def _cookies(data: bytes, regexp: Any) -> Iterator[Span]:
    done = 0
    for match in regexp.finditer(data):
        if match.end() >= done:
            spans, done = _cookie_values(data, match.end())
            yield from spans


def under_key(key: str, text: str) -> list[Span]:
    """The secrets in a JSON string that only its key gives away, as offsets into UTF-8."""
    name = key[-80:].encode()
    judged = _need_of(name)
    if judged:
        data = text.encode()
        return [Span(0, len(data), judged[1])] if _is_secret(data.strip(), judged[0]) else []
    if name.lower().endswith(b"authorization"):
        span = _authorization(text.encode(), 0, 0)
        return [span] if span else []
    if name.lower().endswith(b"cookie"):
        return _cookie_values(text.encode(), 0)[0]
    return []


# Private keys

_FENCE = r"(?:BEGIN|END) [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)? ?-{3,5}"
_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
_LONGEST_KEY = 65_536
# What can precede a line of a key: grep's file name, line numbers, diff signs, quotes.
_MARGIN = r"""(?:\S*[:-])?[^A-Za-z]*(?:b["'])?"""
# A real line end, an escaped one, or the space left where a shell joined the lines.
_KEY_BREAK = (
    r"\n|\\{1,8}n|&#(?:10|xA);|<br ?/?>| (?<=[A-Za-z0-9+/=]{40} )"
    r"| (?=-----)(?:(?<== )|(?<=[A-Za-z0-9+/]{8} ))"
)


def _private_keys(data: bytes, regexp: Any) -> Iterator[Span]:
    """Walk inwards from each fence, since output may have been cut at either end."""
    start, is_open = 0, False
    for fence in regexp.finditer(data):
        closes = data.startswith(b"END", fence.start())
        if is_open:
            lines = _key_lines(data, start, min(fence.start(), start + _LONGEST_KEY))
            yield from _key_body(data, lines, fenced=closes)
        if closes:
            lines = _key_lines(data, max(start, fence.start() - _LONGEST_KEY), fence.start())
            yield from _key_body(data, lines[::-1], fenced=False, backwards=True)
        start, is_open = fence.end(), not closes
    if is_open:
        lines = _key_lines(data, start, min(len(data), start + _LONGEST_KEY))
        yield from _key_body(data, lines, fenced=False)


def _key_lines(data: bytes, start: int, end: int) -> list[tuple[int, int]]:
    lines = []
    for separator in _re(_KEY_BREAK).finditer(data, start, end):
        lines.append((start, separator.start()))
        start = separator.end()
    return [*lines, (start, end)]


def _key_body(
    data: bytes, lines: list[tuple[int, int]], fenced: bool, backwards: bool = False
) -> list[Span]:
    """The base64 on consecutive lines, without the line numbers, diff signs and quotes around it.

    A short run could be a word of code, so it counts only beside a long one or between fences.
    """
    body: list[Span] = []
    short: list[Span] = []
    strays = 0
    margin = None
    for start, end in lines:
        line = data[start:end].rstrip(b"\r\\").removesuffix(b"\\r")
        is_fence = line.endswith(b"---")
        line = _re(r"""["'`] ?\+$""").sub(b"", line).rstrip(b" \t\\\"'`,;)]}|.-")
        prefix = line.rstrip(_BASE64)
        run = line[len(prefix) :].lstrip(b"+")
        span = Span(start + len(line) - len(run), start + len(line), Kind.PRIVATE_KEY)
        # A logger's margin repeats on every line, apart from its numbers.
        words = prefix.translate(None, b"0123456789")
        is_plain = words == margin or (len(prefix) < 300 and _re(_MARGIN).fullmatch(prefix))
        is_word = _re(r"[A-Z]?[a-z]+|[A-Z]+").fullmatch(run)
        if _re(r"(?:Proc-Type|DEK-Info|Version|Comment): ").search(line):
            continue
        if (is_plain and len(run) >= 40) or (_is_random(run[:80]) and (is_plain or len(run) >= 60)):
            body += [*(short if backwards else ()), span]
            short, margin = [], words
        elif (is_fence and b"=" not in run) or (is_plain and (not run or run.isdigit())):
            continue
        elif is_plain and margin is not None and not backwards:
            (short if is_word else body).append(span)
            # PGP's checksum follows the short last line.
            margin = margin if b"=" in run else None
        elif (is_plain or (backwards and not body and run)) and not is_word and len(short) < 2:
            short.append(span)
        else:
            # A line may say that others were left out. Before any key, it is just code.
            strays += 1
            if not body or strays > 2:
                return body
            short, margin = [], None
    return body + short if fenced else body


# Keys with a known shape

_ALNUM = "[A-Za-z0-9]"
_URL_SAFE = "[A-Za-z0-9_-]"
_HEX = "[0-9a-f]"
# A key can follow `\n` in JSON, `%3D` in a URL or a terminal's colour code.
_BOUNDARY = r"(?:^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-F]{2}|\[[0-9;]*m)"


def _shaped(kind: Kind, data: bytes, regexp: Any) -> Iterator[Span]:
    for match in regexp.finditer(data):
        start, end = match.span(1)
        key = data[start : min(end, start + _LONGEST_JUDGED)]
        is_template = _re(r"(?i)x{8}|example|your[-_]|[-_]here$|placeholder").search(key)
        is_name = _re(r"[a-z]{1,12}\d{0,2}(?:[-_](?:[a-z]{1,12}\d{0,2}|\d{1,4})){2,}").fullmatch(
            key
        )
        if not is_template and not is_name:
            yield Span(start, end, kind)


def _key(kind: Kind, prefix: str, rest: str) -> Rule:
    return Rule(prefix, f"{_BOUNDARY}((?:{prefix}){rest})", partial(_shaped, kind))


def _webhook(address: str, rest: str) -> Rule:
    return Rule(address, f"{address}({rest})", partial(_shaped, Kind.WEBHOOK))


_KEYS = (
    _key(Kind.ANTHROPIC_KEY, "sk-ant-", _URL_SAFE + "{16,}"),
    _key(Kind.OPENAI_KEY, "sk-(?:proj|svcacct|admin)-", _URL_SAFE + "{16,}"),
    _key(Kind.API_KEY, "sk-", _URL_SAFE + "{20,}"),
    _key(Kind.GITHUB_TOKEN, "gh[pousr]_", _ALNUM + "{20,}"),
    _key(Kind.GITHUB_TOKEN, "github_pat_", r"\w{22,}"),
    _key(
        Kind.GITLAB_TOKEN,
        "gl(?:pat|dt|rt|ptt|cbt|ft|oas|soat|imt|agent)-",
        _URL_SAFE + r"{16,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9})?",
    ),
    _key(Kind.AWS_KEY, "A(?:KIA|SIA|BIA|CCA)", r"[A-Z0-9]{16}\b"),
    _key(Kind.AWS_KEY, "ABSK|[IF][Qw]oJb3JpZ2lu|FwoGZXIvYXdz", "[A-Za-z0-9+/]{80,}=*"),
    _key(Kind.GOOGLE_KEY, "AIza", _URL_SAFE + "{30,}"),
    _key(Kind.GOOGLE_KEY, r"GOCSPX-|ya29\.(?:c\.)?|1//0", _URL_SAFE + "{24,}"),
    _key(Kind.SLACK_TOKEN, r"(?:xoxe\.)?xox[abcdeoprs]-|xapp-", "[A-Za-z0-9%-]{10,}"),
    _key(Kind.STRIPE_KEY, "[sr]k_(?:live|test|prod)_", _ALNUM + "{10,}"),
    _key(Kind.STRIPE_KEY, "whsec_", "[A-Za-z0-9+/]{20,}=*"),
    _key(Kind.NPM_TOKEN, "npm_", _ALNUM + "{30,}"),
    _key(Kind.PYPI_TOKEN, "pypi-Ag", _URL_SAFE + "{30,}"),
    _key(Kind.HUGGINGFACE_TOKEN, "hf_|api_org_", _ALNUM + "{30,}"),
    _key(Kind.MUBIT_KEY, "mbt_", _URL_SAFE + "{12,}"),
    _key(Kind.SENDGRID_KEY, rf"SG\.{_URL_SAFE}{{16}}", rf"{_URL_SAFE}*\.{_URL_SAFE}{{16,}}"),
    _key(Kind.JWT, "eyJ", rf"{_URL_SAFE}{{8,}}\.{_URL_SAFE}*(?:\.{_URL_SAFE}{{8,}}){{1,3}}"),
    _key(Kind.JWT, "eyJ", rf"{_URL_SAFE}{{8,}}\.eyJ{_URL_SAFE}{{8,}}"),
    _key(
        Kind.API_KEY,
        "gsk_|xai-|pplx-|r8_|do[opr]_v1_|shp(?:at|ss|ca|pa)_|lin_api_|ntn_|sbp_|rubygems_|pul-"
        r"|napi_|nfp_|sntryu_|AGE-SECRET-KEY-1|dp\.(?:pt|sa|ct)\.",
        _ALNUM + "{30,}",
    ),
    _key(
        Kind.API_KEY,
        r"hv[sbr]\.|dckr_pat_|tskey-|pscale_(?:tkn|pw|oauth)_|sb_secret_|gl(?:sa|c)_|PMAK-|NRAK-"
        r"|sq0(?:atp|csp)-|figd_|nvapi-|lsv2_(?:pt|sk)_|pcsk_|tvly-|xkeysib-|HRKU-|ATATT3|CCIPAT_"
        r"|sntrys_|fm2_|ops_eyJ",
        "[A-Za-z0-9_=+/-]{20,}",
    ),
    _key(Kind.API_KEY, "(?:dapi|key-|SK)" + _HEX + "{4}", _HEX + r"{28}\b"),
    Rule(r"\d:AA", rf"(\d{{8,10}}:AA{_URL_SAFE}{{32,}})", partial(_shaped, Kind.API_KEY)),
    _webhook(r"hooks\.slack\.com/(?:services|workflows|triggers)/", r"\w+/\w+/[\w/]{12,}"),
    _webhook(r"discord(?:app)?\.com/api/webhooks/", rf"\d+/{_URL_SAFE}{{20,}}"),
    _webhook(r"webhook\.office\.com/webhookb2/", r"[\w@/-]{40,}"),
)


def _aws_secret_beside_id(data: bytes, _: int, end: int) -> Span | None:
    """The console's CSV file and pasted pairs give the secret key no name."""
    secret = r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{40}(?![A-Za-z0-9+/=])"
    found = _re(secret).search(data, end, end + 120)
    if found and found.end() < end + 120 and not _re(_HEX + "+").fullmatch(found[0]):
        return Span(*found.span(), Kind.AWS_KEY) if _is_secret(found[0], Need.RANDOM) else None
    return None


_SEPARATOR = r"[ \t]*(?::=|=>|[?:]?=|:(?:\*\*)?|string =)[ \t]*"
_NEXT_LINE = r"(?:\r?\n|\\n)[ \t+-]*"
_OPTIONS = r"(?:[^\n|;&]|\\\r?\n)*?"
_OPEN = f"(?:{_QUOTE})?"
_SENTENCE = _NAME_END + " (?:is|was|to):? "
_COOKIE = f"(?:(?i:cookie){_CLOSE}{_SEPARATOR}|--cookie ){_OPEN}"

RULES = (
    *_KEYS,
    _near("A[KS]IA", _aws_secret_beside_id, r"A[KS]IA[A-Z0-9]{16}\b"),
    Rule("PRIVATE KEY", _FENCE, _private_keys),
    _near(
        r"://[^\s/@]+@",
        _url_credentials,
        r"""://[^\s/:@"'`<>\\]*(?::[^\s/"'`\\]*)?@""",
    ),
    _near(_NAME_END + _CLOSE + _SEPARATOR, _assignment),
    _near(_NAME_END + r">", _element),
    _near(_NAME_END + r"""["'], ?["']""", _second_argument),
    _near(_NAME_END + rf": [|>][-+]?{_NEXT_LINE}", _named(Need.MIXED)),
    _near(
        _NAME_END + rf"""{_OPEN},?(?: |{_NEXT_LINE}){_OPEN}(?i:value){_OPEN} ?[:=] ?""",
        _named(Need.ANY),
    ),
    _near(_SENTENCE + r"\S*[\d!@#$%]", _sentence, _SENTENCE),
    _near(r"@(?:tcp|unix)\(", _go_data_source),
    _near(r"(?:--[a-z-]*(?:password|passwd|pass|passphrase|secret|token|-key|apikey)) +", _flag),
    _near(
        r"(?:ENV|setx?|setenv|config set|configure set) [\w./:-]*" + _NAME_END + " +",
        _named(Need.MIXED),
    ),
    _near(rf"(?i:authorization){_CLOSE}(?:{_SEPARATOR}|, ?){_OPEN}", _authorization),
    _after(r"[Bb]earer ", "", Need.RANDOM, Kind.AUTHORIZATION),
    Rule(_COOKIE + r"[\w.$%-]+=", _COOKIE, _cookies),
    _after(r"[?&](?:key|sig|(?i:[a-z-]*signature)|code|jwt)=", "", Need.RANDOM, Kind.SECRET, "&#<"),
    _after(
        r"curl ",
        rf"""(?:{_OPTIONS}\s)?(?:-[a-zA-Z]*u ?|--(?:proxy-)?user[ =]){_OPEN}[^\s:"']*:""",
        Need.ANY,
        Kind.PASSWORD,
    ),
    _after(
        r"(?:mysql|mysqldump|mysqladmin|mariadb) ", rf"(?:{_OPTIONS} )?-p", Need.ANY, Kind.PASSWORD
    ),
    _after(
        r"(?:sshpass|docker login|podman login) ", rf"(?:{_OPTIONS} )?-p ", Need.ANY, Kind.PASSWORD
    ),
    _after(r"redis-cli ", rf"(?:{_OPTIONS} )?-a ", Need.ANY, Kind.PASSWORD),
    _after(r"machine \S+\s+login \S+\s+password ", "", Need.ANY, Kind.PASSWORD),
    _near(r"(?:(?i:identified by|with password|encrypted password)| PASSWORD) '", _sql_password),
)
