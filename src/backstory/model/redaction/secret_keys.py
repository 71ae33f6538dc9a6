"""Secrets that their own shape gives away: private keys and providers' keys."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from backstory.model.redaction.sanitise import API_TOKEN_PREFIX
from backstory.model.redaction.secret_values import (
    LONGEST_JUDGED,
    Kind,
    Need,
    Rule,
    Span,
    is_random,
    is_secret,
    regex,
)

# Private keys

FENCE = r"(?:BEGIN|END) [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)? ?-{3,5}"
_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
_LONGEST_KEY = 65_536
# What can precede a line of a key: grep's file name, line numbers, diff signs, quotes.
_MARGIN = r"""(?:\S*[:-])?[^A-Za-z]*(?:b["'])?"""
# A real line end, an escaped one, or the space left where a shell joined the lines.
_KEY_BREAK = (
    r"\n|\\{1,8}n|&#(?:10|xA);|<br ?/?>| (?<=[A-Za-z0-9+/=]{40} )"
    r"| (?=-----)(?:(?<== )|(?<=[A-Za-z0-9+/]{8} ))"
)


def private_keys(data: bytes, regexp: Any) -> Iterator[Span]:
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
    for separator in regex(_KEY_BREAK).finditer(data, start, end):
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
        line = regex(r"""["'`] ?\+$""").sub(b"", line).rstrip(b" \t\\\"'`,;)]}|.-")
        prefix = line.rstrip(_BASE64)
        run = line[len(prefix) :].lstrip(b"+")
        span = Span(start + len(line) - len(run), start + len(line), Kind.PRIVATE_KEY)
        # A logger's margin repeats on every line, apart from its numbers.
        words = prefix.translate(None, b"0123456789")
        is_plain = words == margin or (len(prefix) < 300 and regex(_MARGIN).fullmatch(prefix))
        is_word = regex(r"[A-Z]?[a-z]+|[A-Z]+").fullmatch(run)
        if regex(r"(?:Proc-Type|DEK-Info|Version|Comment): ").search(line):
            continue
        if (is_plain and len(run) >= 40) or (is_random(run[:80]) and (is_plain or len(run) >= 60)):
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
        key = data[start : min(end, start + LONGEST_JUDGED)]
        is_template = regex(r"(?i)x{8}|example|your[-_]|[-_]here$|placeholder").search(key)
        name = r"[a-z]{1,12}\d{0,2}(?:[-_](?:[a-z]{1,12}\d{0,2}|\d{1,4})){2,}"
        if not is_template and not regex(name).fullmatch(key):
            yield Span(start, end, kind)


def _key(kind: Kind, prefix: str, rest: str) -> Rule:
    return Rule(prefix, f"{_BOUNDARY}((?:{prefix}){rest})", partial(_shaped, kind))


def _webhook(address: str, rest: str) -> Rule:
    return Rule(address, f"{address}({rest})", partial(_shaped, Kind.WEBHOOK))


KEYS = (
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
    _key(Kind.API_KEY, API_TOKEN_PREFIX, _URL_SAFE + "{40,}"),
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


def aws_secret_beside_id(data: bytes, _: int, end: int) -> Span | None:
    """The console's CSV file and pasted pairs give the secret key no name."""
    secret = r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{40}(?![A-Za-z0-9+/=])"
    found = regex(secret).search(data, end, end + 120)
    if found and found.end() < end + 120 and not regex(_HEX + "+").fullmatch(found[0]):
        return Span(*found.span(), Kind.AWS_KEY) if is_secret(found[0], Need.RANDOM) else None
    return None
