"""Taking back changes the index in place, and still leaves nothing in it.

A text index packs its words, so that a search of its bytes would not find them.
"""

from contextlib import closing

import pytest

from backstory.index import expunging, text
from backstory.index.index import Index
from backstory.model.errors import IndexDamaged


def indexed(person):
    """When the index was last made from nothing, and the fields that have the word."""
    terms = {text.PROSE: "zqword", text.CODE: "zqword", text.TAGS: "branch=zqword"}
    with closing(Index(person.state / "index")) as index:
        count = index.fulltext.searcher().doc_freq
        return index.catalogue.fact("built"), [f for f, term in terms.items() if count(f, term)]


@pytest.mark.parametrize("command", [["forget", "gone"], ["scrub"]])
def test_nothing_is_left_for_either_person(alice, bob, team, command):
    chat = alice.chat("gone")
    chat.branch = "zqword"
    chat.prompt("zqword").shell("echo zqword", "zqword").edit("zqword.py", "x", "zqword")
    alice.run("import")
    alice.run("private", "gone")
    alice.run("private", "gone", "--undo")
    note = alice.note("zqword at first", "--session", "gone")
    alice.push()
    bob.run("pull")
    alice.run("kb", "edit", note, "Something else")
    alice.run("kb", "retire", note)
    alice.push()
    for person in (alice, bob):
        person.run("pull")
        person.run("usage")
    before = [indexed(person) for person in (alice, bob)]
    alice.run(*command, "--yes", stdin="zqword")
    bob.run("pull")
    for person, (built, words) in zip((alice, bob), before, strict=True):
        assert words == [text.PROSE, text.CODE, text.TAGS]
        assert (indexed(person)[1], person.holds("zqword")) == ([], [])
        assert indexed(person)[0] == built or command == ["scrub"]
        seen = person.sessions(), person.found("alpha"), person.ask("usage")
        person.run("index", "--rebuild")
        assert (person.sessions(), person.found("alpha"), person.ask("usage")) == seen


@pytest.fixture
def index(tmp_path):
    """Segments of three sizes, each with one word of its own."""
    text.create(tmp_path / "text")
    index = text.open_index(tmp_path / "text")
    for name, size in (("large", 40_000), ("medium", 20_000), ("small", 5)):
        with index.writer(100_000_000, 1) as writer:
            writer.add_document(text.document(text.CODE, name, name, 1, 0))
            other = text.document(text.CODE, "other", "", 2, 0)
            for _ in range(size):
                writer.add_document(other)
    return index


def test_only_segments_up_to_the_one_with_the_word_are_rewritten(index, tmp_path):
    folder = tmp_path / "text"
    largest = max(folder.glob("*.idx"), key=lambda path: path.stat().st_size)
    for name in ("small", "medium", "large"):
        assert largest.exists()
        with index.writer() as writer:
            writer.delete_documents_by_term(text.TAGS, name)
        index.reload()
        assert index.searcher().doc_freq(text.CODE, name) == 1
        expunging.expunge(index, folder)
        index.reload()
        assert index.searcher().doc_freq(text.CODE, name) == 0
        assert index.searcher().doc_freq(text.CODE, "other") == 60_005
    assert index.searcher().num_docs <= 60_005 + 8


def test_a_file_that_might_hold_deleted_words_is_not_passed_over(index, tmp_path):
    (tmp_path / "text" / f"{'a' * 32}.term").write_bytes(b"left by a crash")
    with pytest.raises(IndexDamaged):
        expunging.expunge(index, tmp_path / "text")
