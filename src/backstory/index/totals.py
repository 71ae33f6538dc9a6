"""The catalogue's running totals, so that counting sessions reads none of them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from backstory.index.database import Database, as_json

# `held` is the number of sessions behind a row, which goes with the last of them.
SCHEMA = """
CREATE TABLE agents (agent TEXT PRIMARY KEY, held INTEGER, listed INTEGER) WITHOUT ROWID;
CREATE TABLE people (
    actor TEXT PRIMARY KEY, held INTEGER, listed INTEGER, prompts INTEGER, thoughts INTEGER)
    WITHOUT ROWID;
CREATE TABLE paths (actor TEXT, path TEXT, held INTEGER, PRIMARY KEY (actor, path)) WITHOUT ROWID;
CREATE INDEX paths_unheld ON paths (held) WHERE held = 0;
"""
# For `sessions s`. A subagent with no known parent is listed, or nothing would lead to it.
LISTED = "(NOT subagent OR ifnull(parent, '') NOT IN (SELECT id FROM sessions))"

_CHANGED = "(SELECT value FROM json_each(:ids))"
# Whether a session is listed changes when its parent comes or goes.
_AFFECTED = f"(id IN {_CHANGED} OR parent IN {_CHANGED})"
_ADDITIONS = (
    f"""INSERT INTO agents SELECT agent, :sign * count(*), :sign * sum({LISTED})
        FROM sessions WHERE {_AFFECTED} GROUP BY 1
        ON CONFLICT (agent) DO UPDATE
        SET held = held + excluded.held, listed = listed + excluded.listed""",
    f"""INSERT INTO people SELECT actor, :sign * count(*), :sign * sum({LISTED}),
            :sign * sum(prompts), :sign * sum(thoughts)
        FROM sessions CROSS JOIN work ON session = id WHERE {_AFFECTED} GROUP BY 1
        ON CONFLICT (actor) DO UPDATE
        SET held = held + excluded.held, listed = listed + excluded.listed,
            prompts = prompts + excluded.prompts, thoughts = thoughts + excluded.thoughts""",
    f"""INSERT INTO paths SELECT actor, path, :sign * count(*)
        FROM edited WHERE session IN {_CHANGED} GROUP BY 1, 2
        ON CONFLICT (actor, path) DO UPDATE SET held = held + excluded.held""",
)


@contextmanager
def following(catalogue: Database, sessions: Iterable[str]) -> Iterator[None]:
    """Around any change to these sessions' rows in `sessions`, `work` and `edited`."""
    db, ids = catalogue.db, as_json(sessions)
    for addition in _ADDITIONS:
        db.execute(addition, {"ids": ids, "sign": -1})
    yield
    for addition in _ADDITIONS:
        db.execute(addition, {"ids": ids, "sign": 1})
    for table in ("agents", "people", "paths"):
        db.execute(f"DELETE FROM {table} WHERE held = 0")
