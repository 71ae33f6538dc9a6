"""A turn that several files tell is indexed once, from the fullest, in whatever order they came."""

from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from itertools import permutations

import msgspec
import pytest

from backstory.index.catalogue import Filters
from backstory.index.index import Index
from backstory.index.indexer import Indexer
from backstory.model import history, layout
from backstory.model.events import Event, Header

START = datetime(2026, 3, 3, 10, 0, 7, 250_000, tzinfo=UTC)


def telling(root, session, via, *turns):
    """Each turn is a minute and a prompt, and edits a file named after the telling."""
    writer = blake2b(via.encode(), digest_size=16).hexdigest()
    events = []
    for minute, text in turns:
        at = (START.replace(microsecond=0) if via else START) + timedelta(minutes=minute)
        for kind, fields in (("prompt", {"text": text}), ("edit", {"path": f"{via}@{minute}"})):
            id_ = blake2b(f"{session} {via} {minute} {kind}".encode(), digest_size=8).hexdigest()
            events.append(Event(id_, kind, at, "alice", **fields))
    path = layout.history_path(session, writer, 1, START)
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    header = history.header_line(Header(1, "p", session, "claude", writer, via=via))
    (root / path).write_bytes(header + msgspec.json.Encoder().encode_lines(events))
    return path


def indexed(index, root, *paths):
    indexer = Indexer(index, root, "p")
    indexer.catch_up(paths)
    indexer.commit()
    return {s.id: (s.prompts, s.files) for s in index.catalogue.sessions(Filters(), True, 0)}


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_each_turn_comes_from_its_fullest_telling(tmp_path, order):
    paths = [
        telling(tmp_path, "s", "", (0, "Add retries"), (5, "yes")),
        telling(
            tmp_path, "s", "codaph", (0, "Add retries"), (2, "A brief"), (5, "yes"), (9, "yes")
        ),
        telling(tmp_path, "hour", "coding", (0, "Add  retries"), (3, "Other work"), (9, "yes")),
    ]
    index = Index(tmp_path / "index", create=True)
    for number in order:
        found = indexed(index, tmp_path, paths[number])
    assert found == {"s": (3, ["@0", "@5", "codaph@9"]), "hour": (1, ["coding@3"])}
    assert index.fulltext.searcher().num_docs == 8

    (tmp_path / paths[0]).unlink()
    (tmp_path / paths[1]).unlink()
    assert indexed(index, tmp_path, *paths[:2]) == {
        "hour": (3, ["coding@0", "coding@3", "coding@9"])
    }


def test_the_same_words_at_another_time_are_another_turn(tmp_path):
    paths = telling(tmp_path, "a", "", (0, "Go on")), telling(tmp_path, "b", "coding", (1, "Go on"))
    assert indexed(Index(tmp_path / "index", create=True), tmp_path, *paths).keys() == {"a", "b"}
