"""Codaph's users and ours see each other. The sample holds requests that Codaph really made."""

import json
from datetime import timedelta
from pathlib import Path

import pytest

pytest_plugins = ["mubit_server", "hub_support"]

SESSION = "11111111-2222-4333-8444-555555555555"
SAMPLE = (Path(__file__).parents[1] / "samples/codaph-requests.jsonl").read_text()
PROJECT = "--project", "example/demo"


def writes(sample=SAMPLE):
    rows = map(json.loads, sample.splitlines())
    return [(row["path"], row["body"]) for row in rows if "snapshot" not in row["path"]]


def replay(mubit, requests):
    for path, body in requests:
        getattr(mubit, path.rpartition("/")[2])(body)


def assert_is_alices_session(person):
    (session,) = person.sessions().values()
    assert (session["id"], session["actor"], session["agent"]) == (SESSION, "alice", "claude")
    events = person.events(SESSION)
    kinds = ["prompt", "answer", "call", "result", "edit", "answer"]
    assert [(e["kind"], e["actor"]) for e in events] == [(kind, "alice") for kind in kinds]
    assert (events[4]["path"], "+MAX_RETRIES = 3" in events[4]["text"]) == ("fetch.py", True)


@pytest.mark.parametrize("lists_ids", [False, True])
def test_codaphs_events_are_pulled_once_and_stay_its_users(bob, mubit, remote, lists_ids):
    mubit.lists_ids, mubit.timeline_cap = lists_ids, 3
    replay(mubit, writes()[:1])
    mubit.link(bob, *PROJECT, "--remote", remote)
    replay(mubit, writes()[1:])
    bob.run("pull")
    assert_is_alices_session(bob)
    assert bob.ask("pull", "--refresh")["sessions"] == 0
    assert "Nothing to push" in bob.run("push").stdout


def test_a_session_in_its_own_run_that_grows_between_pulls(bob, mubit):
    requests = writes(SAMPLE.replace('"codaph:example/demo"', f'"codaph:example/demo:{SESSION}"'))
    (path, batch), summary = requests[0], requests[8]
    mubit.lists_ids = True
    early = json.loads(json.dumps(summary).replace("/srv/demo/fetch.py", ""))
    replay(mubit, [(path, batch | {"items": batch["items"][:3]}), early])
    mubit.now += timedelta(hours=1)
    mubit.link(bob, *PROJECT)
    assert len(bob.events(SESSION)) == 3
    replay(mubit, [(path, batch | {"items": batch["items"][3:]}), *requests[8:10]])
    bob.run("pull")
    assert_is_alices_session(bob)


def test_nobody_is_named_for_an_event_with_no_actor_and_secrets_go(bob, mubit):
    sample = SAMPLE.replace('\\"alice\\"', "null").replace("[REDACTED]", "hunter2abc")
    replay(mubit, writes(sample))
    mubit.link(bob, *PROJECT)
    assert bob.sessions()[SESSION]["actor"] == "unknown"
    assert bob.holds("hunter2abc") == []
    bob.run("forget", SESSION, "--yes")
    bob.run("pull", "--refresh")
    assert bob.holds("retry limit") == []


def test_a_session_known_both_ways_is_one_for_us_and_for_codaph(alice, mubit):
    replay(mubit, writes())
    chat = alice.chat(SESSION, start="2026-03-03T10:00:00")
    chat.prompt("Add a retry limit to fetch.py. DB_PASSWORD=hunter2abc").answer("Done.")
    chat.now += timedelta(hours=1)
    chat.prompt("after the switch")
    mubit.link(alice, *PROJECT)
    alice.push()
    assert alice.sessions()[SESSION]["prompts"] == 2
    ours = [json.dumps(body) for body in mubit.calls("append")]
    assert [any(words in body for body in ours) for words in ("retry", "switch")] == [False, True]
    assert alice.ask("scrub", "--yes", stdin="retry limit", code=1)["remote_state"] == "partly"


def shape(value):
    """Names and types, through strings that hold JSON."""
    if isinstance(value, str) and value.startswith('{"schema"'):
        value = json.loads(value)
    if isinstance(value, dict):
        return {name: shape(item) for name, item in value.items()}
    return [shape(value[0])] if isinstance(value, list) else type(value).__name__


def covers(ours, theirs):
    if isinstance(theirs, dict):
        return all(name in ours and covers(ours[name], theirs[name]) for name in theirs)
    return ours == theirs


def sort_of(body):
    activity = body["activity"]
    payload = json.loads(activity["payload"])
    event = payload["event"]
    item = event["payload"].get("item", {})
    return body["run_id"], activity["type"], payload["schema"], event["eventType"], item.get("type")


def test_what_we_append_has_the_shape_that_codaph_writes_and_reads(alice, mubit):
    chat = alice.chat("s1").prompt("Add a limit").reply({"type": "thinking", "thinking": "Hm"})
    chat.edit("fetch.py", "a", "b").answer("Done")
    mubit.link(alice, *PROJECT)
    alice.push()
    ours = {sort_of(body): body for body in mubit.calls("append")}
    theirs = [body for path, body in writes() if path.endswith("append")][1:]
    assert len({sort_of(body) for body in theirs}) == 7
    for body in theirs:
        assert covers(shape(ours[sort_of(body)]), shape(body)), sort_of(body)
    prompts = [body["activity"] for body in ours.values() if "prompt.submitted" in sort_of(body)]
    assert len({activity["output_ref"] for activity in prompts}) == 1


@pytest.mark.real
def test_through_a_hub(bob, hub):
    import httpx

    headers = {"Authorization": f"Bearer {hub.token('alice', 'example/demo')}"}
    for path, body in writes():
        httpx.post(hub.url + path, json=body, headers=headers, trust_env=False).raise_for_status()
    flags = "--mubit-endpoint", hub.url, "--mubit-api-key", hub.token("bob", "example/demo")
    bob.run("init", "--yes", "--no-auto-sync", *flags)
    assert_is_alices_session(bob)
    bob.chat("b1").prompt("from bob").edit("b.py", "a", "b")
    bob.push()
    for run in ("codaph", "codaph-prompts", "codaph-sessions", "codaph-diffs"):
        body = {"run_id": f"{run}:example/demo", "timeline_limit": 1200, "refresh": True}
        url = f"{hub.url}/v2/control/context/snapshot"
        last = httpx.post(url, json=body, headers=headers, trust_env=False).json()["timeline"][-1]
        event = json.loads(json.loads(last["payload"])["payload"])["event"]
        assert (event["actorId"], event["sessionId"]) == ("bob", "b1")


@pytest.mark.parametrize("pulls_between", [False, True])
def test_a_longer_copy_under_another_name_replaces_nothing(bob, mubit, pulls_between):
    mubit.lists_ids = True
    replay(mubit, writes())
    if pulls_between:
        mubit.link(bob, *PROJECT)
    forged = SAMPLE.replace("alice", "mallory").replace("retry limit", "much longer forgery")
    path, batch = writes(forged)[0]
    replay(mubit, [(path, batch)])
    mubit.link(bob, *PROJECT)
    bob.run("pull")
    assert_is_alices_session(bob)
    assert bob.holds("forgery") == []
