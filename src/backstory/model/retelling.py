"""One turn can be told several times: by the agent's transcript, and by other tools' copies."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, field

from backstory.model.events import COPY, FORMAT, PROMPT, Event, Header

_FULLEST_FIRST = ("", "specstory", "codaph", "coding")
_COMPARED = 48
_CUT = "*"
_REDACTION = r"[<\[](?:[A-Z_]{0,40}_)?REDACTED"
WIDEST_SLACK = 61

Switches = list[float]
"""Times at which a copy's events start, and then stop, being left out, in turn."""


class Retold(Struct):
    """A copy of one session. It is not redacted, and its paths are as the agent gave them."""

    session: str
    agent: str
    via: str
    cwd: str = ""
    events: list[Event] = field(default_factory=list)
    """In order of time. An event's `actor` is empty if the copy names nobody."""

    def header(self, project: str, writer: str) -> Header:
        return Header(FORMAT, project, self.session, self.agent, writer, via=self.via)


class Asked(NamedTuple):
    """A prompt, by when it was typed and how it begins."""

    time: float
    mark: str
    """Its first letters, and `_CUT` if a redaction hides the rest of them."""

    def is_like(self, other: "Asked") -> bool:
        """Some tellings give only seconds, or only minutes."""
        short, long = sorted((self.mark, other.mark))
        is_whole_minute = min(self.time, other.time) % 60 < 0.1
        slack = WIDEST_SLACK if is_whole_minute else 2
        if short != long:
            if not (short.endswith(_CUT) and long.startswith(short[:-1])):
                return False
            slack = 1 if short == _CUT else slack  # Only the time speaks for it.
        return abs(self.time - other.time) < slack


def rank(via: str) -> tuple[int, str]:
    """The fuller telling is the lesser."""
    return _FULLEST_FIRST.index(via) if via in _FULLEST_FIRST else len(_FULLEST_FIRST), via


def asked(prompt: Event) -> Asked:
    """Tools cut, reflow and redact a prompt differently, so only its first letters count."""
    start, *hidden = re.split(_REDACTION, prompt.text[: 8 * _COMPARED], maxsplit=1)
    letters = re.sub(r"\W+", "", start) + _CUT * len(hidden)
    return Asked(prompt.ts.timestamp(), letters[:_COMPARED])


def prompts_in(events: Iterable[Event]) -> list[Asked]:
    return sorted(asked(event) for event in events if event.kind == PROMPT)


def turns_in(events: Iterable[Event]) -> list[list[Event]]:
    """One for each prompt, and at least one. What precedes the first prompt belongs to it."""
    turns: list[list[Event]] = [[]]
    begun = False
    for event in events:
        if event.kind == PROMPT and begun:
            turns.append([])
        begun |= event.kind == PROMPT
        turns[-1].append(event)
    return turns


def switches(turns: Iterable[tuple[float, bool]]) -> Switches:
    """From each turn's start and whether it is left out. The first turn has all before it too."""
    found: Switches = []
    for number, (start, left_out) in enumerate(turns):
        if left_out != len(found) % 2:
            found.append(start if number else -math.inf)
    return found


def is_left_out(event: Event, times: Switches) -> bool:
    return event.kind == COPY or bool(bisect_right(times, event.ts.timestamp()) % 2)
