"""Items as our client and others send them, and short ways to ask a hub."""

import json
from datetime import timedelta

import msgspec
from hub_events import START, WRITER, item_of

from backstory.model import events as ev
from backstory.model.forgetting import Record
from backstory.model.knowledge import graph, graph_file
from backstory.model.mubit import mubit_records as ours
from backstory.model.mubit import mubit_wire as wire
from backstory.model.stamps import iso

SHOP = "acme/shop"
RUN = f"codaph:{SHOP}"


def event(text, session="s1", kind=ev.PROMPT, actor="alice", project=SHOP, name="", at=0, **header):
    """Its id is `id_from(name or text)`."""
    made = ev.Event("", kind, START + timedelta(seconds=at), actor, text=text)
    return msgspec.to_builtins(item_of(project, session, made, name or text, **header))


def _version(records, actor):
    one, problems = graph_file.parse(graph.encode({"nodes": [], "edges": [], **records}), SHOP)[:2]
    assert not problems
    return msgspec.to_builtins(ours.item(*ours.of_knowledge(SHOP, actor, one)))


def note(text, id_="k1", actor="alice", stamp=1000, sources=(), **metadata):
    metadata |= {"actor": actor, "sources": list(sources), "project": SHOP}
    attributes = {"id": id_, "description": text, "updatedAt": iso(stamp)}
    return _version(
        {"nodes": [{"key": id_, "attributes": attributes | {"metadata": metadata}}]}, actor
    )


def relation(start, end, actor="alice"):
    attributes = {"from": start, "type": "about", "to": end, "metadata": {"actor": actor}}
    return _version({"edges": [{"source": start, "target": end, "attributes": attributes}]}, actor)


def plain(id_, text, **fields):
    return {"item_id": id_, "content_type": "text/plain", "text": text, **fields}


def record(project=SHOP, actor="alice", **what):
    return msgspec.to_builtins(Record(1, project, WRITER, actor, START, **what))


def post(client, path, status=200, **body):
    """The standard library's JSON, which lets half a character through."""
    reply = client.post(path, content=json.dumps(body))
    assert reply.status_code == status, reply.text
    return reply.json()


def ingest(client, *items, run=RUN, **options):
    """Returns each item's error, which is empty if it had none."""
    accepted = post(client, wire.INGEST, run_id=run, items=items, **options)
    job = client.get(f"{wire.JOBS}/{accepted['job_id']}", params={"run_id": run}).json()
    assert job["done"]
    return [write["error"] for trace in job["traces"] for write in trace["writes"]]


def forget(client, project=SHOP, **what):
    return post(client, wire.FORGET, project=project, record=record(project, **what))["deleted"]


def entries(client, **options):
    return post(client, wire.LIST, **{"sort": "asc", "limit": 500, **options})["entries"]


def texts(client, **options):
    """Without their labels."""
    return [entry["content"].split("]: ")[-1] for entry in entries(client, **options)]


def found(client, query, run=RUN, **options):
    reply = post(client, wire.QUERY, run_id=run, query=query, **options)
    return [evidence["content"] for evidence in reply["evidence"]]


def timeline(client, run=RUN, **options):
    """Codaph's events."""
    listed = post(client, wire.SNAPSHOT, run_id=run, **options)["timeline"]
    return [json.loads(json.loads(entry["payload"])["payload"]).get("event") for entry in listed]
