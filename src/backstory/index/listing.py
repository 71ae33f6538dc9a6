"""Finding a stretch of the list of sessions without decoding the rest."""

from backstory.index.catalogue import Catalogue

Key = tuple[float, str]
"""When a session started, and its id. The list is in descending order of these."""

OLDEST: Key = (float("-inf"), "")
# A subagent with no known parent is listed, or nothing would lead to it.
_LISTED = """FROM sessions s
    WHERE (NOT subagent OR ifnull(parent, '') NOT IN (SELECT id FROM sessions))
    AND (?1 IS NULL OR EXISTS (SELECT 1 FROM work WHERE session = s.id AND folded_actor = ?1))"""


def keys(catalogue: Catalogue, actor: str | None, skip: int, limit: int) -> list[Key]:
    """A limit of -1 is none."""
    query = f"SELECT started, id {_LISTED} ORDER BY started DESC, id DESC LIMIT ?2 OFFSET ?3"
    return catalogue.db.execute(query, (actor and actor.casefold(), limit, skip)).fetchall()


def count(catalogue: Catalogue, actor: str | None, after: Key) -> int:
    query = f"SELECT count(*) {_LISTED} AND (started, id) > (?2, ?3)"
    return int(catalogue.one(query, actor and actor.casefold(), *after))
