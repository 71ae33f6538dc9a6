"""Putting the token's name on whatever is sent with it."""

import re
from collections.abc import Iterable

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from backstory.model.knowledge import graph, graph_file
from backstory.model.knowledge.graph import Graph, Version
from backstory.model.mubit.mubit_records import (
    Confirming,
    Forgetting,
    Knowledge,
    Line,
    Metadata,
    entity_in,
    event_in,
    graph_in,
    graph_of,
    slots,
)
from backstory.model.redaction.secret_values import Kind

_REDACTION = rf"\[REDACTED:(?:{'|'.join(Kind)})\]"


def authored(metadata: Metadata, actor: str, earlier: Iterable[Metadata]) -> Metadata:
    """The same object if it names `actor` throughout, or else a copy that does.

    Pinning, retiring or scrubbing a note leaves it its author's. So an entity keeps another name
    if one of `earlier`, the stored versions of that entity, has all its words under that name.
    They are read only in that case.
    """
    ours = metadata.backstory
    match ours:
        case Line() if (event := event_in(metadata)) and event.actor != actor:
            ours = replace(
                ours, line=Raw(msgspec.json.encode(graph.decode(ours.line) | {"actor": actor}))
            )
        case Forgetting(record=record) if record.actor != actor:
            ours = replace(ours, record=replace(record, actor=actor))
        case Confirming(card=card) if card.actor != actor:
            ours = replace(ours, card=replace(card, actor=actor))
        case Knowledge():
            mine = entity_in(metadata)
            if mine and mine.actor != actor:
                others = filter(None, map(entity_in, earlier))
                texts = (it.text for it in others if it.actor == mine.actor)
                if any(_is_left_of(mine.text, text) for text in texts):
                    actor = mine.actor
            if (signed := _signed(one := graph_in(metadata), actor)) != one:
                ours = Knowledge(Raw(graph_file.dump(signed).strip()))
    if ours is metadata.backstory and metadata.actor_id == actor:
        return metadata
    return replace(metadata, actor_id=actor, backstory=ours)


def _is_left_of(text: str, whole: str) -> bool:
    """Whether it is `whole`, with any parts redacted."""
    first, *rest = re.split(_REDACTION, text)
    if not rest or not whole.startswith(first):
        return text == whole
    at = len(first)
    for piece in rest[:-1]:
        if (at := whole.find(piece, at)) < 0:
            return False
        at += len(piece)
    return whole.endswith(rest[-1], at)


def _signed(one: Graph, actor: str) -> Graph:
    def sign(version: Version) -> Version:
        record, _, meta = graph.opened(version)
        if meta.get("actor") == actor:
            return version
        meta["actor"] = actor
        return replace(version, json=graph.encode(record))

    return graph_of((key, sign(version)) for key, version in slots(one))
