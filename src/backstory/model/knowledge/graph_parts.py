"""Which file holds each shared record. A large graph is split, so that a change costs one part."""

from zlib import crc32

from backstory.model import layout
from backstory.model.knowledge import graph_file
from backstory.model.knowledge.graph import Graph, Triple, Version

SPLIT_AT = 2**20
SPLIT = ("attributes", "backstoryParts")
"""This field merges like any other, so a graph that one writer has split is soon split for all."""


def path_of(project: str, id_: str) -> str:
    """In a split graph, the file of this entity and of the relations that start at it."""
    return layout.graph_paths(project)[1 + crc32(id_.encode()) % layout.GRAPH_PARTS]


def filed(project: str, shared: Graph) -> dict[str, Graph]:
    """By file. Even an empty part has one, since git cannot merge a change with a removal."""
    main, *parts = layout.graph_paths(project)
    if SPLIT not in shared.extras:
        return {main: shared}
    entities: dict[str, dict[str, Version]] = {path: {} for path in parts}
    relations: dict[str, dict[Triple, Version]] = {path: {} for path in parts}
    for id_, version in shared.entities.items():
        entities[path_of(project, id_)][id_] = version
    for triple, version in shared.relations.items():
        relations[path_of(project, triple[0])][triple] = version
    # The main file is written last, so that a record is in its part before it leaves there.
    return {p: Graph(entities[p], relations[p]) for p in parts} | {
        main: Graph({}, {}, shared.extras)
    }


def split_if_large(shared: Graph) -> Graph:
    if SPLIT in shared.extras or len(graph_file.dump(shared)) <= SPLIT_AT:
        return shared
    extras = {**shared.extras, SPLIT: b"%d" % layout.GRAPH_PARTS}
    return Graph(shared.entities, shared.relations, extras)


def dump(project: str, shared: Graph) -> dict[str, bytes]:
    """The content of every file that a graph can have. Empty if it must not exist."""
    parts = filed(project, split_if_large(shared)) if shared != Graph() else {}
    unused = {path: b"" for path in layout.graph_paths(project) if path not in parts}
    return {path: graph_file.dump(part) for path, part in parts.items()} | unused
