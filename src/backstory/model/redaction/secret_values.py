"""What counts as a secret: the judgement of names, and of values with no known shape."""

import re
from collections.abc import Callable, Iterable
from enum import IntEnum, StrEnum, auto
from functools import cache, lru_cache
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
def regex(pattern: str) -> re.Pattern[bytes]:
    """Compiled on first use, since a short run needs few of these."""
    return re.compile(pattern.encode())


# Judging a value


class Need(IntEnum):
    """How much a value must look like a secret. The vaguer its name, the more."""

    ANY = auto()
    MIXED = auto()
    RANDOM = auto()


LONGEST_JUDGED = 128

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
SECRET_WORD = r"(?i)pass(?:w|phrase)|pwd|secret|token|key|cred|auth"


def _words(name: bytes) -> list[bytes]:
    return [word.lower() for word in regex(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+").findall(name)]


@lru_cache(maxsize=1024)
def _is_stand_in(value: bytes) -> bool:
    """Whether this is a template, a reference, a path or a mere description of a secret."""
    if regex(f"{_FILLER}|{_REFERENCE}|{_LOCATION}").match(value):
        return True
    if regex(_TEMPLATE).search(value.lower()):
        return True
    return bool(regex(r"[A-Za-z_ .:-]+").fullmatch(value)) and _ORDINARY.issuperset(_words(value))


@lru_cache(maxsize=1024)
def is_random(value: bytes) -> bool:
    """Whether digits and cases alternate more often than they do in names and words."""
    if len(value) < 16 or b" " in value:
        return False
    if value.islower() and not regex(r"\d").search(value):
        return False
    changes = regex(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z][A-Z\d]|[A-Z].[A-Z\d])")
    return len(changes.findall(value)) >= max(3, min(len(value), 64) // 10)


def _is_mixed(value: bytes) -> bool:
    has_both = regex(r"[A-Za-z]").search(value) and regex(r"\d|\w[!@#$%^&*]").search(value)
    return (len(value) >= 6 and bool(has_both) and b" " not in value) or is_random(value)


def is_secret(value: bytes, need: Need) -> bool:
    """Judge a value that is known to be data, not code."""
    value = value[:LONGEST_JUDGED]
    return len(value) >= 3 and _meets(need, value) and not _is_stand_in(value)


def _meets(need: Need, value: bytes) -> bool:
    if need is Need.RANDOM:
        return is_random(value)
    if need is Need.MIXED:
        return _is_mixed(value) or bool(regex(r"[A-Za-z]{24,}|\d{12,}").fullmatch(value))
    if b" " not in value:
        # A word in another script, or a capitalised one that ends a label, is a translation.
        return not regex(r"[\x80-\xff]+|[A-Z][a-z]+:").fullmatch(value)
    is_prose = regex(r"(?i)\b(?:the|to|is|of|for|or|be|in|not|must)\b|[.:?]\s*$").search(value)
    is_label = regex(r"[A-Z\x80-\xff]\D*").fullmatch(value) or regex(SECRET_WORD).search(value)
    return not is_prose and not is_label


# Names

_PASSWORD = r"pass(?:word|wd|phrase|code)?|pwd?"
_QUALIFIER = r"(?:[_-]?(?:\d{1,2}|value|base|b64|base64|hex|prod|dev|test|live|staging|old|new))?"
_STRONG_KEY = (
    "api|access|secret|private|priv|auth|app|master|encryption|signing|license|account|admin"
    "|service|subscription|shared|consumer|client|hmac|jwt|aes|role"
)
NAME_END = (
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
def need_of(name: bytes) -> tuple[Need, Kind] | None:
    """What a value under this name must look like; None if the name suggests no secret."""
    words = b"_".join(_words(name.rpartition(b".")[2] if name.count(b".") > 1 else name))
    words = regex(_QUALIFIER + "$").sub(b"", words, 1)
    if regex(_NOT_SECRET).search(words):
        return None
    if words in (b"pass", b"pwd", b"oldpwd"):  # Also a test's verdict, and a directory.
        return Need.MIXED, Kind.PASSWORD
    if regex(rf"(?:pass(?:word|wd|phrase)|(?:^|_)(?:{_PASSWORD})|(?:db|ssh)pass)$").search(words):
        ordinal = regex(r"(?:first|second|last|single|multi|one|two|render|all)_pass$")
        return None if ordinal.search(words) else (Need.ANY, Kind.PASSWORD)
    certain = r"secret$|(?:api|secret|secret_access)_?key$|(?:api|auth|access)_?token$"
    if regex(certain).search(words):
        return Need.ANY, Kind.SECRET
    if regex(rf"token$|credentials?$|(?:{_STRONG_KEY})_?key(?:_data)?$").search(words):
        return Need.MIXED, Kind.SECRET
    if regex(r"(?:^|_)auth$|_(?:key|pat)$").search(words):
        return Need.RANDOM, Kind.SECRET
    return None


def name_ending_at(data: bytes, end: int) -> bytes:
    backwards = data[max(0, end - 80) : end][::-1]
    found = regex(r"(?:(?i:yek) (?=\w))?[\w.-]*(?<![nrt](?=\\))").match(backwards)
    return found[0][::-1] if found else b""
