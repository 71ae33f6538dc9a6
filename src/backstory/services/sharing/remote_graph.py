"""The knowledge graph in a commit, of which only the parts that matter are read."""

from collections.abc import Iterable

from backstory.model import layout
from backstory.model.errors import BadRecord
from backstory.model.forgetting import Forgotten
from backstory.model.knowledge import graph, graph_file, graph_lines, graph_parts
from backstory.model.knowledge.graph import Graph
from backstory.services.project import Project
from backstory.store.repository import Difference, Repository


def parsed(project: Project, data: bytes | None) -> Graph:
    """A broken file counts as empty, so that the next push mends it."""
    try:
        return graph_file.parse(data or b"", project.id)[0]
    except BadRecord:
        return Graph()


def whole(project: Project, commit: str | None) -> Graph:
    return graph.merge_all(_files(project, commit, layout.graph_paths(project.id)).values())


def lacking(project: Project, forgotten: Forgotten, changes: list[Difference]) -> Graph:
    """What the new versions of these files would add to the old."""
    ids = (blob for change in changes for blob in (change.old, change.new) if blob)
    blobs, pairs = dict(Repository(project.store).read_blobs(ids)), [(Graph(), Graph())]
    for change in changes:
        ours, theirs = (blobs.get(blob or "") or b"" for blob in (change.new, change.old))
        try:
            pairs.append(graph_lines.differing(ours, theirs, project.id))
        except BadRecord:
            pairs.append((parsed(project, ours), parsed(project, theirs)))
    here, there = (forgotten.graph(graph.merge_all(side)) for side in zip(*pairs, strict=True))
    return graph.delta(there, graph.merge(there, here))


def changed(
    project: Project, forgotten: Forgotten, commit: str | None, new: Graph, is_tainted: bool
) -> dict[str, bytes]:
    """The files that add `new` to it, and take out what is forgotten if it `is_tainted`."""
    main, new = layout.graph_path(project.id), forgotten.graph(new)
    there = whole(project, commit) if is_tainted else _files(project, commit, [main])[main]
    merged = graph.merge(forgotten.graph(there), new)
    if is_tainted and merged == there:
        return {}
    if is_tainted:
        return graph_parts.dump(project.id, merged)
    parts = graph_parts.filed(project.id, graph_parts.split_if_large(merged))
    if graph_parts.SPLIT in there.extras:
        parts = {path: part for path, part in parts.items() if part != Graph()}
    for path, old in _files(project, commit, parts.keys() - {main}).items():
        parts[path] = graph.merge(old, parts[path])
    return {path: graph_file.dump(part) for path, part in parts.items() if merged != Graph()}


def _files(project: Project, commit: str | None, paths: Iterable[str]) -> dict[str, Graph]:
    names = {f"{commit}:{path}": path for path in paths}
    blobs = dict(Repository(project.store).read_blobs(names if commit else ()))
    return {path: parsed(project, blobs.get(name)) for name, path in names.items()}
