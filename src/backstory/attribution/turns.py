"""A session by what was asked for, where "yes, go on" begins no new turn."""

import re
from collections.abc import Iterable, Sequence

from backstory.model import events as ev
from backstory.model.events import Event

_ASSENT = frozenset(
    """a ahead all alright and approved b both c carry continue do fine go going good great it keep
    let lets lgtm looks next now ok okay on option perfect please proceed s sounds sure thanks that
    them y yea yeah yep yes""".split()
)


def is_assent(prompt: str) -> bool:
    """Whether it only lets the agent go on, like "yes" or "option 2"."""
    words = re.findall(r"\w+", prompt.lower()) if len(prompt) < 60 else [prompt]
    return all(word in _ASSENT or word.isdigit() for word in words)


def turns_in(events: Iterable[Event]) -> list[list[Event]]:
    """Each but the first begins with a prompt that asks for something."""
    turns: list[list[Event]] = []
    for event in events:
        if not turns or (event.kind == ev.PROMPT and not is_assent(event.text)):
            turns.append([])
        turns[-1].append(event)
    return turns


def around(events: Sequence[Event], id_: str) -> tuple[list[Event], list[Event]]:
    """What came before an event in its turn, and what followed until the next prompt."""
    turn = next((turn for turn in turns_in(events) if any(e.id == id_ for e in turn)), [])
    at = next((at for at, event in enumerate(turn) if event.id == id_), 0)
    end = next((i for i in range(at + 1, len(turn)) if turn[i].kind == ev.PROMPT), len(turn))
    return turn[:at], turn[at + 1 : end]


def closing_answer(events: Sequence[Event]) -> Event | None:
    return next((event for event in reversed(events) if event.kind == ev.ANSWER), None)
