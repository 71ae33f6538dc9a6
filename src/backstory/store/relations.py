"""Reading one entity's relations, without checking every record of the graph."""

import msgspec
from msgspec import Raw, Struct

from backstory.model import graph, graph_file
from backstory.model.graph import Relation
from backstory.store.store import Store


class _File(Struct):
    attributes: Raw
    """It holds the tombstones, which hide the relations of a deleted entity."""
    edges: list[Raw]


def touching(store: Store, id_: str) -> list[Relation]:
    """The store must be in step, so that its files are as `knowledge.save` left them."""
    whole, quoted = graph.Graph(), graph.encode(id_)
    for data in filter(None, map(store.read, store.graph_paths())):
        file = msgspec.json.decode(data, type=_File)
        near = [raw for raw in file.edges if quoted in bytes(raw)]
        part = msgspec.json.encode({"attributes": file.attributes, "edges": near, "nodes": []})
        whole = graph.merge(whole, graph_file.parse(part, store.project)[0])
    return list(graph.live_relations(whole, id_))
