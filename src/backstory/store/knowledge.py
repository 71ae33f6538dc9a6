"""The knowledge-graph files: the shared ones, and one for what came from private sessions."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import msgspec

from backstory.model import layout
from backstory.model.errors import BadRecord
from backstory.model.forgetting import Forgotten
from backstory.model.knowledge import graph, graph_file, graph_lines, graph_parts, graph_rewrites
from backstory.model.knowledge.graph import Graph, Triple
from backstory.store import overruled
from backstory.store.privacy import private_sessions
from backstory.store.store import Store
from backstory.system import files

# Past these it is quicker to decode everything. A scan looks for one id in every file.
_MOST_SCANS, _MOST_RECORDS = 100, 3000
_SAVED = "graph-saved"


class Merged(NamedTuple):
    """The part of the graph that a merge could affect, with the ends of its relations."""

    before: Graph
    after: Graph
    is_whole: bool
    paths: list[str]
    """The files that it may have changed."""


class _Saved(msgspec.Struct):
    state: str = ""
    private: set[str] = set()


class GraphFiles:
    """For one change, under the lock. Of files that are as we saved them, little is decoded."""

    def __init__(self, store: Store, forgotten: Forgotten) -> None:
        self.store, self.forgotten = store, forgotten
        self._main, *_, self._hidden = store.graph_paths()
        self._private, self._saved = private_sessions(store), _Saved()
        self._opened: dict[str, graph_lines.Lines] = {}
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            self._saved = msgspec.json.decode(files.read(store.state / _SAVED), type=_Saved)
        self._is_as_saved = self._saved.state == _state(store)

    @cached_property
    def whole(self) -> Graph:
        return load(self.store, self.forgotten)

    def about(self, ids: Collection[str], incoming: bool) -> Graph:
        """At least these entities, the relations that start at them, and the ends of those.

        `incoming` adds the relations that end at them, which takes a scan of every file.
        """
        with suppress(BadRecord):
            triples = self._starting_at(ids) | self._ending_at(ids if incoming else ())
            return self._excerpt(ids, triples)
        return self.whole

    def news_in(self, path: str, data: bytes) -> tuple[Graph, list[str]]:
        """At least what another copy of a file has and ours lacks, and what was left out of it."""
        with suppress(BadRecord):
            return graph_lines.differing(self._lines(path).data, data, self.store.project)[1], []
        return graph_file.parse(data, self.store.project)

    def merge(self, new: Graph) -> Merged:
        """Also moves what has become private, or shared. Raises BadRecord if a file is too big."""
        new = self.forgotten.graph(new)
        try:
            before = self._affected_by(new)
            contents, is_whole = self._changed(before, after := graph.merge(before, new)), False
        except BadRecord:
            before, after = self.whole, graph.merge(self.whole, new)
            contents, is_whole = _dump(self.store, after, self._private), True
        overruled.note(self.store, before, graph.delta(before, after))
        _write(self.store, self._private, contents)
        return Merged(before, after, is_whole, list(contents))

    # These raise BadRecord when only the whole graph will do.

    def _affected_by(self, new: Graph) -> Graph:
        sessions = self._private ^ self._saved.private
        keys = {*new.entities, *new.relations, *self._holding(list(map(graph.encode, sessions)))}
        ids = {key for key in keys if isinstance(key, str)}
        triples = {key for key in keys if not isinstance(key, str)}
        if len(keys) > _MOST_RECORDS:
            raise _needs_the_whole()
        old = self._excerpt(ids, ())
        # Relations are hidden with a deleted end, and kept private with a private one.
        now = graph.merge(old, Graph(new.entities))
        moved = _withheld(old, self._saved.private) ^ _withheld(now, self._private)
        triples |= self._starting_at(ids) | self._ending_at({id_ for id_, _ in moved})
        return self._excerpt(ids, triples)

    def _changed(self, before: Graph, after: Graph) -> dict[str, bytes]:
        if before.extras != after.extras:
            raise _needs_the_whole()
        old, contents = self._filed(before, self._saved.private), {}
        for path, part in self._filed(after, self._private).items():
            if part != old[path]:
                data = self._lines(path).changed(old[path], part)
                is_a_part = path not in (self._main, self._hidden)
                contents[path] = data or graph_file.dump(Graph()) * is_a_part
        if len(contents.get(self._main, b"")) > graph_parts.SPLIT_AT:
            raise _needs_the_whole()
        return contents

    def _filed(self, part: Graph, private: set[str]) -> dict[str, Graph]:
        shared, hidden = graph_rewrites.split(part, private)
        return {self._hidden: hidden} | graph_parts.filed(self.store.project, shared)

    def _lines(self, path: str) -> graph_lines.Lines:
        if path not in self._opened:
            data = self.store.read(path)
            if not self._is_as_saved or data != files.read(self.store.backup / path):
                raise _needs_the_whole()
            self._opened[path] = graph_lines.Lines(data, self.store.project)
        return self._opened[path]

    def _holders(self, id_: str) -> tuple[str, str]:
        is_split = graph_parts.SPLIT in self._lines(self._main).extras
        shared = graph_parts.path_of(self.store.project, id_) if is_split else self._main
        return shared, self._hidden

    def _starting_at(self, ids: Iterable[str]) -> set[Triple]:
        places = ((self._lines(path), id_) for id_ in ids for path in self._holders(id_))
        return {triple for lines, id_ in places for triple in lines.starting_at(id_)}

    def _ending_at(self, ids: Collection[str]) -> set[Triple]:
        found = self._holding([graph.encode(f"\0{id_}")[1:] for id_ in ids])
        return {key for key in found if not isinstance(key, str) and key[2] in ids}

    def _holding(self, texts: Collection[bytes]) -> Iterator[str | Triple]:
        if len(texts) > _MOST_SCANS or not self._is_as_saved:
            raise _needs_the_whole()
        for path in self.store.graph_paths() if texts else ():
            for text in filter(self.store.read(path).__contains__, texts):
                yield from self._lines(path).holding(text)

    def _excerpt(self, ids: Iterable[str], triples: Collection[Triple]) -> Graph:
        entities: dict[str, list[str]] = defaultdict(list, {self._main: []})
        relations: dict[str, list[Triple]] = defaultdict(list)
        for id_ in {*ids, *(end for triple in triples for end in triple[::2])}:
            for path in self._holders(id_):
                entities[path].append(id_)
        for triple in triples:
            for path in self._holders(triple[0]):
                relations[path].append(triple)
        return graph.merge_all(
            self._lines(path).excerpt(wanted, relations[path]) for path, wanted in entities.items()
        )


def _needs_the_whole() -> BadRecord:
    return BadRecord("A part of the knowledge graph cannot tell.")


def _withheld(part: Graph, private: set[str]) -> set[tuple[str, bool]]:
    hidden = graph_rewrites.split(part, private)[1].entities
    return {
        (id_, version.deleted)
        for id_, version in part.entities.items()
        if version.deleted or id_ in hidden
    }


def load(store: Store, forgotten: Forgotten, problems: list[str] | None = None) -> Graph:
    """Everything in the files and their backups, so a change made under us is merged, not lost."""
    return graph.merge_all(
        map(forgotten.graph, _copies(store, [] if problems is None else problems))
    )


def save(store: Store, whole: Graph) -> None:
    """It must hold nothing forgotten. A file is rewritten only if its bytes change."""
    private = private_sessions(store)
    _write(store, private, _dump(store, whole, private))


def _dump(store: Store, whole: Graph, private: set[str]) -> dict[str, bytes]:
    shared, hidden = graph_rewrites.split(whole, private)
    data = graph_file.dump(hidden) if hidden != Graph() else b""
    return {store.graph_paths()[-1]: data} | graph_parts.dump(store.project, shared)


def _write(store: Store, private: set[str], contents: Mapping[str, bytes]) -> None:
    if any(len(data) > layout.MAX_FILE for data in contents.values()):
        raise BadRecord(
            f"A file of the knowledge graph would pass {layout.MAX_FILE >> 20} MiB, the limit.",
            hint="Delete some with `backstory kb delete`.",
        )
    store.write_together(contents)
    for path in _under_former_ids(store):
        store.write(path, b"")
    saved = msgspec.json.encode(_Saved(_state(store), private))
    files.replace(store.state / _SAVED, saved, durable=False)


def _state(store: Store) -> str:
    """Differs once loading the files and saving them could change them, privacy aside."""
    tops = store.root, store.backup
    records = [store.listed(layout.FORGOTTEN, top) for top in tops]
    return ascii((store.project, records, *map(store.graph_stamps, tops)))


def _copies(store: Store, problems: list[str]) -> Iterator[Graph]:
    """The parts of one copy come together, since a relation is forgotten with either end."""
    *shared, hidden = store.graph_paths()
    for paths in (shared, [hidden]):
        spare, kept = zip(*(_both(store, path, problems) for path in paths), strict=True)
        yield graph.merge_all(spare)
        if kept != spare:
            yield graph.merge_all(kept)
    former = (files.read(store.backup / path) for path in _under_former_ids(store))
    parts = (graph_file.parse(data, None)[0] for data in former)
    yield graph_rewrites.rekey(graph.merge_all(parts), store.project)


def _both(store: Store, path: str, problems: list[str]) -> tuple[Graph, Graph]:
    """A file's backup, and the file."""
    found: list[Graph] = []
    for data in dict.fromkeys((files.read(store.backup / path), store.read(path))):
        try:
            part, left_out = graph_file.parse(data, store.project, *found)
        except BadRecord as error:
            part, left_out = Graph(), [error.message]
        found.append(part)
        if left_out:
            # Saving would drop what could not be read, which may be someone's edit by hand.
            files.replace(store.root / layout.DAMAGED / path, data)
            problems += [f"{path}: {left_out[0]} A copy is in {layout.DAMAGED}"]
    return found[0], found[-1]


def _under_former_ids(store: Store) -> list[str]:
    """Only the backup is asked: a stray file in the store could be another project's."""
    folders = (layout.GRAPHS, layout.PRIVATE + layout.GRAPHS)
    paths = {path for folder in folders for path in store.listed(folder, store.backup)}
    return sorted(paths.difference(store.graph_paths()))
