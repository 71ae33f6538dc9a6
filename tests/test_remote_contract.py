"""What every kind of remote promises."""

import json
import os
import shutil
from contextlib import contextmanager
from unittest import mock

import pytest
from mubit_server import KEY
from remote_support import QuickPerson
from support import reachable

from backstory.model.errors import BackstoryError
from backstory.services import sharing
from backstory.services.progress import SILENT
from backstory.services.project import project_at

pytest_plugins = ["remote_support", "hub_support"]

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
        person.join(self.server.url, KEY, "--mubit-run-scope", self.scope)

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
        person.join(self.hub.url, token, "--mubit-run-scope", self.scope)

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


REAL = [pytest.param(kind, marks=pytest.mark.real) for kind in (Hub, HubBySession, GitAndHub)]


@pytest.fixture(params=[Git, Mubit, MubitBySession, *REAL], autouse=True)
def place(request, ann, ben):
    """Both are linked, and both hold Ann's session `s1`."""
    place = request.param(request)
    ann.first = ann.chat("s1").prompt("alpha plan").answer("alpha done")
    place.link(ann)
    ann.push()
    place.link(ben)
    return place


def test_sessions_and_knowledge_arrive_whole_and_once(ann, ben):
    long = " ".join(f"word{n} café" for n in range(900))
    ben.chat("b1").prompt(long).edit("a.py", "old", long.replace(" ", "\n")).answer("done")
    first, second = ben.note("Refunds need a key"), ann.note("Backoff is seven seconds")
    assert ben.ask("sync")["status"]["waiting"]["sessions"][0]["id"] == "b1"
    ben.push()
    ann.run("pull")
    ann.first.prompt("alpha again")
    ann.run("kb", "link", first, second, "--type", "leads to")
    ann.run("kb", "pin", first)
    ann.push()
    assert ben.ask("pull")["sessions"] == 1
    for session in ("s1", "b1"):
        assert ann.events(session) == ben.events(session)
    assert (ann.sessions(), ann.graph()) == (ben.sessions(), ben.graph())
    assert {e["id"]: e["actor"] for e in ben.ask("kb", "list")["entities"]}[first] == "ben"
    assert ann.ask("usage")["total"] == ben.ask("usage")["total"]
    ben.run("kb", "delete", second)
    ben.push()
    ann.run("pull", "--refresh")
    assert ann.notes() == ["Refunds need a key"]
    assert "Nothing to push" in ann.run("push").stdout
    assert "nothing to push" in ben.run("status", "--line").stdout
    assert ben.ask("status")["problems"] == 0


def test_only_what_was_approved_leaves(ann, ben, place):
    chat = ann.chat("s2").prompt("approved turn")
    ann.note("approved note")
    assert "approved turn" in ann.run("push", code=2).stdout
    assert not place.holds("approved")
    with mock.patch.dict(os.environ, ann.env):
        project = project_at(ann.repo)
        plans = sharing.plan(project)
        chat.prompt("later turn").edit("later.py", "a", "b")
        ann.note("later note")
        ann.run("import")
        sharing.push(project, plans, SILENT)
        assert (place.holds("approved turn"), place.holds("later")) == (True, False)
        plans = sharing.plan(project)
        assert ann.ask("private", "s2")["already_pushed"]
        with pytest.raises(BackstoryError, match="changed after the preview"):
            sharing.push(project, plans, SILENT)
    assert not place.holds("later")


def test_what_is_private_stays_but_its_tokens_count(ann, ben, place):
    ann.chat("p1").prompt("salary talk").answer("salary answer")
    ann.run("import")
    ann.note("salary lesson", "--session", "p1")
    assert not ann.ask("private", "p1")["already_pushed"]
    ann.push()
    ben.chat("b1").prompt("bonus plan")
    ben.run("init", "--share", "knowledge", "--no-auto-sync")
    ben.note("a lesson", "--session", "b1")
    ben.push()
    assert not any(map(place.holds, ("salary", "bonus")))
    assert ben.ask("usage")["total"] == ann.ask("usage")["total"]
    ann.run("private", "p1", "--undo")
    ann.push()
    ben.run("pull")
    assert ben.events("p1") == ann.events("p1")
    assert ann.notes() == ben.notes() == ["a lesson", "salary lesson"]
    assert ben.ask("usage")["total"] == ann.ask("usage")["total"]


def test_work_and_forgetting_done_offline_are_sent_later(ann, ben, place):
    ann.chat("s2").prompt("offline turn")
    with place.down():
        ann.push(code=1)
        status = ann.ask("sync", "status")["checkouts"][0]
        assert (status["waiting"]["sessions"][0]["id"], bool(status["last_error"])) == ("s2", True)
        assert ann.ask("forget", "s1", "--yes", code=1)["remote_state"] == "waiting"
    ann.push()
    ben.run("pull")
    assert list(ben.sessions()) == ["s2"]
    assert ann.ask("status")["sync"]["last_error"] is None


def test_forgetting_reaches_everyone_and_sends_nothing_else(ann, ben, place, tmp_path):
    ann.first.prompt("alpha edit").edit("alpha.py", "a", "alpha")
    ann.note("alpha lesson", "--session", "s1")
    ann.push()
    ben.note("from ben")
    ben.push()
    ann.chat("s2").prompt("unapproved")
    assert ann.ask("forget", "s1", "--yes")["not_yet_purged"] == ["ben"]
    ben.push()
    late = QuickPerson(tmp_path.resolve() / "late", "late")
    place.link(late)
    ann.run("pull", "--refresh")
    assert ann.holds("alpha") == ben.holds("alpha") == late.holds("alpha") == []
    assert ann.ask("status")["sync"]["not_yet_purged"] == []
    assert not place.holds("unapproved")
    assert not (place.deletes and place.holds("alpha"))


def test_scrubbing_leaves_the_rest_in_order(ann, ben, place):
    ann.first.prompt(f"use {SECRET} here").edit("a.py", "a", SECRET).answer("last word")
    kept, edited = ann.note(f"The phrase is {SECRET}"), ben.note(f"It was {SECRET}")
    ben.push()
    ann.push()
    ann.run("kb", "edit", edited, "It is gone")
    ann.push()
    ben.run("pull")
    ann.note("unapproved")
    ann.run("scrub", "--yes", stdin=SECRET)
    ben.run("pull")
    assert ann.holds(SECRET) == ben.holds(SECRET) == []
    assert ben.events("s1") == ann.events("s1")
    assert {e["id"] for e in ben.ask("kb", "list")["entities"]} == {kept, edited}
    assert not place.holds("unapproved")
    assert not (place.deletes and place.holds(SECRET))


def test_a_teammate_cannot_destroy_the_only_copy(ann, ben, place):
    ben.run("forget", "s1", "--yes")
    ann.first.prompt("alpha later")
    ann.run("import")
    assert [item["by"] for item in ann.push()["pulled"]["set_aside"]] == ["ben"]
    assert ann.sessions() == {}
    assert any("set-aside" in str(path) for path in ann.holds("alpha later"))
    assert not place.holds("alpha later")


def test_a_lost_store_or_lost_state_comes_back_with_nothing_doubled(ann, ben):
    expected = ann.events("s1")
    shutil.rmtree(ben.store)
    for path in ann.state.glob("mubit-*.db"):
        path.write_bytes(b"damaged" * 1000)
    assert ann.push()["pushed"]["sessions"] == []
    ben.run("pull")
    assert ben.events("s1") == expected


def test_hooks_push_only_once_told_to(ann, ben, place):
    ann.run("sync", "setup")
    ann.first.prompt("automatic turn")
    ann.run("sync", "--trigger", "post-commit")
    assert not place.holds("automatic")
    ann.run("sync", "setup", "--auto-push", code=2)
    ann.run("sync", "setup", "--auto-push", "--yes")
    assert ann.ask("sync", "--trigger", "post-commit")["pushed"]
    ben.run("sync", "setup", "--cooldown", "0")
    ben.run("sync", "--trigger", "session-start")
    assert "automatic turn" in json.dumps(ben.events("s1"))
