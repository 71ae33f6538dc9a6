"""The hub with other people's clients, secrets, and input that is odd or too large."""

import json
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from hub_items import (
    RUN,
    SHOP,
    entries,
    event,
    forget,
    found,
    ingest,
    note,
    plain,
    post,
    record,
    timeline,
)

from backstory.hub import limits
from backstory.hub.routes import ROUTES
from backstory.model.mubit import mubit_wire as wire

pytest_plugins = ["hub_support"]
pytestmark = pytest.mark.real

CODAPH = Path(__file__).parents[1] / "samples/codaph-requests.jsonl"
SECRET = "ghp_" + "Zq8vT3mK" * 4 + "Xw1b"
ODD = ["a\0b", "half \ud83d", "w" * 300_000, "'; DROP TABLE records; -- %s \\", "数据库", "\n", ""]


@pytest.fixture
def ann(hub):
    return hub.client("alice", SHOP)


def test_the_makers_sdk_ingests_queries_and_takes_a_snapshot(hub):
    import mubit

    sdk = mubit.Client(endpoint=hub.url, api_key=hub.token("alice", SHOP), transport="http")
    job = sdk.remember(content="Retries back off for seven seconds.", session_id=RUN, intent="fact")
    assert job["done"]
    assert job["traces"][0]["writes"][0]["success"]
    sdk.raw.invoke("control.batch_insert", {"run_id": RUN, "items": [plain("2", "Use Postgres.")]})

    answer = sdk.raw.invoke("control.query", {"run_id": RUN, "query": "how long are retries?"})
    assert [it["content"] for it in answer["evidence"]] == ["Retries back off for seven seconds."]
    assert "seven seconds" in answer["final_answer"]
    assert sdk.recall(query="postgres", session_id=RUN)["evidence"][0]["reference_id"] == "2"
    snapshot = sdk.raw.invoke("control.context_snapshot", {"run_id": RUN, "timeline_limit": 10})
    assert [it["type"] for it in snapshot["timeline"]] == ["fact", "trace"]


def test_codaphs_real_requests_are_stored_once_and_read_back(hub):
    client, requests = hub.client("alice", "example/demo"), CODAPH.read_text().splitlines()
    requests = [json.loads(line) for line in requests]
    for request in requests * 2:
        assert post(client, request["path"], **request["body"]).get("success", True)
    appended = {}
    for body in (it["body"] for it in requests if it["path"] == wire.APPEND):
        sent = json.loads(body["activity"]["payload"])["event"]
        appended.setdefault(body["run_id"], []).append(sent)
    for run, sent in appended.items():
        read = timeline(client, run)
        assert [it | {"payload": 0} for it in read] == [it | {"payload": 0} for it in sent]
    first = entries(client)[1]
    assert first["content"] == requests[0]["body"]["items"][1]["text"]
    assert first["metadata_json"] == requests[0]["body"]["items"][1]["metadata_json"]
    assert found(client, "add fetch limit", run="codaph:example/demo")[0].startswith("Add a retry")
    hub.wait_until_indexed()
    assert forget(client, "example/demo", sessions=[sent[0]["sessionId"]]) == 9
    assert not hub.holds("fetch.py")


def test_secrets_never_reach_the_database(hub, ann):
    nested = json.dumps({"a": [f"line\n{SECRET}"], SECRET: 1, "db_password": "k9Tq2mZp7x"})
    envelope = {"event": {"eventId": "e", "eventType": "x", "payload": json.loads(nested)}}
    errors = ingest(
        ann,
        event(f"ours {SECRET}"),
        note(f"note {SECRET}"),
        plain("1", f"text {SECRET}", metadata_json=nested.replace("ghp", "\\u0067hp")),
        plain("2", "", payload_json=nested),
        plain(SECRET, "id"),
        *(plain(field, "x", **{field: SECRET}) for field in ("source", "intent", "upsert_key")),
        idempotency_key=SECRET,
    )
    assert [bool(error) for error in errors] == [False] * 4 + [True] * 4
    for payload in (json.dumps(envelope), nested, SECRET):
        post(ann, wire.APPEND, run_id=RUN, activity={"payload": payload, "tool_name": SECRET})
    post(ann, wire.INGEST, 400, run_id=f"{RUN}:{SECRET}", items=[])
    assert all(ingest(ann, plain("3", "x"), agent_id=SECRET))
    hub.wait_until_indexed()
    assert len(entries(ann)) == 7
    assert not hub.holds(SECRET[4:])
    assert not hub.holds("k9Tq2mZp7x")
    assert not hub.holds(ann.headers["authorization"][-48:])


@pytest.mark.parametrize("odd", ODD, ids=range(len(ODD)))
def test_odd_text_is_kept_and_found(hub, ann, odd):
    kept = f"needle {odd}".replace("\ud83d", "?")
    metadata = json.dumps({"event_type": "prompt.submitted", "payload": {"prompt": kept[:7] + odd}})
    assert ingest(ann, plain("1", f"needle {odd}", metadata_json=metadata)) == [""]
    hub.wait_until_indexed()
    assert entries(ann)[0]["content"] == timeline(ann)[0]["payload"]["prompt"] == kept
    assert found(ann, f"needle {odd[:1000]}")[0].startswith("needle")


@pytest.mark.parametrize(
    "odd",
    [*ODD, 2**70, -1, None, [], {"a": 1}, "9999-12-31T23:59:59-23:59", "[" * 5000],
    ids=lambda odd: ascii(odd)[:12],
)
def test_no_field_of_any_route_can_fail_the_hub(hub, ann, odd):
    def spoilt(value):
        """Every copy of it with one part replaced, in JSON strings too."""
        yield odd
        if isinstance(value, dict):
            yield from (value | {key: it} for key in value for it in spoilt(value[key]))
        elif isinstance(value, list):
            yield from ([it] for item in value for it in spoilt(item))
        elif isinstance(value, str) and value.startswith("{"):
            yield from map(json.dumps, spoilt(json.loads(value)))

    what = {"sessions": ["s"], "events": ["e"], "replaced": {"a": "b"}, "entities": {"k": 1}}
    filters = {"user_id": "", "entry_types": ["fact"], "created_after": "", "project": SHOP}
    envelope = json.dumps({"event": {"eventId": "e", "sessionId": "s", "ts": "", "payload": {}}})
    bodies = {
        wire.INGEST: {"items": [plain("1", "x", occurrence_time=1)], "idempotency_key": "k"},
        wire.BATCH_INSERT: {"items": [event("x", name=ascii(odd)), note("x", sources=["s"])]},
        wire.APPEND: {"activity": {"payload": envelope, "input_ref": "s", "ts": ""}},
        wire.FORGET: {"project": SHOP, "record": record(**what), "name": "n"},
        wire.LIST: {"limit": 1, "page_token": "", "sort": "asc", **filters},
        wire.EXPORT: filters,
        wire.SNAPSHOT: {"timeline_limit": 1},
        wire.QUERY: {"query": "x", "limit": 1, "max_timestamp": 1, "entry_types": ["fact"]},
    }
    assert bodies.keys() == {route.path for route in ROUTES if route.body}
    for path, body in bodies.items():
        for tried in spoilt({"run_id": RUN, **body}):
            reply = ann.post(path, content=json.dumps(tried))
            assert reply.status_code in (200, 400, 403, 413), (path, ascii(tried)[:2000])
    hub.wait_until_indexed()


def test_one_bad_item_fails_alone_and_can_be_sent_again(ann):
    large = plain("large", "x" * (limits.ITEM_BYTES + 1))
    errors = ingest(ann, large, plain("1", "fine"), plain("2", "", metadata_json="{"))
    assert errors == ["An item can have up to 8 MiB.", "", "`metadata_json` is not JSON."]
    assert ingest(ann, plain("3", "", metadata_json="{"), idempotency_key="k") != [""]
    assert ingest(ann, plain("3", "mended"), idempotency_key="k") == [""]
    assert [entry["content"] for entry in entries(ann)] == ["fine", "mended"]


def test_too_much_is_refused_with_the_limit(ann):
    many = [plain(str(n), "") for n in range(wire.MOST_ITEMS + 1)]
    assert "1,000 items" in post(ann, wire.INGEST, 400, run_id=RUN, items=many)["error"]
    assert "262,144" in post(ann, wire.QUERY, 413, run_id=RUN, query="x" * 2**18)["error"]
    assert ann.post(wire.QUERY, content=iter([b" " * 2**17] * 3)).status_code == 413
    assert ann.post(wire.INGEST, content=b"\xff{").status_code == 400
    with suppress(httpx.TransportError):  # It may hang up before all of them are sent.
        assert ann.get(wire.WHOAMI, headers={"long": "x" * 2**21}).status_code == 400
    assert "hub" in post(ann, "/v2/control/reflect", 404)["error"]
    assert entries(ann) == []
