import json

import pytest


@pytest.fixture
def shop(alice):
    chat = alice.chat("backoff", start="2026-01-10T10:00:00").prompt("Retries hit the rate limit")
    chat.edit("pay/retry.py", "WAIT = 1", "MAX_RETRY_WAIT = 7")
    chat.answer("The backoff is 7 seconds because the window is 6 seconds.")
    chat = alice.chat("socket", start="2026-02-10T10:00:00")
    chat.branch = "fix/Socket"
    chat.prompt("Why is the limit wrong? Check the rate")
    chat.shell("tail app.log", "ECONNRESET in getUserName at net/client.go:41")
    alice.chat("chinese").prompt("请修复数据库连接超时的问题")
    alice.chat("japanese").prompt("ログイン画面のバグを直してください")
    alice.chat("others").prompt("Исправь кэш, im Café. 로그인을 고쳐줘. परीक्षण ทดสอบระบบ")
    alice.init()
    return alice


def batch(person, *queries):
    done = person.run("search", "--keyword", "--batch", "--json", stdin="\n".join(queries) + "\n")
    return [json.loads(line)["hits"] for line in done.stdout.splitlines()]


def test_questions_identifiers_phrases_and_scripts(shop):
    expected = {
        "why is backoff 7 seconds": "backoff",
        "retrying": "backoff",
        "MAX_RETRY_WAIT": "backoff",
        "pay/retry.py": "backoff",
        "getusername()": "socket",
        "client.go:41": "socket",
        '"rate limit"': "backoff",
        "“rate limit” wrong": "backoff",
        "数据库": "chinese",
        "为什么连接超时": "chinese",
        "ログイン": "japanese",
        "バグ": "japanese",
        "КЭШ": "others",
        "cafe\u0301": "others",
        "로그인": "others",
        "परीक्षण": "others",
        "ระบบ": "others",
    }
    found = [{hit["session"] for hit in hits} for hits in batch(shop, *expected)]
    assert dict(zip(expected, found, strict=True)) == {q: {s} for q, s in expected.items()}


def test_the_reason_ranks_first_and_its_words_are_marked(shop):
    why, chinese = batch(shop, "why is backoff 7 seconds", "数据库")
    assert why[0]["kind"] == "answer"
    assert {why[0]["snippet"][a:b] for a, b in why[0]["matches"]} == {"backoff", "7", "seconds"}
    assert chinese[0]["snippet"] == "请修复数据库连接超时的问题"


def test_punctuation_is_never_syntax(shop):
    odd = ['"backoff', "backoff AND (", "-backoff", "[backoff TO", "backoff~^*", "'backoff';--"]
    assert all(hits[0]["session"] == "backoff" for hits in batch(shop, *odd))
    assert batch(shop, "", "***", '""', "\\", "x" * 5000) == [[]] * 5


def test_filters(shop):
    for flags, sessions in {
        (): {"backoff", "socket"},
        ("--actor", "ALICE"): {"backoff", "socket"},
        ("--actor", "bob"): set(),
        ("--agent", "codex"): set(),
        ("--file", "retry.py"): {"backoff"},
        ("--file", "pay/"): {"backoff"},
        ("--file", "*.go"): set(),
        ("--kind", "result"): set(),
        ("--branch", "fix/Socket"): {"socket"},
        ("--since", "2026-02-10"): {"socket"},
        ("--until", "2026-01-10"): {"backoff"},
    }.items():
        assert set(shop.found("limit", "--keyword", *flags)) == sessions, flags
    assert list(shop.sessions("--file", "retry.py", "--until", "2026/2/1")) == ["backoff"]
    assert shop.ask("search", "x", "--since", "01/02/2026", code=2)["error"]["hint"]


def test_by_session_looks_past_a_session_with_many_hits(alice):
    chat = alice.chat("loud")
    for _ in range(600):
        chat.prompt("cache cache")
    alice.chat("quiet").prompt("a long prompt that mentions the cache only once")
    alice.init()
    assert alice.found("cache", "--by", "session", "--limit", "2") == ["loud", "quiet"]


def test_snippet_shows_a_match_deep_in_a_long_text(alice):
    alice.chat("s1").shell("cat log", "héllo wörld " * 500 + "needle" + " filler" * 500)
    alice.init()
    (hit,) = alice.ask("search", "needle")["hits"]
    ((start, end),) = hit["matches"]
    assert hit["snippet"][start:end] == "needle"
    assert len(hit["snippet"]) < 260
