import json
import uuid
from functools import reduce

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backstory.model.errors import BadRecord, NewerFormat, NotFound
from backstory.model.knowledge import graph as kb
from backstory.model.knowledge import graph_edits, graph_rewrites
from backstory.model.knowledge.graph import Graph, merge
from backstory.model.knowledge.graph_file import MAX_PROBLEMS, dump, parse
from backstory.model.stamps import MAX_STAMP

NOW = 1_800_000_000_000
EARLY, LATE = "2026-10-04T10:00:00.000Z", "2026-10-04T10:00:00.001Z"
LAST = "6429-10-17T02:45:55.328Z"
TRIPLE = ("a", "mentions", "b")

quick = settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def by(now=NOW, person=False):
    return {"now_ms": now, "actor": "alice", "by_person": person}


def put(graph, id_="a", text="text", now=NOW, person=False, **fields):
    return graph_edits.put_entity(
        graph, id_, project="demo", text=text, **fields, **by(now, person)
    )


def link(graph, triple=TRIPLE, now=NOW, person=False):
    return graph_edits.link(graph, triple, project="demo", **by(now, person))


def node(id_="a", metadata=None, **attributes):
    return {"key": id_, "attributes": {"id": id_, "metadata": metadata, **attributes}}


def edge(triple=TRIPLE, metadata=None, key="geid_1_0"):
    attributes = {"from": triple[0], "type": triple[1], "to": triple[2], "metadata": metadata}
    return {"key": key, "source": triple[0], "target": triple[2], "attributes": attributes}


def file(nodes=(), edges=(), entities=None, relations=None, **top):
    tombstones = {"entities": entities or {}, "relations": relations or {}}
    document = {"attributes": {"kmTombstones": tombstones}, "nodes": nodes, "edges": edges, **top}
    return json.dumps(document, indent=2).encode()


def load(*args, **kwargs):
    graph, problems = parse(file(*args, **kwargs), "demo")
    assert problems == []
    return graph


def texts(graph):
    return {entity.id: entity.text for entity in kb.live_entities(graph)}


def triples(graph):
    return sorted(kb.live_triples(graph))


# Few ids and stamps, so that collisions and ties are the rule.
STAMPS = [EARLY, LATE, "2026-10-04T12:00:00+02:00", "9999-12-31T23:59:59.999Z", LAST, "?", 7, None]
VALUES = [
    None,
    1.5,
    10**30,
    "é\n\u2028\0😀",
    "hunter2",
    [],
    {"z": 1, "hunter2": [{"b": 1, "a": 2}]},
]
SESSIONS = ["s1", "s2", "s3"]
ODD_SOURCES = ["s1", {"hunter2": 1}, [7, ["hunter2"]]]
session_sets = st.sets(st.sampled_from(SESSIONS))


def random_graph(rng):
    def meta():
        return {
            "sources": rng.choice([rng.sample(SESSIONS, rng.randint(0, 2))] * 3 + ODD_SOURCES),
            "byPerson": rng.choice([True, False, False, "yes"]),
            "project": rng.choice(["demo", "DEMO", None]),
            "updatedAt": rng.choice(STAMPS),
            "other": rng.choice(VALUES),
        }

    def ids():
        return rng.choices("abc", k=rng.randint(0, 3))

    def tombstone():
        return {"at": rng.choice(STAMPS), "meta": meta()}

    return load(
        [
            node(id_, meta(), updatedAt=rng.choice(STAMPS), description=rng.choice(VALUES))
            for id_ in ids()
        ],
        [edge((id_, "to", "b"), meta()) for id_ in ids()],
        {id_: tombstone() for id_ in ids()[:1]},
        {f"{id_}\0to\0b": tombstone() for id_ in ids()[:1]},
        **{name: rng.choice(VALUES) for name in ids()},
    )


graphs = st.randoms(use_true_random=True).map(random_graph)


@quick
@given(graphs, graphs, graphs)
def test_merge_is_commutative_associative_and_idempotent(a, b, c):
    assert dump(merge(a, b)) == dump(merge(b, a))
    assert dump(merge(merge(a, b), c)) == dump(merge(a, merge(b, c)))
    assert merge(a, a) == merge(a, Graph()) == a


@quick
@given(graphs, graphs)
def test_round_trip(graph, other):
    assert parse(dump(graph), "demo") == (graph, [])
    assert parse(dump(graph), "demo", known=merge(graph, other)) == (graph, [])


@quick
@given(graphs, st.randoms(use_true_random=True))
def test_spelling_does_not_change_the_bytes(graph, rng):
    def shuffled(pairs):
        return dict(rng.sample(pairs, len(pairs)))

    document = json.loads(dump(graph), object_pairs_hook=shuffled)
    rng.shuffle(document["nodes"])
    rng.shuffle(document["edges"])
    respelt = json.dumps(document, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    assert dump(parse(respelt, "demo")[0]) == dump(graph)


@quick
@given(graphs, session_sets)
def test_split_loses_nothing_and_shares_nothing_private(graph, private):
    shared, kept = graph_rewrites.split(graph, private)
    assert merge(shared, kept) == graph
    links = [kb.relation(shared, triple) for triple in kb.live_triples(shared)]
    for record in [*kb.live_entities(shared), *links]:
        assert private.isdisjoint(record.sources)
    assert not any({a, b} & kept.entities.keys() for a, _, b in shared.relations)


@quick
@given(graphs)
def test_a_person_can_delete_anything(graph):
    after = graph
    for id_ in graph.entities:
        after = graph_edits.delete_entity(after, id_, **by(0, person=True))
    for triple in graph.relations:
        after = graph_edits.unlink(after, triple, **by(0, person=True))
    after = merge(parse(dump(after), "demo")[0], graph)
    assert (texts(after), triples(after)) == ({}, [])


@quick
@given(graphs)
def test_scrubbed_records_beat_their_old_copies(graph):
    clean = graph_rewrites.scrub(graph, lambda text: text.replace("hunter2", "[gone]"), now_ms=0)
    assert b"hunter2" not in dump(clean)
    assert parse(dump(clean), "demo") == (clean, [])
    changes = kb.changed(clean, merge(clean, graph))
    # Only a tombstone at the very last stamp cannot be outranked.
    stuck = [graph.entities[id_] for id_ in changes.entities]
    stuck += [graph.relations[triple] for triple in changes.relations]
    assert all(version.deleted and LAST.encode() in version.json for version in stuck)
    assert graph_rewrites.scrub(graph, str, now_ms=NOW) == graph


@settings(quick, max_examples=200)
@given(st.randoms(use_true_random=True))
def test_replicas_converge_whenever_they_learn_of_forgetting(rng):
    replicas = [Graph()] * 3
    gone = [set(), set(), set()]

    def pull(to, source):
        gone[to] |= gone[source]
        sides = (
            graph_rewrites.without_sources(replicas[index], gone[to]) for index in (to, source)
        )
        replicas[to] = parse(dump(merge(*sides)), "demo")[0]

    for _ in range(30):
        me, other = rng.sample(range(3), 2)
        graph, id_, session = replicas[me], rng.choice("ab"), rng.choice(SESSIONS)
        now, person = NOW + rng.choice([-(10**9), 0, 0, 10**9]), rng.random() < 0.3
        held = kb.entity(graph, id_)
        action = rng.choices(
            ["learn", "edit", "link", "delete", "forget", "pull", "pull by hand"],
            [5, 2, 3, 1, 0.7, 4, 1],
        )[0]
        if action == "learn":
            text = f"{held.text if held else ''} <{session}>"
            replicas[me] = put(graph, id_, text, now, person, sources=[session])
        elif action == "edit" and held:
            replicas[me] = put(graph, id_, held.text + " edited", now, person=True)
        elif action == "link" and held:
            replicas[me] = link(graph, (id_, "mentions", held.text), now, person)
        elif action == "delete" and held:
            replicas[me] = graph_edits.delete_entity(graph, id_, **by(now, person))
        elif action == "forget":
            gone[me].add(session)
            replicas[me] = graph_rewrites.without_sources(graph, gone[me])
        elif action == "pull":
            pull(me, other)
        elif action == "pull by hand":
            replicas[me] = merge(graph, replicas[other])

    hub, *others = rng.sample(range(3), 3)
    # Twice: a session forgotten in the first round may uncover a version that had lost.
    for other in others * 2:
        pull(hub, other)
    for other in others:
        pull(other, hub)

    assert len({dump(replica) for replica in replicas}) == 1
    final = replicas[hub]
    assert graph_rewrites.without_sources(final, gone[hub]) == final
    for text in [*texts(final).values(), *(target for _, _, target in final.relations)]:
        assert any(f"<{session}>" in text for session in set(SESSIONS) - gone[hub])


def test_forgotten_version_goes_before_versions_are_compared():
    first = put(Graph(), text="from s1", sources=["s1"])
    pinned = put(first, text="pinned", now=NOW + 9, person=True)
    confirmed = put(first, text="from both", sources=["s2"])
    sides = [graph_rewrites.without_sources(graph, {"s1"}) for graph in (first, pinned, confirmed)]
    assert texts(reduce(merge, sides)) == {"a": "from both"}
    assert graph_rewrites.without_sources(confirmed, {"s1", "s2"}) == Graph()


def test_forgetting_spares_unsourced_notes_and_deletions():
    graph = put(put(Graph(), "note"), sources=["s1"])
    graph = graph_edits.delete_entity(graph, "a", **by())
    assert graph_rewrites.without_sources(graph, {"s1"}) == graph


def test_relations_of_a_deleted_entity_stay_private_and_forgettable():
    graph = merge(put(Graph(), sources=["s1"]), load(edges=[edge(("a", "mentions", "plan.md"))]))
    graph = graph_edits.delete_entity(graph, "a", **by())
    assert b"plan.md" not in dump(graph_rewrites.split(graph, {"s1"})[0])
    assert b"plan.md" not in dump(graph_rewrites.without_sources(graph, {"s1"}))


def test_unlinking_does_not_free_a_relation_from_its_session():
    graph = link(put(Graph(), sources=["s1"]), ("a", "mentions", "plan.md"))
    graph = graph_edits.delete_entity(put(graph, sources=["s2"]), "a", **by())
    assert b"plan.md" not in dump(graph_rewrites.without_sources(graph, {"s1"}))


def test_ties_are_broken_by_content():
    ours, theirs = put(Graph(), text="ours"), put(Graph(), text="theirs")
    assert texts(merge(ours, theirs)) == texts(merge(theirs, ours)) == {"a": "theirs"}


def test_deletion_wins_a_tie():
    assert texts(load([node(updatedAt=EARLY)], entities={"a": {"at": EARLY}})) == {}


def test_edge_keys_do_not_depend_on_the_writer():
    assert dump(load(edges=[edge(key="geid_1_0")])) == dump(load(edges=[edge(key="geid_9_4")]))


def test_an_edit_beats_what_it_saw_on_a_slower_clock():
    fast = put(Graph(), now=NOW + 10**10)
    edited = merge(fast, put(fast, text="later"))
    assert texts(edited) == {"a": "later"}
    assert kb.entity(edited, "a").updated == NOW + 10**10 + 1


def test_extraction_never_undoes_a_person():
    corrected = put(Graph(), person=True)
    deleted = graph_edits.delete_entity(corrected, "a", **by(person=True))
    for graph in corrected, deleted:
        assert put(graph, text="again", now=NOW + 99) == graph
    assert graph_edits.delete_entity(corrected, "a", **by(NOW + 99)) == corrected


def test_tombstones_hold_no_text_and_never_expire():
    stale = put(Graph(), text="wrong", now=1000)
    deleted = put(graph_edits.delete_entity(stale, "a", **by(2000)), "b")
    assert b"wrong" not in dump(deleted)
    assert list(texts(merge(parse(dump(deleted), "demo")[0], stale))) == ["b"]


def test_a_relation_can_be_made_again():
    unstamped = load(edges=[edge()])
    unlinked = graph_edits.unlink(unstamped, TRIPLE, **by())
    assert triples(merge(unlinked, unstamped)) == []
    assert triples(merge(link(unlinked, now=0), unlinked)) == [TRIPLE]


def test_a_file_speaks_only_for_its_own_project():
    foreign = {"project": "other"}
    data = file(
        [node("a", {"project": "Demo"}), node("b", foreign), node("c", {"team": "other"})],
        [edge(metadata=foreign)],
        {"a": {"at": LATE, "meta": foreign}},
        {"x\0y\0z": {"at": LATE, "meta": foreign}},
    )
    graph, problems = parse(data, "demo")
    assert (list(texts(graph)), graph.relations) == (["a"], {})
    assert len(problems) == 5
    assert all("another project" in problem for problem in problems)
    assert parse(data, None)[1] == []


@pytest.mark.parametrize(
    "stamp", ["9999-12-31T23:59:59.999Z", "3000-01-01T00:00:00Z", "2026-02-30T00:00:00Z", [], 1e300]
)
def test_absurd_stamps_can_be_corrected(stamp):
    odd = load([node(metadata={"byPerson": True}, createdAt=stamp, updatedAt=stamp)])
    assert texts(merge(odd, put(odd, text="fixed", person=True))) == {"a": "fixed"}


def test_an_edit_that_cannot_win_says_so():
    last = load([node(metadata={"byPerson": True}, updatedAt=LAST, description="z")])
    assert kb.entity(last, "a").updated == MAX_STAMP
    with pytest.raises(BadRecord, match="latest possible time"):
        put(last, person=True)


@pytest.mark.parametrize(
    "record",
    [
        b"7",
        b'{"key":7,"attributes":{}}',
        b'{"key":"x\\u0000","attributes":{}}',
        b'{"key":"x","attributes":[]}',
        b'{"key":"x","attributes":{"id":"y"}}',
        b'{"key":"x","attributes":{"metadata":7}}',
        b'{"key":"x","attributes":{"metadata":{"project":["demo"]}}}',
        *(
            b'{"key":"x","attributes":{"v":%s}}' % value
            for value in (
                b"1e999",
                b"9" * 5000,
                b'"\xff"',
                b'"%s"' % (b"x" * kb.MAX_RECORD_BYTES),
                *(b"[" * depth + b"]" * depth for depth in (40, 900, 50_000)),
            )
        ),
    ],
    ids=lambda record: repr(record[:45]),
)
def test_a_bad_record_is_left_out_alone(record):
    graph, problems = parse(file(["BAD", node()]).replace(b'"BAD"', record), "demo")
    assert list(graph.entities) == ["a"]
    assert len(problems) == 1
    assert "node 1" in problems[0]


def test_problems_are_capped():
    problems = parse(file([7] * 1000), "demo")[1]
    assert problems[MAX_PROBLEMS:] == ["Left out 900 more."]


def test_half_an_emoji_does_not_lose_the_record():
    assert texts(load([node(description="😀 \\ud83d \ud83d")])) == {"a": "😀 \\ud83d \ufffd"}


@pytest.mark.parametrize("data", [b"[]", b"{}", b"<<<<<<<", b'{"nodes":7}', b'{"nodes":[', b"\xff"])
def test_not_a_graph(data):
    with pytest.raises(BadRecord):
        parse(data, None)


def test_empty_file_is_an_empty_graph():
    assert parse(b"", None) == parse(dump(Graph()), None) == (Graph(), [])


def test_newer_format_is_refused():
    with pytest.raises(NewerFormat):
        parse(b'{"attributes":{"backstoryFormat":2}}', None)


def test_codings_records_read_well_and_keep_unknown_fields():
    metadata = {"project": "demo", "session_id": "s1", "summary": "Old.", "quality": "high"}
    record = node("a", metadata, entityType="Observation", description="Old.", legacyId={"id": 1})
    graph = load([record | {"extra": 1}], options={"type": "directed", "more": 2}, top=[3])
    seen = kb.entity(graph, "a")
    assert (seen.kind, seen.text, seen.sources) == ("observation", "Old.", ("s1",))

    written = dump(put(graph, text="New."))
    assert b"Old." not in written
    document = json.loads(written)
    (saved,) = document["nodes"]
    assert (saved["extra"], document["options"]["more"], document["top"]) == (1, 2, [3])
    assert saved["attributes"]["legacyId"] == {"id": 1}


def test_canonical_bytes():
    graph = link(put(put(Graph(), "b"), sources=["s1"], kind="gotcha"))
    graph = graph_edits.delete_entity(put(graph, "c"), "c", **by())
    graph = graph_rewrites.split(graph, {"s1"})[0]
    assert dump(graph).decode().split("\n") == [
        '{"attributes":{"kmTombstones":{"entities":{',
        '"c":{"at":"2027-01-15T08:00:00.001Z",'
        '"meta":{"actor":"alice","byPerson":false,"project":"demo"}}',
        '},"relations":{}}},"edges":[],"nodes":[',
        '{"attributes":{"createdAt":"2027-01-15T08:00:00.000Z","description":"text",'
        '"entityType":"Insight","id":"b","layer":"pattern",'
        '"metadata":{"actor":"alice","byPerson":false,"kind":"note","project":"demo"},'
        '"name":"text","ontologyClass":"Insight","updatedAt":"2027-01-15T08:00:00.000Z"},'
        '"key":"b"}',
        '],"options":{"allowSelfLoops":true,"multi":true,"type":"directed"}}',
        "",
    ]


def test_an_edit_changes_only_what_it_names():
    graph = put(Graph(), kind="gotcha", sources=["s1"], details={"pinned": True, "stale": True})
    edited = kb.entity(put(graph, text=None, now=NOW + 5, details={"stale": None}), "a")
    assert (edited.text, edited.kind, edited.sources) == ("text", "gotcha", ("s1",))
    assert (edited.created, edited.updated, edited.details) == (NOW, NOW + 5, {"pinned": True})


def test_repeating_a_write_changes_nothing():
    graph = link(put(Graph(), sources=["s1"]))
    assert link(put(graph, sources=["s1"], now=NOW + 5), now=NOW + 5) == graph


def test_writes_refuse_what_a_reader_would_leave_out():
    for text in "x" * kb.MAX_RECORD_BYTES, "\udcff":
        with pytest.raises(BadRecord):
            put(Graph(), text=text)
    with pytest.raises(NotFound):
        put(Graph(), text=None)


def test_rekey_moves_everything_and_keeps_stamps():
    graph = graph_edits.delete_entity(link(put(put(Graph()), "c")), "c", **by())
    moved = graph_rewrites.rekey(graph, "acme/api")
    assert parse(dump(moved), "acme/api") == (moved, [])
    assert graph_rewrites.rekey(moved, "demo") == graph


def test_rekey_cannot_overflow_a_record():
    room = kb.MAX_RECORD_BYTES - len(load([node(description="")]).entities["a"].json)
    moved = graph_rewrites.rekey(load([node(description="x" * room)]), "p" * 500)
    assert parse(dump(moved), "p" * 500) == (moved, [])


def test_scrub_reaches_triples_and_spares_bookkeeping():
    graph = link(put(Graph(), text="demo s1 2027", sources=["s1"]), ("a", "mentions", "demo.txt"))
    clean = graph
    for secret in "demo", "s1", "2027", "meta":
        clean = graph_rewrites.scrub(
            clean, lambda text, secret=secret: text.replace(secret, "*"), now_ms=0
        )
    after = kb.entity(parse(dump(clean), "demo")[0], "a")
    assert (after.text, after.sources, after.created) == ("* * *", ("s1",), NOW)
    assert triples(clean) == [("a", "mentions", "*.txt")]


def test_changed():
    old = put(put(put(Graph(), "same"), "edited"), "dropped", sources=["s1"])
    new = link(put(put(graph_rewrites.without_sources(old, {"s1"}), "edited", "new"), "added"))
    assert kb.changed(old, new) == kb.Changes(["added", "dropped", "edited"], [TRIPLE])
    assert not kb.changed(new, new)


def test_new_id_is_a_uuid7():
    made = uuid.UUID(kb.new_id(NOW, b"\xff" * 10))
    assert (made.version, made.variant, made.int >> 80) == (7, uuid.RFC_4122, NOW)
