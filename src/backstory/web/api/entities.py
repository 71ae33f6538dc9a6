"""Knowledge, in the shape that the graph file gives an entity."""

from typing import Annotated, Any

from fastapi import Query
from msgspec import Struct
from pydantic import Field

from backstory.index.entities import Wanted
from backstory.model.errors import BadUsage
from backstory.model.knowledge.graph import Entity, Relation
from backstory.model.names import words_in
from backstory.model.stamps import iso
from backstory.services import background, selection
from backstory.services.knowledge import entity_lists, knowledge
from backstory.web.api import parameters as p
from backstory.web.api.routing import Routes
from backstory.web.site import Visit

route = Routes("Knowledge")

_Text = Annotated[str, Field(max_length=knowledge.MAX_TEXT)]


class Node(Struct, rename="camel"):
    id: str
    name: str
    entity_type: str
    ontology_class: str
    layer: str
    description: str
    created_at: str
    updated_at: str
    metadata: dict[str, Any]


class DetailedNode(Node):
    private: bool
    stale: str | None
    relations: list[Relation]


class Nodes(Struct, kw_only=True):
    success: bool = True
    data: list[Node]
    total: int
    limit: int
    offset: int


class Shown(Struct, kw_only=True):
    success: bool = True
    data: DetailedNode


class Written(Struct, kw_only=True):
    success: bool = True
    data: Node


class Labels(p.Body):
    kind: p.Name | None = None


class NewLabels(Labels):
    project: p.Name | None = None
    sources: list[p.Name] = Field(default=[], max_length=100)


class Marks(Labels):
    pinned: bool | None = None
    retired: bool | None = None


class Wording(p.Body):
    name: p.Name | None = None
    description: _Text | None = None
    entity_type: p.Name | None = None
    ontology_class: p.Name | None = None


class NewEntity(Wording):
    metadata: NewLabels = NewLabels()


class EntityEdit(Wording):
    metadata: Marks = Marks()


@route("GET", "/api/v1/entities")
def list_entities(
    visit: Visit,
    ontology_class: Annotated[str, Query(alias="ontologyClass")] = "",
    kind: Annotated[str, Query(description="Such as `decision,dead-end`.")] = "",
    q: p.Words = "",
    project: p.ProjectId = "",
    actor: p.Actor = "",
    session: Annotated[str, Query(description="A source's whole id.")] = "",
    retired: Annotated[bool, Query(description="Include what is retired.")] = False,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 1000,
    offset: p.Offset = 0,
) -> Nodes:
    """List knowledge, newest first"""
    scope = selection.narrowed(visit.scope, project)
    background.learn_if_no_worker(*scope)
    kinds = tuple(words_in(kind))
    wanted = Wanted(kinds, q, actor, session, retired=retired, class_=ontology_class)
    page = entity_lists.page(scope, wanted, offset, limit)
    nodes = [Node(**_fields(row.entity, row.project)) for row in page.rows]
    return Nodes(data=nodes, total=page.total, limit=limit, offset=offset)


@route("POST", "/api/v1/entities", 201)
def add_entity(visit: Visit, body: NewEntity) -> Written:
    """Record one fact

    It goes to `metadata.project`, else to the repository that the server was started in."""
    project, labels = visit.checkout(body.metadata.project), body.metadata
    kind = labels.kind or _kind_in(body) or "note"
    text = body.description or body.name or ""
    return _written(knowledge.add(project, text, kind, labels.sources, body.name), project.id)


@route("GET", "/api/v1/entities/{id:path}")
def get_entity(visit: Visit, id: str) -> Shown:
    """Show one entry, with its links"""
    found = knowledge.show(visit.scope, id)
    fields = _fields(found.entity, found.project)
    return Shown(
        data=DetailedNode(
            **fields, private=found.private, stale=found.stale, relations=found.relations
        )
    )


@route("PUT", "/api/v1/entities/{id:path}")
def edit_entity(visit: Visit, id: str, body: EntityEdit) -> Written:
    """Change the fields that are sent

    `metadata.pinned` and `metadata.retired` are `kb pin` and `kb retire`."""
    project, labels = knowledge.holder(visit.scope, id), body.metadata
    marks = labels.model_dump(include={"pinned", "retired"}, exclude_none=True)
    wording = body.description, labels.kind or _kind_in(body), body.name
    if not marks and wording == (None, None, None):
        raise BadUsage("There is nothing to change.", "Send a description, a name or metadata.")
    return _written(knowledge.edit(project, id, *wording, marks, keeps_name=True), project.id)


@route("DELETE", "/api/v1/entities/{id:path}")
def delete_entity(visit: Visit, id: str) -> Written:
    """Delete an entry, for everyone after the next push"""
    project = knowledge.holder(visit.scope, id)
    return _written(knowledge.delete(project, id), project.id)


def _kind_in(body: Wording) -> str | None:
    named = (body.entity_type or body.ontology_class or "").lower()
    return None if named in ("", entity_lists.INSIGHT.lower()) else named


def _written(entity: Entity, project: str) -> Written:
    background.wake()
    return Written(data=Node(**_fields(entity, project)))


def _fields(entity: Entity, project: str) -> dict[str, Any]:
    class_ = entity_lists.class_of(entity.kind)
    own = {"project": project, "kind": entity.kind, "actor": entity.actor}
    return {
        "id": entity.id,
        "name": entity.name,
        "entity_type": class_,
        "ontology_class": class_,
        "layer": "pattern" if class_ == entity_lists.INSIGHT else "evidence",
        "description": entity.text,
        "created_at": iso(entity.created),
        "updated_at": iso(entity.updated),
        "metadata": entity.details
        | own
        | {"sources": entity.sources, "byPerson": entity.by_person},
    }
