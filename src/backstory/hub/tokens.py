"""Who may do what. Every route reaches a project through a `Caller`, and no other way."""

import secrets
from collections.abc import Sequence
from datetime import datetime
from hashlib import sha256
from typing import Final, NamedTuple

from msgspec import Struct

from backstory.hub.database import Db, one, rows
from backstory.hub.limits import Refused, is_name
from backstory.model.errors import BadUsage, NotFound
from backstory.model.mubit import mubit_wire as wire
from backstory.model.names import checked_label

READ: Final = "read"
WRITE: Final = "write"
METRICS: Final = "metrics"

# Mubit's own, so that redaction knows a token when it sees one.
_PREFIX = "mbt_"
_OF_TOKEN = "FROM projects WHERE number = ANY(tokens.projects) ORDER BY id"


class Token(Struct):
    id: str
    actor: str
    access: str
    projects: list[str]
    created: datetime
    revoked: datetime | None


class Place(NamedTuple):
    """A run in one of the caller's projects."""

    number: int
    run: wire.Run


class Caller(NamedTuple):
    token: str
    actor: str
    access: str
    projects: dict[str, int]

    def project(self, id_: str) -> int:
        """The refusal is the same whether or not there is such a project."""
        if id_ not in self.projects:
            raise Refused(403, f"This token is for {', '.join(self.projects)} only.")
        return self.projects[id_]

    def place(self, run_id: str) -> Place:
        if not is_name(run_id) or not (run := wire.run_of(run_id)):
            raise Refused(400, "`run_id` must be like codaph:PROJECT or codaph:PROJECT:SESSION.")
        return Place(self.project(run.project), run)


def add(db: Db, actor: str, projects: Sequence[str], access: str) -> tuple[str, Token]:
    """Only a hash is kept. The token is random enough to need no slow one."""
    actor = checked_label("an actor", actor)
    ids = sorted({checked_label("a project's id", project) for project in projects})
    if wrong := [id_ for id_ in ids if ":" in id_ or id_ == "*"]:
        raise BadUsage(
            f"{wrong[0]!r} cannot be a project's id on a hub.",
            hint="Name each project, with no colon: in a run's id, that begins the session.",
        )
    id_ = secrets.token_hex(4)
    token = f"{_PREFIX}{id_}_{secrets.token_hex(24)}"
    with db.transaction():
        db.execute(
            """WITH new AS (INSERT INTO projects (id) SELECT unnest(%s::text[])
                            ON CONFLICT DO NOTHING RETURNING number)
               INSERT INTO indexes SELECT number FROM new""",
            [ids],
        )
        [created] = one(
            db,
            """INSERT INTO tokens VALUES
               (%s, %s, %s, %s, ARRAY(SELECT number FROM projects WHERE id = ANY(%s)))
               RETURNING created""",
            *(id_, _hash(token), actor, access, ids),
        )
    return token, Token(id_, actor, access, ids, created, None)


def listed(db: Db) -> list[Token]:
    query = f"SELECT id, actor, access, ARRAY(SELECT id {_OF_TOKEN}), created, revoked FROM tokens"
    return [Token(*row) for row in rows(db, f"{query} ORDER BY actor, created")]


def revoke(db: Db, which: str) -> list[Token]:
    """`which` is a token, its id, or an actor for all of theirs."""
    which = checked_label("a token's id", which)
    found = rows(
        db,
        """UPDATE tokens SET revoked = coalesce(revoked, now())
           WHERE %s IN (id, actor) OR hash = %s RETURNING id""",
        *(which, _hash(which)),
    )
    if not found:
        raise NotFound("No token has that id or actor.", hint="See `backstory hub token list`.")
    return [token for token in listed(db) if (token.id,) in found]


def caller(db: Db, authorization: str) -> Caller:
    """Asked anew for each request, so that revoking takes effect at once on every hub."""
    scheme, _, token = authorization.partition(" ")
    found = scheme.lower() == "bearer" and one(
        db,
        f"""SELECT id, actor, access, ARRAY(SELECT id {_OF_TOKEN}), ARRAY(SELECT number {_OF_TOKEN})
            FROM tokens WHERE hash = %s AND revoked IS NULL""",
        _hash(token.strip()),
    )
    if not found:
        raise Refused(
            401,
            "The token is missing, unknown or revoked. Ask whoever runs this hub for one.",
            {"WWW-Authenticate": "Bearer"},
        )
    id_, actor, access, ids, numbers = found
    return Caller(id_, actor, access, dict(zip(ids, numbers, strict=True)))


def _hash(token: str) -> bytes:
    return sha256(token.encode()).digest()
