"""`blame`, `why` and `handoff` read little of a long history, and answer as if they read it all."""

import pytest
from authorship import Simulation
from test_blame import REFUND, commit, write

from backstory.index import mentions
from backstory.services.browsing import chapters
from backstory.services.origins import blaming, explaining, handing_off, sifting
from backstory.services.project import Project, project_at


@pytest.fixture
def reads(monkeypatch):
    """The keys of the events that are read one by one."""
    keys, event_at = [], Project.event_at
    monkeypatch.setattr(Project, "event_at", lambda p, k, at: keys.append(k) or event_at(p, k, at))
    return keys


def why(person, target):
    return explaining.why(project_at(person.repo), explaining.target_of(target, person.repo))


def test_sketches_hold_back_no_write_that_matters(alice, monkeypatch):
    simulation = Simulation(alice.home, alice.repo, alice.env, seed=2)
    simulation.run(branches=2)
    alice.init()
    project = project_at(alice.repo)
    path = max(simulation.files, key=lambda path: len(simulation.files[path]))
    lines = [f"{path}:{number}" for number in range(1, len(simulation.files[path]), 40)]

    def answers():
        blamed = [blaming.blame(project, each) for each in simulation.files]
        return blamed, [why(alice, target) for target in (path, "HEAD", *lines)]

    monkeypatch.setattr(sifting, "BUSY", 10**6)
    unsifted = answers()
    monkeypatch.setattr(sifting, "BUSY", 1)
    assert answers() == unsifted
    assert answers() == unsifted, "from the stored sketches"


def test_a_busy_files_writes_are_read_once_and_go_with_their_session(alice, reads):
    numbers = [f"    {number}000_000," for number in range(1, 400)]
    table = "TABLE = [" + " ".join(map(str.strip, numbers)) + "]\n"
    write(alice.chat("s1").prompt("Add refunds"), "a.py", REFUND + table)
    busy = alice.chat("busy", start="2026-03-02T11:00:00").prompt("Experiment")
    for number in range(100):
        busy.edit("a.py", f"experiment_{number} = try_it()", f"experiment_{number + 1} = try_it()")
    (alice.repo / "a.py").write_text(REFUND + "\n".join(["TABLE = [", *numbers, "]\n"]))
    commit(alice, "2026-03-03T10:00:00")
    alice.init()
    project = project_at(alice.repo)
    sifting.prepare(project)
    assert len(reads) == 101
    for target in ("a.py", "a.py:2", "a.py:400"):
        reads.clear()
        assert why(alice, target).stories[0].session == "s1"
        assert len(reads) < 5
    project.close_index()
    alice.run("forget", "busy", "--yes")
    assert project.index.catalogue.one("SELECT count(*) FROM writes") == 1


def test_only_knowledge_that_names_the_file_is_read(alice):
    (alice.repo / "Makefile").touch()
    alice.init()
    texts = "See (src/a.test.py).", "Ask about data.py", "The Makefile is slow", "src/a.test.py too"
    ids = [alice.note(text) for text in texts]

    def naming(path):
        catalogue = project_at(alice.repo).index.catalogue
        return [catalogue.entities([key])[key].id for key in mentions.latest_first(catalogue, path)]

    assert naming("src/a.test.py") == [ids[3], ids[0]]
    assert (naming("a.py"), naming("Makefile")) == ([], [ids[2]])
    alice.run("kb", "delete", ids[3])
    assert naming("src/a.test.py") == [ids[0]]


def test_a_story_crosses_the_chapters_of_a_long_session(alice, monkeypatch):
    chat = alice.chat("s1").prompt("Hello there, list the files").answer("None.")
    chat.prompt("Plan idempotent refunds").answer("Use a key.").prompt("Implement it")
    chat.answer("The refund will take the provider. Shall I?").prompt("Yes")
    write(chat, "a.py", REFUND).answer("Written.").prompt("Now something else").answer("No.")
    alice.init()
    whole = why(alice, "a.py")
    [story] = whole.stories
    assert (story.context, story.answer) == ("Plan idempotent refunds", "Written.")
    assert "take the provider" in story.reasoning
    monkeypatch.setattr(chapters, "LEAST_BYTES", 1)
    assert why(alice, "a.py") == whole


def test_a_handoff_draws_only_from_what_may_not_be_learned_yet(alice, monkeypatch):
    chat = alice.chat("s1")
    for name in ("redis_lock", "naive_datetime", "global_cursor"):
        chat.prompt(f"Never use `{name}`, because {name.replace('_', ' ')} broke.").answer("Noted.")
    for number in range(5):
        chat.prompt(f"Look at part {number}").answer("Seen.")
    alice.init()
    drawn, insights_in = [], handing_off.insights_in
    monkeypatch.setattr(
        handing_off, "insights_in", lambda e: drawn.append(len(e)) or insights_in(e)
    )

    def brief():
        return handing_off.prepare(project_at(alice.repo), alice.repo, "s1").brief

    whole = brief()
    assert whole.count("redis_lock") == 2
    monkeypatch.setattr(handing_off, "_FRESH", 4)
    assert brief() == whole
    alice.run("kb", "extract")
    assert brief() == whole
    assert drawn[0] == drawn[1] > drawn[2]


def test_a_handoff_captures_its_own_session_and_no_other(alice):
    chat = alice.chat("s1").prompt("Add refunds")
    alice.init()
    chat.answer("Half done.")
    alice.chat("s2").prompt("Unrelated")
    assert "Half done." in alice.run("handoff", "s1").stdout
    assert set(alice.sessions()) == {"s1"}
    assert "Unrelated" in alice.run("handoff", "s2").stdout
