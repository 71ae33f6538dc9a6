"""What the index adds up as it is written must equal a count of the sessions."""

import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta

import msgspec
import pytest

from backstory.index import listing, prompts
from backstory.index.catalogue import Filters
from backstory.index.index import Index
from backstory.index.indexer import Indexer
from backstory.model import history, layout
from backstory.model.events import Event, Header, id_from
from backstory.model.paths import path_matcher
from backstory.services.browsing import sessions

START = datetime(2026, 3, 2, 12, tzinfo=UTC)
PATHS = ("a.py", "src/a.py", "app/[id].tsx", "app/i.tsx", "docs/A.md")


@pytest.fixture
def index(tmp_path):
    return Index(tmp_path / "index", create=True)


def written(index, session, events, part=1, parent=None, agent="claude", hours=0):
    """Each event is an actor, a kind, and its text or path."""
    writer, at = "a" * 32, START + timedelta(hours=hours, minutes=part)
    path = layout.history_path(session, writer, part, START)
    header = Header(1, "p", session, agent, writer, parent, parent and "subagent")
    made = [
        Event(id_from(session, part, n), kind, at + timedelta(seconds=n), who, path=what, text=what)
        for n, (who, kind, what) in enumerate(events)
    ]
    (file := index.folder.parent / path).parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(history.header_line(header) + msgspec.json.Encoder().encode_lines(made))
    return path


def take_in(index, paths):
    indexer = Indexer(index, index.folder.parent, "p")
    indexer.catch_up(paths)
    indexer.commit()


def test_totals_follow_sessions_that_come_change_and_go(index, seed):
    rng, catalogue, present = random.Random(seed), index.catalogue, set()
    for _ in range(12):
        changed = rng.sample(sorted(present), min(len(present), rng.randrange(3)))
        for path in changed:
            (index.folder.parent / path).unlink()
            present.remove(path)
        for number in rng.sample(range(8), 3):
            actors = rng.choices(["alice", "bob", "Bob"], k=3)
            events = zip(actors, ("prompt", "reasoning", "edit"), rng.sample(PATHS, 3), strict=True)
            parent, agent = f"s{number // 3}" if number > 1 else None, f"agent{number % 3}"
            changed.append(written(index, f"s{number}", events, rng.choice([1, 2]), parent, agent))
            present.add(changed[-1])
        take_in(index, changed)

        every, listed = (catalogue.sessions(Filters(), each, 0) for each in (True, False))
        assert +Counter(catalogue.sessions_by_agent()) == Counter(s.agent for s in listed)
        assert catalogue.last_activity() == max(s.ended for s in every)
        for actor in (None, "ALICE", "bob", "nobody"):
            assert listing.count(catalogue, actor, listing.OLDEST) == len(
                catalogue.sessions(Filters(actor), False, 0)
            )
        parts = sessions._contributors_to(every)
        assert catalogue.actors() == sorted({part.actor for part in parts})
        for person in catalogue.contributors():
            own = [part for part in parts if part.actor == person.actor]
            assert person.last_active == max(part.last_active for part in own)
            for name in ("sessions", "prompts", "thoughts", "files"):
                assert getattr(person, name) == sum(getattr(part, name) for part in own)
        for pattern in (*PATHS, ".", "./src/", "*.py", "?.md", "[a]pp", "a.md", ".py", "a\udcff"):
            editors = {s.id for s in every if any(map(path_matcher(pattern), s.files))}
            assert set(catalogue.sessions_that_edited(pattern)) == editors

    for path in present:
        (index.folder.parent / path).unlink()
    take_in(index, present)
    assert not any(catalogue.one(f"SELECT 1 FROM {name}") for name in ("agents", "people", "paths"))


def test_counting_takes_no_more_steps_as_history_grows(index):
    def steps(numbers):
        events = [("alice", "prompt", "Tidy it"), ("alice", "edit", "a.py")]
        take_in(index, [written(index, f"s{number}", events) for number in numbers])
        catalogue, taken = index.catalogue, []
        catalogue.db.set_progress_handler(lambda: taken.append(1), 1)
        assert catalogue.contributors()[0].sessions == numbers.stop
        assert listing.count(catalogue, "alice", listing.OLDEST) == numbers.stop
        assert listing.count(catalogue, None, listing.OLDEST) == numbers.stop
        assert catalogue.last_activity()
        assert not catalogue.problems()
        catalogue.db.set_progress_handler(None, 1)
        return len(taken)

    assert steps(range(3)) >= steps(range(3, 60))


def test_a_phrase_finds_its_turn_in_whichever_file_the_answer_is(index):
    first = [("a", "prompt", "one"), ("a", "answer", "red"), ("a", "prompt", "two red")]
    second = [("a", "answer", "red blue"), ("a", "prompt", ""), ("a", "answer", "green")]
    take_in(index, [written(index, "s", first), written(index, "s", second, 2)])
    take_in(index, [written(index, "s", [*second, ("a", "answer", "pink")], 2)])
    take_in(index, [written(index, "later", [("a", "prompt", "red")], hours=48)])
    every, total = prompts.listed(index, Filters(), "", None, -1)
    assert total == 4

    def found(phrase, limit=-1):
        rows, total = prompts.listed(index, Filters(), phrase, None, limit)
        return [every.index(row) for row in rows], total

    assert found("red") == ([0, 2, 3], 3)
    assert found("red", 1) == ([0], 3)
    assert found("blue") == ([2], 1)
    assert found("green") == found("pink") == ([1], 1)
    assert prompts.days(index, Filters(), "red") == {date.fromtimestamp(p.time) for p in every}
