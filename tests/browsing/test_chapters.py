"""A long session reads the same a chapter at a time, and only that chapter is read."""

import pytest

from backstory.mcp import answers
from backstory.model import layout
from backstory.services.browsing import chapters, listing, sessions
from backstory.services.project import project_at
from backstory.store.store import Store


@pytest.fixture
def scope(alice, long_session):
    return [project_at(alice.repo)]


def test_chapters_add_up_to_the_session(scope):
    def look(whole):
        numbers = range(len(whole))
        assert len(whole) > 5
        for number in numbers:
            assert {whole.holding(event.id) for event in whole.events_in(number)} == {number}
        assert whole.holding("no id") == whole.holding("ab" * 20) == 0
        events = [event for number in numbers for event in whole.events_in(number)]
        return events, [change for number in numbers for change in whole.changes_in(number)]

    events, changes = chapters.read(scope, "long", look)
    assert events == list(sessions.transcript(scope, "long").events())
    assert changes == sessions.changes(scope, "long")
    assert [c.prompt for c in changes if c.session != "long"] == ["ask 10", "ask 25"]


def test_an_agent_is_told_the_same(scope, monkeypatch):
    def told():
        pages = [answers.changes(scope, "long", file, 1) for file in (None, "helped.py")]
        return [*pages, answers.transcript(scope, "long", 2, None, False)]

    in_chapters = told()
    assert "5 edits to 2 files" in in_chapters[0]
    monkeypatch.setattr(chapters, "LEAST_BYTES", 2**30)
    assert told() == in_chapters


def test_only_a_chapters_files_are_read_and_those_are_mended(alice, scope, monkeypatch):
    files = sorted(alice.store.glob("history/*/*/*long*"))
    read, seen = Store.read, set()
    monkeypatch.setattr(Store, "read", lambda store, path: seen.add(path) or read(store, path))
    first = [turn.prompt for turn in listing.first_turns(scope, "long")]
    assert 0 < len(seen) <= 2 < len(files)

    path = alice.store / min(filter(layout.history_name, seen))
    path.write_bytes(path.read_bytes().replace(b'"ask 0"', b"garbled"))
    assert [turn.prompt for turn in listing.first_turns(scope, "long")] == first
