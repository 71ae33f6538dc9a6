import fcntl
import json
import shutil
from contextlib import contextmanager

import pytest
from support import Person, on_terminal, reachable

from backstory.model.errors import BackstoryError
from backstory.services.project import project_at
from backstory.services.sharing import pushing

pytestmark = pytest.mark.usefixtures("team")


@contextmanager
def by_hand(person, remote):
    """A plain clone, whose changes are pushed at the end."""
    clone = person.home / "clone"
    shutil.rmtree(clone, ignore_errors=True)
    person.git("clone", "-q", remote, clone)
    yield clone
    person.git("add", "-Af", cwd=clone)
    person.git("commit", "-qm", "By hand", cwd=clone)
    person.git("push", "-q", cwd=clone)


def test_sessions_and_knowledge_travel_both_ways(alice, bob, remote):
    bob.chat("b1").prompt("beta plan")
    first = bob.note("Refunds need an idempotency key", "--kind", "Dead end")
    second = alice.note("Backoff is seven seconds")
    assert "1 session, 1 knowledge change" in bob.run("sync").stdout
    assert "beta" not in reachable(remote)
    bob.run("sync", "--push", "--yes")
    alice.push()
    alice.run("kb", "link", first[-8:], second, "--type", "leads to")
    alice.run("kb", "edit", second[-8:], "Backoff is eight seconds")
    alice.push()
    bob.run("sync", "pull", "--repo", bob.repo, cwd=bob.home)
    assert alice.graph() == bob.graph()
    assert alice.sessions() == bob.sessions()
    assert {s["actor"] for s in bob.sessions().values()} == {"alice", "bob"}
    (hit,) = alice.ask("search", "idempotency", "--keyword")["hits"]
    assert (hit["kind"], hit["actor"], hit["id"], hit["title"]) == (
        "knowledge",
        "bob",
        first,
        "dead-end",
    )
    assert bob.ask("kb", "show", first)["relations"][0]["type"] == "leads_to"
    bob.run("kb", "delete", second)
    bob.push()
    alice.run("pull")
    assert alice.found("backoff", "--keyword") == []
    assert alice.push()["commit"] is None
    assert alice.git("status", "--porcelain", cwd=alice.store) == ""


def test_push_shows_what_leaves_and_waits_for_a_yes(alice, remote):
    alice.chat("s2").prompt("gamma with DB_PASSWORD=hunter2abc")
    alice.run("import")
    alice.run("push", code=2)
    shown = on_terminal(alice, "push", typed="n\n")
    for fact in (str(remote), "gamma with", "1 session", "1 redaction"):
        assert fact in shown
    assert "gamma" not in reachable(remote)
    assert "Pushed." in on_terminal(alice, "push", typed="y\n")


def test_what_was_approved_is_exactly_what_goes(alice, bob, remote):
    chat = alice.chat("s2").prompt("approved turn")
    alice.note("approved note")
    alice.run("import")
    project = project_at(alice.repo)
    plan = pushing.plan(project)
    chat.prompt("later turn")
    alice.note("later note")
    alice.run("import")
    bob.note("bob got in first")
    bob.push()
    pushing.push(project, plan)
    bob.run("pull")
    assert bob.notes() == ["approved note", "bob got in first"]
    assert "approved turn" in reachable(remote)
    assert "later" not in reachable(remote)
    plan = pushing.plan(project)
    alice.run("private", "s2")
    with pytest.raises(BackstoryError, match="changed after the preview"):
        pushing.push(project, plan)


def test_private_session_and_its_knowledge_stay_even_from_a_push_by_hand(alice, bob, remote):
    chat = alice.chat("p1").prompt("salary talk")
    alice.run("import")
    alice.note("salary lesson", "--session", "p1")
    alice.run("private", "p1")
    chat.prompt("salary again")
    child = alice.chat("child")
    child.id, child.count = "p1", 100
    child.prompt("salary brief", isSidechain=True, agentId="a1")
    alice.note("public note")
    alice.run("import")
    alice.git("push", "-q", cwd=alice.store)
    alice.git("clean", "-xffd")
    alice.push()
    assert "public note" in reachable(remote)
    assert "salary" not in reachable(remote)
    assert len(alice.found("salary", "--keyword")) == 4
    alice.run("private", "p1", "--undo")
    alice.push()
    bob.run("pull")
    assert len(bob.found("salary", "--keyword")) == 4


def test_knowledge_only(alice, bob, remote):
    bob.chat("b1").prompt("beta plan")
    bob.run("init", "--share", "knowledge")
    bob.note("a lesson", "--session", "b1")
    bob.chat("b2").prompt("beta two")
    bob.push()
    bob.git("push", "-q", cwd=bob.store)
    alice.run("pull")
    assert (alice.notes(), "beta" in reachable(remote)) == (["a lesson"], False)
    assert sorted(bob.sessions()) == ["b1", "b2", "s1"]


def test_git_pull_by_hand_merges_without_conflict(alice, bob):
    alice.note("from alice")
    alice.push()
    bob.note("from bob")
    bob.git("pull", "-q", "--no-edit", cwd=bob.store)
    bob.git("push", "-q", cwd=bob.store)
    alice.run("pull")
    assert alice.notes() == bob.notes() == ["from alice", "from bob"]
    assert alice.graph() == bob.graph()


def test_graph_file_changed_under_us_is_merged(alice, bob):
    alice.note("from alice")
    bob.note("from bob")
    path = next(alice.store.glob("kb/knowledge-graph/*"))
    path.write_text(json.dumps(json.loads(bob.graph()), indent=2))
    alice.note("third")
    assert alice.notes() == ["from alice", "from bob", "third"]
    stamp = path.stat().st_mtime_ns
    alice.run("index", "--rebuild")
    assert path.stat().st_mtime_ns == stamp
    path.write_text("<<<<<<< half an edit")
    assert len(alice.notes()) == 3
    assert "half an edit" in next(alice.store.glob("var/damaged/**/*.json")).read_text()


def test_hostile_files_are_contained_and_reported(alice, bob, remote):
    alice.note("real note")
    alice.push()
    with by_hand(alice, remote) as clone:
        good = next(clone.rglob("s1.*"))

        def named(session):
            return good.with_name(good.name.replace("s1", session))

        named("link").symlink_to(bob.home / ".gitconfig")
        named("broken").write_bytes(b"\xff\0 junk")
        named("foreign").write_text(
            good.read_text().replace('"s1"', '"foreign"').replace("acme/shop", "acme/hr")
        )
        named("huge").write_bytes(b"\0" * 97 * 2**20)
        (clone / "var/private").mkdir(parents=True)
        for odd in ("var/private/x", "click.py", "new\nline \x1b[31m", "README.md"):
            (clone / odd).write_text("raise SystemExit(9)")
        graph = next(clone.glob("kb/knowledge-graph/*"))
        content = json.loads(graph.read_text())
        content["nodes"].append(
            {"key": "x", "attributes": {"name": "HR", "metadata": {"project": "acme/hr"}}}
        )
        graph.write_text(json.dumps(content))
        (clone / "store.json").write_text('{"format": 1, "project": "acme/hr"}')
    problems = bob.ask("pull")["problems"]
    assert len(problems) == 9
    assert (list(bob.sessions()), bob.notes()) == (["s1"], ["real note"])
    assert [p.name for p in bob.store.rglob("*") if p.is_symlink() or p.suffix == ".py"] == []
    assert "\x1b" not in bob.run("doctor").stdout
    bob.note("still works")
    bob.push()
    alice.run("pull")
    assert alice.ask("status")["project"] == "acme/shop"
    assert alice.graph() == bob.graph()


def test_missing_file_is_never_a_deletion(alice, bob, remote):
    alice.note("kept")
    alice.push()
    bob.run("pull")
    with by_hand(bob, remote) as clone:
        for folder in ("history", "kb"):
            shutil.rmtree(clone / folder)
    bob.git("pull", "-q", cwd=bob.store)
    assert "deleted on the remote" in str(bob.ask("pull")["problems"])
    assert (list(bob.sessions()), bob.notes()) == (["s1"], ["kept"])
    alice.push()
    carol = Person(bob.home.parent / "carol", "carol")
    carol.link(remote)
    assert (list(carol.sessions()), carol.notes()) == (["s1"], ["kept"])


def test_offline_or_rejected_leaves_work_waiting(alice, bob, remote):
    alice.chat("s2").prompt("waiting")
    away = remote.rename(remote.with_name("away"))
    assert "cannot be reached" in alice.push(code=1)["error"]["message"]
    (status,) = alice.ask("sync", "status")["checkouts"]
    assert (status["waiting"]["sessions"][0]["id"], bool(status["last_error"])) == ("s2", True)
    away.rename(remote)
    hook = remote / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho read-only today\nexit 1\n")
    hook.chmod(0o755)
    assert "read-only today" in alice.push(code=1)["error"]["message"]
    hook.unlink()
    alice.push()
    assert alice.ask("status")["sync"]["last_error"] is None
    assert "read-only today" in (alice.store / "var/sync.log").read_text()


def test_remote_that_lost_everything_is_offered_it_again(alice, remote):
    shutil.rmtree(remote)
    alice.git("init", "-q", "--bare", remote)
    alice.push()
    assert "alpha plan" in reachable(remote)


def test_trigger_never_waits_and_is_really_replayed(alice, bob):
    alice.chat("s2").prompt("new")
    alice.push()
    with (bob.state / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert bob.ask("sync", "--trigger", "post-commit")["pending"]
        assert bob.ask("status")["sync"]["pending_triggers"] == ["post-commit"]
    bob.run("import")
    assert "s2" in bob.sessions()
    assert bob.ask("status")["sync"]["pending_triggers"] == []


def test_simultaneous_pushes_all_land(alice, bob, remote):
    people = [alice, bob, *(Person(bob.home.parent / name, name) for name in ("carol", "dan"))]
    for person in people:
        person.chat(person.name).prompt("hello")
        person.link(remote)
        person.note(person.name)
    assert [p.wait() for p in [person.start("push", "--yes") for person in people]] == [0] * 4
    alice.run("pull")
    assert (len(alice.sessions()), len(alice.notes())) == (5, 4)


def test_newer_remote_is_left_alone(alice, bob, remote):
    with by_hand(alice, remote) as clone:
        (clone / "store.json").write_text('{"format": 2, "project": "acme/shop"}')
    bob.note("x")
    assert bob.push(code=1)["error"]["kind"] == "newer_format"
    assert list(bob.sessions()) == ["s1"]
