"""What happens to every event before it is written anywhere."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from backstory.model import events as ev
from backstory.model.events import Event

if TYPE_CHECKING:
    from backstory.model.redaction.redact import Redactor

INJECTED_TAG = "backstory-context"
OWN_OUTPUT = "[Output of Backstory is not stored.]"
API_PORT, API_TOKEN_PREFIX = 12436, "backstory_t0k_"
"""Either shows that a tool called the HTTP API."""

_MAX_DEPTH = 32
_COLOUR = r"\x1b\[[0-9;?]*[ -/]*[@-~]"
_OWN_COMMAND = r"""(?x)(?: (?: ^ | [;&|(`'"\n] ) \s*
            (?: (?: \w+=\S* | -\S+ | \d+\w? | command | do | else | env | exec | if | nohup | pipx
                  | poetry | python[\d.]* | run | sudo | then | time | timeout | uvx? | xargs
                  ) \s+ ){0,8}
            (?: [\w.~$/-]{0,200} / )? backstory ['"]? \s+
            (?: -- | (?: ask | brief | contributors | diff | digest | doctor | export | forget | kb
                       | mubit | private | proxy | pull | recall | usage
                       | blame | why | review | handoff | serve | hub
                       | push | scrub | search | sessions | show | status | sync | teams ) \b )
        | (?<! [=!] ) (?<! -dir\  ) (?<! exclude\  ) \.backstory (?: / | \s | $ ) )"""

# On another port, with the token and perhaps the address in variables, only the route shows it.
_OWN_REQUEST = r"""(?x) (?: localhost | 127\.0\.0\.1 | [${] ) [\w:${}"']{0,80} /api/
    (?: v1/ (?: sessions | contributors | search | blame | usage | entities )
      | coding/ (?: observations | digests | insights | lsl ) | retrieve | teams | kb/layout ) \b"""
# A person's own server has such routes too. These tell ours apart: in the call, our name, a rare
# route or a port such as `--port 0` gets; in the answer, one of our fields.
_OURS_BY_CALL = r"(?i)backstory_?(?:api|t|url)|/api/(?:coding|kb)/|:(?:3[2-9]|[4-6]\d)\d{3}/api/"
_OURS_BY_ANSWER = r'"(?:actor|injected_tokens|markdown|ontologyClass|repos)": ?["\[\d]'


def without_blocks(text: str, *tags: str) -> str:
    """Remove every `<tag>…</tag>` that a program added to a person's or a tool's text."""
    for tag in tags:
        opening, closing = f"<{tag}>", f"</{tag}>"
        if opening not in text:
            continue
        kept, position = [], 0
        while (start := text.find(opening, position)) >= 0 <= (end := text.find(closing, start)):
            kept.append(text[position:start])
            position = end + len(closing)
        text = "".join([*kept, text[position:]]).strip("\n")
    return text


def is_own_tool(tool: str, args: object, output: str = "", serving: bool = False) -> bool:
    """Whether a call's result would carry private or other teams' text into this session.

    `serving` says that the session has started our server.
    """
    if "backstory" in tool:
        return True
    return any(
        (f":{API_PORT}/" in text)
        or ("/api/" in text and re.search(_OWN_REQUEST, text) and _is_ours(args, output, serving))
        or ("backstory" in text and (API_TOKEN_PREFIX in text or re.search(_OWN_COMMAND, text)))
        for text in ev.strings_in(args)
    )


def starts_server(args: object) -> bool:
    return _says(args, r"""backstory['"]?\s+serve\b""")


def _is_ours(args: object, output: str, serving: bool) -> bool:
    return _says(args, "(?i)bearer|token=") and (
        serving or _says(args, _OURS_BY_CALL) or _says(output, _OURS_BY_ANSWER)
    )


def _says(value: object, pattern: str) -> bool:
    return any(re.search(pattern, text) for text in ev.strings_in(value))


def sanitise(event: Event, redactor: "Redactor", output_limit: int) -> None:
    text = event.text
    event.branch = _redacted_name(redactor, event.branch)
    if event.kind == ev.CALL:
        event.args = redactor.value(_shallow(event.args, _MAX_DEPTH))
        event.cwd = event.cwd and _redacted_name(redactor, event.cwd)
    elif event.model:
        event.model = _redacted_name(redactor, event.model)
    elif event.kind == ev.EDIT:
        event.path, event.old_path = redactor.text(event.path), redactor.text(event.old_path)
    elif text:
        text = without_blocks(text, INJECTED_TAG)
        # Colour codes inside a secret would hide it from redaction.
        if "\x1b" in text:
            text = re.sub(_COLOUR, "", text)
    if text:
        # Redact first: a cut through a secret would leave a piece that no rule matches.
        text = redactor.text(text)
        event.text = capped(text, output_limit) if event.kind == ev.RESULT else text


@lru_cache(maxsize=64)
def _redacted_name(redactor: "Redactor", name: str) -> str:
    return redactor.text(name)


def _shallow(value: Any, depth: int) -> Any:
    """Arguments nested deeper than any tool's are flattened, so that every reader can load them."""
    if not isinstance(value, (dict, list)):
        return value
    if not depth:
        return "\n".join(ev.strings_in(value))
    if isinstance(value, list):
        return [_shallow(item, depth - 1) for item in value]
    return {name: _shallow(item, depth - 1) for name, item in value.items()}


def capped(text: str, limit: int) -> str:
    if not limit or len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters cut …]\n{text[len(text) - half :]}"
