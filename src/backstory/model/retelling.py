"""One turn can be told several times: by the agent's transcript, and by other tools' copies."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

from backstory.model.events import PROMPT, Event

_FULLEST_FIRST = ("", "specstory", "codaph", "coding")
_COMPARED = 48

Switches = list[float]
"""Times at which a copy's events start, and then stop, being left out, in turn."""


class Asked(NamedTuple):
    """A prompt, by when it was typed and how it begins."""

    time: float
    mark: int

    @property
    def slack(self) -> float:
        """How much later another telling may date it: some give only seconds, or minutes."""
        return 61 if self.time % 60 < 0.1 else 2


def rank(via: str) -> tuple[int, str]:
    """The fuller telling is the lesser."""
    return _FULLEST_FIRST.index(via) if via in _FULLEST_FIRST else len(_FULLEST_FIRST), via


def asked(prompt: Event) -> Asked:
    """Tools cut, reflow and redact a prompt differently, so only its first letters count."""
    start = prompt.text[: 8 * _COMPARED].partition("[REDACTED")[0]
    return Asked(prompt.ts.timestamp(), crc32(re.sub(r"\W+", "", start)[:_COMPARED].encode()))


def prompts_in(events: Iterable[Event]) -> list[Asked]:
    return sorted(asked(event) for event in events if event.kind == PROMPT)


def switches(turns: Iterable[tuple[float, bool]]) -> Switches:
    """From each turn's start and whether it is left out. The first turn has all before it too."""
    found: Switches = []
    for number, (start, left_out) in enumerate(turns):
        if left_out != len(found) % 2:
            found.append(start if number else -math.inf)
    return found


def is_left_out(event: Event, times: Switches) -> bool:
    return bool(bisect_right(times, event.ts.timestamp()) % 2)
