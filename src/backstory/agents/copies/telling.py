"""Building a session from a copy that has no record ids, and only rough times."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from backstory.model import events as ev
from backstory.model import user_text
from backstory.model.edits import Edit
from backstory.model.events import Event
from backstory.model.redaction.sanitise import OWN_OUTPUT, is_own_tool

MOMENT = (
    r"(\d{4}-\d\d-\d\d)[ \xa0T_](\d\d)[:-](\d\d)(?:[:-](\d\d(?:\.\d+)?)(?!\d))?(Z|[+-]\d\d:?\d\d)?"
)
_AGENTS = ("claude", "codex", "gemini", "copilot", "opencode", "cursor")
_TICK = timedelta(microseconds=1)


def moment_in(text: Any) -> datetime | None:
    """A time with no zone is taken as UTC, so that every machine reads it alike."""
    if not (found := re.search(MOMENT, text) if isinstance(text, str) else None):
        return None
    day, hour, minute, second, zone = found.groups()
    try:
        moment = datetime.fromisoformat(f"{day}T{hour}:{minute}:{second or '00'}{zone or 'Z'}")
        return moment.astimezone(UTC) if moment.year in ev.YEARS else None
    except ValueError:
        return None


def has_zone(text: str) -> bool:
    return bool(re.search(rf"{MOMENT}(?(5)|\sUTC)", text))


def agent_named(label: str) -> str:
    words = re.findall(r"[a-z0-9]+", label.lower())
    return next((name for name in _AGENTS if name in words), "-".join(words)[:40] or "unknown")


class Telling:
    """An event's id is made from its turn's time and its place in the turn.

    `owner` tells these turns from others at the same time, and `part` these steps from those of
    the same turn in another file.
    """

    def __init__(self, owner: str, start: datetime, part: str = "") -> None:
        self.owner, self.part, self.now = owner, part, start
        self.turns: list[list[Event]] = [[]]
        self._turn = f"before {start.timestamp():.0f}"
        self._times = Counter[int]()
        self._steps = Counter[str]()

    def at(self, moment: datetime | None) -> None:
        self.now = moment or self.now

    def user(self, text: str, about: str = "") -> None:
        text, noted = user_text.in_copy(text)
        if about or noted:
            self.say(ev.NOTE, text, about or noted)
        elif text:
            second = int(self.now.timestamp())
            self._times[second] += 1
            self._turn, self._steps = f"{second} {self._times[second]}", Counter()
            id_ = ev.id_from(self.owner, self._turn)
            self.turns.append([Event(id_, ev.PROMPT, self.now, text=text)])

    def say(self, kind: str, text: str, about: str = "") -> None:
        if text := text.strip():
            self._add(kind, text=text, about=about)

    def call(
        self, tool: str, args: Any, output: str, failed: bool, edits: Iterable[Edit] = ()
    ) -> None:
        call = self._add(ev.CALL, tool=tool[:200], args=args)
        if output:
            output = OWN_OUTPUT if is_own_tool(tool, args, output) else output
            self._add(ev.RESULT, call.id, call=call.id, tool=call.tool, text=output, failed=failed)
        for edit in () if failed else edits:
            event = self._add(ev.EDIT, call.id, call=call.id, path=edit.path, change=edit.change)
            event.text, event.old_path = edit.hunks, edit.old_path

    def _add(self, kind: str, of: str = "", /, **fields: Any) -> Event:
        self._steps[kind + of] += 1
        id_ = ev.id_from(self.owner, self._turn, self.part, kind, of, self._steps[kind + of])
        self.turns[-1].append(event := Event(id_, kind, self.now, **fields))
        return event

    def events(self) -> list[Event]:
        """With times that put them in order, each step between its prompt and the next."""
        turns = [self.turns[0], *sorted(self.turns[1:], key=lambda turn: turn[0].ts)]
        turns = list(filter(None, turns))
        earliest = ev.EPOCH
        for turn in turns:
            turn[0].ts = max(turn[0].ts, earliest)
            earliest = turn[0].ts + _TICK * max(1000, len(turn))
        for number, turn in enumerate(turns, 1):
            for place, event in enumerate(turn[1:], 1):
                event.ts = max(event.ts, turn[place - 1].ts + _TICK)
                if number < len(turns):
                    event.ts = min(event.ts, turns[number][0].ts - _TICK * (len(turn) - place))
        return [event for turn in turns for event in turn]
