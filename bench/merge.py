"""Times a merge of two big graph files against reading and writing one of them with `json`.

Run `python bench/merge.py [ENTITIES]`. Exits 1 if the merge takes over three times as long.
"""

import json
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from backstory.model.knowledge import graph as kb
from backstory.model.knowledge import graph_edits
from backstory.model.knowledge.graph import Graph
from backstory.model.knowledge.graph_file import dump, parse

PROJECT = "acme/payments"
START_MS = 1_790_000_000_000
TARGET = 3.0
ROUNDS = 5
WORDS = ("retry", "lock", "`fetch.py`", "expires", "on", "failover", "refund", "the", "because")


def add(graph: Graph, rng: random.Random, id_: str, other: str, now_ms: int) -> Graph:
    graph = graph_edits.put_entity(
        graph,
        id_,
        project=PROJECT,
        text=" ".join(rng.choices(WORDS, k=rng.randint(10, 50))),
        kind="gotcha",
        sources=[kb.new_id(now_ms, rng.randbytes(10))],
        now_ms=now_ms,
        actor="alice",
        by_person=False,
    )
    triple = (id_, "related_to", other)
    return graph_edits.link(
        graph, triple, project=PROJECT, now_ms=now_ms, actor="alice", by_person=False
    )


def build(size: int, rng: random.Random) -> Graph:
    ids = [kb.new_id(START_MS + number, rng.randbytes(10)) for number in range(size)]
    return kb.merge_all(add(Graph(), rng, id_, rng.choice(ids), START_MS) for id_ in ids)


def diverge(graph: Graph, rng: random.Random) -> Graph:
    ids = list(graph.entities)
    now_ms = START_MS + 10**6
    for _ in range(100):
        graph = add(graph, rng, kb.new_id(now_ms, rng.randbytes(10)), rng.choice(ids), now_ms)
        graph = add(graph, rng, rng.choice(ids), rng.choice(ids), now_ms)
    for id_ in rng.sample(ids, 20):
        graph = graph_edits.delete_entity(graph, id_, now_ms=now_ms, actor="bob", by_person=True)
    return graph


def best_seconds(jobs: dict[str, Callable[[], None]]) -> dict[str, float]:
    """Jobs take turns, so that a busy spell on the machine slows them all."""
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def write_inputs(size: int, ours: Path, theirs: Path) -> None:
    rng = random.Random(0)
    base = build(size, rng)
    a, b = diverge(base, rng), diverge(base, rng)
    ours.write_bytes(dump(a))
    theirs.write_bytes(dump(b))
    changes = kb.changed(a, b)
    print(
        f"{len(a.entities)} entities, {len(a.relations)} relations, "
        f"{ours.stat().st_size / 1e6:.0f} MB; "
        f"{len(changes.entities)} entities and {len(changes.relations)} relations differ"
    )


def main(size: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs, out = (Path(folder, name) for name in ("ours", "theirs", "out"))
        write_inputs(size, ours, theirs)

        def baseline() -> None:
            out.write_text(json.dumps(json.loads(ours.read_bytes())))

        def merge(reuse: bool) -> None:
            a, _ = parse(ours.read_bytes(), PROJECT)
            b, _ = parse(theirs.read_bytes(), PROJECT, known=a if reuse else None)
            out.write_bytes(dump(kb.merge(a, b)))

        seconds = best_seconds(
            {
                "json": baseline,
                "merge": lambda: merge(reuse=True),
                "merge without `known`": lambda: merge(reuse=False),
            }
        )
    for name, taken in seconds.items():
        print(f"{name:22} {taken:5.2f} s  {taken / seconds['json']:.2f}x")
    return int(seconds["merge"] > TARGET * seconds["json"])


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 50_000))
