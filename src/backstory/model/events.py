"""The records of a history file: one `Header`, then `Event`s. See docs/format.md."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Final

import msgspec
from msgspec import Meta, Struct

FORMAT: Final = 1
EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
YEARS: Final = range(1970, 9000)

PROMPT: Final = "prompt"
ANSWER: Final = "answer"
REASONING: Final = "reasoning"
CALL: Final = "call"
RESULT: Final = "result"
EDIT: Final = "edit"
NOTE: Final = "note"
TITLE: Final = "title"
USAGE: Final = "usage"
COPY: Final = "copy"

TOTALS: Final = "totals"
"""What a `usage` event is `about` if it adds up a run, and is not one call."""

KNOWLEDGE: Final = "knowledge"
"""Not an event: the kind of a search hit in the knowledge graph."""

SEARCHABLE: Final = (PROMPT, ANSWER, REASONING, CALL, RESULT, EDIT, NOTE, TITLE)
KINDS: Final = (*SEARCHABLE, USAGE, COPY)

REDACTED: Final = "[REDACTED"
"""The start of what stands in a secret's place."""

SUBAGENT: Final = "subagent"
FORK: Final = "fork"
HANDOFF: Final = "handoff"

Count = Annotated[int, Meta(ge=0, le=2**40)]
Moment = Annotated[datetime, Meta(tz=True)]


class Tokens(Struct, frozen=True, gc=False):
    """`input` leaves out the cache, and `output` includes reasoning, whatever the agent does."""

    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0

    @staticmethod
    def of_prompt(prompt: int, output: int, cache_read: int, cache_write: int = 0) -> "Tokens":
        """From a count of the whole prompt, with the cache in it."""
        return Tokens(max(0, prompt - cache_read - cache_write), output, cache_read, cache_write)

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
        )

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


class Event(Struct, omit_defaults=True, gc=False):
    id: Annotated[str, Meta(min_length=16, max_length=16)]
    kind: str
    ts: Moment
    actor: str = ""
    branch: str = ""
    cwd: str = ""
    about: str = ""
    tool: str = ""
    call: str = ""
    failed: bool = False
    path: str = ""
    change: str = ""
    old_path: str = ""
    model: str = ""
    response: str = ""
    tokens: Tokens | None = None
    long_cache: Count = 0
    """The part of `tokens.cache_write` that is kept for an hour, at a higher price."""
    args: Any = None
    text: str = ""

    def searchable_text(self) -> str:
        if self.kind == CALL:
            return "\n".join([self.tool, *strings_in(self.args)])
        if self.kind == EDIT:
            return f"{self.path} {self.old_path}\n{self.text}"
        return self.text


class Header(Struct, omit_defaults=True):
    format: int
    project: str
    session: str
    agent: str
    writer: str
    parent: str | None = None
    relation: str | None = None
    via: str = ""
    """The tool whose copy of the session this is. Empty for the agent's own transcript."""


def key_of(event_id: str) -> int:
    """An event id as a signed 64-bit integer. Raises ValueError if it is not hexadecimal."""
    return int.from_bytes(bytes.fromhex(event_id), signed=True)


def id_of(key: int) -> str:
    return key.to_bytes(8, signed=True).hex()


def id_from(*facts: object) -> str:
    """Sixteen hexadecimal digits, the same on every machine."""
    from hashlib import blake2b  # Slow to load, and most commands need none.

    return blake2b("\0".join(map(str, facts)).encode(errors="replace"), digest_size=8).hexdigest()


def moment_of(milliseconds: float) -> datetime:
    return EPOCH + timedelta(milliseconds=milliseconds)


def strings_in(value: Any) -> list[str]:
    found, waiting = [], [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            found.append(item)
        elif isinstance(item, (dict, list)):
            waiting += reversed(item.values() if isinstance(item, dict) else item)
    return found


event_decoder: Final = msgspec.json.Decoder(Event)

# What msgspec raises for bytes that are not the record asked for.
UNREADABLE: Final = (msgspec.DecodeError, ValueError, RecursionError)


def parse_event(line: bytes) -> Event | None:
    """The event on a line of a history file, or None if the line is damaged."""
    try:
        event = event_decoder.decode(line)
        key_of(event.id)
    except UNREADABLE:
        return None
    return event if event.ts.year in YEARS else None
