"""Observations and digests. Both are derived from events whenever they are needed."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date, datetime

from msgspec import Struct, field

from backstory.model import events as ev
from backstory.model.events import Event
from backstory.model.markdown import CODE_BLOCK, unmarked
from backstory.model.sessions import one_line
from backstory.model.steering import is_content_free

_LENGTH = 240
_CONTAINERS = "src lib app apps packages pkg cmd internal crates services".split()


class Observation(Struct):
    """One turn."""

    id: str
    session: str
    actor: str
    ts: datetime
    intent: str
    approach: str = ""
    result: str = ""
    files: list[str] = field(default_factory=list)
    events: list[str] = field(default_factory=list)


class Topic(Struct):
    name: str
    observations: list[Observation]


class Digest(Struct):
    """One project's day."""

    project: str
    day: date
    topics: list[Topic]


def observations_in(session: str, events: Iterable[Event]) -> Iterator[Observation]:
    """A bare "yes" or "go on" belongs to the turn that it continues."""
    turn: Observation | None = None
    for event in events:
        opens = event.kind == ev.PROMPT or (event.kind == ev.NOTE and event.about == "brief")
        if turn is None or (opens and not (turn.intent and is_content_free(event.text))):
            if turn and (turn.intent or turn.result):
                yield turn
            turn = Observation(event.id, session, event.actor, event.ts, gist(event.text) * opens)
        turn.events.append(event.id)
        if event.kind == ev.ANSWER:
            turn.approach, turn.result = turn.approach or turn.result, gist(event.text)
        elif event.kind == ev.EDIT and event.path not in turn.files:
            turn.files.append(event.path)
    if turn and (turn.intent or turn.result):
        yield turn


def gist(text: str, length: int = _LENGTH) -> str:
    """The start of a text on one line, without its code blocks or Markdown's marks."""
    prose = re.sub(CODE_BLOCK, " … ", text[: 40 * length])
    return one_line(unmarked(prose), length)


def component_of(path: str) -> str | None:
    """The folder that names a part of the code. None for a file outside the repository."""
    if path.startswith("/"):
        return None
    folders = path.split("/")[:-1]
    depth = next((i for i, name in enumerate(folders) if name not in _CONTAINERS), len(folders))
    return "/".join(folders[: depth + 2]) or "(top level)"


def digests_of(project: str, observations: Iterable[Observation]) -> list[Digest]:
    """Newest first. A turn's topic is the component that it changed most."""
    days: dict[date, dict[str, list[Observation]]] = {}
    for turn in sorted(observations, key=lambda turn: turn.ts):
        touched = Counter(filter(None, map(component_of, turn.files)))
        if touched or not is_content_free(turn.intent):
            topic = touched.most_common(1)[0][0] if touched else "Questions and reviews"
            days.setdefault(turn.ts.astimezone().date(), {}).setdefault(topic, []).append(turn)
    return [
        Digest(project, day, [Topic(*item) for item in sorted(topics.items(), key=_busiest)])
        for day, topics in sorted(days.items(), reverse=True)
    ]


def _busiest(topic: tuple[str, list[Observation]]) -> tuple[int, str]:
    return -sum(len(turn.files) for turn in topic[1]), topic[0]
