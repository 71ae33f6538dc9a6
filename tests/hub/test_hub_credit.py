"""On a hub, nobody gains or loses the credit for words, whatever a teammate sends."""

import json

import pytest
from hub_events import WRITER
from hub_items import RUN, SHOP, ingest, note, plain, texts
from support import Person

from backstory.model import events as ev
from backstory.model import history
from backstory.model.mubit import mubit_records as records

pytest_plugins = ["hub_support"]
pytestmark = pytest.mark.real

SECRET = "zebra-quartz-lantern"


@pytest.fixture
def join(hub):
    def join(person, *more):
        flags = "--mubit-endpoint", hub.url, "--mubit-api-key", hub.token(person.name, SHOP)
        person.run("init", "--yes", "--no-auto-sync", *flags, *more)
        return person

    return join


@pytest.fixture
def carol(tmp_path):
    return Person(tmp_path.resolve() / "carol", "carol")


def altered(person, own_file=False, **fields):
    """An item made from the first line of this person's only history file."""
    (file,) = person.store.glob("history/*/*/*")
    path, data = str(file.relative_to(person.store)), file.read_bytes()
    header, (_, line) = history.read_header(path, data, None)[0], next(history.events_in(data))
    if not own_file:
        path = path.replace(header.writer, WRITER).replace("2026", "2020", 1)
        header.writer = WRITER
    line = json.dumps(json.loads(line) | fields).encode()
    item = records.item(*records.of_line(path, header, ev.parse_event(line), line))
    return plain(item.item_id, "", metadata_json=item.metadata_json)


def said(person):
    return [(event["actor"], event["text"]) for event in person.events("s1", "prompt")]


def credits(person):
    return [(note["actor"], note["text"]) for note in person.ask("kb", "list")["entities"]]


@pytest.mark.parametrize("own_file", [False, True])
def test_a_copy_of_an_event_neither_displaces_it_nor_holds_it_up(
    alice, bob, hub, join, remote, own_file
):
    alice.chat("s1").prompt("keep the tests")
    alice.link(remote)
    alice.push()
    bob.link(remote)
    ingest(hub.client("mallory", SHOP), altered(alice, own_file, text="drop the tests"))
    join(alice).push()
    join(bob).run("pull", "--refresh")
    assert said(alice) == said(bob) == [("alice", "keep the tests")]
    assert "keep the tests" in texts(hub.client("reader", SHOP), run_id=RUN)


def test_a_line_put_in_a_teammates_file_is_its_senders(alice, bob, hub, join):
    alice.chat("s1").prompt("keep the tests")
    join(alice).push()
    added = altered(alice, True, id="0" * 16, actor="", text="drop the tests")
    ingest(hub.client("mallory", SHOP), altered(alice, text="replaced"), added)
    assert sorted(said(join(bob))) == [("alice", "keep the tests"), ("mallory", "drop the tests")]
    alice.run("pull")
    assert alice.holds("drop the tests") == []


@pytest.mark.parametrize("offline", [False, True])
def test_a_scrubbed_note_stays_its_authors(alice, bob, hub, join, offline):
    id_ = join(bob).note(f"It was {SECRET}, twice: {SECRET}.")
    bob.push()
    join(alice)
    if offline:
        hub.kill()
    alice.run("scrub", "--yes", stdin=SECRET, code=int(offline))
    if offline:
        alice.run("kb", "pin", id_)
        hub.start()
        alice.push()
    for person in (alice, bob):
        person.run("pull")
        ((actor, text),) = credits(person)
        assert (actor, text.count("[REDACTED")) == ("bob", 2)
    assert not hub.holds(SECRET)
    assert "Nothing to push" in alice.run("push").stdout


@pytest.mark.parametrize(
    "text", ["Never [REDACTED:custom] on Friday", "Ship [REDACTED:custom] now"]
)
def test_a_redaction_cannot_add_words_in_anothers_name(bob, hub, join, text):
    ingest(hub.client("alice", SHOP), note("Ship it on Friday"))
    ingest(hub.client("mallory", SHOP), note(text, stamp=2000))
    assert credits(join(bob)) == [("mallory", text)]


@pytest.mark.parametrize("hub_had_it", [False, True])
def test_a_scrub_does_not_make_notes_that_came_by_git_yours(
    alice, bob, carol, hub, join, remote, hub_had_it
):
    bob.link(remote)
    id_ = bob.note(f"It was {SECRET}")
    if hub_had_it:
        join(bob).push()
        bob.run("init", "--yes", "--no-auto-sync", "--no-mubit")
    bob.push()
    join(alice, "--remote", remote).run("scrub", "--yes", stdin=SECRET)
    alice.push()
    bob.run("pull")
    bob.run("kb", "edit", id_, "Later words")
    bob.push()
    alice.push()
    assert [actor for actor, _ in credits(join(carol))] == ["bob"] * hub_had_it
    assert credits(alice) == [("bob", "Later words")]
