"""The git merge driver, for a `git pull` or `git merge` that a person runs in the store."""

from pathlib import Path

from backstory.model import history, layout
from backstory.model.knowledge import graph, graph_file
from backstory.services.project import Project
from backstory.services.sharing import remote_graph
from backstory.store import forgotten as records


def merge_files(project: Project, ours: Path, theirs: Path, path: str) -> None:
    """Leave the result in `ours`. For any file but these, our side stands."""
    forgotten, sides = records.load(project.store), (ours.read_bytes(), theirs.read_bytes())
    if path in layout.graph_paths(project.id):
        graphs = (forgotten.graph(remote_graph.parsed(project, side)) for side in sides)
        ours.write_bytes(graph_file.dump(graph.merge(*graphs)))
    elif layout.history_name(path):
        first, second = sides if project.store.is_own(path) else reversed(sides)
        ours.write_bytes(history.united(path, forgotten.history(first), forgotten.history(second)))
