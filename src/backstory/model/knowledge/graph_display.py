"""Wording for knowledge that every interface shares."""

from collections.abc import Iterable

from backstory.model.display import stamp
from backstory.model.events import moment_of
from backstory.model.knowledge.graph import Entity, Relation
from backstory.model.names import short_entity


def updated(entity: Entity) -> str:
    return stamp(moment_of(entity.updated)) if entity.updated else ""


def marks(entity: Entity, stale: str | None = None) -> list[str]:
    found = [mark for mark in ("pinned", "retired") if entity.details.get(mark)]
    return found + ["stale"] * bool(stale)


def knowledge_facts(
    entity: Entity, private: bool, stale: str | None, relations: Iterable[Relation]
) -> list[tuple[str, str, str]]:
    """Each is a label, a value and a remark."""
    return [
        ("Id", entity.id, ""),
        ("Kind", entity.kind, ", ".join(["private"] * private + marks(entity))),
        *([("Stale", stale, "")] if stale else []),
        ("By", entity.actor or "unknown", updated(entity)),
        *(("Session", source, "") for source in entity.sources),
        *(("Link", f"{_end(r.from_id)} {r.type} {_end(r.to_id)}", "") for r in relations),
    ]


def _end(id_: str) -> str:
    """An entity, or a name such as `file:app.py`."""
    return id_ if ":" in id_ else short_entity(id_)
