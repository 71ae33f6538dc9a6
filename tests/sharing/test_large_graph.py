"""A graph of over 1 MiB is split into parts, and behaves as one file does."""

import json

import pytest
from support import reachable

from backstory.model.knowledge import graph_parts

pytestmark = pytest.mark.real

FOLDER = "kb/knowledge-graph"


@pytest.fixture
def large(alice, bob, team):
    alice.enlarge_graph()
    alice.push()
    bob.run("pull")


def keys(person, block="nodes"):
    files = (person.store / FOLDER).iterdir()
    return {record["key"] for file in files for record in json.loads(file.read_bytes())[block]}


def remote_graph(person, remote):
    return person.git("rev-parse", f"main:{FOLDER}", cwd=remote)


def test_a_note_travels_in_one_part(alice, bob, remote, large):
    assert len(list((bob.store / FOLDER).iterdir())) == 129
    id_ = bob.note("one more")
    waiting = bob.ask("sync", "status")["checkouts"][0]["waiting"]
    assert [entity["id"] for entity in waiting["knowledge"]] == [id_]
    bob.push()
    changed = alice.git("diff", "--name-only", "main~", "main", "--", FOLDER, cwd=remote)
    assert changed.split() == [graph_parts.path_of("acme/shop", id_)]
    assert alice.ask("pull")["knowledge"] == 1
    assert alice.graph() == bob.graph()


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_teammate_who_wrote_to_the_one_file_loses_nothing(alice, bob, remote, team, by_hand):
    ids = {alice.note("before")}
    alice.push()
    bob.run("pull")
    ids |= {bob.note("meanwhile"), *alice.enlarge_graph()}
    alice.push()
    if by_hand:
        bob.git("pull", "--no-edit", cwd=bob.store)
        bob.git("push", cwd=bob.store)
    for person in (bob, alice):
        person.push()
    assert keys(alice) == ids
    assert alice.graph() == bob.graph()
    assert alice.push()["commit"] is bob.push()["commit"] is None


def test_a_relation_in_another_part_follows_its_end(alice, bob, remote, large):
    alice.chat("s2").prompt("beta plan")
    alice.run("import")
    end = alice.note("zqhiddenqz", "--session", "s2")
    starts = [alice.note(f"note {n}", "--session", "s1") for n in range(3)]
    for start in starts:
        alice.run("kb", "link", start, end)
    alice.run("private", "s2")
    alice.push()
    assert end not in reachable(remote)
    alice.run("private", "s2", "--undo")
    alice.push()
    bob.run("pull")
    assert len(keys(bob, "edges")) == 3
    alice.run("forget", "s2", "--yes")
    bob.run("pull")
    assert end not in reachable(remote)
    assert alice.holds(end) == bob.holds(end) == bob.holds("zqhiddenqz") == []
    assert keys(bob) >= {*starts}
    assert alice.graph() == bob.graph()


def test_a_scrub_reaches_every_part(alice, bob, remote, large):
    for n in range(3):
        alice.note(f"try hush-4f9a2c7e {n}")
    alice.push()
    bob.run("pull")
    alice.run("scrub", "--yes", stdin="hush-4f9a2c7e")
    bob.run("pull")
    assert "hush-4f9a2c7e" not in reachable(remote)
    assert alice.holds("hush-4f9a2c7e") == bob.holds("hush-4f9a2c7e") == []
    assert sum(note.startswith("try ") for note in bob.notes()) == 3
    assert alice.graph() == bob.graph()


def test_a_part_that_is_edited_or_lost_is_taken_in_or_restored(alice, bob, remote, large):
    id_ = alice.note("as typed")
    alice.push()
    part = alice.store / graph_parts.path_of("acme/shop", id_)
    part.write_bytes(part.read_bytes().replace(b"as typed", b"by a hand"))
    assert "by a hand" in alice.notes()
    alice.push()
    whole, tree = alice.graph(), remote_graph(alice, remote)
    bob.git("pull", cwd=bob.store)
    bob.git("rm", "-rq", FOLDER, cwd=bob.store)
    bob.git("commit", "-qm", "Tidy", cwd=bob.store)
    bob.git("push", cwd=bob.store)
    part.unlink()
    alice.push()
    assert alice.graph() == whole
    assert remote_graph(alice, remote) == tree
