#!/usr/bin/env python3
"""Score a hub's query route on a labelled set, as retrieval.py scores the local index.

All the set's projects share one hub. The five sessions are the first that its evidence names.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import mean

import httpx
import msgspec
from hub_process import HubProcess
from machine import Json, Machine
from postgres import Postgres

from backstory.hub import limits
from backstory.model import history
from backstory.model.knowledge import graph_file
from backstory.model.knowledge.graph import Graph
from backstory.model.mubit import mubit_records as ours
from backstory.model.mubit import mubit_wire as wire


def imported(name: str, sessions: Json) -> Iterator[wire.Item]:
    """The events and the knowledge that the local index would have."""
    with tempfile.TemporaryDirectory() as home:
        machine = Machine(Path(home))
        machine.env |= {"BACKSTORY_EMBEDDING_MODEL": "off", "CODAPH_PROJECT_ID": name}
        repo = machine.checkout("project")
        for session, chat in sessions.items():
            machine.write_chat(repo, session, chat["date"], chat["turns"])
        machine.init_local(repo)
        machine.run(repo, "backstory", "import")
        store = repo / ".backstory"
        for file in sorted(store.glob("history/*/*/*.jsonl")):
            path, data = str(file.relative_to(store)), file.read_bytes()
            header, _ = history.read_header(path, data, name)
            for event, line in history.events_in(data):
                yield ours.item(*ours.of_line(path, header, event, line))
        for file in store.glob("kb/knowledge-graph/*.json"):
            for id_, version in graph_file.parse(file.read_bytes(), name)[0].entities.items():
                yield ours.item(*ours.of_knowledge(name, "alice", Graph({id_: version})))


def send(client: httpx.Client, name: str, sessions: Json) -> None:
    items = imported(name, sessions)
    while batch := list(islice(items, wire.MOST_ITEMS)):
        body = msgspec.json.encode(wire.BatchInsertRequest(f"{wire.MAIN}:{name}", batch))
        assert client.post(wire.BATCH_INSERT, content=body).json()["success"]


def sessions_found(client: httpx.Client, project: str, query: str) -> list[str]:
    body = {"run_id": f"{wire.MAIN}:{project}", "query": query, "limit": limits.EVIDENCE}
    reply = client.post(wire.QUERY, json=body).json()
    assert not reply["degraded"]
    named = [ours.names(ours.metadata_in(it["metadata_json"])) for it in reply["evidence"]]
    return list(dict.fromkeys(it.session or min(it.sources) for it in named))[:5]


def score(hub: HubProcess, projects: dict[str, Json]) -> dict[str, float]:
    with hub.client("alice", *projects) as client:
        for name, project in projects.items():
            send(client, name, project["sessions"])
        hub.wait_until_indexed(embedded=True, seconds=3600)
        hub.wait_for_model(client, next(iter(projects)))
        marks = [
            (set(query["gold"]), sessions_found(client, name, query["q"]))
            for name, project in projects.items()
            for query in project["queries"]
        ]
    return {
        "recall@5": round(100 * mean(len(gold & set(got)) / len(gold) for gold, got in marks), 1),
        "hit@1": round(100 * mean(bool(gold & set(got[:1])) for gold, got in marks), 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder for the database, to embed only once")
    parser.add_argument("--model", type=Path, help="a folder; the default model is downloaded")
    given = parser.parse_args()
    listed = json.loads(given.set.read_text())["projects"]
    projects = {f"{given.set.stem}-{n}": project for n, project in enumerate(listed)}
    with tempfile.TemporaryDirectory() as home, Postgres(given.keep or Path(home, "db")) as db:
        env = Machine(Path(home)).env
        if given.model:
            env["BACKSTORY_EMBEDDING_MODEL"] = os.path.abspath(given.model)
        with HubProcess(db.url(), env, "--rate", "0") as hub:
            print(json.dumps(score(hub, projects)))


if __name__ == "__main__":
    main()
