"""The knowledge-graph files: a shared one, and one for what came from private sessions."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from backstory.model import layout
from backstory.model.errors import BadRecord
from backstory.model.forgetting import Forgotten
from backstory.model.knowledge import graph, graph_file, graph_lines, graph_rewrites
from backstory.model.knowledge.graph import Graph, Triple
from backstory.store import overruled
from backstory.store.privacy import private_sessions
from backstory.store.store import Store
from backstory.system import files

# Past these it is quicker to decode everything. A scan finds the relations that end at one id.
_MOST_SCANS, _MOST_RECORDS = 100, 3000
_SAVED = "graph-saved"


class Merged(NamedTuple):
    """The part of the graph that a merge could affect, with the ends of its relations."""

    before: Graph
    after: Graph
    is_whole: bool


class GraphFiles:
    """For one change, under the lock. Of files that are as we saved them, little is decoded."""

    def __init__(self, store: Store, forgotten: Forgotten) -> None:
        self.store, self.forgotten = store, forgotten
        self._private = private_sessions(store)
        self._data = list(map(store.read, store.graph_paths()))
        saved = files.read(store.state / _SAVED)
        self._is_as_saved = saved == _state(store, self._private, self._data)

    @cached_property
    def whole(self) -> Graph:
        return load(self.store, self.forgotten)

    @cached_property
    def _files(self) -> list[graph_lines.Lines]:
        return [graph_lines.Lines(data, self.store.project) for data in self._data]

    def about(self, ids: Collection[str]) -> Graph:
        """At least these entities, the relations that touch them, and the ends of those."""
        if not self._is_as_saved or len(ids) > _MOST_SCANS:
            return self.whole
        return self._excerpt(ids, self._relations(ids, ids))

    def news_in(self, data: bytes) -> tuple[Graph, list[str]]:
        """At least what another copy has and the shared file lacks, and what was left out of it."""
        if (news := self.only_in(data)) is not None:
            return news, []
        return graph_file.parse(data, self.store.project, self.whole)

    def only_in(self, data: bytes) -> Graph | None:
        """Exactly that, if the lines that differ can tell."""
        if self._is_as_saved and self._data[0]:
            with suppress(BadRecord):
                return graph_lines.differing(self._data[0], data, self.store.project)[1]
        return None

    def merge(self, new: Graph) -> Merged:
        """Raises BadRecord if a file would be too large."""
        new = self.forgotten.graph(new)
        if (before := self._affected_by(new)) is None:
            after = graph.merge(self.whole, new)
            overruled.note(self.store, self.whole, graph.delta(self.whole, after))
            save(self.store, after)
            return Merged(self.whole, after, True)
        after = graph.merge(before, new)
        overruled.note(self.store, before, graph.delta(before, after))
        halves = (graph_rewrites.split(part, self._private) for part in (before, after))
        written = [
            data if old == now else lines.changed(old, now)
            for data, lines, old, now in zip(self._data, self._files, *halves, strict=True)
        ]
        _write(self.store, self._private, written)
        return Merged(before, after, False)

    def _affected_by(self, new: Graph) -> Graph | None:
        """None if that may be much of the graph."""
        if not self._is_as_saved or len(new.entities) + len(new.relations) > _MOST_RECORDS:
            return None
        old = self._excerpt(new.entities, ())
        # Relations are hidden with a deleted end, and kept private with a private one.
        moved = self._withheld(old) ^ self._withheld(graph.merge(old, Graph(new.entities)))
        if len(moved) > _MOST_SCANS:
            return None
        triples = self._relations(new.entities, {id_ for id_, _ in moved})
        return self._excerpt(new.entities, triples.union(new.relations))

    def _withheld(self, part: Graph) -> set[tuple[str, bool]]:
        private = graph_rewrites.split(part, self._private)[1].entities
        return {
            (id_, version.deleted)
            for id_, version in part.entities.items()
            if version.deleted or id_ in private
        }

    def _relations(self, starts: Iterable[str], ends: Iterable[str]) -> set[Triple]:
        found: set[Triple] = set()
        for lines in self._files:
            found.update(*map(lines.starting_at, starts), *map(lines.ending_at, ends))
        return found

    def _excerpt(self, ids: Iterable[str], triples: Collection[Triple]) -> Graph:
        ids = {*ids, *(end for triple in triples for end in triple[::2])}
        return graph.merge(*(lines.excerpt(ids, triples) for lines in self._files))


def load(store: Store, forgotten: Forgotten, problems: list[str] | None = None) -> Graph:
    """Everything in the files and their backups, so a change made under us is merged, not lost."""
    whole = Graph()
    for part in _parts(store, [] if problems is None else problems):
        part = forgotten.graph(part)
        whole = graph.merge(whole, part) if whole != Graph() else part
    return whole


def save(store: Store, whole: Graph) -> None:
    """It must hold nothing forgotten. A file is rewritten only if its bytes change."""
    private = private_sessions(store)
    parts = graph_rewrites.split(whole, private)
    _write(store, private, [graph_file.dump(part) if part != Graph() else b"" for part in parts])


def _write(store: Store, private: set[str], contents: Sequence[bytes]) -> None:
    if max(map(len, contents)) > layout.MAX_FILE:
        raise BadRecord(
            f"The knowledge graph would pass {layout.MAX_FILE >> 20} MiB, the limit.",
            hint="Delete some with `backstory kb delete`.",
        )
    store.write_together(dict(zip(store.graph_paths(), contents, strict=True)))
    for path in _under_former_ids(store):
        store.write(path, b"")
    files.replace(store.state / _SAVED, _state(store, private, contents), durable=False)


def _state(store: Store, private: set[str], contents: Sequence[bytes]) -> bytes:
    """Differs once loading the files and saving them could change them."""
    from isal.isal_zlib import crc32

    records = [store.listed(layout.FORGOTTEN, top) for top in (store.root, store.backup)]
    rules = ascii((store.project, records, sorted(private))).encode()
    backups = [files.stamp_of(store.backup / path) for path in store.graph_paths()]
    return ascii((backups, [crc32(data) for data in (rules, *contents)])).encode()


def _parts(store: Store, problems: list[str]) -> Iterator[Graph]:
    for path in store.graph_paths():
        known = None
        for data in dict.fromkeys((files.read(store.backup / path), store.read(path))):
            try:
                known, left_out = graph_file.parse(data, store.project, known)
                yield known
            except BadRecord as error:
                left_out = [error.message]
            if left_out:
                # Saving would drop what could not be read, which may be someone's edit by hand.
                files.replace(store.root / layout.DAMAGED / path, data)
                problems += [f"{path}: {left_out[0]} A copy is in {layout.DAMAGED}"]
    for path in _under_former_ids(store):
        former = graph_file.parse(files.read(store.backup / path), None)[0]
        yield graph_rewrites.rekey(former, store.project)


def _under_former_ids(store: Store) -> list[str]:
    """Only the backup is asked: a stray file in the store could be another project's."""
    folders = (layout.GRAPHS, layout.PRIVATE + layout.GRAPHS)
    paths = [path for folder in folders for path in store.listed(folder, store.backup)]
    return [path for path in paths if path not in store.graph_paths()]
