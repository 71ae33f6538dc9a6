"""What other tools' files must never bring back, double or send."""

import json
import re
import shutil

import pytest
from copies import coding_log, specstory, with_samples, write
from support import on_terminal, reachable
from test_copies import told
from test_switching import ALPHA, BETA, contents, summary

pytestmark = pytest.mark.real


def test_a_log_in_two_folders_is_read_once(alice):
    coding_log(alice.repo / ".coding", "alice", ALPHA, BETA)
    coding_log(alice.repo / ".specstory", "alice", ALPHA)
    alice.init()
    assert summary(alice) == [("alpha plan", "alice", 2)]


def test_specstorys_dialect_is_read_under_a_logs_name(alice):
    path = specstory(alice.repo, "s1", ALPHA)
    path.rename(path.with_name("2026-03-02_1000-1100_cb5f6c.md"))
    alice.init()
    assert summary(alice) == [("alpha plan", "alice", 1)]


def test_a_forgotten_session_stays_gone_after_a_purge(alice):
    specstory(alice.repo, "s1", ALPHA)
    coding_log(alice.repo / ".coding", "alice", ALPHA)
    row = {"id": "o", "summary": "alpha seen", "metadata": {"session_id": "s1"}}
    write(alice.repo / ".coding/kb/observation-export/observations.json", json.dumps([row]))
    alice.chat("s1").prompt("alpha plan").answer("alpha done")
    alice.init()
    alice.run("forget", "s1", "--yes")
    alice.run("purge", "--yes")
    alice.init()
    assert not alice.holds("alpha")


def test_a_scrubbed_prompt_does_not_return_in_a_later_copy(alice):
    alice.chat("s1").prompt("log in with hunter2-zz please").answer("ok")
    alice.init()
    alice.run("scrub", "--yes", stdin="hunter2-zz")
    coding_log(alice.repo / ".coding", "alice", ("10:00:01", "log in with hunter2-zz please", "ok"))
    alice.run("import")
    assert list(alice.sessions()) == ["s1"]
    assert not alice.holds("hunter2")


@pytest.mark.parametrize("copied_first", [True, False])
def test_a_prompt_that_coding_redacted_is_the_same_turn(alice, remote, copied_first):
    def copy():
        masked = "10:00:01", "mail <EMAIL_REDACTED> the alpha plan", "ok"
        coding_log(alice.repo / ".coding", "alice", masked)
        coding_log(alice.repo / ".coding", "bob", ("10:00:01", "ping <EMAIL_REDACTED>", "ok"))

    if copied_first:
        copy()
    alice.link(remote)
    alice.chat("s1").prompt("mail zoe@example.com the alpha plan").answer("ok")
    alice.run("private", "s1")
    copy()
    alice.push()
    assert len(alice.sessions()) == 2
    assert "alpha" not in reachable(remote)


def test_two_people_with_one_login_keep_their_own_logs(alice):
    top = alice.repo / ".coding"
    coding_log(top, "ubuntu", ALPHA)
    alice.git("init", "-q", cwd=top)
    alice.git("add", ".", cwd=top)
    alice.git("commit", "-qm", "Sync", "--author", "Zoë <zoe@example.com>", cwd=top)
    coding_log(top, "ubuntu", ("11:20:01", "beta plan", "ok"), window="1100-1200")
    before = contents(top)
    alice.init(env={"USER": "ubuntu"})
    assert summary(alice) == [("alpha plan", "Zoë", 1), ("beta plan", "alice", 1)]
    assert contents(top) == before


def test_a_time_with_no_zone_is_this_machines(alice):
    text = (
        "# Plan (2026-03-02 11:00:01)\n\n_**User**_\n\nalpha plan\n\n---\n\n_**Assistant**_\n\nok\n"
    )
    write(alice.repo / ".specstory/history/plan.md", text)
    alice.chat("s1").prompt("alpha plan").answer("alpha done")
    alice.init(env={"TZ": "CET-1"})
    assert list(alice.sessions()) == ["s1"]


def exported(person, name, *rows):
    return write(person.repo / f".coding/kb/observation-export/{name}.json", json.dumps(rows))


def test_observations_and_digests_stay_on_this_machine(alice, bob, remote):
    for person in (alice, bob):
        with_samples(person.repo)
        exported(person, "observations", {"id": "o", "summary": "[Raw] alpha plan"})
    assert "are not pushed" in " ".join(alice.run("init", "--local").stdout.split())
    for person in (alice, bob):
        person.link(remote)
        person.push()
    alice.run("pull")
    assert alice.graph() == bob.graph()
    assert alice.notes() == bob.notes()
    assert "Added a retry cap to `fetch.py`." in alice.notes()
    sent = reachable(remote)
    assert "Bounds retries" in sent
    assert not any(text in sent for text in ("alpha", "Intent: Limit", "Added a retry cap to"))


def test_forget_reaches_a_row_by_its_time(alice):
    exported(
        alice,
        "observations",
        {"id": "a", "summary": "alpha seen", "createdAt": "2026-03-02T10:00:30Z"},
        {"id": "b", "summary": "later", "createdAt": "2026-03-02T12:00:00Z"},
        {"id": "c", "summary": "other", "createdAt": "2026-03-02T10:00:30Z", "agent": "codex"},
    )
    exported(alice, "digests", {"id": "d", "summary": "alpha digested", "observationIds": ["a"]})
    alice.chat("s1").prompt("alpha plan").answer("alpha done")
    alice.init()
    assert alice.ask("forget", "s1", "--yes")["knowledge"] == 2
    alice.imported(alice.repo / ".coding")
    assert alice.notes() == ["later", "other"]
    assert not alice.holds("alpha")


@pytest.mark.parametrize("first", ["observation-export", "knowledge-graph"])
def test_a_row_and_its_node_are_one_however_they_arrive(alice, tmp_path, first):
    with_samples(tmp_path)
    kb = tmp_path / ".coding/kb"
    alice.chat("s1").prompt("alpha plan").answer("alpha done")
    alice.init()
    for path in (kb / first, kb / "observation-export", kb):
        alice.imported(path)
    assert len(alice.notes()) == 4
    alice.run("forget", "s1", "--yes")
    alice.imported(kb)
    assert alice.notes() == ["Project anchor."]


def codings_remote(person, other, remote, *turns):
    theirs = other.home / "history"
    if not theirs.exists():
        other.checkout("history")
        other.git("init", "-q", "--bare", remote)
    coding_log(theirs, person.name, *turns)
    other.git("add", ".", cwd=theirs)
    other.git("commit", "-qm", "Sync", cwd=theirs)
    other.git("push", "-q", remote, "main", cwd=theirs)
    return write(
        person.home / ".coding/repos.yaml", f"repos:\n  {person.repo}:\n    remote: {remote}\n"
    )


def test_scrub_takes_in_codings_remote_first(alice, bob, remote):
    codings_remote(alice, bob, remote, ALPHA)
    alice.ask("init", "--yes", "--no-auto-sync")
    codings_remote(alice, bob, remote, ALPHA, ("10:30:01", "deploy", "used hunter2-zz"))
    assert alice.ask("scrub", "--yes", stdin="hunter2-zz")["events"] == 1
    shutil.copytree(bob.home / "history", alice.repo / ".coding")
    alice.run("import")
    assert not alice.holds("hunter2")


@pytest.mark.parametrize("used_coding", [True, False])
@pytest.mark.parametrize("asked", [True, False])
def test_one_init_finds_a_remote_beside_codings(alice, bob, remote, used_coding, asked):
    answers = codings_remote(alice, bob, remote, ALPHA)
    if not used_coding:
        answers.unlink()
    before, ours = contents(remote), remote.with_name("shop-backstory.git")
    alice.env["LSL_HISTORY_REMOTE_TEMPLATE"] = str(remote.parent / "{project}-history.git")
    if asked:
        on_terminal(alice, "init", "--no-auto-sync", typed="\n" * (2 - used_coding))
    else:
        alice.ask("init", "--no-auto-sync", env={"LSL_HISTORY_AUTO": "yes"})
    assert f"remote: {ours}" in (alice.home / ".backstory/repos.yaml").read_text()
    assert len(alice.sessions()) == used_coding
    assert contents(remote) == before


def test_codings_remote_is_refused_even_while_it_is_empty(alice, remote):
    alice.git("init", "-q", "--bare", remote)
    write(alice.home / ".coding/repos.yaml", f"repos:\n  {alice.repo}:\n    remote: {remote}\n")
    assert "shop-backstory.git" in alice.link(remote, code=1)["error"]["hint"]


def test_no_break_spaces_change_nothing(alice, bob, remote, tmp_path):
    answers = codings_remote(alice, bob, remote, ALPHA)
    answers.write_text(answers.read_text().replace(" ", "\xa0"))
    assert alice.ask("init", "--yes", "--no-auto-sync")["imported"]["sessions"] == 1
    with_samples(tmp_path)
    paths = *tmp_path.glob(".specstory/history/*cb5f6c.md"), *tmp_path.rglob("segment-*")
    clean = told(*paths)
    for path in paths:
        path.write_text(re.sub(r"(?<=\d) (?=\d)|(?<=_result\]) ", "\xa0", path.read_text()))
    assert told(*paths) == clean


def test_scrubbing_a_copy_of_a_teammates_log_takes_nothing_of_theirs(alice, bob, remote):
    for person in (alice, bob):
        coding_log(person.repo / ".coding", "alice", ALPHA)
    bob.link(remote)
    assert bob.ask("scrub", "--yes", stdin="alpha")["events"] == 2
    coding_log(bob.repo / ".coding", "alice", ALPHA, BETA)
    bob.push()
    assert not bob.holds("alpha")
    alice.link(remote)
    assert summary(alice) == [("alpha plan", "alice", 1)]
    alice.push()
    bob.run("pull")
    assert [session["prompts"] for session in bob.sessions().values()] == [2]
