"""Bringing along what Codaph, `coding` and SpecStory kept."""

import json
import shutil

import pytest
from copies import (
    CODAPH_SESSION,
    SAMPLES,
    coding_log,
    coding_usage,
    specstory,
    with_samples,
    write,
)
from support import on_terminal, reachable

SECRET = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
ALPHA = "10:00:01", "alpha plan", "alpha retold"
BETA = "10:20:01", "beta plan", "beta retold"


def contents(*tops):
    return {p: p.read_bytes() for top in tops for p in top.rglob("*") if p.is_file()}


def summary(person):
    return sorted((s["title"], s["actor"], s["prompts"]) for s in person.sessions().values())


def test_init_copies_everything_once_and_changes_no_original(alice):
    with_samples(alice.repo)
    specstory(alice.repo, "s9", ("10:00:01", f"use {SECRET}", "ok"))
    tops = [alice.repo / name for name in (".codaph", ".coding", ".specstory")]
    before = contents(*tops)
    report = alice.init()["imported"]
    assert (report["sessions"], report["knowledge"], report["problems"]) == (5, 4, [])
    sessions = alice.sessions()
    assert {s["actor"] for s in sessions.values()} == {"alice"}
    assert sum(s["files"] == ["fetch.py"] for s in sessions.values()) == 3
    # Codaph's events lack the reasoning, which the lines that it kept have.
    kinds = [event["kind"] for event in alice.events(CODAPH_SESSION)]
    assert kinds == ["prompt", "reasoning", "answer", "call", "result", "edit", "answer"]
    total = alice.ask("usage")["total"]
    assert (total["calls"], total["input"], total["output"]) == (2, 900, 100)
    assert not alice.holds(SECRET)
    again = alice.imported("--full")
    assert (again["events"], again["knowledge"], again["usage_days"]) == (0, 0, 0)
    assert alice.imported()["transcripts"] == 0
    assert contents(*tops) == before


def test_named_folders_are_read_whatever_they_are_called(bob, tmp_path):
    bob.init()
    samples = shutil.copytree(SAMPLES, tmp_path / "samples")
    report = bob.imported(samples / "codaph/dot-codaph", samples / "coding")
    assert (report["sessions"], report["kept_local"], report["problems"]) == (4, 3, [])
    assert bob.sessions()[CODAPH_SESSION]["actor"] == "alice"


@pytest.mark.parametrize("transcript_first", [True, False])
def test_the_agents_own_transcript_wins_whenever_it_comes(alice, transcript_first):
    def transcript():
        alice.chat("s1").prompt("alpha plan").answer("alpha done")

    def copies():
        specstory(alice.repo, "s1", ALPHA, BETA)
        coding_log(alice.repo / ".coding", "alice", ALPHA, BETA, ("10:40:01", "gamma", "ok"))
        coding_usage(alice.repo / ".coding", "alice", 100, 50)

    first, second = (transcript, copies) if transcript_first else (copies, transcript)
    first()
    alice.init()
    second()
    alice.run("import")
    for _ in range(2):
        assert summary(alice) == [("alpha plan", "alice", 2), ("gamma", "alice", 1)]
        assert alice.found("plan") == ["s1", "s1"]
        alice.run("index", "--rebuild")
    texts = [e["text"] for e in alice.events("s1") if "text" in e]
    assert texts == ["alpha plan", "alpha done", "beta plan", "beta retold"]
    total = alice.ask("usage")["total"]
    assert (total["calls"], total["input"], total["output"]) == (5, 100, 50)


def test_teammates_share_only_their_own_and_see_one_of_each(alice, bob, remote):
    for person in (alice, bob):
        coding_log(person.repo / ".coding", "alice", ALPHA)
        coding_log(person.repo / ".coding", "bob", BETA)
        coding_usage(person.repo / ".coding", "alice", 100, 50)
    bob.link(remote)
    assert {s["actor"] for s in bob.sessions().values()} == {"bob", "coding-cb5f6c"}
    bob.push()
    assert "beta plan" in reachable(remote)
    assert "alpha" not in reachable(remote)
    assert "cb5f6c" not in reachable(remote)
    alice.link(remote)
    alice.push()
    bob.run("pull")
    assert alice.sessions() == bob.sessions()
    assert summary(bob) == [("alpha plan", "alice", 1), ("beta plan", "bob", 1)]
    alice.chat("s1").prompt("alpha plan").answer("alpha done")
    alice.push()
    bob.run("pull")
    assert bob.found("alpha") == ["s1", "s1"]
    rows = bob.ask("usage", "--by", "actor")["rows"]
    assert [(row["actor"], row["input"]) for row in rows if row["input"]] == [("alice", 100)]


def test_a_committed_specstory_file_is_its_committers(alice):
    specstory(alice.repo, "theirs", ALPHA)
    alice.git("add", ".")
    alice.git("commit", "-qm", "History", "--author", "Zoë <zoe@example.com>")
    specstory(alice.repo, "ours", BETA)
    alice.init()
    assert summary(alice) == [("alpha plan", "Zoë", 1), ("beta plan", "alice", 1)]


def test_a_link_out_of_the_checkout_is_not_followed(alice):
    specstory(alice.home / "other", "s1", ALPHA)
    (alice.repo / ".specstory").symlink_to(alice.home / "other/.specstory")
    assert alice.init()["imported"]["events"] == 0


@pytest.mark.parametrize("copied", ["before the transcript", "with it", "after forgetting"])
def test_a_forgotten_session_does_not_come_back_under_another_id(alice, copied):
    def copy():
        specstory(alice.repo, "s1", ALPHA)
        coding_log(alice.repo / ".coding", "alice", ALPHA, BETA)

    alice.init()
    if copied != "after forgetting":
        copy()
    if copied == "before the transcript":
        alice.run("import")
    chat = alice.chat("s1").prompt("alpha plan").answer("alpha done")
    alice.run("import")
    alice.run("forget", "s1", "--yes")
    if copied != "after forgetting":
        chat.path.unlink()
    copy()
    alice.run("import", "--full")
    assert summary(alice) == [("beta plan", "alice", 1)]
    assert not alice.holds("alpha")


@pytest.mark.parametrize("copied_first", [True, False])
def test_no_copy_of_a_private_session_is_pushed(alice, remote, copied_first):
    def copy():
        specstory(alice.repo, "s1", ALPHA, ("10:30:01", "alpha again", "ok"))
        coding_log(alice.repo / ".coding", "alice", ALPHA)
        observation = {"id": "o", "summary": "alpha seen", "metadata": {"session_id": "s1"}}
        digest = {"id": "d", "summary": "alpha digested", "observationIds": ["o"]}
        for name, row in (("observations", observation), ("digests", digest)):
            write(alice.repo / f".coding/kb/observation-export/{name}.json", json.dumps([row]))

    if copied_first:
        copy()
    alice.link(remote)
    alice.chat("s1").prompt("alpha plan").answer("alpha done")
    alice.run("private", "s1")
    copy()
    alice.push()
    assert alice.notes() == ["alpha digested", "alpha seen"]
    assert "alpha" not in reachable(remote)


@pytest.mark.parametrize("command", [["private"], ["forget", "--yes"]])
def test_a_log_that_came_first_is_held_back_with_its_session(alice, remote, command):
    coding_log(alice.repo / ".coding", "alice", ("10:00:01", "Never use alpha in this repo.", "ok"))
    alice.link(remote)
    alice.run("index")
    assert alice.notes()
    alice.chat("s1").prompt("Never use alpha in this repo.").answer("ok")
    alice.run("import")
    alice.run(*command, "s1")
    alice.push()
    assert "alpha" not in reachable(remote)


def test_blame_finds_a_line_in_a_copy(alice):
    shutil.copytree(SAMPLES / "specstory", alice.repo / ".specstory/history")
    write(alice.repo / "src/menu.py", 'MENU = ["crème"]\n')
    alice.init()
    assert [row["prompt"] for row in alice.ask("blame", "src/menu.py")["lines"]] == [
        "Add a café menu."
    ]


def test_a_scrub_and_a_deletion_outlast_changes_to_the_originals(alice):
    with_samples(alice.repo)
    alice.init()
    alice.run("scrub", "--yes", stdin="fetch.py")
    alice.run("kb", "delete", "01990000-0000-7000-8000-000000000001")
    graph = alice.repo / ".coding/kb/knowledge-graph/demo.json"
    graph.write_text(graph.read_text().replace("2026-10-04T", "2036-10-04T"))
    before = alice.sessions()
    assert alice.imported("--full")["events"] == 0
    assert alice.sessions() == before
    assert not alice.holds("fetch.py")
    assert "Project anchor." not in alice.notes()


def test_a_turn_that_goes_on_into_the_next_hour_is_one_turn(alice):
    top = alice.repo / ".coding"
    coding_log(top, "alice", ALPHA, ("10:59:01", "long job", "begun"))
    coding_log(top, "alice", ("10:59:01", "long job", "finished"), window="1100-1200")
    alice.init()
    [(session, found)] = alice.sessions().items()
    assert found["prompts"] == 2
    assert [e["text"] for e in alice.events(session, "answer")][1:] == ["begun", "finished"]


def test_codings_remote_is_read_and_never_written(alice, bob):
    theirs, remote = bob.checkout("history"), alice.home / "old.git"
    coding_log(theirs, "robert", BETA)
    bob.git("add", ".", cwd=theirs)
    bob.git("commit", "-qm", "Sync", cwd=theirs)
    bob.git("clone", "-q", "--bare", theirs, remote)
    write(alice.home / ".coding/repos.yaml", f"repos:\n  {alice.repo}:\n    remote: {remote}\n")
    before = contents(remote)
    assert alice.ask("init", "--yes", "--no-auto-sync")["linked"] is None
    assert summary(alice) == [("beta plan", "bob", 1)]
    assert alice.imported(remote)["transcripts"] == 0
    assert contents(remote) == before


def former_settings(person, saved=str.encode):
    codaph = (SAMPLES / "codaph/global-settings.json").read_text()
    codaph = codaph.replace("/srv/demo", str(person.repo)).replace('"alice"', '"Alizée"')
    codaph = codaph.replace("dummy", "mbt_acme_1_dummy").replace('"project"', '"session"')
    write(person.home / ".codaph/settings.json", "").write_bytes(saved(codaph))
    teams = (SAMPLES / "coding/teams.yaml").read_text().replace("https://git.example.com", "~")
    write(person.home / ".coding/teams.yaml", "").write_bytes(saved(teams))


@pytest.mark.parametrize(
    "saved", [str.encode, lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig")]
)
def test_yes_takes_over_settings_but_no_destination(alice, saved):
    former_settings(alice, saved)
    shutil.copytree(SAMPLES / "codaph/dot-codaph", alice.repo / ".codaph")
    status = alice.ask("init", "--yes", "--no-auto-sync")
    assert (status["actor"], status["project"], status["linked"]) == (
        "Alizée",
        "example/demo",
        None,
    )
    settings = json.loads((alice.home / ".backstory/settings.json").read_text())
    assert settings["projects"][str(alice.repo)]["syncAutomation"]["remotePullCooldownSec"] == 45
    assert "web-*" in (alice.home / ".backstory/teams.yaml").read_text()
    assert settings["mubit_run_scope"] == "session"
    assert alice.holds("mbt_acme_1_dummy") == [alice.home / ".backstory/keys.json"]
    assert not (alice.home / ".backstory/repos.yaml").exists()


def test_settings_are_offered_once_and_can_be_declined(alice):
    former_settings(alice)
    arguments = "init", "--local", "--no-auto-sync"
    assert "Alizée" in on_terminal(alice, *arguments, typed="n\n")
    assert "Use them" not in on_terminal(alice, *arguments)
    assert alice.ask("status")["actor"] == "alice"


def test_damaged_files_are_named_and_stop_nothing(alice):
    write(alice.home / ".codaph/settings.json", "{nonsense")
    write(alice.repo / ".coding/kb/knowledge-graph/shop.json", "[1")
    write(alice.repo / ".coding/kb/usage/cb5f6c.json", "{}")
    log = coding_log(alice.repo / ".coding", "alice", ALPHA)
    log.write_text(f"nonsense\n{log.read_text()}" + '{"type": "mess')
    done = alice.run("init", "--yes", "--local", "--no-auto-sync")
    for words in ("settings.json cannot", "shop.json: cannot", "6c.json: cannot", "1 damaged line"):
        assert words in " ".join(done.stderr.split())
    assert summary(alice) == [("alpha plan", "alice", 1)]
