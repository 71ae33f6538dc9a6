"""Reaching a project whose store, backup, commit and index are in step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from backstory.index.index import Index, damage_detected
from backstory.model.errors import IndexBehind, IndexDamaged
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.system import files

if TYPE_CHECKING:
    from backstory.index.indexer import Indexer

T = TypeVar("T")


def read(project: Project, look: Callable[[Index], T]) -> T:
    """Use the index, first mending whatever is known to be wrong. Takes no lock if nothing is."""
    store, rebuild = project.store, False
    try:
        if store.is_whole():
            with damage_detected():
                # While another command holds the lock, the last commit is the truth so far.
                if looks_in_step(project) or store.lock.is_taken():
                    return look(project.index)
    except (IndexBehind, IndexDamaged) as error:
        rebuild = isinstance(error, IndexDamaged)
    try:
        with changing(project, rebuild, thorough=True), damage_detected():
            return look(project.index)
    except (IndexBehind, IndexDamaged):
        with changing(project, rebuild=True), damage_detected():
            return look(project.index)
    except Exception as error:
        if rebuild or not files.lacks_room(error):
            raise
        return look(project.index)  # Mending can wait for room.


def mend_if_due(project: Project) -> None:
    read(project, lambda _: None)


def mend_thoroughly(project: Project, rebuild: bool = False, progress: Progress = SILENT) -> None:
    with changing(project, rebuild, progress, thorough=True):
        pass


@contextmanager
def changing(
    project: Project,
    rebuild: bool = False,
    progress: Progress = SILENT,
    thorough: bool = False,
) -> Iterator[list[str]]:
    """Hold the lock on a project that is in step. Yields the files that had to be restored.

    Only `thorough` looks at every history file, which costs more as history grows.
    """
    store = project.store
    with store.lock.held():
        project.reload()
        try:
            with damage_detected():
                sound = not rebuild and store.is_whole() and looks_in_step(project)
                project.index.check_halves_agree()
        except IndexDamaged:
            sound, rebuild = False, True
        restored = []
        if thorough or not sound:
            from backstory.services import mending

            restored = mending.mend(project, rebuild, progress)
        _shred_if_due(project)
        try:
            yield restored
        finally:
            if not store.was_interrupted:
                _shred_if_due(project)


@contextmanager
def indexing(project: Project, index: Index | None = None) -> Iterator["Indexer"]:
    """A transaction on the index, dropped unless the caller commits it."""
    from backstory.index.indexer import Indexer

    indexer = Indexer(index or project.index, project.store.root, project.id)
    try:
        yield indexer
    finally:
        indexer.close()


@contextmanager
def rebuilding_if_damaged(project: Project, progress: Progress = SILENT) -> Iterator[None]:
    """Under the lock. Damage cuts the block short, and the index is made again from the files."""
    try:
        with damage_detected():
            yield
    except IndexDamaged:
        from backstory.services import mending

        is_midway = project.store.was_interrupted
        mending.mend(project, True, progress)
        if is_midway:
            project.store.begin()


def finish(project: Project) -> None:
    """The last step of every change: note that all is in step."""
    project.index.catalogue.set_fact("mark", project.store.mark())
    project.index.catalogue.db.commit()
    project.store.finish()


def looks_in_step(project: Project) -> bool:
    store = project.store
    return not store.was_interrupted and project.index.catalogue.fact("mark") == store.mark()


def _shred_if_due(project: Project) -> None:
    if project.store.shred_due.exists():
        from backstory.services.taking_back import purging

        purging.shred(project)
