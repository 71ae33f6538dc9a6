"""Keeping a project's store, backup, commits and index in step, whatever happened to them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from backstory.index.index import Index, damage_detected
from backstory.model.errors import IndexBehind, IndexDamaged
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.system import files
from backstory.system.locks import PATIENCE

if TYPE_CHECKING:
    from backstory.index.indexer import Indexer

T = TypeVar("T")


def read(project: Project, look: Callable[[Index], T]) -> T:
    """Use the index, first mending whatever is known to be wrong. Takes no lock if nothing is."""
    store, rebuild = project.store, False
    try:
        if store.is_whole():
            with damage_detected():
                fresh = project.index.catalogue.fact("head") == store.head()
                # While another command holds the lock, the last commit is the truth so far.
                if (fresh and not store.was_interrupted) or store.lock.is_taken():
                    return look(project.index)
    except (IndexBehind, IndexDamaged) as error:
        rebuild = isinstance(error, IndexDamaged)
    try:
        with changing(project, rebuild), damage_detected():
            return look(project.index)
    except (IndexBehind, IndexDamaged):
        with changing(project, rebuild=True), damage_detected():
            return look(project.index)


@contextmanager
def changing(
    project: Project,
    rebuild: bool = False,
    progress: Progress = SILENT,
    wait: float = PATIENCE,
) -> Iterator[list[str]]:
    """Hold the lock on a project that is in step. Yields the files that had to be restored."""
    with project.store.lock.held(wait):
        project.close_index()
        try:
            restored = _bring_in_step(project, rebuild, progress)
        except IndexDamaged:
            restored = _bring_in_step(project, True, progress)
        yield restored


@contextmanager
def indexing(project: Project, index: Index | None = None) -> Iterator["Indexer"]:
    """A transaction on the index, dropped unless the caller commits it."""
    from backstory.index.indexer import Indexer

    indexer = Indexer(index or project.index, project.store.root, project.id)
    try:
        yield indexer
    finally:
        indexer.close()


def commit(project: Project, paths: Iterable[str], message: str) -> None:
    """The last step of every change: commit the files, and note that all is in step."""
    from backstory.store.repository import Repository

    repository = Repository(project.store)
    repository.stage(list(paths))
    repository.commit(project.actor, message)
    project.index.catalogue.set_fact("head", project.store.head())
    project.index.catalogue.db.commit()
    project.store.finish()


def _bring_in_step(project: Project, rebuild: bool, progress: Progress) -> list[str]:
    store = project.store
    doubtful = rebuild or not store.is_whole() or store.was_interrupted
    known: dict[str, tuple[int, int]] = {}
    if not rebuild:
        with damage_detected():
            project.index.check_halves_agree()
            if project.index.catalogue.fact("project") != project.id:
                raise IndexDamaged("The project's id has changed.")
            known = project.index.catalogue.stamps()
            moved = project.index.catalogue.fact("head") != store.head()
    present = store.history()
    changed = _differing(present, known)
    if not doubtful and not changed and not moved:
        return []

    from backstory.store.repository import Repository

    repository = Repository(store)
    if store.was_interrupted:
        repository.clear_leftovers()
    store.begin()
    skeleton = store.lay_out()
    if doubtful:
        repository.create()
        exclude_store(project)
        changed |= _differing(present, store.history(store.backup), sizes_only=True)
    restored = store.mend(changed)
    if rebuild:
        store.rekey()
    present = store.history()
    if rebuild:
        _rebuild_index(project, present, progress)
    else:
        with damage_detected(), indexing(project) as indexer:
            indexer.catch_up(_differing(present, known))
            indexer.commit()
    own = [path for path in (present if doubtful else changed) if store.is_own(path)]
    commit(project, [*skeleton, *own], "Record history")
    return restored


def _differing(
    first: dict[str, files.Stamp],
    second: dict[str, files.Stamp],
    sizes_only: bool = False,
) -> set[str]:
    width = 1 if sizes_only else 2
    return {
        path
        for path in first.keys() | second.keys()
        if first.get(path, ())[:width] != second.get(path, ())[:width]
    }


def _rebuild_index(project: Project, present: dict[str, files.Stamp], progress: Progress) -> None:
    """Built beside the old one, which serves readers until the swap."""
    current, fresh, old = (project.state / name for name in ("index", "index.new", "index.old"))
    files.remove_tree(fresh)
    files.remove_tree(old)
    index = Index(fresh, create=True)
    progress.start("Indexing", sum(stamp[0] for stamp in present.values()))
    try:
        with indexing(project, index) as indexer:
            indexer.catch_up(present, progress.advance)
            index.catalogue.set_fact("project", project.id)
            indexer.commit()
    finally:
        index.close()
    project.close_index()
    if current.exists():
        current.rename(old)
    fresh.rename(current)
    files.remove_tree(old)


EXCLUDE_LINE = b"/.backstory/"


def exclude_store(project: Project, wanted: bool = True) -> None:
    """Hide the store from the code's repository, or stop doing so, changing no tracked file."""
    path = (project.root / project.binding.git_dir / "info/exclude").resolve()
    lines = files.read(path).splitlines()
    if (EXCLUDE_LINE in lines) != wanted:
        lines = [*lines, EXCLUDE_LINE] if wanted else [x for x in lines if x != EXCLUDE_LINE]
        files.replace(path, b"".join(line + b"\n" for line in lines), mode=0o644)
