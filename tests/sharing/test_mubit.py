"""The Mubit client against a service that is awkward, failing or hostile."""

import json
import time
from collections import Counter
from datetime import timedelta

import pytest

from backstory.model.errors import RemoteFailed
from backstory.model.events import EPOCH, Event, Header
from backstory.model.mubit import mubit_records as records
from backstory.model.mubit.mubit_wire import Limits
from backstory.remotes import mubit_client, mubit_delivery, mubit_reading
from backstory.services.project import project_at
from backstory.services.sharing import sharing

pytest_plugins = ["mubit_server"]

RUN = "codaph:acme/shop"


@pytest.fixture
def unhurried(monkeypatch):
    monkeypatch.setattr(mubit_client, "pause", lambda attempt: None)


def push_here(person):
    person.run("import")
    project = project_at(person.repo)
    return sharing.push(project, sharing.plan(project))


def talk(person, session="s1", turns=6):
    chat = person.chat(session)
    for n in range(turns):
        chat.prompt(f"question {n}").edit(f"f{n}.py", "a", f"b{n}").answer(f"answer {n}")
    return chat


def assert_all_there_once(alice, bob, mubit):
    bob.run("pull")
    assert bob.events("s1") == alice.events("s1")
    assert max(Counter((e["run_id"], e["upsert_key"]) for e in mubit.entries).values()) == 1
    assert max(Counter((e["run_id"], e["payload"]) for e in mubit.timeline).values()) == 1
    assert alice.ask("status")["sync"]["waiting"]["sessions"] == []


def test_nothing_is_lost_or_doubled_whatever_goes_wrong(alice, bob, mubit, unhurried, monkeypatch):
    look = mubit_reading.snapshot  # Late, as on a busy machine, while other appends go on.
    monkeypatch.setattr(mubit_reading, "snapshot", lambda *a: time.sleep(0.1) or look(*a))
    talk(alice)
    for person in (alice, bob):
        mubit.link(person)
    mubit.failed_jobs, mubit.failed_items = 2, Counter({"question 2": 2, "answer 4": 1})
    mubit.troubles = {
        "ingest": [429, "die", 500, None, "500 after"],
        "job": [500, "die", None, 404],
        "append": [None, "die", 429, None, "500 after", None, 500],
        "activity": [503, "die"],
        "snapshot": [429],
    }
    assert push_here(alice).failures == []
    assert not any(mubit.troubles.values())
    assert len([e for e in mubit.timeline if e["run_id"] == RUN]) == 30
    mubit.troubles = {"activity": [None, "die"]}
    assert_all_there_once(alice, bob, mubit)
    health = alice.ask("sync")["status"]["mubit"]
    assert (health["suspectedServerCap"], health["lastImported"]) == (True, 0)
    assert "caps its timelines" in alice.run("doctor").stdout


@pytest.mark.parametrize("how", ["the item fails", "its batch is refused"])
def test_a_bad_item_holds_up_no_other_and_then_takes_its_place(alice, bob, mubit, how):
    talk(alice)
    for person in (alice, bob):
        mubit.link(person)
    if how == "the item fails":
        mubit.failed_items["answer 1"] = 100
    else:
        mubit.poison = "answer 1"
    error = alice.push(code=1)["error"]
    assert "did not store 1 of" in error["message"]
    assert alice.ask("status")["sync"]["waiting"]["sessions"][0]["events"] == 1
    assert bob.ask("pull")["sessions"] == 1
    assert len(bob.events("s1")) == len(alice.events("s1")) - 1
    mubit.failed_items, mubit.poison = Counter(), None
    alice.push()
    assert_all_there_once(alice, bob, mubit)


def test_a_service_that_stores_nothing_is_given_up_on(alice, mubit):
    talk(alice, turns=30)
    mubit.link(alice)
    mubit.failed_jobs = 10_000
    assert "stores nothing" in alice.push(code=1)["error"]["message"]
    assert len(mubit.jobs) < 50


def test_a_list_with_no_end_is_given_up_on(alice, mubit, monkeypatch):
    mubit.link(alice)
    entries = [{"id": "1", "run_id": RUN}]
    mubit.activity = lambda _: {"entries": entries, "next_page_token": str(len(mubit.requests))}
    monkeypatch.setattr(mubit_reading, "MOST_PAGES", 5)
    with pytest.raises(RemoteFailed, match="5 pages of one list"):
        sharing.pull(project_at(alice.repo))


def test_a_push_that_stops_among_the_appends_goes_on_from_there(alice, bob, mubit):
    talk(alice)
    for person in (alice, bob):
        mubit.link(person, "--mubit-run-scope", "session")
    mubit.troubles = {"append": [None] * 9 + [401]}
    alice.push(code=1)
    alice.push()
    assert len([e for e in mubit.timeline if e["run_id"] == f"{RUN}:s1"]) == 30
    assert_all_there_once(alice, bob, mubit)
    alice.run("forget", "s1", "--yes")
    assert not mubit.holds("answer 1")
    assert "question" not in json.dumps(mubit.entries)


@pytest.mark.parametrize("lacks", ["takes_activity", "lists_metadata", "distinct times"])
def test_either_the_list_or_the_timeline_is_enough(alice, bob, mubit, lacks):
    if lacks == "distinct times":
        mubit.tick = timedelta()
    else:
        setattr(mubit, lacks, False)
        mubit.timeline_cap = 1000
    talk(alice)
    mubit.link(alice)
    alice.push()
    mubit.link(bob)
    spoken = [[e for e in p.events("s1") if e["kind"] != "usage"] for p in (alice, bob)]
    assert spoken[0] == spoken[1]
    assert (bob.events("s1") == alice.events("s1")) == (lacks != "lists_metadata")
    assert alice.ask("status")["sync"]["mubit"]["visibleToCodaph"] == (lacks != "takes_activity")


def test_events_of_one_moment_keep_their_order_however_they_arrive(alice, bob, mubit):
    mubit.lists_metadata, mubit.timeline_cap = False, 1000
    talk(alice, turns=2)
    mubit.link(alice)
    alice.push()
    mubit.timeline.reverse()
    mubit.link(bob)
    assert bob.events("s1") == [e for e in alice.events("s1") if e["kind"] != "usage"]


def test_a_push_and_a_pull_cost_what_changed(alice, bob, mubit):
    chat, mubit.timeline_cap = talk(alice, turns=20), 1000
    mubit.link(alice, "--mubit-run-scope", "session")
    talk(alice, "s2")
    alice.push()
    mubit.now += timedelta(hours=1)
    mubit.link(bob)
    alice.run("pull")
    chat.prompt("one more")
    mubit.requests.clear()
    alice.push()
    assert [len(body["items"]) for body in mubit.calls("ingest")] == [1, 1]
    assert len(mubit.calls("append")) == 3
    mubit.requests.clear()
    assert bob.ask("pull")["sessions"] == 1
    assert f"{RUN}:s2" not in json.dumps(mubit.requests)
    health = bob.ask("status")["sync"]["mubit"]
    assert (health["lastImported"], health["receivedTimelineCount"] < 60) == (1, True)


def test_a_pull_does_not_load_the_command_line_of_httpx(alice, mubit):
    mubit.link(alice)
    loaded = alice.run("pull", env={"PYTHONPROFILEIMPORTTIME": "1"}, timeout=60).stderr
    assert ("httpx._client" in loaded, "pygments" in loaded) == (True, False)


def test_backfill_sends_only_what_the_service_lost(alice, bob, mubit):
    talk(alice)
    mubit.link(alice)
    alice.push()
    del mubit.entries[3:6]
    assert alice.push()["items"] == 0
    alice.run("mubit", "backfill", code=2)
    assert alice.ask("mubit", "backfill", "--yes")["pushed"]["sessions"][0]["events"] == 3
    mubit.link(bob)
    assert bob.events("s1") == alice.events("s1")


def test_beside_git_a_session_appears_once_and_one_outage_stops_nothing(alice, bob, mubit, remote):
    chat = talk(alice, turns=1)
    for person in (alice, bob):
        mubit.link(person, "--remote", remote)
    shown = alice.run("push", code=2).stdout
    assert all(words in shown for words in (f"To {remote}", f"To {mubit.url}", "cannot delete"))
    mubit.is_down = True
    assert f"Pushed to {remote} only" in alice.run("push", "--yes", code=1).stdout
    assert bob.ask("pull", code=1)["sessions"] == 1
    mubit.is_down = False
    chat.prompt("second")
    alice.push()
    chat.prompt("only by Mubit")
    remote.rename(away := remote.with_suffix(".away"))
    alice.push(code=1)
    bob.run("pull", code=1)
    away.rename(remote)
    assert bob.ask("pull")["problems"] == {}
    assert (bob.events("s1"), bob.sessions()) == (alice.events("s1"), alice.sessions())
    receipt = alice.ask("forget", "s1", "--yes")
    assert [told["state"] for told in receipt["remotes"]] == ["rewritten", "kept"]
    assert bob.ask("pull")["forgotten"] == 1


def test_what_is_pulled_is_checked_and_redacted(alice, mubit):
    def offer(path, text, project="acme/shop", run=RUN, session="x"):
        event = Event(records.digest(text.encode())[:16], "prompt", EPOCH, "mallory", text=text)
        line = json.dumps({"id": event.id, "kind": "prompt", "ts": "2026-01-01T00:00:00Z"})
        line = json.dumps(json.loads(line) | {"actor": "mallory", "text": text}, indent=1).encode()
        header = Header(1, project, session, "claude", "f" * 32)
        item = records.item(*records.of_line(path, header, event, line))
        mubit.store(run, {"item_id": "i", "text": "t", "metadata_json": item.metadata_json})

    name = f"history/2026/01/x.{'f' * 32}.0001.jsonl"
    offer(name, "fine, with DB_PASSWORD=hunter2abc")
    offer(name, "another project's", project="acme/vault")
    offer(name, "another run's", run="codaph:acme/vault")
    offer(name.replace("0001", "0002"), "misnamed", session="y")
    offer("../escape.jsonl", "escaping")
    offer(f"var/private/{name}", "intruding")
    for junk in ("", "[]", "{", '{"backstory":{"type":"line"}}', '{"event_type":"x","ts":5}'):
        mubit.store(RUN, {"item_id": "i", "text": "t", "metadata_json": junk})
    mubit.timeline += [{"run_id": RUN, "payload": junk} for junk in (None, "{", '{"event":{}}')]
    pulled = mubit.link(alice)["mubit"]["pulled"]
    assert (pulled["sessions"], len(pulled["problems"])) == (1, 3)
    assert [e["text"] for e in alice.events("x")] == ["fine, with DB_PASSWORD=[REDACTED:password]"]
    for text in ("hunter2abc", "another", "misnamed", "escaping", "intruding"):
        assert alice.holds(text) == []


def test_batches_keep_to_the_limits_that_a_server_states():
    items = [records.Item(str(n), text="x" * 1000) for n in range(50)]
    batches = list(mubit_delivery._batches(items, Limits(items=20, body_bytes=30_000)))
    assert [len(batch) for batch in batches] == [10] * 5


def test_query_snapshot_and_ask(alice, bob, mubit):
    alice.chat("s1").prompt("why is backoff seven").answer("backoff follows the gateway")
    alice.chat("s2").prompt("backoff in \x1b[31mrefunds")
    alice.chat("p1").prompt("private")
    mubit.link(alice)
    alice.run("private", "p1")
    alice.push()
    mubit.allows_direct = False
    found = alice.ask("mubit", "query", "backoff", "--lane", "hdql_query", "--run", RUN)
    assert (found["mode"], len(found["evidence"])) == ("agent_routed", 3)
    assert {body["direct_lane"] for body in mubit.calls("query")} == {"semantic_search"}
    found = alice.ask("mubit", "query", "backoff DB_PASSWORD=hunter2abc", "--session", "s2")
    assert ([e["session"] for e in found["evidence"]], found["answer"]) == (["s2"], None)
    assert "hunter2abc" not in json.dumps(mubit.requests)
    answer = alice.ask("ask", "--mubit", "gateway")
    assert (answer["mode"], answer["citations"][0]["actor"]) == ("written", "alice")
    alice.run("mubit", "query", "x", "--session", "p1", code=2)
    alice.run("mubit", "snapshot", "--run", "codaph:acme/vault", code=2)
    shown = alice.run("mubit", "snapshot", "--timeline-limit", "3", "--refresh").stdout
    assert all(words in shown for words in ("A fact.", "follows the gateway"))
    assert mubit.calls("snapshot")[-1] == {"run_id": RUN, "timeline_limit": 3, "refresh": True}

    mubit.store("codaph:acme/vault", {"item_id": "v", "text": "backoff in the vault"})
    alice.run("forget", "s1", "--yes")
    shown = alice.run("mubit", "query", "backoff").stdout + alice.run("mubit", "snapshot").stdout
    assert [word in shown for word in ("refunds", "vault", "seven")] == [True, False, False]


def test_a_small_run_that_stays_the_same_is_no_sign_of_a_cap(alice, bob, mubit):
    mubit.timeline_cap = 1000
    alice.chat("s1").prompt("alpha").answer("done")
    mubit.link(alice)
    alice.push()
    mubit.link(bob)
    for _ in range(4):
        bob.run("pull", "--refresh")
    assert not bob.ask("status")["sync"]["mubit"]["suspectedServerCap"]
