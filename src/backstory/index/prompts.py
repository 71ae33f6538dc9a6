"""Listing people's prompts, each of which opens a turn, without reading them."""

from bisect import bisect_left
from datetime import date, datetime, time
from typing import NamedTuple

import msgspec
from tantivy import Occur, Query

from backstory.index import text
from backstory.index.catalogue import BY_ACTOR, Filters
from backstory.index.database import EACH, as_json
from backstory.index.index import Index
from backstory.index.keywords import Keywords, restrictions
from backstory.model import events as ev


class Prompt(NamedTuple):
    time: float
    offset: int
    key: int
    session: str


# Each value is an event's key and its whole second. A long turn goes on in another file.
_OPENERS = """SELECT (
        SELECT p.key FROM prompts p WHERE p.session = files.session AND CASE
            WHEN p.file = e.file THEN p.offset <= e.offset ELSE p.time < hit.value + 1 END
        ORDER BY p.time DESC, p.offset DESC LIMIT 1)
    FROM json_each(?) hit CROSS JOIN events e ON e.key = CAST(hit.key AS INTEGER)
    JOIN files ON files.id = e.file"""


def listed(
    index: Index, filters: Filters, phrase: str, content_free: bool | None, limit: int
) -> tuple[list[Prompt], int]:
    """The newest, and how many there are. With `phrase`, those that have it or whose answers do."""
    passing, values = _passing(index, filters, phrase, content_free)
    query = f"SELECT time, offset, key, session {passing} ORDER BY 1 DESC, 2 DESC, 3 DESC LIMIT ?"
    found = list(map(Prompt._make, index.catalogue.db.execute(query, (*values, limit))))
    is_cut = len(found) == limit
    return found, index.catalogue.one(f"SELECT count(*) {passing}", *values) if is_cut else len(
        found
    )


def days(index: Index, filters: Filters, phrase: str) -> set[date]:
    """The user's days that have any."""
    passing, values = _passing(index, filters, phrase)
    times = index.catalogue.column(f"SELECT time {passing} ORDER BY time", *values)
    found, left = set(), len(times)
    while left:
        found.add(day := date.fromtimestamp(times[left - 1]))
        left = bisect_left(times, datetime.combine(day, time()).timestamp(), hi=left - 1)
    return found


def _passing(
    index: Index, filters: Filters, phrase: str, content_free: bool | None = None
) -> tuple[str, list[object]]:
    wanted = {
        "time >= ?": filters.since and filters.since.timestamp(),
        "time < ?": filters.until and filters.until.timestamp(),
        "content_free = ?": content_free,
        "session = ?": filters.session,
        "session IN (SELECT id FROM sessions WHERE agent = ?)": filters.agent,
        f"session IN (SELECT id FROM sessions s WHERE {BY_ACTOR})": (
            filters.actor and filters.actor.casefold()
        ),
        f"key IN {EACH}": as_json(_saying(index, phrase)) if phrase.strip() else None,
    }
    given = {condition: value for condition, value in wanted.items() if value is not None}
    return f"FROM prompts WHERE {' AND '.join(given) or 1}", list(given.values())


def _saying(index: Index, phrase: str) -> set[object]:
    """The keys of the prompts that open the turns."""
    quoted = '"{}"'.format(phrase.translate(dict.fromkeys(map(ord, '"“”„'), " ")))
    words = Keywords(index, quoted, Filters(kinds=(ev.PROMPT, ev.ANSWER)))
    parts = [words.matching, *restrictions(words.schema, index.catalogue, words.filters)]
    query, searcher = Query.boolean_query([(Occur.Must, p) for p in parts]), words.searcher
    hits = [at for _, at in searcher.search(query, searcher.num_docs or 1, count=False).hits]
    turns = searcher.fast_field_values(text.TURN, hits)
    carried = [at for at, turn in zip(hits, turns, strict=True) if turn is None]
    keys, times = (searcher.fast_field_values(name, carried) for name in ("key", "time"))
    wanted = msgspec.json.encode(dict(zip(keys, times, strict=True))).decode()
    return {*turns, *index.catalogue.column(_OPENERS, wanted)}
