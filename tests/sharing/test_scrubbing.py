"""What `scrub` reaches beyond the events that it finds here and now."""

import json

import pytest
from support import reachable

from backstory.model.redaction.fingerprints import Fingerprint
from backstory.model.redaction.redact import Redactor

SECRET = "zebraquux-4471"


def test_what_is_captured_or_written_later_loses_it_too(alice):
    chat = alice.chat("s1").prompt(SECRET)
    alice.init()
    alice.run("scrub", "--yes", stdin=SECRET)
    chat.prompt(f"again: é{SECRET}!").shell(f"echo {SECRET}", SECRET).edit("a.py", "x", SECRET)
    alice.chat("older", start="2025-01-01T10:00:00").prompt(SECRET).prompt("zebraquux-4472")
    alice.note(f"use {SECRET}")
    alice.run("import")
    assert alice.events("s1", "prompt")[1]["text"] == "again: é[REDACTED:custom]!"
    assert alice.events("older", "prompt")[1]["text"] == "zebraquux-4472"
    assert alice.holds(SECRET) == []


def test_an_ordinary_word_is_left_in_later_captures_and_so_is_a_string_that_is_allowed(alice):
    alice.chat("s1").prompt(f"log in with postgres or {SECRET}")
    alice.init()
    assert not alice.ask("scrub", "--yes", stdin="postgres")["kept_out"]
    assert "--allow" in alice.run("scrub", "--yes", stdin=SECRET).stdout
    assert alice.holds("postgres") == []
    alice.run("scrub", "--allow", stdin=SECRET)
    alice.run("scrub", "--allow", stdin=SECRET, code=1)
    alice.chat("s2").prompt(later := f"move {SECRET} to postgresql")
    alice.run("import")
    assert alice.events("s2", "prompt")[0]["text"] == later
    (alice.home / ".backstory/scrubbed.json").write_text("[{")
    assert "scrubbed.json is damaged" in alice.run("doctor", code=1).stdout


@pytest.mark.parametrize(
    "secret", ["aaaa", "0000000000001", "pässwörd", "one\n+two", "=" * 20 + "abcd"]
)
def test_a_fingerprint_finds_what_the_string_would(secret):
    text = f"{secret}{secret[:-1]} {secret[0] * 30}{secret}é{secret}"
    known = Redactor(fingerprints=[Fingerprint.of(secret, b"salt")])
    assert known.text(text) == Redactor(literals=[secret]).text(text) != text


def test_it_follows_a_session_into_another_repository(alice):
    other = alice.checkout("billing")
    alice.init(cwd=other)
    alice.chat("x1").prompt("fix both").shell("env", SECRET).edit(other / "a.py", "1", SECRET)
    alice.init()
    alice.run("import", cwd=other)
    (elsewhere,) = alice.ask("scrub", "--yes", stdin=SECRET)["elsewhere"]
    assert elsewhere["events"] == 1
    assert alice.holds(SECRET) == []


def test_a_models_name_leaves_the_usage_files_too(alice, bob, remote):
    for session in ("shared", "hidden"):
        chat = alice.chat(session).prompt("hello").answer("hi")
        chat.path.write_text(chat.path.read_text().replace('"m"', f'"arn:{SECRET}"'))
    alice.chat("other").prompt("hello").answer("hi")
    alice.link(remote)
    alice.run("private", "hidden")
    alice.push()
    bob.link(remote)
    assert {*alice.ask("scrub", "--yes", stdin=SECRET)["sessions"]} == {"shared", "hidden"}
    bob.run("pull")
    assert SECRET not in reachable(remote)
    assert alice.holds(SECRET) == bob.holds(SECRET) == []
    assert bob.ask("usage")["total"] == alice.ask("usage")["total"]


def test_forgotten_totals_leave_the_remote_and_no_new_ones_go(alice, remote):
    for day in (1, 2):
        alice.chat(f"s{day}", start=f"2026-03-0{day}T10:00:00").prompt("hi").answer("hello")
    alice.link(remote)
    alice.push()
    alice.chat("s3", start="2026-03-03T10:00:00").prompt("hi").answer("hello")
    alice.run("forget", "s2", "--yes")
    assert [f'"date":"2026-03-0{day}"' in reachable(remote) for day in (1, 2, 3)] == [1, 0, 0]


def test_an_id_that_holds_it_is_not_repeated_in_the_record(alice, bob, remote):
    alice.link(remote)
    nodes = [
        {"key": id_, "attributes": {"id": id_, "description": text}}
        for id_, text in ((f"vault-{SECRET}", "vault"), ("ledger", "ledger"))
    ]
    path = alice.store / "kb/knowledge-graph/acme%2Fshop.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"nodes": nodes}))
    alice.run("index", "--rebuild")
    alice.push()
    bob.link(remote)
    assert bob.holds(SECRET)
    alice.run("scrub", "--yes", stdin=SECRET)
    bob.push()
    assert SECRET not in reachable(remote)
    assert alice.holds(SECRET) == bob.holds(SECRET) == []
    assert alice.notes() == bob.notes() == ["ledger", "vault"]


def test_a_name_must_be_changed_before_it_is_scrubbed(alice, remote):
    alice.chat("s1").prompt("hello").answer("hi")
    alice.link(remote, "--actor", SECRET)
    alice.note("a note")
    alice.push()
    assert "--actor" in alice.ask("scrub", "--yes", stdin=SECRET, code=2)["error"]["hint"]
    alice.run("setup", "--actor", "alice")
    alice.run("scrub", "--yes", stdin=SECRET)
    assert SECRET not in reachable(remote)
    assert alice.holds(SECRET) == []
