"""What every kind of remote promises."""

import json
import shutil
from contextlib import contextmanager

import pytest
from support import Person, reachable
from test_learning import LESSON

from backstory.model.errors import BackstoryError
from backstory.services.project import project_at
from backstory.services.sharing import sharing

pytestmark = pytest.mark.real

pytest_plugins = ["mubit_server", "hub_support"]

SECRET = "zebra-quartz-lantern"


class Git:
    deletes = True

    def __init__(self, request):
        self.path = request.getfixturevalue("remote")

    def link(self, person):
        person.link(self.path)

    def holds(self, text):
        return text in reachable(self.path)

    @contextmanager
    def down(self):
        self.path.rename(away := self.path.with_suffix(".away"))
        yield
        away.rename(self.path)


class Mubit:
    deletes, scope = False, "project"

    def __init__(self, request):
        self.server = request.getfixturevalue("mubit")
        self.holds = self.server.holds

    def link(self, person):
        self.server.link(person, "--mubit-run-scope", self.scope)

    @contextmanager
    def down(self):
        self.server.is_down = True
        yield
        self.server.is_down = False


class MubitBySession(Mubit):
    scope = "session"


class Hub:
    deletes, scope = True, "project"

    def __init__(self, request):
        self.hub = request.getfixturevalue("hub")
        self.holds = self.hub.holds

    def link(self, person):
        token = self.hub.token(person.name, "acme/shop")
        flags = "--mubit-endpoint", self.hub.url, "--mubit-run-scope", self.scope
        person.run("init", "--yes", "--no-auto-sync", "--mubit-api-key", token, *flags)

    @contextmanager
    def down(self):
        self.hub.kill()
        yield
        self.hub.start()


class HubBySession(Hub):
    scope = "session"


class GitAndHub:
    deletes = True

    def __init__(self, request):
        self.both = Git(request), Hub(request)

    def link(self, person):
        for each in self.both:
            each.link(person)

    def holds(self, text):
        return any(each.holds(text) for each in self.both)

    @contextmanager
    def down(self):
        with self.both[0].down(), self.both[1].down():
            yield


@pytest.fixture(params=[Git, Mubit, MubitBySession, Hub, HubBySession, GitAndHub], autouse=True)
def place(request, alice, bob):
    """Both are linked, and both hold Alice's session `s1`."""
    place = request.param(request)
    alice.first = alice.chat("s1").prompt("alpha plan").answer("alpha done")
    place.link(alice)
    alice.push()
    place.link(bob)
    return place


def test_sessions_and_knowledge_arrive_whole_and_once(alice, bob):
    long = " ".join(f"word{n} café" for n in range(900))
    bob.chat("b1").prompt(long).edit("a.py", "old", long.replace(" ", "\n")).answer("done")
    first, second = bob.note("Refunds need a key"), alice.note("Backoff is seven seconds")
    assert bob.ask("sync")["status"]["waiting"]["sessions"][0]["id"] == "b1"
    bob.push()
    alice.run("pull")
    alice.first.prompt("alpha again")
    alice.run("kb", "link", first, second, "--type", "leads to")
    alice.run("kb", "pin", first)
    alice.push()
    assert bob.ask("pull")["sessions"] == 1
    for session in ("s1", "b1"):
        assert alice.events(session) == bob.events(session)
    assert (alice.sessions(), alice.graph()) == (bob.sessions(), bob.graph())
    assert {e["id"]: e["actor"] for e in bob.ask("kb", "list")["entities"]}[first] == "bob"
    assert alice.ask("usage")["total"] == bob.ask("usage")["total"]
    bob.run("kb", "delete", second)
    bob.push()
    alice.run("pull", "--refresh")
    assert alice.notes() == ["Refunds need a key"]
    assert "Nothing to push" in alice.run("push").stdout
    assert "nothing to push" in bob.run("status", "--line").stdout
    assert bob.ask("status")["problems"] == 0


def test_new_work_is_sent_after_old_local_commits_are_pruned(alice, bob):
    alice.push()
    alice.chat("s2").prompt("later work")
    alice.run("import")
    alice.git("prune", "--expire=now", cwd=alice.store)
    alice.push()
    bob.run("pull")
    assert "s2" in bob.sessions()


def test_a_split_graph_arrives_and_changes(alice, bob):
    alice.enlarge_graph()
    first, _ = alice.note("first"), alice.note("second")
    alice.push()
    bob.run("pull")
    bob.run("kb", "delete", first)
    bob.push()
    alice.run("pull")
    assert ("first" in alice.notes(), "second" in bob.notes()) == (False, True)
    assert alice.graph() == bob.graph()
    assert "Nothing to push" in alice.run("push").stdout


def test_only_what_was_approved_leaves(alice, bob, place):
    chat = alice.chat("s2").prompt("approved turn")
    alice.note("approved note")
    assert "approved turn" in alice.run("push", code=2).stdout
    assert not place.holds("approved")
    project = project_at(alice.repo)
    plans = sharing.plan(project)
    chat.prompt("later turn").edit("later.py", "a", "b")
    alice.note("later note")
    alice.run("import")
    sharing.push(project, plans)
    assert (place.holds("approved turn"), place.holds("later")) == (True, False)
    plans = sharing.plan(project)
    assert alice.ask("private", "s2")["already_pushed"]
    with pytest.raises(BackstoryError, match="changed after the preview"):
        sharing.push(project, plans)
    assert not place.holds("later")


def test_what_is_private_stays_but_its_tokens_count(alice, bob, place):
    alice.chat("p1").prompt("salary talk").answer("salary answer")
    alice.run("import")
    alice.note("salary lesson", "--session", "p1")
    assert not alice.ask("private", "p1")["already_pushed"]
    alice.push()
    bob.chat("b1").prompt("bonus plan")
    bob.run("init", "--share", "knowledge", "--no-auto-sync")
    bob.note("a lesson", "--session", "b1")
    bob.push()
    assert not any(map(place.holds, ("salary", "bonus")))
    assert bob.ask("usage")["total"] == alice.ask("usage")["total"]
    alice.run("private", "p1", "--undo")
    alice.push()
    bob.run("pull")
    assert bob.events("p1") == alice.events("p1")
    assert alice.notes() == bob.notes() == ["a lesson", "salary lesson"]
    assert bob.ask("usage")["total"] == alice.ask("usage")["total"]


def test_work_and_forgetting_done_offline_are_sent_later(alice, bob, place):
    alice.chat("s2").prompt("offline turn")
    with place.down():
        alice.push(code=1)
        status = alice.ask("sync", "status")["checkouts"][0]
        assert (status["waiting"]["sessions"][0]["id"], bool(status["last_error"])) == ("s2", True)
        assert alice.ask("forget", "s1", "--yes", code=1)["remote_state"] == "waiting"
    alice.push()
    bob.run("pull")
    assert list(bob.sessions()) == ["s2"]
    assert alice.ask("status")["sync"]["last_error"] is None


def test_forgetting_reaches_everyone_and_sends_nothing_else(alice, bob, place, tmp_path):
    alice.first.prompt("alpha edit").edit("alpha.py", "a", "alpha")
    alice.note("alpha lesson", "--session", "s1")
    alice.push()
    bob.note("from bob")
    bob.push()
    alice.chat("s2").prompt("unapproved")
    assert alice.ask("forget", "s1", "--yes")["not_yet_purged"] == ["bob"]
    bob.push()
    late = Person(tmp_path.resolve() / "late", "late")
    place.link(late)
    alice.run("pull", "--refresh")
    assert alice.holds("alpha") == bob.holds("alpha") == late.holds("alpha") == []
    assert alice.ask("status")["sync"]["not_yet_purged"] == []
    assert not place.holds("unapproved")
    assert not (place.deletes and place.holds("alpha"))


def test_scrubbing_leaves_the_rest_in_order(alice, bob, place):
    alice.first.prompt(f"use {SECRET} here").edit("a.py", "a", SECRET).answer("last word")
    notes = {alice.note(f"The phrase is {SECRET}"), bob.note(f"It was {SECRET}")}
    bob.push()
    alice.push()
    bob.run("pull")
    alice.note("unapproved")
    alice.run("scrub", "--yes", stdin=SECRET)
    bob.run("pull")
    assert alice.holds(SECRET) == bob.holds(SECRET) == []
    assert bob.events("s1") == alice.events("s1")
    assert {e["id"] for e in bob.ask("kb", "list")["entities"]} == notes
    assert not place.holds("unapproved")
    assert not (place.deletes and place.holds(SECRET))


def test_scrubbing_reaches_a_version_that_was_edited_away(alice, place):
    note = alice.note(f"It was {SECRET}")
    alice.push()
    alice.run("kb", "edit", note, "It is gone")
    alice.push()
    assert alice.ask("scrub", "--yes", stdin=SECRET)["knowledge"] == 1
    assert (place.holds(SECRET), alice.notes()) == (False, ["It is gone"])


def test_scrubbing_reaches_relations_and_spares_their_siblings(alice, bob, place):
    alice.first.prompt("Add a lock.").edit("shop/zebraquartz.py", "a", "with redis.lock()")
    alice.first.prompt(LESSON).edit("shop/zebraquartz.py", "with redis.lock()", "b").answer("Done.")
    first, second = alice.note("one"), alice.note("two")
    alice.run("kb", "link", first, second, "--type", "zebraquartz")
    alice.push()
    bob.run("pull")
    before = len(json.loads(bob.graph())["edges"])
    assert b"file:shop/zebraquartz.py" in bob.graph()
    alice.run("scrub", "--yes", stdin="zebraquartz")
    bob.run("pull")
    assert alice.holds("zebraquartz") == bob.holds("zebraquartz") == []
    assert not (place.deletes and place.holds("zebraquartz"))
    bob.push()
    alice.push()
    bob.run("pull")
    assert (len(json.loads(bob.graph())["edges"]), bob.graph()) == (before, alice.graph())


def test_scrubbing_loses_no_note_whose_shared_version_is_not_the_one_here(alice, bob, place):
    pinned = bob.note(f"Pinned {SECRET}")
    edited = alice.note(f"Edited {SECRET}")
    bob.push()
    alice.push()
    bob.note(f"Unseen {SECRET}")
    bob.push()
    alice.run("kb", "pin", pinned)
    alice.run("kb", "edit", edited, "unapproved")
    alice.run("scrub", "--yes", stdin=SECRET)
    bob.run("pull")
    scrubbed = [f"{word} [REDACTED:custom]" for word in ("Edited", "Pinned", "Unseen")]
    assert bob.notes() == scrubbed
    assert not place.holds("unapproved")
    alice.push()
    bob.run("pull")
    assert alice.notes() == bob.notes() == [*scrubbed[1:], "unapproved"]
    assert {e["id"]: e["actor"] for e in bob.ask("kb", "list")["entities"]}[pinned] == "bob"


def test_a_teammate_cannot_destroy_the_only_copy(alice, bob, place):
    bob.run("forget", "s1", "--yes")
    alice.first.prompt("alpha later")
    alice.run("import")
    assert [item["by"] for item in alice.push()["pulled"]["set_aside"]] == ["bob"]
    assert alice.sessions() == {}
    assert any("set-aside" in str(path) for path in alice.holds("alpha later"))
    assert not place.holds("alpha later")


def test_a_lost_store_or_lost_state_comes_back_with_nothing_doubled(alice, bob):
    expected = alice.events("s1")
    shutil.rmtree(bob.store)
    for path in alice.state.glob("mubit-*.db"):
        path.write_bytes(b"damaged" * 1000)
    assert alice.push()["pushed"]["sessions"] == []
    bob.run("pull")
    assert bob.events("s1") == expected


def test_hooks_push_only_once_told_to(alice, bob, place):
    alice.run("sync", "setup")
    alice.first.prompt("automatic turn")
    alice.run("sync", "--trigger", "post-commit")
    assert not place.holds("automatic")
    alice.run("sync", "setup", "--auto-push", code=2)
    alice.run("sync", "setup", "--auto-push", "--yes")
    assert alice.ask("sync", "--trigger", "post-commit")["pushed"]
    bob.run("sync", "setup", "--cooldown", "0")
    bob.run("sync", "--trigger", "session-start")
    assert "automatic turn" in json.dumps(bob.events("s1"))
