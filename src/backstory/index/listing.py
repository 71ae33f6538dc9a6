"""Finding a stretch of the list of sessions without decoding the rest."""

from backstory.index.catalogue import BY_ACTOR, Catalogue
from backstory.index.totals import LISTED

Key = tuple[float, str]
"""When a session started, and its id. The list is in descending order of these."""

OLDEST: Key = (float("-inf"), "")
_WANTED = f"FROM sessions s WHERE {LISTED} AND (? IS NULL OR {BY_ACTOR})"


def keys(catalogue: Catalogue, actor: str | None, skip: int, limit: int) -> list[Key]:
    """A limit of -1 is none."""
    query = f"SELECT started, id {_WANTED} ORDER BY started DESC, id DESC LIMIT ? OFFSET ?"
    return catalogue.db.execute(query, (*_named(actor), limit, skip)).fetchall()


def count(catalogue: Catalogue, actor: str | None, after: Key) -> int:
    if after == OLDEST:
        if actor is None:
            return sum(catalogue.sessions_by_agent().values())
        people = catalogue.db.execute("SELECT actor, listed FROM people")
        # Two spellings of a name can share a session.
        if len(own := [n for name, n in people if name.casefold() == actor.casefold()]) < 2:
            return sum(own)
    query = f"SELECT count(*) {_WANTED} AND (started, id) > (?, ?)"
    return int(catalogue.one(query, *_named(actor), *after))


def _named(actor: str | None) -> list[str | None]:
    return [actor and actor.casefold()] * 2
