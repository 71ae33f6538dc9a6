"""The API's routes, on one project."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from web_support import in_process

from backstory.system.locks import Lock

KEY = "ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8bC0eF2hJ4"


@pytest.fixture
def api(alice):
    (alice.repo / "pay.py").write_text("BACKOFF_SECONDS = 7\n")
    first = alice.chat("s1").prompt("Slow the payment retries").answer("Looking at the provider.")
    first.edit("pay.py", "BACKOFF_SECONDS = 1", "BACKOFF_SECONDS = 7").answer("It waits longer.")
    first.prompt("go on").answer("Nothing remains.")
    alice.chat("s2", start="2026-03-04T10:00:00").prompt("Explain refunds").answer("A nightly job.")
    alice.init()
    return in_process(alice.repo)


def get(api, path, /, **parameters):
    answer = api.get(path, params=parameters)
    assert answer.status_code == 200, answer.text
    return answer.json()


def add(api, **body):
    answer = api.post("/api/v1/entities", json=body)
    assert answer.status_code == 201, answer.text
    return answer.json()["data"]


def found(api, query, **parameters):
    return [hit["session"] for hit in get(api, "/api/v1/search", q=query, **parameters)["hits"]]


def test_history_reads_as_the_commands_give_it(api, alice):
    for path, parameters, command in [
        ("sessions", {}, ["sessions"]),
        ("sessions", {"file": "pay.py", "until": "2026-03-02"}, ["sessions", "--file", "pay.py"]),
        ("sessions/s1/changes", {}, ["diff", "s1"]),
        ("search", {"q": "retries", "keyword": True}, ["search", "retries", "--keyword"]),
        ("blame", {"path": "pay.py"}, ["blame", "pay.py"]),
        ("usage", {"by": "day,actor"}, ["usage", "--by", "day,actor"]),
    ]:
        served = get(api, f"/api/v1/{path}", **parameters)
        assert served.items() <= alice.ask(*command).items()
        assert next(iter(served.values()))
    page = get(api, "/api/v1/sessions", limit=1, offset=1)
    assert ([session["id"] for session in page["sessions"]], page["more"]) == (["s1"], False)
    part = get(api, "/api/v1/sessions/s1", limit=1)
    assert (part["events"][0]["text"], part["more"]) == ("Slow the payment retries", True)


def test_observations_are_filtered_and_then_paged(api):
    def intents(**parameters):
        page = get(api, "/api/coding/observations", **parameters)
        return [row["summary"].split("\n")[0][8:] for row in page["data"]], page["total"]

    assert intents(limit=1, offset=1) == (["go on"], 3)
    assert intents(quality="normal", offset=1) == (["Slow the payment retries"], 2)
    assert intents(q="waits longer") == (["Slow the payment retries"], 1)
    assert intents(q="remains") == (["go on"], 1)
    assert intents(**{"from": "2026-03-03"}, agent="Claude") == (["Explain refunds"], 1)
    assert intents(agent="codex") == intents(actor="bob") == intents(project="x") == ([], 0)


def test_digests_agree_with_the_command(api, alice):
    days = alice.ask("digest", "--since", "2026-01-01")["digests"]
    rows = get(api, "/api/coding/digests")["data"]
    assert [(row["date"], row["observationIds"]) for row in rows] == [
        (day["day"], [turn["id"] for topic in day["topics"] for turn in topic["observations"]])
        for day in days
    ]
    (one,) = get(api, "/api/coding/digests", date="2026-03-02")["data"]
    assert (one["filesTouched"], one["agents"]) == (["pay.py"], ["claude"])


def test_knowledge_is_written_read_changed_and_deleted(api, alice):
    labels = {"kind": "gotcha", "sources": ["s1"]}
    made = add(api, name=f"Limits {KEY}", description=f"Ten calls a second {KEY}", metadata=labels)
    assert not alice.holds(KEY)
    path = f"/api/v1/entities/{made['id']}"
    spans = get(api, "/api/coding/lsl/sessions")["data"]["sessions"]
    assert [(s["id"], s["entityIds"]) for s in spans] == [("s2", []), ("s1", [made["id"]])]

    api.put(path, json={"description": "Twenty calls a second"})
    shown = get(api, path)["data"]
    assert (shown["name"], shown["metadata"]["kind"]) == (made["name"], "gotcha")
    assert alice.notes() == ["Twenty calls a second"]
    assert api.put(path, json=shown).json()["data"]["updatedAt"] == shown["updatedAt"]

    api.put(path, json={"metadata": {"retired": True}})
    assert get(api, "/api/coding/insights")["total"] == 0
    assert get(api, "/api/coding/insights", includeArchived=True, q="TWENTY")["total"] == 1
    assert api.delete(path[:-1]).status_code == 404
    assert api.delete(path).status_code == 200
    assert api.get(path).status_code == 404


def test_scrub_reaches_a_name(api, alice):
    add(api, name="Ask about hunter2x", description="The staging login is shared")
    alice.run("scrub", "--yes", stdin="hunter2x")
    assert "hunter2x" not in api.get("/api/v1/entities").text
    assert not alice.holds("hunter2x")


def test_a_name_that_was_the_text_goes_with_it(api, alice):
    made = add(api, description="Ask Carol first")
    api.put(f"/api/v1/entities/{made['id']}", json=made | {"description": "Ask nobody"})
    assert b"Carol" not in alice.graph()


def test_classes_and_links(api, alice):
    part, lesson = add(api, name="Billing", entityType="Component"), add(api, name="Be careful")
    alice.run("kb", "link", lesson["id"], part["id"])
    assert get(api, "/api/v1/entities", ontologyClass="Component")["data"] == [part]
    assert [row["id"] for row in get(api, "/api/coding/insights")["data"]] == [lesson["id"]]
    path = f"/api/v1/entities/{part['id']}"
    assert [link["from_id"] for link in get(api, path)["data"]["relations"]] == [lesson["id"]]
    api.delete(f"/api/v1/entities/{lesson['id']}")
    assert get(api, path)["data"]["relations"] == []


def test_knowledge_from_a_private_session_is_not_shared(api, alice):
    alice.run("private", "s2")
    made = add(api, description="Refunds are slow", metadata={"sources": ["s2"]})
    assert get(api, f"/api/v1/entities/{made['id']}")["data"]["private"]
    assert b"Refunds" not in alice.graph()


def test_reload_counts_what_was_changed_by_hand(api, alice):
    add(api, description="One fact")
    (file,) = alice.store.glob("kb/knowledge-graph/*")
    assert get(api, "/api/kb/layout")["projects"]["acme/shop"]["file"] == str(file)
    whole = json.loads(file.read_text())
    whole["nodes"].append({"key": "a/b", "attributes": {"description": "By hand"}})
    file.write_text(json.dumps(whole, indent=2))
    assert api.post("/api/kb/reload").json() == {"added": 1, "removed": 0, "replaced": 0}
    assert get(api, "/api/v1/entities/a/b")["data"]["description"] == "By hand"


def test_it_follows_other_processes_and_lets_go_of_what_they_forget(api, alice):
    def held():
        """Files of ours that were deleted but are still open or mapped."""
        names = [str(link.resolve()) for link in Path("/proc/self/fd").glob("*")]
        names += Path("/proc/self/maps").read_text().splitlines()
        return [name for name in names if str(alice.state) in name and "(deleted)" in name]

    assert found(api, "zebra", keyword=True) == []
    alice.chat("s3").prompt("zebra crossing")
    alice.run("import")
    add(api, description="zebra facts", metadata={"sources": ["s3"]})
    assert found(api, "zebra", keyword=True) == ["s3", "s3"]
    assert get(api, "/api/v1/entities", q="zebra")["total"] == 1
    assert not Lock(alice.state / "lock").is_taken()

    alice.run("forget", "s3", "--yes")
    api.site.sweep()
    assert not Path("/proc/self").exists() or not held()
    assert found(api, "zebra", keyword=True) == []
    assert get(api, "/api/v1/entities", q="zebra")["total"] == 0
    assert not alice.holds("zebra")

    alice.run("index", "--rebuild")
    assert found(api, "refunds", keyword=True) == ["s2"]
    alice.git("clean", "-xffd")
    assert found(api, "refunds", keyword=True) == ["s2"]
    alice.run("purge", "--yes")
    assert found(api, "refunds", keyword=True) == []


def test_searches_by_meaning_can_overlap(with_model, api, alice, monkeypatch):
    alice.run("index")
    monkeypatch.delenv("BACKSTORY_EMBEDDING_MODEL")
    monkeypatch.setenv("HF_HUB_CACHE", alice.env["HF_HUB_CACHE"])
    with ThreadPoolExecutor(4) as threads:
        asked = threads.map(lambda n: get(api, "/api/v1/search", q=f"money back {n}"), range(24))
        assert {answer["mode"] for answer in asked} == {"hybrid"}


def test_failures_have_one_shape(api, alice):
    (alice.home / "outside.txt").write_text("not in the checkout")
    for status, method, path, body in [
        (400, "GET", "/api/v1/search?q=+", None),
        (400, "GET", "/api/v1/sessions/s", None),
        (400, "GET", "/api/v1/sessions?since=soon", None),
        (400, "GET", "/api/v1/blame?path=../outside.txt", None),
        (400, "GET", "/api/coding/insights?limit=201", None),
        (400, "POST", "/api/v1/entities", "{}"),
        (400, "POST", "/api/v1/entities", "{"),
        (400, "POST", "/api/v1/entities", r'{"description": "\ud800"}'),
        (400, "POST", "/api/v1/entities", "[" * 100_000),
        (400, "POST", "/api/retrieve", json.dumps({"query": "x" * 501})),
        (404, "GET", "/api/v1/sessions/nobody", None),
        (404, "GET", "/api/v1/entities?teams=nobody", None),
        (404, "GET", "/api/nothing", None),
        (405, "DELETE", "/api/teams", None),
    ]:
        answer = api.request(
            method, path, content=body, headers={"content-type": "application/json"}
        )
        assert answer.status_code == status, (path, answer.text)
        assert answer.json()["error"].keys() == {"kind", "message", "hint"}


def test_every_route_is_in_the_manual(api):
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text()
    for path, operations in get(api, "/openapi.json")["paths"].items():
        for method, operation in operations.items():
            assert f"`{method.upper()} {path}`" in manual
            assert {"400", "401", "404"} < operation["responses"].keys()
