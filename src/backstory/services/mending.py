"""Bringing a project in step, whatever happened to it. The caller holds the lock.

Every step can be repeated. So a command that changes what should be true (a new project id, a
private session, a forget record) writes only that, and calls `mend` to make the files follow.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import filterfalse
from pathlib import Path

from backstory.index.index import Index, damage_detected
from backstory.model import history, layout
from backstory.model.errors import BadRecord, IndexDamaged
from backstory.model.forgetting import Forgotten
from backstory.model.knowledge.graph import Graph
from backstory.services import background, upkeep
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.services.taking_back import purging
from backstory.services.usage import usage_files
from backstory.store import forgotten as records
from backstory.store import knowledge, privacy, sync_state
from backstory.store.repository import PULLED, Repository
from backstory.system import checkouts, files
from backstory.system.files import Stamp


def mend(project: Project, rebuild: bool = False, progress: Progress = SILENT) -> list[str]:
    """Returns the files that had to be restored."""
    try:
        return _mend(project, rebuild, progress)
    except IndexDamaged:
        return _mend(project, True, progress)


def _mend(project: Project, rebuild: bool, progress: Progress) -> list[str]:
    store, repository = project.store, Repository(project.store)
    doubtful = not store.is_whole() or store.was_interrupted or rebuild
    known: dict[str, Stamp] = {}
    if not rebuild:
        with damage_detected():
            catalogue = project.index.catalogue
            if catalogue.fact("project") != project.id:
                raise IndexDamaged("The project's id has changed.")
            known = catalogue.stamps()
            doubtful = doubtful or catalogue.fact("mark") != store.mark()
    present = store.history()
    changed = _differing(present, known)
    if not doubtful and not changed:
        return []

    background.not_in_worker()
    if store.was_interrupted:
        repository.clear_leftovers()
    store.begin()
    store.lay_out()
    if not all((store.root / ".git" / name).exists() for name in ("HEAD", "backstory-configured")):
        repository.create()
    exclude_store(project)
    changed |= _differing(present, store.history(store.backup), sizes_only=True)
    restored = store.mend(changed)
    if rebuild:
        store.rekey()
    privacy.place_all(store, store.history())
    for path in store.listed(layout.SET_ASIDE, store.backup):
        store.write(path, files.read(store.backup / path))
    forgotten = records.load(store)
    records.mirror(store, forgotten)
    doubted = repository.sizes() if rebuild else (p for p in known if present.get(p) != known[p])
    restored += _restore_pulled(repository, filterfalse(store.is_own, doubted), forgotten)
    if purge := purging.is_due(project, forgotten, _differing(store.history(), known)):
        purging.purge_files(project, forgotten)
    problems: list[str] = []
    graph = knowledge.load(store, forgotten, problems)
    knowledge.save(store, graph)
    for problem in problems:
        sync_state.log(store, "mend", problem=problem)

    present = store.history()
    changed = _differing(present, known)
    if rebuild:
        _rebuild_index(project, present, graph, progress)
    else:
        with damage_detected(), upkeep.indexing(project) as indexer:
            indexer.catch_up(changed)
            indexer.set_knowledge(graph)
            indexer.commit()
        if purge:
            with damage_detected(), _replacing_index(project) as fresh:
                project.index.move_without_traces(fresh)
    if rebuild or purge:
        from backstory.index import meaning_writer

        meaning_writer.purge(project.meaning, project.index.catalogue.owner_stamps(), rebuild)
    purging.note_applied(project, forgotten)
    # The index may be ahead of git, if a command died between their commits.
    committed = repository.sizes()
    behind = {path for path, (size, _) in present.items() if committed.get(path) != size}
    gone = {path for path in committed if store.is_own(path) and path not in present}
    blobs = repository.blobs_of({*store.other_shared(), *changed, *behind, *gone})
    repository.commit(blobs | usage_files.refresh(project))
    upkeep.finish(project)
    return restored


def _differing(
    first: dict[str, Stamp], second: dict[str, Stamp], sizes_only: bool = False
) -> set[str]:
    width = 1 if sizes_only else 2
    paths = first.keys() | second.keys()
    return {path for path in paths if first.get(path, ())[:width] != second.get(path, ())[:width]}


def _restore_pulled(
    repository: Repository, paths: Iterable[str], forgotten: Forgotten
) -> list[str]:
    """Teammates' files have no backup here, but git has them as they were pulled."""
    store, pulled, restored = repository.store, repository.ref(PULLED), []
    names = (f"{pulled}:{path}" for path in paths if pulled and layout.history_name(path))
    for name, data in repository.read_blobs(names):
        path = name.partition(":")[2]
        if (kept := store.read(path)) == data:
            continue
        try:
            history.read_header(path, data or b"", store.project)
        except BadRecord:
            continue
        whole = history.united(path, forgotten.history(data or b""), kept)
        if whole != kept:
            store.write(path, whole)
            restored.append(path)
    return restored


def _rebuild_index(
    project: Project, present: dict[str, Stamp], graph: Graph, progress: Progress
) -> None:
    progress.start("Indexing", sum(size for size, _ in present.values()))
    with (
        _replacing_index(project) as fresh,
        closing(Index(fresh, create=True)) as index,
        upkeep.indexing(project, index) as indexer,
    ):
        indexer.catch_up(present, progress.advance)
        indexer.set_knowledge(graph)
        index.catalogue.set_fact("project", project.id)
        index.catalogue.set_fact("built", os.urandom(8).hex())
        indexer.commit()


@contextmanager
def _replacing_index(project: Project) -> Iterator[Path]:
    """Yields a place beside the old one, which serves readers until the swap."""
    current, fresh, old = (project.state / name for name in ("index", "index.new", "index.old"))
    files.remove_tree(fresh)
    files.remove_tree(old)
    yield fresh
    project.close_index()
    if current.exists():
        current.rename(old)
    fresh.rename(current)
    files.remove_tree(old)


def exclude_store(project: Project, wanted: bool = True) -> None:
    """Hide the store from the code's repository, or stop doing so, changing no tracked file."""
    checkouts.exclude(project.root / project.binding.git_dir, f"{layout.STORE}/", wanted)
