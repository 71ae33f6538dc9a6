"""A session as a reviewer reads it: each prompt, and what it caused."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from msgspec import Struct, field

from backstory.model import diffs
from backstory.model import events as ev
from backstory.model.events import Event
from backstory.model.sessions import Session

_STEPS = (ev.ANSWER, ev.REASONING, ev.CALL, ev.RESULT, ev.EDIT, ev.NOTE)


class Turn(Struct, eq=False):
    session: Session
    opening: Event | None = None
    """A person's prompt or a subagent's brief. None if the transcript begins without either."""
    steps: list[Event] = field(default_factory=list)
    helpers: list["Turn"] = field(default_factory=list)
    """The turns of the subagents that it started."""
    depth: int = 0
    is_first: bool = False

    @property
    def first_event(self) -> Event | None:
        return self.opening or next(iter(self.steps), None)

    @property
    def started(self) -> datetime:
        return event.ts if (event := self.first_event) else self.session.started

    @property
    def actor(self) -> str:
        return event.actor if (event := self.first_event) else self.session.actor

    @property
    def prompt(self) -> str | None:
        """Only what a person typed."""
        return self.opening.text if self.opening and self.opening.kind == ev.PROMPT else None

    def with_helpers(self) -> list["Turn"]:
        family = [self]
        for turn in family:
            family += turn.helpers
        return family

    def events(self) -> Iterator[Event]:
        yield from filter(None, [self.opening])
        yield from self.steps

    def caused(self, kind: str) -> list[Event]:
        """Its own and its subagents', in order."""
        found = [step for turn in self.with_helpers() for step in turn.steps if step.kind == kind]
        return sorted(found, key=lambda step: step.ts)


class FileChange(Struct):
    path: str
    added: int = 0
    removed: int = 0
    edits: list[Event] = field(default_factory=list)


def by_file(edits: Iterable[Event]) -> list[FileChange]:
    """In the order of each file's first edit."""
    files: dict[str, FileChange] = {}
    for edit in edits:
        change = files.setdefault(edit.path, FileChange(edit.path))
        added, removed = diffs.line_counts(edit.text)
        change.added += added
        change.removed += removed
        change.edits.append(edit)
    return list(files.values())


def turns_of(session: Session, events: Iterable[Event]) -> list[Turn]:
    """At least one. Notes that precede the first prompt belong to it."""
    turns = [Turn(session, is_first=True)]
    is_helper = session.relation == ev.SUBAGENT
    for event in events:
        last = turns[-1]
        if event.kind == ev.PROMPT or (is_helper and event.about == "brief"):
            if last.opening or any(step.kind != ev.NOTE for step in last.steps):
                turns.append(Turn(session, event))
            else:
                last.opening = event
        elif event.kind in _STEPS:
            last.steps.append(event)
    return turns


def threaded(family: Sequence[list[Turn]]) -> list[Turn]:
    """Several sessions' turns in reading order. Each session must come after its parent.

    A subagent's turns follow the turn that started them. A session that continues another
    follows, whole, the turn at which it began.
    """
    known = {turns[0].session.id: turns for turns in family}
    below: dict[Turn, list[Turn]] = {}
    for turns in family[1:]:
        session = turns[0].session
        above, helps = known[session.parent or ""], session.relation == ev.SUBAGENT
        for turn in turns:
            began = turn.started if helps else turns[0].started
            host = above[max(0, bisect_right(above, began, key=lambda t: t.started) - 1)]
            turn.depth = host.depth + helps
            (host.helpers if helps else below.setdefault(host, [])).append(turn)
    ordered, waiting = [], family[0][::-1]
    while waiting:
        ordered.append(turn := waiting.pop())
        turn.helpers.sort(key=lambda helper: helper.started)
        waiting += reversed([*turn.helpers, *below.get(turn, ())])
    return ordered
