"""Reading a few relations, which is ten times as quick as loading the graph."""

from collections.abc import Set

import msgspec
from msgspec import Raw, Struct

from backstory.model import graph, graph_file
from backstory.model.graph import Relation
from backstory.store.store import Store


class _File(Struct):
    attributes: Raw
    """It holds the tombstones, which hide the relations of a deleted entity."""
    edges: list[Raw]


class _Ends(Struct, gc=False):
    source: str
    target: str


_ends = msgspec.json.Decoder(_Ends).decode


def touching(store: Store, ids: Set[str]) -> list[Relation]:
    """The store must be in step, so that its files are as `knowledge.save` left them."""
    whole = graph.Graph()
    for data in filter(None, map(store.read, store.graph_paths())):
        file = msgspec.json.decode(data, type=_File)
        near = [raw for raw in file.edges if (e := _ends(raw)).source in ids or e.target in ids]
        part = msgspec.json.encode({"attributes": file.attributes, "edges": near, "nodes": []})
        whole = graph.merge(whole, graph_file.parse(part, store.project)[0])
    return list(graph.live_relations(whole))
