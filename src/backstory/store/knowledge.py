"""The knowledge-graph files: a shared one, and one for what came from private sessions."""

from collections.abc import Iterator

from backstory.model import graph, graph_file, graph_rewrites, layout
from backstory.model.errors import BadRecord
from backstory.model.forgetting import Forgotten
from backstory.model.graph import Graph
from backstory.store.privacy import private_sessions
from backstory.store.store import Store
from backstory.system import files


def load(store: Store, forgotten: Forgotten, problems: list[str] | None = None) -> Graph:
    """Everything in the files and their backups, so a change made under us is merged, not lost."""
    whole = Graph()
    for part in _parts(store, [] if problems is None else problems):
        part = forgotten.graph(part)
        whole = graph.merge(whole, part) if whole != Graph() else part
    return whole


def save(store: Store, whole: Graph) -> None:
    """A file is rewritten only if its bytes change."""
    for path, part in zip(
        store.graph_paths(), graph_rewrites.split(whole, private_sessions(store)), strict=True
    ):
        data = graph_file.dump(part) if part != Graph() else b""
        if len(data) > layout.MAX_FILE:
            raise BadRecord(
                f"The knowledge graph would pass {layout.MAX_FILE >> 20} MiB, the limit.",
                hint="Delete some with `backstory kb delete`.",
            )
        store.write(path, data)
    for path in _under_former_ids(store):
        store.write(path, b"")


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
        yield graph_rewrites.rekey(
            graph_file.parse(files.read(store.backup / path), None)[0], store.project
        )


def _under_former_ids(store: Store) -> list[str]:
    """Only the backup is asked: a stray file in the store could be another project's."""
    folders = (layout.GRAPHS, layout.PRIVATE + layout.GRAPHS)
    paths = [path for folder in folders for path in store.listed(folder, store.backup)]
    return [path for path in paths if path not in store.graph_paths()]
