#!/usr/bin/env python3
"""Add insights to the project in this folder, with the relations that extraction gives them.

make_knowledge.py COUNT SEED
"""

import random
import sys
from pathlib import Path

from backstory.index.catalogue import Filters
from backstory.learning.insights import KINDS
from backstory.learning.observations import component_of
from backstory.model.knowledge import graph, graph_edits
from backstory.services.browsing import sessions
from backstory.services.knowledge import knowledge
from backstory.services.project import project_at

PEOPLE = "alice bob carol dmitri eun-ji farah gus hana".split()


def add(repo: Path, count: int, seed: int) -> None:
    project, chance = project_at(repo), random.Random(seed)
    found = sessions.recent([project], Filters(), False, 0)
    parts, ids = [], []
    for _ in range(count):
        session, actor = chance.choice(found), chance.choice(PEOPLE)
        now = round(session.ended.timestamp() * 1000)
        common = {"project": project.id, "sources": [session.id], "actor": actor}
        common |= {"now_ms": now, "by_person": False}
        id_, paths = graph.new_id(now, chance.randbytes(10)), session.files[:1]
        text = f"{chance.choice(found).title} {session.title}"
        part = graph_edits.put_entity(
            graph.Graph(),
            id_,
            text=text,
            kind=chance.choice(KINDS),
            details={"files": paths, "origin": "rules"},
            **common,
        )
        ends = [("derived_from", f"session:{session.id}"), ("captured_by", f"person:{actor}")]
        ends += [("mentions", f"file:{path}") for path in paths]
        ends += [("about", f"component:{component_of(path)}") for path in paths]
        ends += [("related_to", chance.choice(ids))] if ids and chance.random() < 0.2 else []
        for type_, end in ends:
            part = graph_edits.link(part, (id_, type_, end), **common)
        parts.append(part)
        ids.append(id_)
    knowledge.change(project, lambda old: graph.merge_all([old, *parts]))
    project.close_index()


if __name__ == "__main__":
    add(Path.cwd(), *map(int, sys.argv[1:]))
