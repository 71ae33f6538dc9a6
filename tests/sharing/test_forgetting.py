import pytest
from support import Person, reachable

pytestmark = pytest.mark.usefixtures("team")

SECRET = "zebraquux-4471"


def everywhere(text, remote, *people):
    return [place for p in people for place in p.holds(text)] + ["remote"] * (
        text in reachable(remote)
    )


def test_forget_reaches_every_copy_and_pushes_nothing_else(alice, bob, remote):
    alice.chat("gone").prompt("zebraquux plan")
    child = alice.chat("child")
    child.id, child.count = "gone", 100
    child.prompt("zebraquux brief", isSidechain=True, agentId="a1")
    alice.run("import")
    lesson = alice.note("zebraquux lesson", "--session", "gone")
    alice.note("two sources", "--session", "gone", "--session", "s1")
    alice.push()
    bob.note("bob's note")
    bob.push()
    bob.run("kb", "edit", lesson, "zebraquux lesson, improved")
    alice.chat("s2").prompt("unapproved")
    alice.run("forget", "gone", code=2)
    receipt = alice.ask("forget", "gone", "--yes")
    assert (receipt["sessions"], receipt["knowledge"]) == (["a1", "gone"], 1)
    assert (receipt["remote_state"], receipt["not_yet_purged"]) == ("rewritten", ["bob"])
    assert "unapproved" not in reachable(remote)
    assert "unrelated" in bob.git("pull", cwd=bob.store, check=False)
    bob.push()
    alice.run("import", "--full")
    alice.git("clean", "-xffd")
    alice.run("import", "--full")
    alice.run("pull")
    assert everywhere("zebraquux", remote, alice, bob) == []
    assert alice.notes() == bob.notes() == ["bob's note", "two sources"]
    assert (sorted(alice.sessions()), list(bob.sessions())) == (["s1", "s2"], ["s1"])
    assert alice.ask("status")["sync"]["not_yet_purged"] == []


def test_copy_made_by_a_fork_cannot_bring_it_back(alice, remote):
    original = next(alice.home.glob(".claude/**/s1.jsonl")).read_bytes()
    alice.run("forget", "s1", "--yes")
    alice.chat("fork").write(original.replace(b'"s1"', b'"fork"')).prompt("the fork's own")
    alice.push()
    assert alice.sessions()["fork"]["prompts"] == 1
    assert everywhere("alpha", remote, alice) == []


def test_stale_clone_forced_back_is_purged_again(alice, bob, remote):
    alice.run("forget", "s1", "--yes")
    bob.git("push", "-q", "--force", cwd=bob.store)
    alice.run("pull")
    assert alice.holds("alpha") == []
    assert alice.ask("status")["sync"]["remote_holds_forgotten"]
    assert alice.push()["rewritten"]
    bob.run("pull")
    assert everywhere("alpha", remote, alice, bob) == []


def test_forgetting_offline_finishes_at_the_next_push(alice, remote):
    away = remote.rename(remote.with_name("away"))
    assert alice.ask("forget", "s1", "--yes", code=1)["remote_state"] == "waiting"
    assert alice.holds("alpha") == []
    away.rename(remote)
    assert alice.push()["rewritten"]
    assert everywhere("alpha", remote, alice) == []


def test_host_that_refuses_a_rewrite_still_gets_the_record(alice, bob, remote):
    alice.git("config", "receive.denyNonFastForwards", "true", cwd=remote)
    alice.git("tag", "old", "main", cwd=remote)
    shown = alice.run("forget", "s1", "--yes", code=1).stdout
    for fact in ("Allow force pushes", "refs/tags/old", "rotate the secret"):
        assert fact in shown
    bob.note("work goes on")
    bob.push()
    assert alice.holds("alpha") == bob.holds("alpha") == []
    alice.git("config", "receive.denyNonFastForwards", "false", cwd=remote)
    alice.git("tag", "-d", "old", cwd=remote)
    alice.push()
    assert "alpha" not in reachable(remote)
    assert alice.notes() == ["work goes on"]


def test_session_that_never_left_needs_no_rewrite(alice, remote):
    alice.chat("s2").prompt("zebraquux")
    assert alice.ask("forget", "s2", "--yes")["remote_state"] == "clean"
    assert everywhere("zebraquux", remote, alice) == []


def test_one_writer_cannot_destroy_anothers_only_copy(alice, bob, remote):
    alice.note("alpha lesson", "--session", "s1")
    bob.run("forget", "s1", "--yes")
    assert "bob forgot session s1" in alice.run("pull").stderr
    chat = alice.chat("s1")
    chat.count = 50
    chat.prompt("alpha, a later turn")
    alice.run("import")
    alice.git("clean", "-xffd")
    assert alice.ask("status")["sync"]["set_aside"] == [
        {"session": "s1", "by": "bob", "scrubbed": False}
    ]
    assert (alice.sessions(), alice.notes()) == ({}, [])
    kept = "".join(p.read_text() for p in alice.store.glob("var/set-aside/**/*.json*"))
    assert "alpha plan" in kept
    assert "alpha lesson" in kept
    assert "a later turn" in kept
    alice.run("forget", "s1", "--yes")
    assert everywhere("alpha", remote, alice, bob) == []


def test_scrub_rewrites_own_events_and_knowledge_everywhere(alice, bob, remote):
    chat = alice.chat("s2").prompt(f"the code is {SECRET} ok").shell(f"echo {SECRET}", SECRET)
    chat.edit("a.py", "x", f"y = '{SECRET}'")
    edited, deleted = (alice.note(f"{name} {SECRET}") for name in ("edited", "deleted"))
    alice.note(f"live {SECRET}")
    alice.push()
    alice.run("kb", "edit", edited, "edited")
    alice.run("kb", "delete", deleted)
    alice.push()
    bob.run("pull")
    before = bob.sessions()["s2"]
    chat.prompt(f"unapproved turn {SECRET}")
    receipt = alice.ask("scrub", "--yes", stdin=f"{SECRET}\r\n")
    assert (receipt["events"], receipt["knowledge"], receipt["remote_state"]) == (5, 3, "rewritten")
    assert "unapproved" not in reachable(remote)
    alice.run("import", "--full")
    bob.push()
    assert everywhere("zebraquux", remote, alice, bob) == []
    assert bob.events("s2", "prompt")[0]["text"] == "the code is [REDACTED:custom] ok"
    assert bob.sessions()["s2"] | {"title": ""} == before | {"title": ""}
    assert alice.notes() == bob.notes() == ["edited", "live [REDACTED:custom]"]
    assert alice.sessions()["s2"]["prompts"] == 2
    alice.push()
    carol = Person(bob.home.parent / "carol", "carol")
    carol.link(remote)
    assert carol.sessions() == alice.sessions()


def test_scrub_names_teammates_sessions_and_refuses_a_short_string(alice, bob):
    bob.chat("b1").prompt(SECRET)
    bob.push()
    assert alice.ask("scrub", "--yes", stdin=SECRET)["teammates_sessions"] == {"b1": "bob"}
    alice.ask("scrub", "--yes", stdin="a\n", code=2)
    assert "check how you typed" in alice.run("scrub", stdin="mistyped").stderr


def test_private_and_forget_follow_a_session_into_another_repository(alice, remote):
    other = alice.checkout("billing")
    alice.init(cwd=other)
    chat = alice.chat("x1", other).prompt("zebraquux")
    alice.run("private", "x1", cwd=other)
    chat.edit(alice.repo / "a.py", "1", "2")
    alice.push()
    assert "zebraquux" not in reachable(remote)
    alice.run("private", "x1", "--undo", cwd=other)
    alice.push()
    assert "zebraquux" in reachable(remote)
    (elsewhere,) = alice.ask("forget", "x1", "--yes", cwd=other)["elsewhere"]
    assert (elsewhere["project"], elsewhere["remote_state"]) == ("acme/shop", "rewritten")
    assert everywhere("zebraquux", remote, alice) == []


def test_original_that_outgrew_its_unmarked_copy_is_still_covered(alice, remote):
    original = alice.chat("big").prompt("zebraquux")
    original.write(b'{"type": "ai-title", "aiTitle": "On zebraquux"}\n')
    alice.chat("small").write(original.path.read_bytes().replace(b'"big"', b'"small"')).prompt(
        "own"
    )
    original.prompt("much more " * 50)
    assert alice.ask("private", "big")["sessions"] == ["big", "small"]
    alice.push()
    assert "zebraquux" not in reachable(remote)
    alice.run("forget", "big", "--yes")
    assert [event["text"] for event in alice.events("small", "prompt")] == ["own"]
    assert alice.holds("zebraquux") == []


def test_choices_survive_a_purge_and_nothing_is_pushed_twice(alice, remote):
    for session in ("gone", "hidden"):
        alice.chat(session).prompt(f"zebraquux {session}")
    alice.chat("s2").prompt(SECRET.upper())
    alice.run("private", "hidden")
    alice.run("forget", "gone", "--yes")
    alice.push()
    alice.run("purge", "--yes")
    alice.link(remote)
    assert alice.push()["pushed"]["sessions"] == []
    assert (alice.holds("zebraquux gone"), "zebraquux" in reachable(remote)) == ([], False)
    alice.run("scrub", "--yes", stdin=SECRET.upper())
    assert everywhere(SECRET.upper(), remote, alice) == []
    assert alice.sessions()["s2"]["prompts"] == 1


def test_scrub_again_finishes_one_that_was_offline(alice, remote):
    away = remote.rename(remote.with_name("away"))
    alice.run("scrub", "--yes", stdin="alpha plan", code=1)
    away.rename(remote)
    assert alice.ask("scrub", "--yes", stdin="alpha plan")["remote_state"] == "rewritten"
    assert everywhere("alpha plan", remote, alice) == []


def test_scrubbing_an_edited_note_leaves_the_team_its_own_version(alice, bob, remote):
    note = alice.note(f"use {SECRET}")
    alice.push()
    bob.run("pull")
    bob.run("kb", "edit", note, f"unapproved {SECRET}")
    bob.run("scrub", "--yes", stdin=SECRET)
    alice.run("pull")
    assert (alice.notes(), bob.notes()) == (
        ["use [REDACTED:custom]"],
        ["unapproved [REDACTED:custom]"],
    )
    assert everywhere(SECRET, remote, alice, bob) == []


def test_note_that_was_never_pushed_is_set_aside_not_destroyed(alice, bob):
    bob.note("bob's only copy", "--session", "s1")
    alice.run("forget", "s1", "--yes")
    assert "alice forgot session s1" in bob.run("pull").stderr
    assert (bob.notes(), bool(bob.holds("only copy"))) == ([], True)
    bob.run("forget", "s1", "--yes")
    assert bob.holds("only copy") == []
