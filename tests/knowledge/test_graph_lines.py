"""Working on a part of the graph gives what working on all of it does."""

import random
from unittest.mock import DEFAULT, patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_graph import graphs, put, quick

from backstory.index import wordings
from backstory.index.entities import Wanted
from backstory.learning.insights import Duplicates
from backstory.model.errors import BadRecord
from backstory.model.forgetting import Forgotten
from backstory.model.knowledge import graph as kb
from backstory.model.knowledge import graph_edits, graph_lines, graph_parts, graph_rewrites, wording
from backstory.model.knowledge.graph import Graph
from backstory.model.knowledge.graph_file import dump, parse
from backstory.services import upkeep
from backstory.services.knowledge import entity_lists, knowledge
from backstory.services.project import project_at
from backstory.services.setup import health
from backstory.store import privacy
from backstory.store.knowledge import GraphFiles, load, save
from backstory.system import files

IDS = ["a", "a b", "ab", 'q"\\', "é", "\U0001f600", "\uffff", "z"]
WORDS = "retry the lock never redis cache flush queue Écrire not 3".split()


@pytest.fixture(autouse=True)
def small_halves(monkeypatch):
    monkeypatch.setattr(graph_lines, "_FEW_BYTES", 1)


@quick
@given(graphs, graphs)
def test_the_lines_that_differ_are_the_records_that_do(a, b):
    b = kb.merge(a, b)
    for ours, theirs in (a, b), (b, a):
        found = graph_lines.differing(dump(ours), dump(theirs), "demo")
        for part, one, other in zip(found, (ours, theirs), (theirs, ours), strict=True):
            assert not kb.changed(part, kb.delta(other, one))
            assert part.extras == one.extras


@quick
@given(graphs, st.data())
def test_a_damaged_copy_is_refused_or_read_as_a_whole_reader_would(ours, data):
    text = dump(ours)
    at = data.draw(st.sampled_from([n for n, byte in enumerate(text) if byte == 10]))
    at += data.draw(st.integers(-2, 2))
    junk = data.draw(st.sampled_from([b"", b"\n", b",", b"]", b"}", b" ", b'\n],"nodes":[\n']))
    damaged = text[:at] + junk + text[at + data.draw(st.integers(0, 2)) :]
    try:
        only_ours, only_theirs = graph_lines.differing(text, damaged, "demo")
    except BadRecord:
        return
    theirs, problems = parse(damaged, "demo")
    assert not problems
    assert not kb.changed(only_ours, kb.delta(theirs, ours))
    assert not kb.changed(only_theirs, kb.delta(ours, theirs))


def random_edit(chance, project, step):
    """With the ids that it looks at, and whether it needs the relations that end at them."""
    first, second = chance.choices(IDS, k=2)
    by = {"now_ms": step, "actor": "alice", "by_person": chance.random() < 0.8}
    triple = first, chance.choice(["related_to", kb.REPEATED_AS]), second
    if triple[1] == kb.REPEATED_AS:
        triple = *triple[:2], f"twin of {first}"
    fields = {
        "text": " ".join(chance.choices(WORDS, k=6)),
        "sources": chance.choice([[], [], [], ["open"], ["hidden"]]),
        "details": {chance.choice(["retired", "pinned", kb.LOCAL]): chance.choice([True, None])},
    }
    edits = [
        lambda old: graph_edits.put_entity(old, first, project=project, **fields, **by),
        lambda old: graph_edits.link(old, triple, project=project, **by),
        lambda old: graph_edits.delete_entity(old, first, **by) if first in old.entities else old,
        lambda old: graph_edits.unlink(old, triple, **by) if triple in old.relations else old,
    ]
    (edit,) = chance.choices(edits, (4, 4, 1, 1))
    return edit, [first, second], edit is edits[2]


def tables(project):
    names = ("knowledge", "sources", "wordings", "telling_words", "relations", "overruled")
    return {n: sorted(project.index.catalogue.db.execute(f"SELECT * FROM {n}")) for n in names}


@pytest.mark.parametrize("extras", [{}, {graph_parts.SPLIT: b"128"}], ids=["one file", "split"])
def test_changes_to_a_part_give_the_files_and_index_of_the_whole(alice, seed, monkeypatch, extras):
    alice.init()
    project, chance, whole = project_at(alice.repo), random.Random(seed), Graph(extras=extras)
    store, private = project.store, {"hidden"}
    privacy.mark(store, private, True)
    save(store, whole)
    health.reindex(project, rebuild=True)
    with monkeypatch.context() as context:
        context.delattr("backstory.store.knowledge.load")
        for step in range(40):
            edit, ids, incoming = random_edit(chance, project.id, step)
            whole = edit(whole)
            knowledge.change(project, edit, lambda _, ids=ids: ids, incoming)
            if step % 5 == 4:
                private ^= {"open"}
                privacy.mark(store, ["open"], "open" in private)
                GraphFiles(store, Forgotten({})).merge(Graph())
                upkeep.finish(project)
            shared, hidden = graph_rewrites.split(whole, private)
            wanted = graph_parts.dump(project.id, shared)
            wanted[store.graph_paths()[-1]] = dump(hidden) if hidden != Graph() else b""
            assert {path: store.read(path) for path in store.graph_paths()} == wanted
    kept = tables(project)
    health.reindex(project, rebuild=True)
    assert tables(project) == kept


def test_a_file_that_changed_unseen_is_read_whole(alice):
    alice.init()
    alice.note("first")
    store = project_at(alice.repo).store
    backup = store.backup / store.graph_paths()[0]
    unseen = graph_rewrites.rekey(put(Graph(), text="only in the backup"), store.project)
    backup.write_bytes(dump(unseen))
    alice.note("second")
    assert sorted(alice.notes()) == ["first", "only in the backup", "second"]


@pytest.mark.parametrize(
    ("ending", "is_same"),
    [
        ("when the  Queue is < 5, please.", True),
        ("when queue size < 5", True),
        ("when queue > 5", False),
        ("when queue <= 5", False),
        ("when queue 5", False),
        ("when queue < 6", False),
        ("when not queue < 5", False),
    ],
)
def test_a_sign_a_number_or_a_not_makes_another_fact(ending, is_same):
    texts = (f"Retry failed refund jobs only {end}" for end in ("when queue < 5", ending))
    assert wording.say_the_same(*map(wording.words_of, texts)) == is_same


def test_the_index_finds_every_near_duplicate(alice, seed):
    alice.init()
    project, chance = project_at(alice.repo), random.Random(seed)

    def text():
        return " ".join(word for word in WORDS if chance.random() < 0.7)

    parts = [graph_rewrites.rekey(put(Graph(), str(n), text()), project.id) for n in range(100)]
    known = list(kb.live_entities(knowledge.change(project, lambda _: kb.merge_all(parts))))
    for _ in range(100):
        words = wording.words_of(asked := text())
        twins = [e for e in known if wording.say_the_same(words, wording.words_of(e.text))]
        assert {*wordings.alike(project.index.catalogue, asked)} == {e.id for e in twins}
        assert len({Duplicates(each, set()).find(asked, None) for each in (known, twins)}) == 1


def test_two_checkouts_list_an_entry_once_and_as_it_last_was(alice):
    alice.init()
    alice.init(cwd=(other := alice.checkout("again", "git@github.com:acme/shop.git")))
    scope = [project_at(alice.repo), project_at(other)]

    def write(project, id_, now, **fields):
        part = graph_rewrites.rekey(put(Graph(), id_, now=now, **fields), project.id)
        knowledge.change(project, lambda old: kb.merge(old, part))

    for project in scope:
        write(project, "same", 1, sources=["s"])
        write(project, "later", 2, sources=["s"])
        write(project, "retired", 3, sources=["s"])
    write(scope[1], "later", 4, sources=["s"], text="Straße")
    write(scope[1], "retired", 5, details={"retired": True})
    page = entity_lists.page(scope, Wanted(), offset=1, limit=1)
    assert ([row.entity.id for row in page.rows], page.total) == (["same"], 2)
    assert entity_lists.page(scope, Wanted(words="STRASSE")).total == 1
    assert entity_lists.drawn_from(scope, {"s"}) == {(scope[0].id, "s"): ["later", "same"]}


@pytest.mark.parametrize("private", [True, False])
@pytest.mark.parametrize("writes", [2, 3])
def test_knowledge_that_moves_between_the_files_survives_a_stop(alice, private, writes):
    alice.init()
    store, nothing = project_at(alice.repo).store, Forgotten({})
    whole = put(put(put(Graph(), "a", sources=["moves"]), "b", sources=["hidden"]), "c")
    whole = graph_rewrites.rekey(whole, store.project)
    privacy.mark(store, ["hidden"] + ["moves"] * (not private), True)
    save(store, whole)
    privacy.mark(store, ["moves"], private)
    outcomes = [DEFAULT] * writes + [OSError("The disk is full.")]
    stopping = patch.object(files, "replace", wraps=files.replace, side_effect=outcomes)
    with stopping, pytest.raises(OSError, match="full"):
        save(store, whole)
    assert load(store, nothing) == whole


@pytest.mark.parametrize("table", ["wordings", "sources"])
def test_damage_that_only_a_change_meets_is_mended(alice, table):
    alice.init()
    project = project_at(alice.repo)
    knowledge.remember(project, "retry the lock", "gotcha", None)
    catalogue = project.index.catalogue
    page = catalogue.one("SELECT rootpage FROM sqlite_master WHERE name = ?", table)
    size, path = map(catalogue.one, ("PRAGMA page_size", "SELECT file FROM pragma_database_list"))
    project.close_index()
    with open(path, "r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    knowledge.remember(project, "flush the queue", "gotcha", None)
    knowledge.delete(project, knowledge.remember(project, "retry the lock", "gotcha", None).id)
    assert [entity.text for entity in knowledge.entities([project])] == ["flush the queue"]
