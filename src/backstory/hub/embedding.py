"""The embedding model, and the queue of passages that wait for it. Any hub takes from the queue."""

from hashlib import file_digest
from typing import NamedTuple

from backstory.config import models
from backstory.hub import indexing
from backstory.hub.database import Db, one, rows
from backstory.index.embedder import Embedder, Vector

_STEP = 8


class Model(NamedTuple):
    identity: str
    """Of its weights, since each machine may know it by another path."""
    embed: Embedder


def load() -> Model | None:
    """None if it is turned off. Downloads it if need be."""
    if (name := models.chosen()) is None:
        return None
    found = models.fetched(name, show_progress=False)
    with found.weights.open("rb") as weights:
        identity = file_digest(weights, "sha256").hexdigest()
    return Model(identity, Embedder(found.weights, found.tokenizer))


def literal(vector: Vector) -> str:
    return str(vector.tolist())


def adopt(db: Db, model: Model) -> None:
    """Two models' vectors cannot be compared, so a new one starts the index over."""
    with db.transaction():
        [known] = one(db, "SELECT identity FROM model FOR UPDATE")
        if known not in ("", model.identity):
            db.execute("UPDATE indexes SET through = 0, owners = 0, passages = 0, words = 0")
            for table in ("waiting", "vectors", "passages", "owners"):
                db.execute(f"DELETE FROM {table}")
        db.execute("UPDATE model SET identity = %s", [model.identity])


def step(db: Db, model: Model) -> bool:
    """Knowledge first, then the newest. If this hub dies, they are simply in the queue again."""
    with db.transaction():
        if not one(db, "SELECT 1 FROM model WHERE identity = %s FOR SHARE", model.identity):
            return False
        taken = rows(
            db,
            """DELETE FROM waiting WHERE (project, id) IN (
                   SELECT project, id FROM waiting ORDER BY urgency DESC LIMIT %s
                   FOR UPDATE SKIP LOCKED)
               RETURNING project, id, body""",
            _STEP,
        )
        vectors = [(at, id_, literal(model.embed(body.decode()))) for at, id_, body in taken]
        indexing.add_vectors(db, vectors)
    return bool(taken)
