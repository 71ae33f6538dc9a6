"""Which turns of another tool's copy of a session a fuller telling already holds.

The answer depends only on which files there are, never on the order in which they came.
"""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import TYPE_CHECKING

from backstory.index.database import as_json
from backstory.model import retelling
from backstory.model.events import Event, Header
from backstory.model.retelling import WIDEST_SLACK, Asked, Switches

if TYPE_CHECKING:
    from backstory.index.catalogue import Catalogue


def add(catalogue: "Catalogue", file: int, header: Header, events: Iterable[Event]) -> None:
    """Prompts that are left out too."""
    rows = [(header.session, header.via, *each, file) for each in retelling.prompts_in(events)]
    catalogue.db.executemany("INSERT INTO asked VALUES (?, ?, ?, ?, ?)", rows)


def prompts(catalogue: "Catalogue", session: str, via: str) -> list[Asked]:
    query = "SELECT time, mark FROM asked WHERE session = ? AND via = ? ORDER BY 1, 2"
    return [Asked(*row) for row in catalogue.db.execute(query, (session, via))]


def left_out(catalogue: "Catalogue", session: str, via: str) -> Switches:
    turns = prompts(catalogue, session, via)
    held = map(bool, holders(catalogue, session, via, turns))
    return retelling.switches(zip([turn.time for turn in turns] or [0], held, strict=True))


def holders(
    catalogue: "Catalogue",
    session: str,
    via: str,
    turns: Sequence[Asked],
    private: Container[str] = (),
) -> list[str | None]:
    """For each turn, the session that tells it more fully. With no turns, for the whole copy.

    A fuller telling of the same session covers its own span, and any prompt that it has. Some
    copies give no session id, so elsewhere the same prompt at the same time counts too, and in a
    `private` session it counts however thinly that tells it.
    """
    rank = retelling.rank(via)
    fuller = [
        entry
        for entry in catalogue.entries(session)
        if entry.header and retelling.rank(entry.header.via) < rank
    ]
    if not turns:
        return [session if fuller else None]
    spans, marks = [], Counter[str]()
    for other in {entry.header.via for entry in fuller if entry.header}:
        told = prompts(catalogue, session, other)
        marks |= Counter(prompt.mark for prompt in told)
        times = [prompt.time for prompt in told]
        for tally in (e.tally for e in fuller if e.header and not (other or e.header.via)):
            times += [moment.timestamp() for moment in (tally.started, tally.ended) if moment]
        spans += [(min(times) - 1, max(times))] if times else []

    def holder(turn: Asked) -> str | None:
        marks[turn.mark] -= 1
        if marks[turn.mark] >= 0 or any(start <= turn.time <= end for start, end in spans):
            return session
        twins = sorted((retelling.rank(v), name) for name, v in _twins(catalogue, session, turn))
        return next((t[1] for t in twins if t < (rank, session) or t[1] in private), None)

    return [holder(turn) for turn in turns]


def _twins(catalogue: "Catalogue", session: str, turn: Asked) -> list[tuple[str, str]]:
    """The other sessions that tell this turn, each with its `via`."""
    query = "SELECT session, via, time, mark FROM asked WHERE time BETWEEN ? AND ? AND session != ?"
    values = turn.time - WIDEST_SLACK, turn.time + WIDEST_SLACK, session
    return [
        (name, via)
        for name, via, time, mark in catalogue.db.execute(query, values)
        if turn.is_like(Asked(time, mark))
    ]


def copies_near(catalogue: "Catalogue", sessions: Iterable[str]) -> set[tuple[str, str]]:
    """Each session and `via` whose turns these sessions may hold."""
    if not catalogue.one("SELECT 1 FROM asked WHERE via != '' LIMIT 1"):
        return set()
    query = f"""SELECT b.session, b.via, a.time, a.mark, b.time, b.mark
                FROM json_each(?) CROSS JOIN asked a ON a.session = value
                CROSS JOIN asked b ON b.via != ''
                AND b.time BETWEEN a.time - {WIDEST_SLACK} AND a.time + {WIDEST_SLACK}"""
    rows = catalogue.db.execute(query, (as_json(sessions),))
    return {row[:2] for row in rows if Asked(*row[2:4]).is_like(Asked(*row[4:]))}


def repeating(catalogue: "Catalogue", sessions: Sequence[str]) -> dict[tuple[str, str], Switches]:
    """The turns of these sessions, as copies under other ids tell them."""
    found = {}
    for session, via in copies_near(catalogue, sessions):
        if session not in sessions and (
            times := retelling.switches(
                (turn.time, any(name in sessions for name, _ in _twins(catalogue, session, turn)))
                for turn in prompts(catalogue, session, via)
            )
        ):
            found[session, via] = times
    return found
