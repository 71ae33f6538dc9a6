"""Model calls, and how to count each once however many records hold it."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Final

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from backstory.model import events as ev
from backstory.model.events import Count, Event, Header, Moment, Tokens, id_from
from backstory.model.sessions import Session

PROXY: Final = "proxy"
OWN: Final = "own"
INJECTED: Final = "injected"
WITHDRAWN: Final = "withdrawn"
DAILY: Final = "daily"

DAY: Final = 86_400
MARGIN: Final = 3_600
"""Seconds on each side of a period in which to look for other records of its calls."""

LONGEST_NAME: Final = 200
_NEAR = timedelta(minutes=45)
# Every time zone's midnight falls on one.
_QUARTER_HOUR = 900

Name = Annotated[str, Meta(max_length=LONGEST_NAME)]


class Call(Struct, tag_field="kind", tag=ev.USAGE, omit_defaults=True, gc=False):
    """One record of a call. In a ledger it is also an event, and is forgotten like one."""

    id: Name
    ts: Moment
    source: Name = ""
    """Empty for a transcript."""
    actor: Name = ""
    agent: Name = ""
    model: Name = ""
    response: Name = ""
    """A digest of the response's id."""
    tokens: Tokens | None = None
    long_cache: Count = 0
    whole_run: bool = False
    count: Count = 1
    """How many calls it adds up."""
    session: str = ""
    branch: str = ""

    @property
    def day(self) -> int:
        """Counted in UTC from 1970."""
        return int(self.ts.timestamp()) // DAY

    @property
    def size(self) -> int:
        return self.tokens.total if self.tokens else 0

    def anonymous(self) -> "Call":
        """What may be shared of a call whose session is not."""
        seconds = int(self.ts.timestamp()) // _QUARTER_HOUR * _QUARTER_HOUR
        return replace(self, ts=datetime.fromtimestamp(seconds, UTC), session="", branch="")


def in_events(header: Header, events: Iterable[Event]) -> list[Call]:
    return [
        Call(
            event.id,
            event.ts,
            actor=event.actor[:LONGEST_NAME],
            agent=header.agent[:LONGEST_NAME],
            model=event.model[:LONGEST_NAME],
            response=id_from(event.response or event.id),
            tokens=event.tokens,
            long_cache=event.long_cache,
            whole_run=event.about == ev.TOTALS,
            session=header.session,
            branch=event.branch,
        )
        for event in events
        if event.tokens
    ]


def stand_in(session: Session) -> Call:
    """For all the calls of a session whose agent recorded no usage."""
    return Call(
        id_from(session.id),
        session.started,
        actor=session.actor[:LONGEST_NAME],
        agent=session.agent[:LONGEST_NAME],
        session=session.id,
        branch=session.branch or "",
    )


def withdrawals(records: list[Call]) -> list[Call]:
    """A ledger only grows, so a line must cancel a stand-in that its session no longer needs."""
    stand_ins = [call for call in records if not (call.tokens or call.source)]
    needed = {call.id for call in stand_ins if call.session}
    return [
        Call(id_from(call.id), call.ts, WITHDRAWN, response=call.id)
        for call in stand_ins
        if call.id not in needed
    ]


def parse(line: bytes) -> Call | None:
    """The call on a line of a ledger, or None if the line is damaged."""
    try:
        return msgspec.json.decode(line, type=Call).anonymous() if ev.parse_event(line) else None
    except ev.UNREADABLE:
        return None


def counted(records: Iterable[Call]) -> list[Call]:
    """One record of each call. Of two that say the same, the first."""
    told, measured = _distinct(records)
    for call, twin in list(_twins(told, measured)):
        told[call.response] = _joined(call, measured.pop(twin.id))
    return [*(c for c in told.values() if not _was_proxied(c, measured)), *measured.values()]


def _was_proxied(call: Call, measured: dict[str, Call]) -> bool:
    """A run's totals match no one call, so the proxy's records of its last calls rule them out."""
    return call.whole_run and any(
        (other.source, other.actor, other.agent) == (PROXY, call.actor, call.agent)
        and abs(call.ts - other.ts) <= _NEAR
        for other in measured.values()
    )


def measured_in(records: Iterable[Call], sessions: set[str]) -> set[str]:
    """The ids under which a ledger may hold these sessions' calls, besides their events' own."""
    twins = {twin.id for call, twin in _twins(*_distinct(records)) if call.session in sessions}
    return twins | {id_ for s in sessions for id_ in (id_from(s), id_from(id_from(s)))}


def _distinct(records: Iterable[Call]) -> tuple[dict[str, Call], dict[str, Call]]:
    """What transcripts tell, by response; and what we measured, by id."""
    told: dict[str, Call] = {}
    measured: dict[str, Call] = {}
    withdrawn = set()
    for call in records:
        if call.source == WITHDRAWN:
            withdrawn.add(call.response)
        elif call.source:
            measured.setdefault(call.id, call)
        elif (known := told.setdefault(call.response or call.id, call)) is not call:
            # A transcript repeats a response as it grows. A ledger yields to a session.
            if (bool(call.session), call.size) > (bool(known.session), known.size):
                call, known = known, call
            told[call.response or call.id] = _joined(known, call)
    for id_ in withdrawn & told.keys():
        if not (told[id_].session or told[id_].tokens):
            del told[id_]
    return told, measured


def _joined(call: Call, other: Call) -> Call:
    """Nobody's record raises what someone else spent."""
    if other.actor == call.actor and other.size > call.size:
        return replace(call, tokens=other.tokens, long_cache=other.long_cache)
    return call


# Some agents record no response id. A call's exact size then tells it from those around it.
_LIKENESSES: tuple[Callable[[Call], object], ...] = (
    lambda call: call.response,
    lambda call: call.tokens and (call.tokens.prompt, call.tokens.output),
    lambda call: call.tokens and (call.tokens.prompt, call.actor),
)


def _twins(told: dict[str, Call], measured: dict[str, Call]) -> Iterator[tuple[Call, Call]]:
    """Pairs a transcript's record with the proxy's, each at most once."""
    proxied = {id_: call for id_, call in measured.items() if call.source == PROXY}
    if not proxied:
        return
    single = sorted((c for c in told.values() if c.response), key=lambda c: (c.ts, c.id))
    for likeness in _LIKENESSES:
        alike: dict[object, list[Call]] = {}
        for twin in sorted(proxied.values(), key=lambda c: (c.ts, c.id)):
            alike.setdefault(likeness(twin), []).append(twin)
        waiting, single = single, []
        for call in waiting:
            others = alike.get(likeness(call), [])
            if found := next((twin for twin in others if abs(call.ts - twin.ts) <= _NEAR), None):
                others.remove(found)
                yield call, proxied.pop(found.id)
            else:
                single.append(call)
