"""No route of the hub lets a token past its projects, or speak for someone else."""

import json
from base64 import urlsafe_b64encode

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
    texts,
    timeline,
)

from backstory.hub.app import METRICS_PATH
from backstory.hub.routes import ROUTES
from backstory.model.events import id_from
from backstory.model.mubit import mubit_records as ours
from backstory.model.mubit import mubit_wire as wire

pytest_plugins = ["hub_support"]
pytestmark = pytest.mark.real

OTHER = "acme/shop2"
OTHER_RUN = f"codaph:{OTHER}"


def attempt(client, route, run, project, job="x"):
    """One body that suits every route."""
    if route.body is None:
        return client.get(route.path.replace("{job_id}", job), params={"run_id": run})
    body = {
        "run_id": run,
        "project": project,
        "items": [plain("1", "intruder")],
        "activity": {"payload": "intruder"},
        "record": record(project, sessions=["s1"]),
        "query": "zebra",
        "include_linked_runs": True,
    }
    return client.post(route.path, json=body)


@pytest.fixture
def ann(hub):
    client = hub.client("alice", SHOP)
    ingest(client, event("zebra plan"), note("zebra note"), idempotency_key="key")
    ingest(client, event("zebra session", session="s2"), run=f"{RUN}:s2")
    return client


@pytest.fixture
def eve(hub):
    return hub.client("eve", OTHER)


@pytest.mark.parametrize("theirs", [OTHER, "acme/sho", "acme", "ACME/SHOP", "acme/%", "s2"])
def test_every_route_keeps_a_token_to_its_projects(hub, ann, theirs):
    namesake, before = hub.client("alice", theirs), entries(ann)
    [(job,), _] = hub.sql("SELECT id::text FROM jobs")
    runs = ["", "codaph", "codaph:", "codaph::", "codaph:*", SHOP, RUN, f"{RUN}:s2", f"{RUN}:"]
    runs += [f"codaph-prompts:{SHOP}", f"codaph:{theirs}", f"codaph:{theirs}:{SHOP}"]
    for route in ROUTES:
        for run in runs:
            for project in (SHOP, "", "*", theirs):
                reply = attempt(namesake, route, run, project, job)
                assert reply.status_code < 500
                assert "zebra" not in reply.text
                assert job not in reply.text
                if (
                    f"{run}:".startswith(f"{RUN}:")
                    and project == SHOP
                    and route.path != wire.WHOAMI
                ):
                    assert reply.status_code == 403
    assert entries(ann) == before


def test_a_refusal_does_not_tell_whether_a_project_exists(ann, eve):
    for route in ROUTES:
        real, unreal = (attempt(eve, route, f"codaph:{it}", it) for it in (SHOP, "no/such"))
        assert (real.status_code, real.text) == (unreal.status_code, unreal.text)


def test_every_route_needs_a_live_token_with_the_right_access(hub, ann):
    revoked, reader = hub.client("gone", SHOP), hub.client("reader", SHOP, access="read")
    monitor, before = hub.client("monitor", access="metrics"), entries(ann)
    assert revoked.get(wire.WHOAMI).json()["actor"] == "gone"
    hub.sql("UPDATE tokens SET revoked = now() WHERE actor = 'gone'")
    stranger = httpx.Client(base_url=hub.url, trust_env=False)
    for route in ROUTES:
        statuses = [
            attempt(it, route, RUN, SHOP).status_code for it in (stranger, revoked, monitor)
        ]
        assert statuses == [401, 401, 403]
        assert (attempt(reader, route, RUN, SHOP).status_code == 403) == (route.access == "write")
    assert entries(ann) == before
    assert [it.get(METRICS_PATH).status_code for it in (stranger, ann, reader)] == [401, 403, 403]
    metrics = monitor.get(METRICS_PATH).text
    assert f'backstory_hub_request_seconds_count{{route="{wire.INGEST}",status="200"}}' in metrics
    assert SHOP not in metrics
    assert "alice" not in metrics


def test_a_page_token_grants_nothing(ann, eve):
    forged = urlsafe_b64encode(json.dumps({SHOP: 0, "1": 0}).encode()).decode()
    for token in (post(ann, wire.LIST, sort="asc", limit=1)["resume_token"], forged):
        page = post(eve, wire.LIST, sort="asc", page_token=token)
        assert (page["entries"], page["total_visible"]) == ([], 0)


def test_a_token_for_two_projects_pages_through_both_and_searches_one(hub, ann, eve):
    ingest(eve, event("zebra other", project=OTHER), run=OTHER_RUN)
    both, seen, token = hub.client("carol", SHOP, OTHER), [], ""
    while not seen or token:
        page = post(both, wire.LIST, sort="asc", limit=1, page_token=token)
        seen, token = [*seen, page["entries"][0]["run_id"]], page["next_page_token"]
    assert seen == [RUN, RUN, f"{RUN}:s2", OTHER_RUN]
    assert found(both, "zebra", run=OTHER_RUN, include_linked_runs=True) == ["zebra other"]


def test_another_projects_ids_keys_and_forgetting_have_no_effect(hub, ann):
    namesake = hub.client("alice", OTHER)
    same_ids = [event("other", name="zebra plan", project=OTHER), plain("later", "other")]
    reply = post(namesake, wire.INGEST, run_id=OTHER_RUN, items=same_ids, idempotency_key="key")
    assert not reply["deduplicated"]
    what = {"sessions": ["s1", "s2"], "events": ["later"], "entities": {"k1": 2**40}}
    assert forget(namesake, OTHER, **what) == 2
    ingest(ann, plain("later", "zebra later"))
    assert texts(ann) == ["zebra plan", "zebra note", "zebra session", "zebra later"]


def test_a_record_cannot_claim_another_project(eve):
    assert all(ingest(eve, event("planted"), note("planted"), run=OTHER_RUN))
    post(eve, wire.FORGET, 400, project=OTHER, record=record(SHOP, sessions=["s1"]))
    assert entries(eve) == []


def test_scores_do_not_depend_on_other_projects(hub, ann, eve):
    def asked():
        hub.wait_until_indexed()
        return post(ann, wire.QUERY, run_id=RUN, query="zebra plan by eve")

    before = asked()
    ingest(eve, *(plain(str(n), "zebra " * n) for n in range(50)), run=OTHER_RUN)
    assert asked() == before


def test_the_author_comes_from_the_token(hub):
    bob = hub.client("bob", SHOP)
    codaph = {"actor_id": "alice", "event_type": "prompt.submitted", "payload": {"prompt": "hi"}}
    envelope = json.dumps({"event": {"eventId": "e", "actorId": "alice", "eventType": "x"}})
    odd = envelope.replace('"x"', "5")
    ingest(
        bob,
        event("ours"),
        note("a note"),
        plain("c", "prompt.submitted [actor:alice]: hi", metadata_json=json.dumps(codaph)),
        plain("in text", envelope),
        plain("in metadata", "", metadata_json=envelope),
    )
    post(bob, wire.APPEND, run_id=RUN, activity={"type": "codaph_event", "payload": envelope})
    post(bob, wire.APPEND, 400, run_id=RUN, activity={"type": "codaph_event", "payload": odd})
    forget(bob, sessions=["none"])
    assert [entry["actor_user_id"] for entry in entries(bob)] == ["bob"] * 5
    assert {it["actorId"] for it in timeline(bob)} == {"bob"}
    assert not hub.holds("alice")


def test_nobody_can_pre_empt_or_overwrite_anothers_record(hub):
    alice, bob = hub.client("alice", SHOP), hub.client("bob", SHOP)
    for client, text, key in ((bob, "before", "k"), (alice, "mine", "k"), (bob, "after", "")):
        item = event(text, name="one id") | {"upsert_key": "one key"}
        reply = post(client, wire.INGEST, run_id=RUN, items=[item], idempotency_key=key)
        assert not reply["deduplicated"]
    assert alice.get(f"{wire.JOBS}/{reply['job_id']}").status_code == 404
    events = [ours.event_in(ours.metadata_in(it["metadata_json"])) for it in entries(alice)]
    assert [(it.id, it.actor, it.text) for it in events] == [
        (id_from("one id"), "alice", "mine"),
        (id_from("one id"), "bob", "after"),
    ]
