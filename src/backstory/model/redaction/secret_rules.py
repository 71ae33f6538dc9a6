"""Where secrets are: the rule table, and a reader for each place that gives one away.

RE2 does all searching. Python's `re` is cheaper per call, so it reads what lies beside a match,
always anchored and within a bounded window or a stretch that is read only once.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from backstory.model.redaction.secret_keys import FENCE, KEYS, aws_secret_beside_id, private_keys
from backstory.model.redaction.secret_syntax import (
    BREAK,
    CLOSE,
    GAP,
    INDENT,
    LITERAL,
    QUOTE,
    read_argument,
    read_assigned,
    read_wrapped,
)
from backstory.model.redaction.secret_values import (
    LONGEST_JUDGED,
    NAME_END,
    Kind,
    Need,
    Rule,
    Span,
    is_secret,
    name_ending_at,
    need_of,
    regex,
)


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
        trigger, lambda data, _, end: read_argument(data, end, need, kind, stops), trigger + rest
    )


def _assignment(data: bytes, start: int, end: int) -> Span | None:
    name = regex(NAME_END + r"\b").match(data, start)
    return read_assigned(data, name.end(), data[name.end() : end], end) if name else None


def _named(floor: Need, stops: str = "") -> Callable[[bytes, int, int], Span | None]:
    """A reader for forms other than assignment, where the match starts with the name's end."""

    def read(data: bytes, start: int, end: int) -> Span | None:
        name = regex(NAME_END + r"\b").search(data, start, end)
        judged = need_of(name_ending_at(data, name.end())) if name else None
        return read_argument(data, end, max(judged[0], floor), judged[1], stops) if judged else None

    return read


def _flag(data: bytes, start: int, end: int) -> Span | None:
    # Help texts show `--password PASSWORD`, and prose says "pass --password followed by".
    if regex(r"-|[A-Z_]+\b|(?:flag|option|argument|and|or|is|to|for|with|if)s?\b").match(data, end):
        return None
    is_dash = data[max(0, start - 1) : start].isalpha()
    return None if is_dash else _named(Need.ANY)(data, start, end)


def _sentence(data: bytes, start: int, end: int) -> Span | None:
    """As in "the password is …". Prose about tokens and keys is full of terms with digits."""
    is_password = b"pass" in data[start:end].lower()
    return _named(Need.MIXED if is_password else Need.RANDOM)(data, start, end)


def _block(data: bytes, regexp: Any) -> Iterator[Span]:
    """A YAML block, whose secret may be folded over several lines."""
    more = regex(rf"\r?\n{INDENT}(?<=[ \t])([\w+/=][\w+/=-]*+)(?=\r?\n|$)")
    for span in _each(_named(Need.MIXED), data, regexp):
        yield span
        end = span.end
        while line := more.match(data, end):
            end = line.end()
            yield Span(*line.span(1), span.kind)


def _piped(data: bytes, start: int, _: int) -> Span | None:
    command = regex(_ECHO).match(data, start)
    span = read_argument(data, command.end(), Need.ANY, Kind.SECRET, "|") if command else None
    return span if span and regex(rf"{_OPEN} *\|").match(data, span.end) else None


def _sql_password(data: bytes, _: int, end: int) -> Span | None:
    return read_argument(data, end - len("'"), Need.ANY, Kind.PASSWORD)


def _go_data_source(data: bytes, start: int, _: int) -> Span | None:
    found = regex(r"\w:([^\s:]+)$").search(data, max(0, start - LONGEST_JUDGED), start)
    return Span(*found.span(1), Kind.PASSWORD) if found and is_secret(found[1], Need.ANY) else None


def _second_argument(data: bytes, start: int, end: int) -> Span | None:
    """`setenv("TOKEN", "…")`. Lists of field names look the same, so they need more."""
    found = regex(NAME_END + r"\b").match(data, start)
    name = name_ending_at(data, found.end()) if found else b""
    judged = need_of(name)
    if not found or not judged or not regex(LITERAL + "(?!-)").match(data, end):
        return None
    need, kind = judged
    name_start = found.end() - len(name)
    before = data[max(0, name_start - 100) : name_start]
    call = regex(rf"\b(\w+)!?\({GAP}{LITERAL}$").search(before)
    if call and regex(r"(?i)^(?:set|put|define)|env|header").search(call[1]):
        need = Need.ANY if name.endswith(b"TOKEN") else need
    elif not call and b"\n" in data[start:end]:
        return None
    elif call or name.isupper() or name.lower().startswith((b"x-", b"--")):
        need = max(need, Need.MIXED)
    else:
        need = Need.RANDOM
    return read_argument(data, end, need, kind)


def _value_before_name(data: bytes, start: int, end: int) -> Span | None:
    """`{"value": "…", "name": "API_KEY"}`."""
    judged = need_of(name_ending_at(data, end))
    field = regex(_VALUE_FIELD).match(data, start)
    return read_argument(data, field.end(), *judged) if judged and field else None


def _password_after_user(data: bytes, start: int, end: int) -> Span | None:
    """`auth=("admin", "…")`."""
    if not regex(LITERAL).match(data, end):
        return None
    need = Need.MIXED if data[start : start + 5].lower() == b"login" else Need.ANY
    return read_argument(data, end, need, Kind.PASSWORD)


def _element(data: bytes, start: int, end: int) -> Span | None:
    # Without a closing tag this is a placeholder, as in `user:<password>@host`.
    is_closed = regex(r"[^<\s]{1,4096}+</").match(data, end)
    return _named(Need.ANY, "<")(data, start, end) if is_closed else None


def _url_credentials(data: bytes, start: int, end: int) -> Span | None:
    first = start + len("://")
    user, colon, password = data[first : end - 1].partition(b":")
    # A port before a query or a second host, or GitHub's filler beside a token given as the user.
    is_other = regex(r"\d+[?#,]|x-oauth-basic$").match(password)
    # In this position even two letters are a password.
    if not is_other and (
        is_secret(password, Need.ANY) or (len(password) == 2 and password.isalnum())
    ):
        return Span(first + len(user + colon), end - 1, Kind.PASSWORD)
    return Span(first, first + len(user), Kind.SECRET) if is_secret(user, Need.RANDOM) else None


def _url_password_with_slash(data: bytes, start: int, end: int) -> Span | None:
    """Tell `user:pass/word@host` from `host:port/path@version`."""
    user, _, password = data[start + len("://") : end - 1].partition(b":")
    head = password.partition(b"/")[0]
    is_web = regex(r"(?:https?|wss?|file)$").search(data, max(0, start - 5), start)
    if (is_web or b"." in user or user == b"localhost") and regex(r"\d{0,5}$|\d+[?#,]").match(head):
        return None
    is_port = regex(r"(?i)[$%{<*]\W*\w*\W*$|\w*port$").match(head)
    if is_port or not is_secret(password, Need.ANY):
        return None
    return Span(end - 1 - len(password), end - 1, Kind.PASSWORD)


_SCHEME = r"(?i:(?:bearer|basic|token|bot|api-?key|key|negotiate|ntlm|oauth|ssws) +)"


def _authorization(data: bytes, start: int, end: int) -> Span | None:
    scheme = regex(_SCHEME).match(data, end)
    if not scheme:
        is_header = not data[max(0, start - 1) : start].isalpha()
        if not is_header or data.startswith(b"AWS4-", end):
            return None
        return read_argument(data, end, Need.MIXED, Kind.AUTHORIZATION)
    is_word = regex(r"[A-Z]?[a-z]+ \w").match(data, scheme.end(), scheme.end() + 24)
    return None if is_word else read_argument(data, scheme.end(), Need.ANY, Kind.AUTHORIZATION)


def _cookie_values(data: bytes, start: int) -> tuple[list[Span], int]:
    """The secret values in a list of cookies, and where the list ends."""
    pair = regex(r"""([\w.$%-]{1,128})=(?:\\?"(?=[\w+/%-]))?([^\s;"'`\\]*+)(?:\\?"(?=;))?(; *)?""")
    spans = []
    while found := pair.match(data, start):
        is_attribute = regex(r"(?i)\$?(?:path|domain|expires|max-age|samesite)").fullmatch(found[1])
        is_session = regex(r"(?i)sess|sid|auth|token").search(found[1])
        if not is_attribute and is_secret(found[2], Need.ANY if is_session else Need.MIXED):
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
    judged = need_of(name)
    if judged:
        data = text.encode()
        return [Span(0, len(data), judged[1])] if is_secret(data.strip(), judged[0]) else []
    if name.lower().endswith(b"authorization"):
        span = _authorization(text.encode(), 0, 0)
        return [span] if span else []
    if name.lower().endswith(b"cookie"):
        return _cookie_values(text.encode(), 0)[0]
    return []


_SEPARATOR = r"[ \t]*(?::=|=>|[?:]?=|:(?:\*\*)?|string =)[ \t]*"
_NEXT_LINE = r"(?:\r?\n|\\n)[ \t+-]*"
_OPTIONS = r"(?:[^\n|;&]|\\\r?\n)*?"
_OPEN = f"(?:{QUOTE})?"
_SENTENCE = NAME_END + " (?:is|was|to):? "
_COOKIE = f"(?:(?i:cookie)(?:{CLOSE}{_SEPARATOR}|{QUOTE},{GAP})|--cookie ){_OPEN}"
_WRAP = rf"""{NAME_END}{CLOSE}(?:: [\w&'.\[\]<>| ]+ =|{_SEPARATOR})"""
_IS = rf"{_OPEN}[ \t]*(?::|=>?)"
_NEXT_FIELD = rf"{_OPEN},?{GAP}{_OPEN}"
_VALUE_FIELD = rf"(?i:(?:parameter)?value){_IS}{GAP}"
# From the end of the name in `{"name": "API_KEY", "type": "text", "value": …}` to its value.
_TO_VALUE = rf"{_NEXT_FIELD}(?:(?i:type){_IS} ?{_OPEN}\w+{_NEXT_FIELD})?{_VALUE_FIELD}"
_NAME_FIELD = rf"(?i:name|key){_IS} ?{QUOTE}[\w./-]*{NAME_END}\b"
_TAKES_USER = (
    r"(?:(?:auth|AUTH|creds|credentials)[\\\"']*[ \t]*[:=][ \t]*"
    r"|(?i:(?:basic|digest|proxy|ntlm)_?auth|credentials?|login))\("
)
_BLOCK = NAME_END + rf": [|>][-+]?{_NEXT_LINE}"
_ECHO = r"""(?:echo (?:-[neE]+ )?|printf (?:["']?%s(?:\\n)?["']? )?)"""
_TAKES_SECRET = (
    r"(?:--password-stdin|--with-token|--passphrase-fd 0|sudo -S|secrets? (?:set|put|create))"
)

RULES = (
    *KEYS,
    _near("A[KS]IA", aws_secret_beside_id, r"A[KS]IA[A-Z0-9]{16}\b"),
    Rule("PRIVATE KEY", FENCE, private_keys),
    _near(
        r"://[^\s/@]+@",
        _url_credentials,
        r"""://[^\s/:@"'`<>\\]*(?::[^\s/"'`\\]*)?@""",
    ),
    _near(
        r"://[^\s/:@]*:[^\s/@]*/[^\s@]*@",
        _url_password_with_slash,
        r"""://[\w.%+~-]*:[^\s/@"'`\\]*/(?:[^\s:@"'`\\]|:[^\s/@"'`\\])*@(?:[^\s/"'`\\]*@)?""",
    ),
    _near(NAME_END + CLOSE + _SEPARATOR, _assignment),
    Rule(_WRAP + r"(?: ?[(\\])?" + BREAK, _WRAP, read_wrapped),
    _near(NAME_END + r">", _element),
    _near(f"{NAME_END}{QUOTE} ?,", _second_argument, f"{NAME_END}{QUOTE} ?,{GAP}"),
    _near(
        _TAKES_USER,
        _password_after_user,
        rf"""{_TAKES_USER}{GAP}(?:[bu]?{QUOTE}[^\s"'`]*{QUOTE}|[\w.]+),{GAP}""",
    ),
    Rule(_BLOCK, _BLOCK, _block),
    _near(NAME_END + _TO_VALUE, _named(Need.ANY)),
    _near(
        _NAME_FIELD,
        _value_before_name,
        rf"""{_VALUE_FIELD}{QUOTE}[^"'\n]*{_NEXT_FIELD}{_NAME_FIELD}""",
    ),
    _near(_SENTENCE + r"\S*[\d!@#$%]", _sentence, _SENTENCE),
    _near(r"@(?:tcp|unix)\(", _go_data_source),
    _near(r"(?:--[a-z-]*(?:password|passwd|pass|passphrase|secret|token|-key|apikey)) +", _flag),
    _near(
        r"(?:ENV|setx?|setenv|config set|configure set) [\w./:-]*" + NAME_END + " +",
        _named(Need.MIXED),
    ),
    _near(rf"(?i:authorization){CLOSE}(?:{_SEPARATOR}|, ?)(?:{GAP}{QUOTE})?", _authorization),
    _near(f"(?i:authorization){_TO_VALUE}{_OPEN}", _authorization),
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
    _after(
        r"(?:gh|keyvault) secret set ",
        rf"(?:{_OPTIONS}\s)?(?:--body|--value|-b)(?:=| *(?:\\\r?\n[+-]?\s*)?)",
        Need.ANY,
        Kind.SECRET,
    ),
    _near(_TAKES_SECRET, _piped, rf"{_ECHO}[^\n|]+\|[^\n|;&]*?{_TAKES_SECRET}"),
    _after(r"--secret-string[ =]", "", Need.ANY, Kind.SECRET),
    _after(r"redis-cli ", rf"(?:{_OPTIONS} )?-a ", Need.ANY, Kind.PASSWORD),
    _after(r"machine \S+\s+login \S+\s+password ", "", Need.ANY, Kind.PASSWORD),
    _near(r"(?:(?i:identified by|with password|encrypted password)| PASSWORD) '", _sql_password),
)
