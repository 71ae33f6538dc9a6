"""Search by meaning, with the real model."""

import os
import shutil
import sqlite3
import time
from datetime import UTC, date, datetime, timedelta

import pytest
import tantivy
from support import on_terminal

from backstory.index.meaning import CONTEXTS, WORDINGS
from backstory.model.cues import cues_in


@pytest.fixture
def shop(alice, with_model):
    alice.chat("login").prompt("People keep getting signed out").answer("The cookie now renews.")
    chat = alice.chat("money").prompt("Customers are reimbursed twice")
    chat.shell("tail log", "E_zqneedle at worker 4").answer("I added an idempotency key.")
    alice.init()
    alice.run("index")
    return alice


def vectors(person):
    with sqlite3.connect(person.state / "meaning/passages.db") as db:
        return db.execute("SELECT count(*) FROM vectors").fetchone()[0]


def test_meaning_finds_what_words_cannot_and_words_still_win(shop):
    answer = shop.ask("search", "duplicate refunds")
    assert (answer["mode"], answer["note"], answer["hits"][0]["session"]) == (
        "hybrid",
        None,
        "money",
    )
    assert shop.found("duplicate refunds", "--keyword") == []
    assert shop.ask("search", "zqneedle")["hits"][0]["kind"] == "result"
    assert shop.found("duplicate refunds", "--actor", "bob") == []
    assert shop.found("duplicate refunds", "--since", "2026-04-01") == []
    assert shop.found("recipe for sourdough bread") == []
    assert {
        h["kind"] for h in shop.ask("search", "duplicate refunds", "--kind", "answer")["hits"]
    } == {"answer"}


def test_embedding_is_idempotent_and_search_is_complete_meanwhile(shop):
    assert shop.ask("index", "--rebuild")["embedded"] == 0
    shop.chat("cache").prompt("The memoisation layer leaks")
    shop.run("import")
    answer = shop.ask("search", "memoisation")
    assert answer["hits"][0]["session"] == "cache"
    assert "not finished" in answer["note"]
    assert shop.ask("index")["embedded"] == 1
    assert shop.ask("status")["search"] == "hybrid"


def test_vectors_of_deleted_things_go(shop):
    note = shop.note("Never deploy on a Friday")
    shop.run("index")
    assert (vectors(shop), shop.ask("search", "releasing before the weekend")["hits"][0]["id"]) == (
        3,
        note,
    )
    shop.run("kb", "delete", note)
    assert shop.found("releasing before the weekend") == []
    shop.run("forget", "money", "--yes")
    assert (vectors(shop), shop.holds("reimburs")) == (1, [])
    for name in (CONTEXTS, WORDINGS):
        terms = tantivy.Index.open(str(shop.state / "meaning" / name)).searcher()
        assert [terms.doc_freq("terms", word) for word in ("twice", "friday", "keep")] == [0, 0, 1]
    assert shop.found("users lose their session")[0] == "login"
    assert shop.found("sign out", "--until", "2026-04-01") == ["login"]
    assert shop.ask("index")["embedded"] == 0


def test_model_from_a_folder_replaces_the_vectors(shop, model_cache):
    folder = shutil.copytree(next(model_cache.glob("*/snapshots/*")), shop.home / "model")
    assert (
        "does not hold"
        in shop.ask("setup", "--embedding-model", "./nothing", code=1)["error"]["message"]
    )
    shop.run("setup", "--embedding-model", folder)
    assert shop.ask("search", "cookie")["mode"] == "keyword"
    assert shop.ask("index")["embedded"] == 2
    assert shop.found("duplicate refunds")[0] == "money"


def test_offline_search_is_by_keyword_and_says_so(alice):
    del alice.env["BACKSTORY_EMBEDDING_MODEL"]
    alice.env["HF_ENDPOINT"] = "http://127.0.0.1:9"
    alice.chat("s1").prompt("The cookie expires")
    alice.init()
    # The first failure's own name: after a round of retries it would be the cache's.
    assert "cannot be downloaded (ConnectError)" in alice.ask("index")["note"]
    answer = alice.ask("search", "cookies")
    assert (answer["mode"], len(answer["hits"])) == ("keyword", 1)
    assert "by keyword" in alice.run("search", "cookies").stdout


@pytest.mark.parametrize("part", ["passages.db", "contexts/meta.json"])
def test_damaged_vectors_cost_only_time(shop, part):
    (shop.state / "meaning" / part).write_bytes(b"\xff" * 5000)
    assert shop.found("cookie") == ["login"]
    shop.run("index")
    assert shop.found("duplicate refunds")[0] == "money"


@pytest.mark.parametrize("embedded", [True, False])
def test_people_and_dates_in_a_question_shape_the_ranking(alice, with_model, embedded):
    recent = (datetime.now(UTC) - timedelta(days=7)).replace(tzinfo=None).isoformat()
    alice.chat("alice-old", start="2025-03-10T10:00:00").prompt("Rename the billing table")
    alice.chat("alice-new", start=recent).prompt("Speed up the image resizer")
    alice.init()
    alice.run("setup", "--actor", "Bob Marsh")
    alice.chat("bob-new", start=recent).prompt("Change what the change log says")
    alice.run("import")
    if embedded:
        alice.run("index")
    assert alice.found("what did alice change last week?")[0] == "alice-new"
    assert alice.found("what has Bob been up to?")[0] == "bob-new"
    assert alice.found("what happened in March 2025?")[0] == "alice-old"


@pytest.mark.parametrize(
    ("words", "first", "last"),
    [
        ("yesterday", "2026-03-10", "2026-03-10"),
        ("on Monday", "2026-03-09", "2026-03-09"),
        ("this week", "2026-03-09", "2026-03-11"),
        ("last month", "2026-02-01", "2026-02-28"),
        ("in the past 3 days", "2026-03-08", "2026-03-11"),
        ("since October", "2025-10-01", "2026-03-11"),
        ("since Monday", "2026-03-09", "2026-03-11"),
        ("after 2026-01-05", "2026-01-06", "2026-03-11"),
        ("before March", "1972-01-01", "2026-02-28"),
        ("the week before 2026-01-05", "2026-01-05", "2026-01-12"),
        ("on 2026-01-05", "2026-01-05", "2026-01-12"),
        ("5th of January 2026", "2026-01-05", "2026-01-12"),
    ],
)
def test_dates_as_people_say_them(words, first, last):
    ((start, end),) = cues_in(f"what broke {words}?", date(2026, 3, 11), ()).periods
    assert (str(date.fromtimestamp(start)), str(date.fromtimestamp(end - 1))) == (first, last)
    assert not cues_in("it may fail on 2026-13-45. May I? 9999 years ago", date(2026, 3, 11), ())


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return "Z" not in os.popen(f"ps -o stat= -p {pid}").read()


def test_worker_embeds_answers_alike_and_leaves_when_idle(alice, with_model, llm):
    alice.env |= {"BACKSTORY_WORKER": "1", "BACKSTORY_WORKER_IDLE": "4"}
    alice.chat("money").prompt("Customers are reimbursed twice")
    alice.init()
    pid = until(lambda: (s := alice.ask("status"))["search"] == "hybrid" and s["worker"])
    warm = alice.run("search", "duplicate refunds", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "click" not in warm.stderr
    assert (
        warm.stdout
        == alice.run("search", "duplicate refunds", env={"BACKSTORY_WORKER": "0"}).stdout
    )
    assert "\x1b[33mmoney" in on_terminal(alice, "search", "twice")
    assert alice.ask("search", "x", "--since", "nonsense", code=2)["error"]["kind"] == "usage"
    asked = alice.run("ask", "customers reimbursed twice?", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "session money" in asked.stdout
    assert "click" not in asked.stderr
    alice.run("setup", "--llm-url", llm.url, "--llm-model", "tiny", "--llm-key-variable", "MINE")
    alice.run("ask", "customers reimbursed twice?", env={"MINE": "k1"})
    assert [request["headers"]["Authorization"] for request in llm.requests] == ["Bearer k1"]
    alice.run("forget", "money", "--yes")
    assert alice.found("duplicate refunds") == []
    until(lambda: not is_running(pid))
    assert not (alice.home / ".backstory/worker.sock").exists()
