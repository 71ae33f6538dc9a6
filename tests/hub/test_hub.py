"""The hub's routes, as one team uses them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hub_events import START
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
    relation,
    texts,
    timeline,
)

from backstory.model import events as ev
from backstory.model.events import id_from
from backstory.model.mubit import mubit_activity
from backstory.model.mubit import mubit_records as ours
from backstory.model.mubit import mubit_wire as wire

pytest_plugins = ["hub_support"]
pytestmark = pytest.mark.real


@pytest.fixture
def ann(hub):
    return hub.client("alice", SHOP)


@pytest.fixture
def ben(hub):
    return hub.client("bob", SHOP)


def test_what_one_sends_another_lists_whole_and_finds_at_once(ann, ben):
    sent = [event("why is the backoff seven seconds " + "x " * 3000), event("ok", kind=ev.USAGE)]
    assert ingest(ann, *sent) == ["", ""]
    listed = entries(ben, project=SHOP)
    assert [(it["reference_id"], it["content"], it["metadata_json"]) for it in listed] == [
        (it["item_id"], it["text"], it["metadata_json"]) for it in sent
    ]
    assert found(ben, "backoffs")[0].startswith("why is the backoff")
    assert found(ben, "unrelated") == []


def test_sending_again_stores_nothing_twice(ann):
    body = {"run_id": RUN, "items": [event("one"), event("one")], "idempotency_key": "k"}
    first, second = post(ann, wire.INGEST, **body), post(ann, wire.INGEST, **body)
    assert (first["deduplicated"], second["deduplicated"]) == (False, True)
    assert first["job_id"] == second["job_id"]
    ingest(ann, event("one"), event("two"), idempotency_key="k")
    assert texts(ann) == ["one", "two"]


def test_an_upsert_replaces_its_authors_entry_only(hub, ann, ben):
    ingest(ann, plain("1", "port is eighty", upsert_key="port"))
    ingest(ben, plain("1", "port is unknown", upsert_key="port"))
    hub.wait_until_indexed()
    ingest(ann, plain("2", "port is ninety", upsert_key="port"))
    assert texts(ann) == ["port is unknown", "port is ninety"]
    assert not hub.holds("eighty")


def test_pages_resume_with_no_gap_while_others_write(hub, ann):
    def write(name):
        client = hub.client(name, SHOP)
        for batch in range(15):
            ingest(client, *(plain(f"{batch}-{n}", f"{name} {batch} {n}") for n in range(batch)))

    seen, token = [], ""
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, f"writer{n}") for n in range(4)]
        while True:
            were_done = all(writer.done() for writer in writers)
            page = post(ann, wire.LIST, sort="asc", limit=40, page_token=token)
            seen += [entry["content"] for entry in page["entries"]]
            token = page["resume_token"]
            if were_done and not page["next_page_token"]:
                break
    assert len(seen) == len(set(seen)) == 4 * sum(range(15))


def test_list_sorts_filters_and_exports(ann, ben):
    ingest(ann, plain("1", "first", intent="fact"), agent_id="tool")
    ingest(ben, plain("2", "second" * 100), run=f"{RUN}:s9")
    first, second = entries(ann)
    newest = post(ann, wire.LIST, limit=1, projection="compact")
    assert len(newest["entries"][0]["content"]) == 200
    assert post(ann, wire.LIST, page_token=newest["next_page_token"])["entries"] == [first]
    for only in ({"run_id": RUN}, {"entry_types": ["fact"]}, {"agent_id": "tool"}):
        assert entries(ann, **only) == [first]
    assert entries(ann, created_before=first["created_at"]) == [first]
    assert entries(ann, created_after=second["created_at"]) == [second]
    exported = post(ann, wire.EXPORT, sort="asc")["content"]
    assert [json.loads(line) for line in exported.splitlines()] == [first, second]


def test_a_page_of_large_items_is_cut_by_size_and_goes_on(ann):
    for n in range(4):
        ingest(ann, plain(str(n), "", metadata_json=json.dumps({"blob": "." * 7_000_000})))
    page = post(ann, wire.LIST, sort="asc")
    rest = entries(ann, page_token=page["next_page_token"])
    assert (len(page["entries"]), len(rest)) == (3, 1)


def test_the_timeline_has_each_event_once_however_it_came(ann):
    def append(item):
        metadata = ours.metadata_in(item["metadata_json"])
        sent = mubit_activity.activity(RUN, item["item_id"], metadata, whole=False)
        activity = {"type": sent.type, "payload": sent.payload}
        assert post(ann, wire.APPEND, run_id=RUN, activity=activity)["success"]

    early, late, only = event("appended first"), event("ingested first"), event("only appended")
    append(early)
    ingest(ann, early, late, event("tokens", kind=ev.USAGE), note("a note"))
    for item in (late, only, only):
        append(item)
    prompts = [it["payload"]["prompt"] for it in timeline(ann)]
    assert prompts == ["appended first", "ingested first", "only appended"]
    assert entries(ann)[0]["metadata_json"] == early["metadata_json"]
    assert timeline(ann, timeline_limit=1)[0]["eventId"] == only["item_id"]


def test_the_greatest_version_of_knowledge_wins_in_any_order(hub, ann, ben):
    ingest(ann, note("use redis", stamp=2000, byPerson=True))
    ingest(ben, note("use memcached", actor="bob", stamp=3000), note("use disk", stamp=1))
    assert texts(ann) == found(ann, "use redis memcached disk") == ["use redis"]
    assert texts(ann, superseded=True) == ["use redis", "use memcached", "use disk"]
    ingest(ben, note("use valkey", actor="bob", stamp=2001, byPerson=True))
    assert texts(ann) == found(ann, "redis valkey") == ["use valkey"]
    hub.wait_until_indexed()
    assert found(ann, "redis") == []


def test_forgetting_deletes_everywhere_refuses_a_return_and_tells_teammates(hub, ann, ben):
    secret = [
        event("zebra plan"),
        event("zebra child", session="s2", parent="s1", relation="subagent"),
        note("zebra note", sources=["s1"]),
        relation("k1", "zebra.py"),
    ]
    summary = plain("sum", "zebra summary", metadata_json=json.dumps({"session_id": "s1"}))
    ingest(ann, *secret)
    ingest(ann, summary, run=f"codaph-sessions:{SHOP}")
    post(ann, wire.APPEND, run_id=RUN, activity={"payload": "zebra", "input_ref": "s1"})
    ingest(ann, event("kept plan", session="s3"))
    hub.wait_until_indexed()
    token = post(ben, wire.LIST, sort="asc")["resume_token"]
    hub.sql("ANALYZE records, waiting")

    assert forget(ann, sessions=["s1"]) == 6
    assert not hub.holds("zebra")
    assert not hub.holds("zebra", ["pg_stats"])
    assert hub.sql("SELECT count(*) FROM jobs") == hub.sql("SELECT count(*) FROM owners") == [(1,)]
    ingest(ben, *secret[:3])
    assert not hub.holds("zebra")
    assert found(ben, "zebra plan") == ["kept plan"]
    [told] = entries(ben, page_token=token)
    assert ours.metadata_in(told["metadata_json"]).backstory.record.sessions == ["s1"]


def test_a_scrub_takes_the_old_versions_and_lets_the_new_in(hub, ann):
    old = [event("the word is zebra"), note("zebra again", stamp=5)]
    ingest(ann, *old, event("next turn", at=1))
    hub.wait_until_indexed()
    replaced = {id_from("the word is zebra"): id_from("the word is gone")}
    assert forget(ann, replaced=replaced, entities={"k1": 5}) == 2
    ingest(ann, *old, event("the word is gone"), note("gone again", stamp=6))
    assert not hub.holds("zebra")
    assert sorted(found(ann, "gone zebra")) == ["gone again", "the word is gone"]


def test_forgetting_the_winning_version_brings_the_next_one_back(ann):
    ingest(ann, note("older", sources=["s1"]), note("newer", stamp=2000, sources=["s2"]))
    token = post(ann, wire.LIST, sort="asc")["resume_token"]
    forget(ann, sessions=["s2"])
    assert "older" in texts(ann, page_token=token)
    assert found(ann, "older newer") == ["older"]


@pytest.mark.parametrize("indexed", [False, True])
def test_a_query_can_be_narrowed(hub, ann, indexed):
    ingest(ann, event("retry prompt"), event("retry answer", kind=ev.ANSWER, at=1))
    ingest(ann, event("retry later", session="s2", at=9000), run=f"{RUN}:s2")
    ingest(ann, note("retry note"))
    if indexed:
        hub.wait_until_indexed()
    assert {"retry later", "retry note"} < set(found(ann, "retry"))
    assert found(ann, "retry", run=f"{RUN}:s2") == ["retry later"]
    assert found(ann, "retry", min_timestamp=int(START.timestamp()) + 100) == ["retry later"]
    assert found(ann, "retry", entry_types=["fact"]) == ["retry note"]
    assert sorted(found(ann, "retry", run=f"codaph-prompts:{SHOP}")) == [
        "retry later",
        "retry prompt",
    ]


def test_a_question_about_a_person_gives_their_latest_prompts(ann, ben):
    ingest(ann, event("alpha"), event("beta", at=5))
    ingest(ben, event("gamma", actor="bob", at=9))
    assert found(ben, "what did alice do in March 2026") == ["beta", "alpha"]


def test_tool_text_is_quoted_where_it_matches(ann):
    ingest(ann, event("noise\n" * 20_000 + "ECONNRESET here", kind=ev.RESULT))
    [quoted] = found(ann, "ECONNRESET")
    assert quoted.endswith("ECONNRESET here")
    assert len(quoted) <= 700


def test_common_words_find_the_one_record_that_has_them_all(ann):
    for batch in range(4):
        said = enumerate(["cache", "timeout"] * 500)
        ingest(ann, *(event(word, kind=ev.RESULT, name=f"{batch} {n}") for n, word in said))
    ingest(ann, event("cache timeout", kind=ev.RESULT))
    ingest(ann, *(event("cache", kind=ev.RESULT, name=str(n)) for n in range(200)))
    assert found(ann, "cache timeout")[0] == "cache timeout"
